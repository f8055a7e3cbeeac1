--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: procrastinate_job_event_type; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.procrastinate_job_event_type AS ENUM (
    'deferred',
    'started',
    'deferred_for_retry',
    'failed',
    'succeeded',
    'cancelled',
    'abort_requested',
    'aborted',
    'scheduled',
    'retried'
);


--
-- Name: procrastinate_job_status; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.procrastinate_job_status AS ENUM (
    'todo',
    'doing',
    'succeeded',
    'failed',
    'cancelled',
    'aborting',
    'aborted'
);


--
-- Name: procrastinate_job_to_defer_v1; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.procrastinate_job_to_defer_v1 AS (
	queue_name character varying,
	task_name character varying,
	priority integer,
	lock text,
	queueing_lock text,
	args jsonb,
	scheduled_at timestamp with time zone
);


--
-- Name: procrastinate_cancel_job_v1(bigint, boolean, boolean); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_cancel_job_v1(job_id bigint, abort boolean, delete_job boolean) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
BEGIN
    IF delete_job THEN
        DELETE FROM procrastinate_jobs
        WHERE id = job_id AND status = 'todo'
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        IF abort THEN
            UPDATE procrastinate_jobs
            SET abort_requested = true,
                status = CASE status
                    WHEN 'todo' THEN 'cancelled'::procrastinate_job_status ELSE status
                END
            WHERE id = job_id AND status IN ('todo', 'doing')
            RETURNING id INTO _job_id;
        ELSE
            UPDATE procrastinate_jobs
            SET status = 'cancelled'::procrastinate_job_status
            WHERE id = job_id AND status = 'todo'
            RETURNING id INTO _job_id;
        END IF;
    END IF;
    RETURN _job_id;
END;
$$;


--
-- Name: procrastinate_defer_jobs_v1(public.procrastinate_job_to_defer_v1[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_defer_jobs_v1(jobs public.procrastinate_job_to_defer_v1[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    job_ids bigint[];
BEGIN
    WITH inserted_jobs AS (
        INSERT INTO procrastinate_jobs (queue_name, task_name, priority, lock, queueing_lock, args, scheduled_at)
        SELECT (job).queue_name,
               (job).task_name,
               (job).priority,
               (job).lock,
               (job).queueing_lock,
               (job).args,
               (job).scheduled_at
        FROM unnest(jobs) AS job
        RETURNING id
    )
    SELECT array_agg(id) FROM inserted_jobs INTO job_ids;

    RETURN job_ids;
END;
$$;


--
-- Name: procrastinate_defer_periodic_job_v2(character varying, character varying, character varying, character varying, integer, character varying, bigint, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_defer_periodic_job_v2(_queue_name character varying, _lock character varying, _queueing_lock character varying, _task_name character varying, _priority integer, _periodic_id character varying, _defer_timestamp bigint, _args jsonb) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
	_job_id bigint;
	_defer_id bigint;
BEGIN
    INSERT
        INTO procrastinate_periodic_defers (task_name, periodic_id, defer_timestamp)
        VALUES (_task_name, _periodic_id, _defer_timestamp)
        ON CONFLICT DO NOTHING
        RETURNING id into _defer_id;

    IF _defer_id IS NULL THEN
        RETURN NULL;
    END IF;

    UPDATE procrastinate_periodic_defers
        SET job_id = (
            SELECT COALESCE((
                SELECT unnest(procrastinate_defer_jobs_v1(
                    ARRAY[
                        ROW(
                            _queue_name,
                            _task_name,
                            _priority,
                            _lock,
                            _queueing_lock,
                            _args,
                            NULL::timestamptz
                        )
                    ]::procrastinate_job_to_defer_v1[]
                ))
            ), NULL)
        )
        WHERE id = _defer_id
        RETURNING job_id INTO _job_id;

    DELETE
        FROM procrastinate_periodic_defers
        USING (
            SELECT id
            FROM procrastinate_periodic_defers
            WHERE procrastinate_periodic_defers.task_name = _task_name
            AND procrastinate_periodic_defers.periodic_id = _periodic_id
            AND procrastinate_periodic_defers.defer_timestamp < _defer_timestamp
            ORDER BY id
            FOR UPDATE
        ) to_delete
        WHERE procrastinate_periodic_defers.id = to_delete.id;

    RETURN _job_id;
END;
$$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: procrastinate_jobs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.procrastinate_jobs (
    id bigint NOT NULL,
    queue_name character varying(128) NOT NULL,
    task_name character varying(128) NOT NULL,
    priority integer DEFAULT 0 NOT NULL,
    lock text,
    queueing_lock text,
    args jsonb DEFAULT '{}'::jsonb NOT NULL,
    status public.procrastinate_job_status DEFAULT 'todo'::public.procrastinate_job_status NOT NULL,
    scheduled_at timestamp with time zone,
    attempts integer DEFAULT 0 NOT NULL,
    abort_requested boolean DEFAULT false NOT NULL,
    worker_id bigint,
    CONSTRAINT check_not_todo_abort_requested CHECK ((NOT ((status = 'todo'::public.procrastinate_job_status) AND (abort_requested = true))))
);


--
-- Name: procrastinate_fetch_job_v2(character varying[], bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_fetch_job_v2(target_queue_names character varying[], p_worker_id bigint) RETURNS public.procrastinate_jobs
    LANGUAGE plpgsql
    AS $$
DECLARE
	found_jobs procrastinate_jobs;
BEGIN
    WITH candidate AS (
        SELECT jobs.*
            FROM procrastinate_jobs AS jobs
            WHERE
                -- reject the job if its lock has earlier or higher priority jobs
                NOT EXISTS (
                    SELECT 1
                        FROM procrastinate_jobs AS other_jobs
                        WHERE
                            jobs.lock IS NOT NULL
                            AND other_jobs.lock = jobs.lock
                            AND (
                                -- job with same lock is already running
                                other_jobs.status = 'doing'
                                OR
                                -- job with same lock is waiting and has higher priority (or same priority but was queued first)
                                (
                                    other_jobs.status = 'todo'
                                    AND (
                                        other_jobs.priority > jobs.priority
                                        OR (
                                        other_jobs.priority = jobs.priority
                                        AND other_jobs.id < jobs.id
                                        )
                                    )
                                )
                            )
                )
                AND jobs.status = 'todo'
                AND (target_queue_names IS NULL OR jobs.queue_name = ANY( target_queue_names ))
                AND (jobs.scheduled_at IS NULL OR jobs.scheduled_at <= now())
            ORDER BY jobs.priority DESC, jobs.id ASC LIMIT 1
            FOR UPDATE OF jobs SKIP LOCKED
    )
    UPDATE procrastinate_jobs
        SET status = 'doing', worker_id = p_worker_id
        FROM candidate
        WHERE procrastinate_jobs.id = candidate.id
        RETURNING procrastinate_jobs.* INTO found_jobs;

 RETURN found_jobs;
END;
$$;


--
-- Name: procrastinate_finish_job_v1(bigint, public.procrastinate_job_status, boolean); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_finish_job_v1(job_id bigint, end_status public.procrastinate_job_status, delete_job boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
BEGIN
    IF end_status NOT IN ('succeeded', 'failed', 'aborted') THEN
        RAISE 'End status should be either "succeeded", "failed" or "aborted" (job id: %)', job_id;
    END IF;
    IF delete_job THEN
        DELETE FROM procrastinate_jobs
        WHERE id = job_id AND status IN ('todo', 'doing')
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = end_status,
            abort_requested = false,
            attempts = CASE status
                WHEN 'doing' THEN attempts + 1 ELSE attempts
            END
        WHERE id = job_id AND status IN ('todo', 'doing')
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or not in "doing" or "todo" status (job id: %)', job_id;
    END IF;
END;
$$;


--
-- Name: procrastinate_notify_queue_abort_job_v1(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_notify_queue_abort_job_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    payload TEXT;
BEGIN
    SELECT json_build_object('type', 'abort_job_requested', 'job_id', NEW.id)::text INTO payload;
	PERFORM pg_notify('procrastinate_queue_v1#' || NEW.queue_name, payload);
	PERFORM pg_notify('procrastinate_any_queue_v1', payload);
	RETURN NEW;
END;
$$;


--
-- Name: procrastinate_notify_queue_job_inserted_v1(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_notify_queue_job_inserted_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    payload TEXT;
BEGIN
    SELECT json_build_object('type', 'job_inserted', 'job_id', NEW.id)::text INTO payload;
	PERFORM pg_notify('procrastinate_queue_v1#' || NEW.queue_name, payload);
	PERFORM pg_notify('procrastinate_any_queue_v1', payload);
	RETURN NEW;
END;
$$;


--
-- Name: procrastinate_prune_stalled_workers_v1(double precision); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_prune_stalled_workers_v1(seconds_since_heartbeat double precision) RETURNS TABLE(worker_id bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN QUERY
    DELETE FROM procrastinate_workers
    WHERE last_heartbeat < NOW() - (seconds_since_heartbeat || 'SECOND')::INTERVAL
    RETURNING procrastinate_workers.id;
END;
$$;


--
-- Name: procrastinate_register_worker_v1(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_register_worker_v1() RETURNS TABLE(worker_id bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN QUERY
    INSERT INTO procrastinate_workers DEFAULT VALUES
    RETURNING procrastinate_workers.id;
END;
$$;


--
-- Name: procrastinate_retry_job_v1(bigint, timestamp with time zone, integer, character varying, character varying); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_retry_job_v1(job_id bigint, retry_at timestamp with time zone, new_priority integer, new_queue_name character varying, new_lock character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
    _abort_requested boolean;
BEGIN
    SELECT abort_requested FROM procrastinate_jobs
    WHERE id = job_id AND status = 'doing'
    FOR UPDATE
    INTO _abort_requested;
    IF _abort_requested THEN
        UPDATE procrastinate_jobs
        SET status = 'failed'::procrastinate_job_status
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = 'todo'::procrastinate_job_status,
            attempts = attempts + 1,
            scheduled_at = retry_at,
            priority = COALESCE(new_priority, priority),
            queue_name = COALESCE(new_queue_name, queue_name),
            lock = COALESCE(new_lock, lock)
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    END IF;

    IF _job_id IS NULL THEN
        RAISE 'Job was not found or not in "doing" status (job id: %)', job_id;
    END IF;
END;
$$;


--
-- Name: procrastinate_retry_job_v2(bigint, timestamp with time zone, integer, character varying, character varying); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_retry_job_v2(job_id bigint, retry_at timestamp with time zone, new_priority integer, new_queue_name character varying, new_lock character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
    _abort_requested boolean;
    _current_status procrastinate_job_status;
BEGIN
    SELECT status, abort_requested FROM procrastinate_jobs
    WHERE id = job_id AND status IN ('doing', 'failed')
    FOR UPDATE
    INTO _current_status, _abort_requested;
    IF _current_status = 'doing' AND _abort_requested THEN
        UPDATE procrastinate_jobs
        SET status = 'failed'::procrastinate_job_status
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = 'todo'::procrastinate_job_status,
            attempts = attempts + 1,
            scheduled_at = retry_at,
            priority = COALESCE(new_priority, priority),
            queue_name = COALESCE(new_queue_name, queue_name),
            lock = COALESCE(new_lock, lock)
        WHERE id = job_id AND status IN ('doing', 'failed')
        RETURNING id INTO _job_id;
    END IF;

    IF _job_id IS NULL THEN
        RAISE 'Job was not found or has an invalid status to retry (job id: %)', job_id;
    END IF;

END;
$$;


--
-- Name: procrastinate_trigger_abort_requested_events_procedure_v1(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_trigger_abort_requested_events_procedure_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type)
        VALUES (NEW.id, 'abort_requested'::procrastinate_job_event_type);
    RETURN NEW;
END;
$$;


--
-- Name: procrastinate_trigger_function_scheduled_events_v1(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_trigger_function_scheduled_events_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type, at)
        VALUES (NEW.id, 'scheduled'::procrastinate_job_event_type, NEW.scheduled_at);

	RETURN NEW;
END;
$$;


--
-- Name: procrastinate_trigger_function_status_events_insert_v1(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_trigger_function_status_events_insert_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type)
        VALUES (NEW.id, 'deferred'::procrastinate_job_event_type);
	RETURN NEW;
END;
$$;


--
-- Name: procrastinate_trigger_function_status_events_update_v1(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_trigger_function_status_events_update_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH t AS (
        SELECT CASE
            WHEN OLD.status = 'todo'::procrastinate_job_status
                AND NEW.status = 'doing'::procrastinate_job_status
                THEN 'started'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'todo'::procrastinate_job_status
                THEN 'deferred_for_retry'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'failed'::procrastinate_job_status
                THEN 'failed'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'succeeded'::procrastinate_job_status
                THEN 'succeeded'::procrastinate_job_event_type
            WHEN OLD.status = 'todo'::procrastinate_job_status
                AND (
                    NEW.status = 'cancelled'::procrastinate_job_status
                    OR NEW.status = 'failed'::procrastinate_job_status
                    OR NEW.status = 'succeeded'::procrastinate_job_status
                )
                THEN 'cancelled'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'aborted'::procrastinate_job_status
                THEN 'aborted'::procrastinate_job_event_type
            WHEN OLD.status = 'failed'::procrastinate_job_status
                AND NEW.status = 'todo'::procrastinate_job_status
                THEN 'retried'::procrastinate_job_event_type
            ELSE NULL
        END as event_type
    )
    INSERT INTO procrastinate_events(job_id, type)
        SELECT NEW.id, t.event_type
        FROM t
        WHERE t.event_type IS NOT NULL;
	RETURN NEW;
END;
$$;


--
-- Name: procrastinate_unlink_periodic_defers_v1(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_unlink_periodic_defers_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE procrastinate_periodic_defers
    SET job_id = NULL
    WHERE job_id = OLD.id;
    RETURN OLD;
END;
$$;


--
-- Name: procrastinate_unregister_worker_v1(bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_unregister_worker_v1(worker_id bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM procrastinate_workers
    WHERE id = worker_id;
END;
$$;


--
-- Name: procrastinate_update_heartbeat_v1(bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.procrastinate_update_heartbeat_v1(worker_id bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE procrastinate_workers
    SET last_heartbeat = NOW()
    WHERE id = worker_id;
END;
$$;


--
-- Name: alembic_version; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);


--
-- Name: approval; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.approval (
    id integer NOT NULL,
    code character varying NOT NULL,
    call_id character varying NOT NULL,
    live boolean NOT NULL,
    host character varying NOT NULL,
    terms text NOT NULL,
    prompt text NOT NULL,
    votes text NOT NULL,
    escalated integer NOT NULL,
    delivered_at timestamp with time zone,
    deadline timestamp with time zone NOT NULL,
    due_at timestamp with time zone
);


--
-- Name: approval_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.approval_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: approval_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.approval_id_seq OWNED BY public.approval.id;


--
-- Name: auditentry; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.auditentry (
    seq integer NOT NULL,
    event character varying NOT NULL,
    hash character varying NOT NULL,
    line character varying NOT NULL
);


--
-- Name: bubble; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bubble (
    conversation_id integer NOT NULL,
    slot character varying NOT NULL,
    "position" integer NOT NULL,
    message character varying NOT NULL,
    posted text NOT NULL,
    written_at timestamp with time zone NOT NULL
);


--
-- Name: call; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.call (
    id character varying NOT NULL,
    turn_id integer NOT NULL,
    step integer NOT NULL,
    "position" integer NOT NULL,
    provider_id character varying NOT NULL,
    tool character varying NOT NULL,
    args character varying NOT NULL,
    seals text NOT NULL,
    digest character varying NOT NULL,
    state character varying NOT NULL,
    summary character varying NOT NULL,
    risk character varying NOT NULL,
    note character varying NOT NULL,
    result character varying NOT NULL,
    slot character varying NOT NULL,
    output character varying NOT NULL,
    unchecked boolean NOT NULL,
    "check" character varying NOT NULL,
    replaced boolean NOT NULL,
    changed text NOT NULL,
    witnesses text NOT NULL,
    evidence text NOT NULL,
    moved_at timestamp with time zone NOT NULL,
    parent_id character varying DEFAULT ''::character varying NOT NULL,
    part integer DEFAULT 0 NOT NULL,
    memo character varying DEFAULT ''::character varying NOT NULL
);


--
-- Name: conversation; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.conversation (
    id integer NOT NULL,
    host character varying NOT NULL,
    channel character varying NOT NULL,
    thread character varying NOT NULL,
    joined boolean NOT NULL,
    history_after integer NOT NULL
);


--
-- Name: conversation_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.conversation_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: conversation_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.conversation_id_seq OWNED BY public.conversation.id;


--
-- Name: copy; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.copy (
    approval_id integer NOT NULL,
    conversation_id integer NOT NULL,
    ref text NOT NULL,
    delivered_at timestamp with time zone,
    closed_at timestamp with time zone,
    early text NOT NULL
);


--
-- Name: enclosure; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.enclosure (
    id integer NOT NULL,
    turn_id integer NOT NULL,
    name character varying NOT NULL,
    text character varying NOT NULL,
    media_type character varying NOT NULL,
    image bytea NOT NULL
);


--
-- Name: enclosure_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.enclosure_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: enclosure_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.enclosure_id_seq OWNED BY public.enclosure.id;


--
-- Name: errand; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.errand (
    id character varying NOT NULL,
    call_id character varying NOT NULL,
    host character varying NOT NULL,
    part character varying NOT NULL,
    queue character varying NOT NULL,
    action character varying NOT NULL,
    args character varying NOT NULL,
    shown character varying NOT NULL,
    risk character varying NOT NULL,
    state character varying NOT NULL,
    worker character varying NOT NULL,
    report character varying NOT NULL,
    tail character varying NOT NULL,
    silent integer NOT NULL,
    timeout double precision NOT NULL,
    job_id bigint NOT NULL,
    waited integer NOT NULL,
    told boolean NOT NULL,
    due_at timestamp with time zone NOT NULL
);


--
-- Name: grant; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public."grant" (
    id integer NOT NULL,
    host character varying NOT NULL,
    channel character varying NOT NULL,
    thread character varying NOT NULL,
    mode character varying NOT NULL,
    effect character varying NOT NULL,
    tool character varying NOT NULL,
    match character varying,
    digest character varying NOT NULL,
    witnesses text NOT NULL,
    approved_under character varying NOT NULL,
    by text NOT NULL,
    uses integer NOT NULL,
    expires_at timestamp with time zone
);


--
-- Name: grant_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.grant_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: grant_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.grant_id_seq OWNED BY public."grant".id;


--
-- Name: inbox; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.inbox (
    key character varying NOT NULL,
    received_at timestamp with time zone NOT NULL,
    body character varying NOT NULL
);


--
-- Name: incident; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.incident (
    id integer NOT NULL,
    hook character varying NOT NULL,
    key character varying NOT NULL,
    conversation_id integer NOT NULL,
    folded boolean NOT NULL,
    firing boolean NOT NULL,
    members text NOT NULL,
    repeats integer NOT NULL,
    titles text NOT NULL,
    investigated_at timestamp with time zone,
    opened_at timestamp with time zone NOT NULL,
    seen_at timestamp with time zone NOT NULL
);


--
-- Name: incident_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.incident_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: incident_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.incident_id_seq OWNED BY public.incident.id;


--
-- Name: lease; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.lease (
    role character varying NOT NULL,
    mark character varying NOT NULL
);


--
-- Name: memory; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.memory (
    id integer NOT NULL,
    channel character varying NOT NULL,
    text character varying NOT NULL,
    by text NOT NULL
);


--
-- Name: memory_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.memory_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: memory_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.memory_id_seq OWNED BY public.memory.id;


--
-- Name: outgoing; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outgoing (
    id bigint NOT NULL,
    conversation_id integer NOT NULL,
    turn_id integer,
    slot character varying NOT NULL,
    kind character varying NOT NULL,
    event character varying NOT NULL,
    pending boolean NOT NULL,
    created_at timestamp with time zone NOT NULL,
    settled_at timestamp with time zone
);


--
-- Name: outgoing_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.outgoing_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: outgoing_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.outgoing_id_seq OWNED BY public.outgoing.id;


--
-- Name: pass; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.pass (
    digest character varying NOT NULL,
    session boolean NOT NULL,
    sender text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


--
-- Name: procrastinate_events; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.procrastinate_events (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    type public.procrastinate_job_event_type,
    at timestamp with time zone DEFAULT now()
);


--
-- Name: procrastinate_events_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.procrastinate_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: procrastinate_events_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.procrastinate_events_id_seq OWNED BY public.procrastinate_events.id;


--
-- Name: procrastinate_jobs_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.procrastinate_jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: procrastinate_jobs_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.procrastinate_jobs_id_seq OWNED BY public.procrastinate_jobs.id;


--
-- Name: procrastinate_periodic_defers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.procrastinate_periodic_defers (
    id bigint NOT NULL,
    task_name character varying(128) NOT NULL,
    defer_timestamp bigint,
    job_id bigint,
    periodic_id character varying(128) DEFAULT ''::character varying NOT NULL
);


--
-- Name: procrastinate_periodic_defers_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.procrastinate_periodic_defers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: procrastinate_periodic_defers_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.procrastinate_periodic_defers_id_seq OWNED BY public.procrastinate_periodic_defers.id;


--
-- Name: procrastinate_workers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.procrastinate_workers (
    id bigint NOT NULL,
    last_heartbeat timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: procrastinate_workers_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.procrastinate_workers ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.procrastinate_workers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: rename; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.rename (
    old character varying NOT NULL,
    new character varying NOT NULL
);


--
-- Name: schedule; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.schedule (
    id integer NOT NULL,
    host character varying NOT NULL,
    conversation_id integer NOT NULL,
    by text NOT NULL,
    direct boolean NOT NULL,
    cron character varying NOT NULL,
    zone character varying NOT NULL,
    tool character varying NOT NULL,
    text character varying NOT NULL,
    shown character varying NOT NULL,
    due_at timestamp with time zone NOT NULL
);


--
-- Name: schedule_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.schedule_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: schedule_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.schedule_id_seq OWNED BY public.schedule.id;


--
-- Name: spend; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.spend (
    id integer NOT NULL,
    channel character varying NOT NULL,
    turn_id integer NOT NULL,
    at timestamp with time zone NOT NULL,
    model character varying NOT NULL,
    input_tokens integer NOT NULL,
    output_tokens integer NOT NULL,
    usd double precision,
    estimated boolean NOT NULL
);


--
-- Name: spend_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.spend_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: spend_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.spend_id_seq OWNED BY public.spend.id;


--
-- Name: step; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.step (
    turn_id integer NOT NULL,
    number integer NOT NULL,
    text character varying NOT NULL,
    thinking character varying NOT NULL,
    seconds double precision NOT NULL,
    ended_at timestamp with time zone NOT NULL
);


--
-- Name: turn; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.turn (
    id integer NOT NULL,
    conversation_id integer NOT NULL,
    kind character varying NOT NULL,
    state character varying NOT NULL,
    sender text NOT NULL,
    person character varying NOT NULL,
    direct boolean NOT NULL,
    echo boolean NOT NULL,
    tool character varying NOT NULL,
    text character varying NOT NULL,
    seals text NOT NULL,
    unattended character varying NOT NULL,
    schedule_id integer,
    files text NOT NULL,
    joins_at text NOT NULL,
    earlier text NOT NULL,
    gather_until timestamp with time zone,
    steps integer NOT NULL,
    cut_offs integer NOT NULL,
    crashes integer NOT NULL,
    worked double precision NOT NULL,
    thought double precision NOT NULL,
    context character varying NOT NULL,
    stopped_by character varying NOT NULL,
    ending character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    began_at timestamp with time zone,
    ended_at timestamp with time zone
);


--
-- Name: turn_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.turn_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: turn_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.turn_id_seq OWNED BY public.turn.id;


--
-- Name: approval id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.approval ALTER COLUMN id SET DEFAULT nextval('public.approval_id_seq'::regclass);


--
-- Name: conversation id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.conversation ALTER COLUMN id SET DEFAULT nextval('public.conversation_id_seq'::regclass);


--
-- Name: enclosure id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.enclosure ALTER COLUMN id SET DEFAULT nextval('public.enclosure_id_seq'::regclass);


--
-- Name: grant id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public."grant" ALTER COLUMN id SET DEFAULT nextval('public.grant_id_seq'::regclass);


--
-- Name: incident id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.incident ALTER COLUMN id SET DEFAULT nextval('public.incident_id_seq'::regclass);


--
-- Name: memory id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.memory ALTER COLUMN id SET DEFAULT nextval('public.memory_id_seq'::regclass);


--
-- Name: outgoing id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outgoing ALTER COLUMN id SET DEFAULT nextval('public.outgoing_id_seq'::regclass);


--
-- Name: procrastinate_events id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.procrastinate_events ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_events_id_seq'::regclass);


--
-- Name: procrastinate_jobs id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.procrastinate_jobs ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_jobs_id_seq'::regclass);


--
-- Name: procrastinate_periodic_defers id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.procrastinate_periodic_defers ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_periodic_defers_id_seq'::regclass);


--
-- Name: schedule id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.schedule ALTER COLUMN id SET DEFAULT nextval('public.schedule_id_seq'::regclass);


--
-- Name: spend id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.spend ALTER COLUMN id SET DEFAULT nextval('public.spend_id_seq'::regclass);


--
-- Name: turn id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.turn ALTER COLUMN id SET DEFAULT nextval('public.turn_id_seq'::regclass);


--
-- Data for Name: alembic_version; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.alembic_version (version_num) VALUES ('0004');


--
-- Data for Name: approval; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.approval (id, code, call_id, live, host, terms, prompt, votes, escalated, delivered_at, deadline, due_at) VALUES (1, 'C7Y6', '5128c5640a168f8f4c0609bc', false, 'telegram', '{"quorums":[{"approvers":["requester","admins"],"needed":1,"counted":0}],"self_approval":true,"timeout":"PT10M","routes":[],"escalations":[],"veto":false}', '{"code":"C7Y6","requester":"Ana","channel":"telegram:-1001000000001","tool":"remember","call":"text: The database is db-2 🐘","why":"it outlasts this conversation.","quorums":[{"approvers":["requester","admins"],"needed":1,"counted":1}],"self_approval":true,"expires_in":"PT10M","requester_votes":true,"veto":false,"can_remember":false,"changed":[],"approved_by":["Ana"],"outcome":"approved","closed_by":"Ana","note":"","options":null,"takes_text":false,"call_id":"5128c5640a168f8f4c0609bc"}', '[{"sender":{"account":"telegram:1001","name":"Ana","insider":false,"person":""},"place":{"channel":"telegram:-1001000000001","thread":"2"},"choice":1,"ref":{"id":"7","order":7,"at":"2026-12-29T17:41:31Z"},"received_at":"2026-12-29T17:41:31.044662Z","bare":false,"reason":"","has_read":false}]', 0, '2026-12-29 17:41:31.052211+00', '2026-12-29 17:51:31.052211+00', NULL);
INSERT INTO public.approval (id, code, call_id, live, host, terms, prompt, votes, escalated, delivered_at, deadline, due_at) VALUES (2, 'N8C5', 'c2c329b9a91440e282801eae', false, 'telegram', '{"quorums":[{"approvers":["requester","admins"],"needed":1,"counted":0}],"self_approval":true,"timeout":"PT10M","routes":[],"escalations":[],"veto":false}', '{"code":"N8C5","requester":"Ana","channel":"telegram:-1001000000001","tool":"shell","call":"sh count.sh","why":"no rule allows this here.","quorums":[{"approvers":["requester","admins"],"needed":1,"counted":0}],"self_approval":true,"expires_in":"PT10M","requester_votes":true,"veto":false,"can_remember":true,"changed":[],"approved_by":[],"outcome":null,"closed_by":"","note":"","options":null,"takes_text":false,"call_id":"c2c329b9a91440e282801eae"}', '[]', 0, '2026-12-29 17:41:31.267124+00', '2026-12-29 17:51:31.267124+00', '2026-12-29 17:51:31.267124+00');


--
-- Data for Name: auditentry; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.auditentry (seq, event, hash, line) VALUES (1, 'policy.loaded', '87eeb5396bf731b5319fbabf1ba2182a1e67e663dd012f1fcb55dbbf8be4e595', '{"at":"2026-12-29T17:41:30.527545+00:00","channel":null,"event":"policy.loaded","hash":"87eeb5396bf731b5319fbabf1ba2182a1e67e663dd012f1fcb55dbbf8be4e595","policy_version":"8864f5caf908","prev":"0000000000000000000000000000000000000000000000000000000000000000","seq":1,"settings":"{\"people\":{\"ana\":{\"ids\":[\"telegram:1001\"],\"groups\":[]},\"ben\":{\"ids\":[\"telegram:1002\"],\"groups\":[]},\"dee\":{\"ids\":[\"telegram:1003\"],\"groups\":[]},\"eve\":{\"ids\":[\"telegram:1004\"],\"groups\":[]}},\"access\":{\"admins\":[\"dee\"],\"members\":[\"ana\",\"ben\"]},\"workspace\":{\"path\":\"/tmp/sayso-released/workspace\",\"sandbox\":\"off\",\"network\":true,\"read\":[],\"write\":[],\"env\":[],\"timeout\":\"PT5M\"},\"policy\":{\"rules\":[]},\"channels\":{\"telegram:-1001000000001\":{\"rules\":[],\"instructions\":\"\",\"locked\":false,\"workspace\":{\"path\":\"/tmp/sayso-released/work\",\"sandbox\":\"auto\",\"network\":true,\"read\":[],\"write\":[],\"env\":[],\"timeout\":\"PT5M\"}},\"telegram:1001\":{\"rules\":[],\"instructions\":\"\",\"locked\":false,\"workspace\":{\"path\":\"/tmp/sayso-released/work\",\"sandbox\":\"auto\",\"network\":true,\"read\":[],\"write\":[],\"env\":[],\"timeout\":\"PT5M\"}}},\"actions\":{},\"mcp\":{},\"agents\":{},\"hooks\":{}}"}');
INSERT INTO public.auditentry (seq, event, hash, line) VALUES (2, 'call.proposed', '6ed5d87b3d6dfe06a96c4431a078319fd64ef96446f9e6842849646044a479a1', '{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:30.973241+00:00","call":"5128c5640a168f8f4c0609bc","channel":"telegram:-1001000000001","event":"call.proposed","from":null,"hash":"6ed5d87b3d6dfe06a96c4431a078319fd64ef96446f9e6842849646044a479a1","note":"","prev":"87eeb5396bf731b5319fbabf1ba2182a1e67e663dd012f1fcb55dbbf8be4e595","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"","seq":2,"thread":"2","times":{"proposed":"2026-12-29T17:41:30.973241+00:00"},"to":"proposed","tool":"remember","turn":1}');
INSERT INTO public.auditentry (seq, event, hash, line) VALUES (3, 'call.waiting', '7b9722811e8702afd0d74cf827bc85fb78bc920eaf9bd31fe4508c4743ffe2ea', '{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:31.003160+00:00","call":"5128c5640a168f8f4c0609bc","channel":"telegram:-1001000000001","code":"C7Y6","event":"call.waiting","from":"proposed","hash":"7b9722811e8702afd0d74cf827bc85fb78bc920eaf9bd31fe4508c4743ffe2ea","note":"","policy_version":"8864f5caf908","prev":"6ed5d87b3d6dfe06a96c4431a078319fd64ef96446f9e6842849646044a479a1","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"","seq":3,"subject":"text=''The database is db-2 \ud83d\udc18''","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"seconds":600.0,"self_approval":true,"veto":false},"thread":"2","times":{"proposed":"2026-12-29T17:41:30.973241+00:00","waiting":"2026-12-29T17:41:31.003160+00:00"},"to":"waiting","tool":"remember","turn":1,"verdict":{"effect":"ask","rules":[],"why":"it outlasts this conversation."}}');
INSERT INTO public.auditentry (seq, event, hash, line) VALUES (4, 'prompt.shown', 'f05de8d5f13306aa0a69c6fd29997935afd87859cba9f03104f708d5f5cc79ad', '{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:31.052211+00:00","call":"5128c5640a168f8f4c0609bc","channel":"telegram:-1001000000001","code":"C7Y6","event":"prompt.shown","hash":"f05de8d5f13306aa0a69c6fd29997935afd87859cba9f03104f708d5f5cc79ad","message":"6","prev":"7b9722811e8702afd0d74cf827bc85fb78bc920eaf9bd31fe4508c4743ffe2ea","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"seq":4,"shown":"Approval needed (C7Y6), asked by Ana\nremember:\ntext: The database is db-2 \ud83d\udc18\nWhy: it outlasts this conversation.\n1 Approve\n2 Deny\nAna or an admin can reply 1 or 2. Expires in 10 min.","shown_in":"telegram:-1001000000001","tool":"remember","turn":1}');
INSERT INTO public.auditentry (seq, event, hash, line) VALUES (5, 'vote.counted', '929e38faab7d4cab699893f228ec02071feb4fe5551b1bfd5a39a74cdb132d0f', '{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:31.052211+00:00","call":"5128c5640a168f8f4c0609bc","channel":"telegram:-1001000000001","code":"C7Y6","event":"vote.counted","hash":"929e38faab7d4cab699893f228ec02071feb4fe5551b1bfd5a39a74cdb132d0f","prev":"f05de8d5f13306aa0a69c6fd29997935afd87859cba9f03104f708d5f5cc79ad","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"seq":5,"tool":"remember","turn":1,"voter":{"account":"telegram:1001","at":"2026-12-29T17:41:31.044662+00:00","choice":"approve","in":"telegram:-1001000000001","message":"7","name":"Ana","person":"ana","reason":""}}');
INSERT INTO public.auditentry (seq, event, hash, line) VALUES (6, 'call.cleared', '2d7bee34e1ad1160fb9c0a57415e90be74e0a77a355b8453c610bd71173be600', '{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:31.052211+00:00","call":"5128c5640a168f8f4c0609bc","channel":"telegram:-1001000000001","cleared_by":["telegram:1001"],"code":"C7Y6","event":"call.cleared","from":"waiting","hash":"2d7bee34e1ad1160fb9c0a57415e90be74e0a77a355b8453c610bd71173be600","note":"","policy_version":"8864f5caf908","prev":"929e38faab7d4cab699893f228ec02071feb4fe5551b1bfd5a39a74cdb132d0f","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"","seq":6,"shown":"Approval needed (C7Y6), asked by Ana\nremember:\ntext: The database is db-2 \ud83d\udc18\nWhy: it outlasts this conversation.\n1 Approve\n2 Deny\nAna or an admin can reply 1 or 2. Expires in 10 min.","subject":"text=''The database is db-2 \ud83d\udc18''","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"seconds":600.0,"self_approval":true,"veto":false},"thread":"2","times":{"cleared":"2026-12-29T17:41:31.052211+00:00","proposed":"2026-12-29T17:41:30.973241+00:00","waiting":"2026-12-29T17:41:31.003160+00:00"},"to":"cleared","tool":"remember","turn":1,"verdict":{"effect":"ask","rules":[],"why":"it outlasts this conversation."},"votes":[{"account":"telegram:1001","at":"2026-12-29T17:41:31.044662+00:00","choice":"approve","in":"telegram:-1001000000001","message":"7","name":"Ana","person":"ana","reason":""}]}');
INSERT INTO public.auditentry (seq, event, hash, line) VALUES (7, 'call.started', '0b5dbbb6938b37b5f1e4a1f72fb41b236027d08e0fbd99b863aa8cc422890189', '{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:31.077907+00:00","call":"5128c5640a168f8f4c0609bc","channel":"telegram:-1001000000001","cleared_by":["telegram:1001"],"code":"C7Y6","event":"call.started","from":"cleared","hash":"0b5dbbb6938b37b5f1e4a1f72fb41b236027d08e0fbd99b863aa8cc422890189","note":"","policy_version":"8864f5caf908","prev":"2d7bee34e1ad1160fb9c0a57415e90be74e0a77a355b8453c610bd71173be600","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"","seq":7,"shown":"Approval needed (C7Y6), asked by Ana\nremember:\ntext: The database is db-2 \ud83d\udc18\nWhy: it outlasts this conversation.\n1 Approve\n2 Deny\nAna or an admin can reply 1 or 2. Expires in 10 min.","subject":"text=''The database is db-2 \ud83d\udc18''","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"seconds":600.0,"self_approval":true,"veto":false},"thread":"2","times":{"cleared":"2026-12-29T17:41:31.052211+00:00","proposed":"2026-12-29T17:41:30.973241+00:00","started":"2026-12-29T17:41:31.077907+00:00","waiting":"2026-12-29T17:41:31.003160+00:00"},"to":"started","tool":"remember","turn":1,"verdict":{"effect":"ask","rules":[],"why":"it outlasts this conversation."},"votes":[{"account":"telegram:1001","at":"2026-12-29T17:41:31.044662+00:00","choice":"approve","in":"telegram:-1001000000001","message":"7","name":"Ana","person":"ana","reason":""}]}');
INSERT INTO public.auditentry (seq, event, hash, line) VALUES (8, 'call.ok', '6c60e73bb0c2967a8f95e22f78ec875e3cce5b8ea60219c0a37be1a792fdf260', '{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:31.077907+00:00","call":"5128c5640a168f8f4c0609bc","channel":"telegram:-1001000000001","cleared_by":["telegram:1001"],"code":"C7Y6","event":"call.ok","files_changed":[],"from":"started","hash":"6c60e73bb0c2967a8f95e22f78ec875e3cce5b8ea60219c0a37be1a792fdf260","note":"to undo: !memory remove 1","policy_version":"8864f5caf908","prev":"0b5dbbb6938b37b5f1e4a1f72fb41b236027d08e0fbd99b863aa8cc422890189","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"Saved.","seq":8,"shown":"Approval needed (C7Y6), asked by Ana\nremember:\ntext: The database is db-2 \ud83d\udc18\nWhy: it outlasts this conversation.\n1 Approve\n2 Deny\nAna or an admin can reply 1 or 2. Expires in 10 min.","subject":"text=''The database is db-2 \ud83d\udc18''","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"seconds":600.0,"self_approval":true,"veto":false},"thread":"2","times":{"cleared":"2026-12-29T17:41:31.052211+00:00","ok":"2026-12-29T17:41:31.077907+00:00","proposed":"2026-12-29T17:41:30.973241+00:00","started":"2026-12-29T17:41:31.077907+00:00","waiting":"2026-12-29T17:41:31.003160+00:00"},"to":"ok","tool":"remember","turn":1,"verdict":{"effect":"ask","rules":[],"why":"it outlasts this conversation."},"votes":[{"account":"telegram:1001","at":"2026-12-29T17:41:31.044662+00:00","choice":"approve","in":"telegram:-1001000000001","message":"7","name":"Ana","person":"ana","reason":""}]}');
INSERT INTO public.auditentry (seq, event, hash, line) VALUES (9, 'policy.changed', '82c93df4eebdaf90093eb9df44fb01a2d672327fe2f23d517e8737e77aa8ada3', '{"approved":false,"at":"2026-12-29T17:41:31.156818+00:00","by":{"account":"telegram:1003","name":"Dee","person":"dee"},"change":"allow shell \"touch *\"","channel":"telegram:-1001000000001","event":"policy.changed","grant":1,"hash":"82c93df4eebdaf90093eb9df44fb01a2d672327fe2f23d517e8737e77aa8ada3","prev":"6c60e73bb0c2967a8f95e22f78ec875e3cce5b8ea60219c0a37be1a792fdf260","seq":9,"until":"2026-12-30T01:41:31.156818+00:00","uses":0}');
INSERT INTO public.auditentry (seq, event, hash, line) VALUES (10, 'schedule.added', 'a8ddee0901da19e23ce2307af99e0843f822658e6ee86521718afc6c35041722', '{"at":"2026-12-29T17:41:31.169242+00:00","by":{"account":"telegram:1001","name":"Ana","person":"ana"},"channel":"telegram:-1001000000001","event":"schedule.added","hash":"a8ddee0901da19e23ce2307af99e0843f822658e6ee86521718afc6c35041722","prev":"82c93df4eebdaf90093eb9df44fb01a2d672327fe2f23d517e8737e77aa8ada3","schedule":1,"seq":10,"text":"1: \"0 9 * * fri-sun\", next Fri 2027-01-01 09:00 Europe/Berlin, as Ana: water the plants"}');
INSERT INTO public.auditentry (seq, event, hash, line) VALUES (11, 'call.proposed', '224c585e0d4f3d9d49947f4819ce881799dc0fe6ae79a73ae64307944fde594d', '{"args":"{\"command\": \"sh count.sh\"}","at":"2026-12-29T17:41:31.224756+00:00","call":"c2c329b9a91440e282801eae","channel":"telegram:-1001000000001","event":"call.proposed","from":null,"hash":"224c585e0d4f3d9d49947f4819ce881799dc0fe6ae79a73ae64307944fde594d","note":"","prev":"a8ddee0901da19e23ce2307af99e0843f822658e6ee86521718afc6c35041722","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"","seq":11,"thread":"2","times":{"proposed":"2026-12-29T17:41:31.224756+00:00"},"to":"proposed","tool":"shell","turn":2}');
INSERT INTO public.auditentry (seq, event, hash, line) VALUES (12, 'call.waiting', 'a8cc5d8dbda41372c53909f040f0a59e99a1a9230cbac45d0186aec8ec7687c6', '{"args":"{\"command\": \"sh count.sh\"}","at":"2026-12-29T17:41:31.240673+00:00","call":"c2c329b9a91440e282801eae","channel":"telegram:-1001000000001","code":"N8C5","event":"call.waiting","from":"proposed","hash":"a8cc5d8dbda41372c53909f040f0a59e99a1a9230cbac45d0186aec8ec7687c6","note":"","policy_version":"8864f5caf908+1","prev":"224c585e0d4f3d9d49947f4819ce881799dc0fe6ae79a73ae64307944fde594d","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"","seq":12,"subject":"sh count.sh","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"seconds":600.0,"self_approval":true,"veto":false},"thread":"2","times":{"proposed":"2026-12-29T17:41:31.224756+00:00","waiting":"2026-12-29T17:41:31.240673+00:00"},"to":"waiting","tool":"shell","turn":2,"verdict":{"effect":"ask","rules":[],"why":"no rule allows this here."}}');
INSERT INTO public.auditentry (seq, event, hash, line) VALUES (13, 'prompt.shown', '577fcfd1fc868ba49e93180d4fa17790e59fcbafeef4437e592db3bd80304013', '{"args":"{\"command\": \"sh count.sh\"}","at":"2026-12-29T17:41:31.267124+00:00","call":"c2c329b9a91440e282801eae","channel":"telegram:-1001000000001","code":"N8C5","event":"prompt.shown","hash":"577fcfd1fc868ba49e93180d4fa17790e59fcbafeef4437e592db3bd80304013","message":"16","prev":"a8cc5d8dbda41372c53909f040f0a59e99a1a9230cbac45d0186aec8ec7687c6","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"seq":13,"shown":"Approval needed (N8C5), asked by Ana\nshell:\nsh count.sh\nWhy: no rule allows this here.\n1 Approve\n2 Deny\n3 Approve, and allow exactly this here for an hour (admins)\nAna or an admin can reply 1 or 2. Expires in 10 min.","shown_in":"telegram:-1001000000001","tool":"shell","turn":2}');


--
-- Data for Name: bubble; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.bubble (conversation_id, slot, "position", message, posted, written_at) VALUES (1, 'text:1:0', 0, '5', '{"tried_at":"2026-12-29T17:41:30.965457Z","ref":{"id":"5","order":5,"at":"2026-12-29T17:41:30Z"},"digest":"36bd79e5f9e73155","resent":false,"growing":false,"stop":0}', '2026-12-29 17:41:31.024579+00');
INSERT INTO public.bubble (conversation_id, slot, "position", message, posted, written_at) VALUES (1, 'prompt:1', 0, '6', '{"tried_at":"2026-12-29T17:41:31.036524Z","ref":{"id":"6","order":6,"at":"2026-12-29T17:41:31Z"},"digest":"744b41fe098a136b","resent":false,"growing":false,"stop":0}', '2026-12-29 17:41:31.10207+00');
INSERT INTO public.bubble (conversation_id, slot, "position", message, posted, written_at) VALUES (1, 'calls:5128c5640a168f8f4c0609bc', 0, '8', '{"tried_at":"2026-12-29T17:41:31.124773Z","ref":{"id":"8","order":8,"at":"2026-12-29T17:41:31Z"},"digest":"a7ed5babaa50176b","resent":false,"growing":false,"stop":0}', '2026-12-29 17:41:31.136105+00');
INSERT INTO public.bubble (conversation_id, slot, "position", message, posted, written_at) VALUES (1, 'text:1:1', 0, '9', '{"tried_at":"2026-12-29T17:41:31.142547Z","ref":{"id":"9","order":9,"at":"2026-12-29T17:41:31Z"},"digest":"4b5007f9590c2321","resent":false,"growing":false,"stop":0}', '2026-12-29 17:41:31.146711+00');
INSERT INTO public.bubble (conversation_id, slot, "position", message, posted, written_at) VALUES (1, '8ae02b84da2aae4c', 0, '13', '{"tried_at":"2026-12-29T17:41:31.169745Z","ref":{"id":"13","order":13,"at":"2026-12-29T17:41:31Z"},"digest":"df3a48974156ec8c","resent":false,"growing":false,"stop":0}', '2026-12-29 17:41:31.18998+00');
INSERT INTO public.bubble (conversation_id, slot, "position", message, posted, written_at) VALUES (1, '1fd76aaf24b3843d', 0, '14', '{"tried_at":"2026-12-29T17:41:31.214793Z","ref":{"id":"14","order":14,"at":"2026-12-29T17:41:31Z"},"digest":"f8954f3979564dfa","resent":false,"growing":false,"stop":0}', '2026-12-29 17:41:31.220615+00');
INSERT INTO public.bubble (conversation_id, slot, "position", message, posted, written_at) VALUES (1, 'text:2:0', 0, '15', '{"tried_at":"2026-12-29T17:41:31.232482Z","ref":{"id":"15","order":15,"at":"2026-12-29T17:41:31Z"},"digest":"f7ffaabe64ba4963","resent":false,"growing":false,"stop":0}', '2026-12-29 17:41:31.252493+00');
INSERT INTO public.bubble (conversation_id, slot, "position", message, posted, written_at) VALUES (1, 'prompt:2', 0, '16', '{"tried_at":"2026-12-29T17:41:31.260816Z","ref":{"id":"16","order":16,"at":"2026-12-29T17:41:31Z"},"digest":"04e944e61e616ac5","resent":false,"growing":false,"stop":0}', '2026-12-29 17:41:31.265265+00');
INSERT INTO public.bubble (conversation_id, slot, "position", message, posted, written_at) VALUES (2, 'text:3:0', 0, '18', '{"tried_at":"2026-12-29T17:41:31.349595Z","ref":{"id":"18","order":18,"at":"2026-12-29T17:41:31Z"},"digest":"41a7240957298cde","resent":false,"growing":false,"stop":0}', '2026-12-29 17:41:31.362035+00');


--
-- Data for Name: call; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.call (id, turn_id, step, "position", provider_id, tool, args, seals, digest, state, summary, risk, note, result, slot, output, unchecked, "check", replaced, changed, witnesses, evidence, moved_at, parent_id, part, memo) VALUES ('5128c5640a168f8f4c0609bc', 1, 1, 0, 'call_1_0', 'remember', '{"text": "The database is db-2 🐘"}', '[]', 'd79f17f7285954fa14b4fbb2b494d117e05fc1f9f31a06941bc4e51197b6dd40', 'ok', 'The database is db-2 🐘', 'write', 'to undo: !memory remove 1', 'Saved.', 'calls:5128c5640a168f8f4c0609bc', '', false, '', false, '[]', '{"the tool''s definition":"dd1ffb278cb549414c232bf7e21f2295764d9882581f2382b7114880bdb30cde","the workspace''s settings":"079d27f3eb322c033c787a9752000eb9895cbd541c0602d29ad84136db475a81"}', '{"shown":"Approval needed (C7Y6), asked by Ana\nremember:\ntext: The database is db-2 🐘\nWhy: it outlasts this conversation.\n1 Approve\n2 Deny\nAna or an admin can reply 1 or 2. Expires in 10 min.","times":{"proposed":"2026-12-29T17:41:30.973241+00:00","waiting":"2026-12-29T17:41:31.003160+00:00","cleared":"2026-12-29T17:41:31.052211+00:00","started":"2026-12-29T17:41:31.077907+00:00","ok":"2026-12-29T17:41:31.077907+00:00"},"verdict":{"effect":"ask","why":"it outlasts this conversation.","rules":[]},"policy_version":"8864f5caf908","subject":"text=''The database is db-2 🐘''","code":"C7Y6","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"self_approval":true,"veto":false,"seconds":600.0},"votes":[{"person":"ana","account":"telegram:1001","name":"Ana","choice":"approve","reason":"","in":"telegram:-1001000000001","message":"7","at":"2026-12-29T17:41:31.044662+00:00"}],"cleared_by":["telegram:1001"],"files_changed":[]}', '2026-12-29 17:41:31.077907+00', '', 0, '');
INSERT INTO public.call (id, turn_id, step, "position", provider_id, tool, args, seals, digest, state, summary, risk, note, result, slot, output, unchecked, "check", replaced, changed, witnesses, evidence, moved_at, parent_id, part, memo) VALUES ('c2c329b9a91440e282801eae', 2, 1, 0, 'call_3_0', 'shell', '{"command": "sh count.sh"}', '[]', '9416f4441494d63da977b6e344455f0bd5a0f7701d2c444098e1e31d69e9767f', 'waiting', 'sh count.sh', 'write', '', '', '', '', false, '', false, '[]', '{"count.sh":"0023e4d526f3f449d35c5aaf96d0559604e8bbb78e36a54e37a442e3aa1ed4e7","the tool''s definition":"34edec9dc0782ce02253826cd9f431252450c219369e739435e51f9589154e2a","the workspace''s settings":"079d27f3eb322c033c787a9752000eb9895cbd541c0602d29ad84136db475a81"}', '{"shown":"Approval needed (N8C5), asked by Ana\nshell:\nsh count.sh\nWhy: no rule allows this here.\n1 Approve\n2 Deny\n3 Approve, and allow exactly this here for an hour (admins)\nAna or an admin can reply 1 or 2. Expires in 10 min.","times":{"proposed":"2026-12-29T17:41:31.224756+00:00","waiting":"2026-12-29T17:41:31.240673+00:00"},"verdict":{"effect":"ask","why":"no rule allows this here.","rules":[]},"policy_version":"8864f5caf908+1","subject":"sh count.sh","code":"N8C5","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"self_approval":true,"veto":false,"seconds":600.0}}', '2026-12-29 17:41:31.240673+00', '', 0, '');


--
-- Data for Name: conversation; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.conversation (id, host, channel, thread, joined, history_after) VALUES (1, 'telegram', 'telegram:-1001000000001', '2', true, 0);
INSERT INTO public.conversation (id, host, channel, thread, joined, history_after) VALUES (2, 'telegram', 'telegram:-1001000000001', '3', true, 0);


--
-- Data for Name: copy; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.copy (approval_id, conversation_id, ref, delivered_at, closed_at, early) VALUES (1, 1, '{"id":"6","order":6,"at":"2026-12-29T17:41:31Z"}', '2026-12-29 17:41:31.052211+00', '2026-12-29 17:41:31.052211+00', '[]');
INSERT INTO public.copy (approval_id, conversation_id, ref, delivered_at, closed_at, early) VALUES (2, 1, '{"id":"16","order":16,"at":"2026-12-29T17:41:31Z"}', '2026-12-29 17:41:31.267124+00', NULL, '[]');


--
-- Data for Name: enclosure; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: errand; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: grant; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public."grant" (id, host, channel, thread, mode, effect, tool, match, digest, witnesses, approved_under, by, uses, expires_at) VALUES (1, 'telegram', 'telegram:-1001000000001', '2', '', 'allow', 'shell', 'touch *', '', '[]', '', '{"account":"telegram:1003","name":"Dee","insider":false,"person":""}', 0, '2026-12-30 01:41:31.156818+00');


--
-- Data for Name: inbox; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.inbox (key, received_at, body) VALUES ('telegram:7000001:-1001000000001:4', '2026-12-29 17:41:30.872942+00', '');
INSERT INTO public.inbox (key, received_at, body) VALUES ('telegram:7000001:-1001000000001:7', '2026-12-29 17:41:31.044662+00', '');
INSERT INTO public.inbox (key, received_at, body) VALUES ('telegram:7000001:-1001000000001:10', '2026-12-29 17:41:31.156818+00', '');
INSERT INTO public.inbox (key, received_at, body) VALUES ('telegram:7000001:-1001000000001:11', '2026-12-29 17:41:31.169242+00', '');
INSERT INTO public.inbox (key, received_at, body) VALUES ('telegram:7000001:-1001000000001:12', '2026-12-29 17:41:31.179484+00', '');
INSERT INTO public.inbox (key, received_at, body) VALUES ('telegram:7000001:-1001000000001:17', '2026-12-29 17:41:31.283122+00', '');


--
-- Data for Name: incident; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: lease; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.lease (role, mark) VALUES ('run', 'e4d9bd741d9e9cba');


--
-- Data for Name: memory; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.memory (id, channel, text, by) VALUES (1, 'telegram:-1001000000001', 'The database is db-2 🐘', '{"account":"telegram:1001","name":"Ana","insider":false,"person":""}');


--
-- Data for Name: outgoing; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.outgoing (id, conversation_id, turn_id, slot, kind, event, pending, created_at, settled_at) VALUES (1, 1, 1, 'text:1:0', 'Text', '{"text":"I will save that.","interrupted":false}', false, '2026-12-29 17:41:30.973241+00', '2026-12-29 17:41:31.031786+00');
INSERT INTO public.outgoing (id, conversation_id, turn_id, slot, kind, event, pending, created_at, settled_at) VALUES (2, 1, 1, 'prompt:1', 'Prompt', '{"code":"C7Y6","requester":"Ana","channel":"telegram:-1001000000001","tool":"remember","call":"text: The database is db-2 🐘","why":"it outlasts this conversation.","quorums":[{"approvers":["requester","admins"],"needed":1,"counted":0}],"self_approval":true,"expires_in":"PT10M","requester_votes":true,"veto":false,"can_remember":false,"changed":[],"approved_by":[],"outcome":null,"closed_by":"","note":"","options":null,"takes_text":false,"call_id":"5128c5640a168f8f4c0609bc"}', false, '2026-12-29 17:41:31.00316+00', '2026-12-29 17:41:31.052211+00');
INSERT INTO public.outgoing (id, conversation_id, turn_id, slot, kind, event, pending, created_at, settled_at) VALUES (3, 1, 1, 'prompt:1', 'Prompt', '{"code":"C7Y6","requester":"Ana","channel":"telegram:-1001000000001","tool":"remember","call":"text: The database is db-2 🐘","why":"it outlasts this conversation.","quorums":[{"approvers":["requester","admins"],"needed":1,"counted":1}],"self_approval":true,"expires_in":"PT10M","requester_votes":true,"veto":false,"can_remember":false,"changed":[],"approved_by":["Ana"],"outcome":"approved","closed_by":"Ana","note":"","options":null,"takes_text":false,"call_id":"5128c5640a168f8f4c0609bc"}', false, '2026-12-29 17:41:31.052211+00', '2026-12-29 17:41:31.11523+00');
INSERT INTO public.outgoing (id, conversation_id, turn_id, slot, kind, event, pending, created_at, settled_at) VALUES (4, 1, 1, 'calls:5128c5640a168f8f4c0609bc', 'Activity', '{"calls":[{"tool":"remember","summary":"The database is db-2 🐘","state":"ok","note":"to undo: !memory remove 1","output":"","id":"5128c5640a168f8f4c0609bc"}],"requester":"telegram:1001"}', false, '2026-12-29 17:41:31.077907+00', '2026-12-29 17:41:31.138712+00');
INSERT INTO public.outgoing (id, conversation_id, turn_id, slot, kind, event, pending, created_at, settled_at) VALUES (5, 1, 1, 'text:1:1', 'Text', '{"text":"Noted.","interrupted":false}', false, '2026-12-29 17:41:31.129621+00', '2026-12-29 17:41:31.148471+00');
INSERT INTO public.outgoing (id, conversation_id, turn_id, slot, kind, event, pending, created_at, settled_at) VALUES (6, 1, NULL, '8ae02b84da2aae4c', 'Notice', '{"text":"Policy changed in this channel for 8 h. To undo: !policy remove 1","block":"allow shell \"touch *\""}', false, '2026-12-29 17:41:31.156818+00', '2026-12-29 17:41:31.203036+00');
INSERT INTO public.outgoing (id, conversation_id, turn_id, slot, kind, event, pending, created_at, settled_at) VALUES (7, 1, NULL, '1fd76aaf24b3843d', 'Notice', '{"text":"Scheduled. To undo: !schedule remove 1","block":"1: \"0 9 * * fri-sun\", next Fri 2027-01-01 09:00 Europe/Berlin, as Ana: water the plants"}', false, '2026-12-29 17:41:31.169242+00', '2026-12-29 17:41:31.222361+00');
INSERT INTO public.outgoing (id, conversation_id, turn_id, slot, kind, event, pending, created_at, settled_at) VALUES (8, 1, 2, 'text:2:0', 'Text', '{"text":"I will count.","interrupted":false}', false, '2026-12-29 17:41:31.224756+00', '2026-12-29 17:41:31.257546+00');
INSERT INTO public.outgoing (id, conversation_id, turn_id, slot, kind, event, pending, created_at, settled_at) VALUES (9, 1, 2, 'prompt:2', 'Prompt', '{"code":"N8C5","requester":"Ana","channel":"telegram:-1001000000001","tool":"shell","call":"sh count.sh","why":"no rule allows this here.","quorums":[{"approvers":["requester","admins"],"needed":1,"counted":0}],"self_approval":true,"expires_in":"PT10M","requester_votes":true,"veto":false,"can_remember":true,"changed":[],"approved_by":[],"outcome":null,"closed_by":"","note":"","options":null,"takes_text":false,"call_id":"c2c329b9a91440e282801eae"}', false, '2026-12-29 17:41:31.240673+00', '2026-12-29 17:41:31.267124+00');
INSERT INTO public.outgoing (id, conversation_id, turn_id, slot, kind, event, pending, created_at, settled_at) VALUES (10, 2, 3, 'text:3:0', 'Text', '{"text":"The first half. alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha \n\nThe second half. omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega ","interrupted":false}', true, '2026-12-29 17:41:31.331474+00', NULL);


--
-- Data for Name: pass; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: procrastinate_events; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: procrastinate_jobs; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: procrastinate_periodic_defers; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: procrastinate_workers; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: rename; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: schedule; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.schedule (id, host, conversation_id, by, direct, cron, zone, tool, text, shown, due_at) VALUES (1, 'telegram', 1, '{"account":"telegram:1001","name":"Ana","insider":false,"person":""}', false, '0 9 * * fri-sun', 'Europe/Berlin', '', 'water the plants', 'water the plants', '2027-01-01 08:00:00+00');


--
-- Data for Name: spend; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.spend (id, channel, turn_id, at, model, input_tokens, output_tokens, usd, estimated) VALUES (1, 'telegram:-1001000000001', 1, '2026-12-29 17:41:30.973241+00', 'anthropic:fake-model', 1660, 35, NULL, false);
INSERT INTO public.spend (id, channel, turn_id, at, model, input_tokens, output_tokens, usd, estimated) VALUES (2, 'telegram:-1001000000001', 1, '2026-12-29 17:41:31.129621+00', 'anthropic:fake-model', 1758, 3, NULL, false);
INSERT INTO public.spend (id, channel, turn_id, at, model, input_tokens, output_tokens, usd, estimated) VALUES (3, 'telegram:-1001000000001', 2, '2026-12-29 17:41:31.224756+00', 'anthropic:fake-model', 1764, 31, NULL, false);
INSERT INTO public.spend (id, channel, turn_id, at, model, input_tokens, output_tokens, usd, estimated) VALUES (4, 'telegram:-1001000000001', 3, '2026-12-29 17:41:31.331474+00', 'anthropic:fake-model', 1693, 1812, NULL, false);


--
-- Data for Name: step; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.step (turn_id, number, text, thinking, seconds, ended_at) VALUES (1, 1, 'I will save that.', '["anthropic:fake-model",[{"content":"This is worth a note.","signature":"signed-by-the-fake","provider_name":"anthropic","part_kind":"thinking"}]]', 0.022842448999995213, '2026-12-29 17:41:30.973241+00');
INSERT INTO public.step (turn_id, number, text, thinking, seconds, ended_at) VALUES (1, 2, 'Noted.', '', 0.016171122000059768, '2026-12-29 17:41:31.129621+00');
INSERT INTO public.step (turn_id, number, text, thinking, seconds, ended_at) VALUES (2, 1, 'I will count.', '["anthropic:fake-model",[{"content":"The script does the counting.","signature":"signed-by-the-fake","provider_name":"anthropic","part_kind":"thinking"}]]', 0.024301139000044714, '2026-12-29 17:41:31.224756+00');
INSERT INTO public.step (turn_id, number, text, thinking, seconds, ended_at) VALUES (3, 1, 'The first half. alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha 

The second half. omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega ', '', 0.01394264500004283, '2026-12-29 17:41:31.331474+00');


--
-- Data for Name: turn; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.turn (id, conversation_id, kind, state, sender, person, direct, echo, tool, text, seals, unattended, schedule_id, files, joins_at, earlier, gather_until, steps, cut_offs, crashes, worked, thought, context, stopped_by, ending, created_at, began_at, ended_at) VALUES (1, 1, 'say', 'done', '{"account":"telegram:1001","name":"Ana","insider":false,"person":""}', 'ana', false, false, '', 'note where the database is', '[]', '', NULL, '[]', 'null', '[]', NULL, 2, 0, 0, 0.039190838000081385, 0.03901357100005498, 'earlier turns: 0, quoted messages: 0, files: 0, saved notes: 0', '', '', '2026-12-29 17:41:30.872942+00', '2026-12-29 17:41:30.91136+00', '2026-12-29 17:41:31.129621+00');
INSERT INTO public.turn (id, conversation_id, kind, state, sender, person, direct, echo, tool, text, seals, unattended, schedule_id, files, joins_at, earlier, gather_until, steps, cut_offs, crashes, worked, thought, context, stopped_by, ending, created_at, began_at, ended_at) VALUES (2, 1, 'say', 'parked', '{"account":"telegram:1001","name":"Ana","insider":false,"person":""}', 'ana', false, false, '', 'count once', '[]', '', NULL, '[]', 'null', '[]', NULL, 1, 0, 0, 0.024301139000044714, 0.024301139000044714, 'earlier turns: 1, quoted messages: 0, files: 0, saved notes: 1', '', '', '2026-12-29 17:41:31.179484+00', '2026-12-29 17:41:31.192673+00', NULL);
INSERT INTO public.turn (id, conversation_id, kind, state, sender, person, direct, echo, tool, text, seals, unattended, schedule_id, files, joins_at, earlier, gather_until, steps, cut_offs, crashes, worked, thought, context, stopped_by, ending, created_at, began_at, ended_at) VALUES (3, 2, 'say', 'done', '{"account":"telegram:1001","name":"Ana","insider":false,"person":""}', 'ana', false, false, '', 'answer at length', '[]', '', NULL, '[]', 'null', '[]', NULL, 1, 0, 0, 0.014078298999947947, 0.01394264500004283, 'earlier turns: 0, quoted messages: 0, files: 0, saved notes: 1', '', '', '2026-12-29 17:41:31.283122+00', '2026-12-29 17:41:31.298946+00', '2026-12-29 17:41:31.331474+00');


--
-- Name: approval_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.approval_id_seq', 2, true);


--
-- Name: conversation_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.conversation_id_seq', 2, true);


--
-- Name: enclosure_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.enclosure_id_seq', 1, false);


--
-- Name: grant_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.grant_id_seq', 1, true);


--
-- Name: incident_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.incident_id_seq', 1, false);


--
-- Name: memory_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.memory_id_seq', 1, true);


--
-- Name: outgoing_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.outgoing_id_seq', 10, true);


--
-- Name: procrastinate_events_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.procrastinate_events_id_seq', 1, false);


--
-- Name: procrastinate_jobs_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.procrastinate_jobs_id_seq', 1, false);


--
-- Name: procrastinate_periodic_defers_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.procrastinate_periodic_defers_id_seq', 1, false);


--
-- Name: procrastinate_workers_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.procrastinate_workers_id_seq', 1, false);


--
-- Name: schedule_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.schedule_id_seq', 1, true);


--
-- Name: spend_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.spend_id_seq', 4, true);


--
-- Name: turn_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.turn_id_seq', 3, true);


--
-- Name: alembic_version alembic_version_pkc; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);


--
-- Name: approval approval_code_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.approval
    ADD CONSTRAINT approval_code_key UNIQUE (code);


--
-- Name: approval approval_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.approval
    ADD CONSTRAINT approval_pkey PRIMARY KEY (id);


--
-- Name: auditentry auditentry_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.auditentry
    ADD CONSTRAINT auditentry_pkey PRIMARY KEY (seq);


--
-- Name: bubble bubble_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bubble
    ADD CONSTRAINT bubble_pkey PRIMARY KEY (conversation_id, slot, "position");


--
-- Name: call call_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.call
    ADD CONSTRAINT call_pkey PRIMARY KEY (id);


--
-- Name: conversation conversation_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.conversation
    ADD CONSTRAINT conversation_pkey PRIMARY KEY (id);


--
-- Name: copy copy_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.copy
    ADD CONSTRAINT copy_pkey PRIMARY KEY (approval_id, conversation_id);


--
-- Name: enclosure enclosure_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.enclosure
    ADD CONSTRAINT enclosure_pkey PRIMARY KEY (id);


--
-- Name: errand errand_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.errand
    ADD CONSTRAINT errand_pkey PRIMARY KEY (id);


--
-- Name: grant grant_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public."grant"
    ADD CONSTRAINT grant_pkey PRIMARY KEY (id);


--
-- Name: inbox inbox_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (key);


--
-- Name: incident incident_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.incident
    ADD CONSTRAINT incident_pkey PRIMARY KEY (id);


--
-- Name: lease lease_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.lease
    ADD CONSTRAINT lease_pkey PRIMARY KEY (role);


--
-- Name: memory memory_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.memory
    ADD CONSTRAINT memory_pkey PRIMARY KEY (id);


--
-- Name: outgoing outgoing_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outgoing
    ADD CONSTRAINT outgoing_pkey PRIMARY KEY (id);


--
-- Name: pass pass_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.pass
    ADD CONSTRAINT pass_pkey PRIMARY KEY (digest);


--
-- Name: procrastinate_events procrastinate_events_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.procrastinate_events
    ADD CONSTRAINT procrastinate_events_pkey PRIMARY KEY (id);


--
-- Name: procrastinate_jobs procrastinate_jobs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.procrastinate_jobs
    ADD CONSTRAINT procrastinate_jobs_pkey PRIMARY KEY (id);


--
-- Name: procrastinate_periodic_defers procrastinate_periodic_defers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_pkey PRIMARY KEY (id);


--
-- Name: procrastinate_periodic_defers procrastinate_periodic_defers_unique; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_unique UNIQUE (task_name, periodic_id, defer_timestamp);


--
-- Name: procrastinate_workers procrastinate_workers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.procrastinate_workers
    ADD CONSTRAINT procrastinate_workers_pkey PRIMARY KEY (id);


--
-- Name: rename rename_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.rename
    ADD CONSTRAINT rename_pkey PRIMARY KEY (old);


--
-- Name: schedule schedule_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.schedule
    ADD CONSTRAINT schedule_pkey PRIMARY KEY (id);


--
-- Name: spend spend_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.spend
    ADD CONSTRAINT spend_pkey PRIMARY KEY (id);


--
-- Name: step step_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.step
    ADD CONSTRAINT step_pkey PRIMARY KEY (turn_id, number);


--
-- Name: turn turn_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.turn
    ADD CONSTRAINT turn_pkey PRIMARY KEY (id);


--
-- Name: conversation uq_conversation_place; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.conversation
    ADD CONSTRAINT uq_conversation_place UNIQUE (channel, thread);


--
-- Name: idx_procrastinate_jobs_worker_not_null; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX idx_procrastinate_jobs_worker_not_null ON public.procrastinate_jobs USING btree (worker_id) WHERE ((worker_id IS NOT NULL) AND (status = 'doing'::public.procrastinate_job_status));


--
-- Name: idx_procrastinate_workers_last_heartbeat; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX idx_procrastinate_workers_last_heartbeat ON public.procrastinate_workers USING btree (last_heartbeat);


--
-- Name: ix_approval_call_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_approval_call_id ON public.approval USING btree (call_id);


--
-- Name: ix_approval_due_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_approval_due_at ON public.approval USING btree (due_at);


--
-- Name: ix_auditentry_event; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_auditentry_event ON public.auditentry USING btree (event);


--
-- Name: ix_bubble_message; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_bubble_message ON public.bubble USING btree (message);


--
-- Name: ix_bubble_written_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_bubble_written_at ON public.bubble USING btree (written_at);


--
-- Name: ix_call_digest; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_call_digest ON public.call USING btree (digest);


--
-- Name: ix_call_state; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_call_state ON public.call USING btree (state);


--
-- Name: ix_call_turn_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_call_turn_id ON public.call USING btree (turn_id);


--
-- Name: ix_copy_conversation_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_copy_conversation_id ON public.copy USING btree (conversation_id);


--
-- Name: ix_enclosure_turn_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_enclosure_turn_id ON public.enclosure USING btree (turn_id);


--
-- Name: ix_errand_call_id; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX ix_errand_call_id ON public.errand USING btree (call_id);


--
-- Name: ix_grant_channel; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_grant_channel ON public."grant" USING btree (channel);


--
-- Name: ix_grant_expires_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_grant_expires_at ON public."grant" USING btree (expires_at);


--
-- Name: ix_inbox_received_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_inbox_received_at ON public.inbox USING btree (received_at);


--
-- Name: ix_incident_conversation_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_incident_conversation_id ON public.incident USING btree (conversation_id);


--
-- Name: ix_incident_group; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_incident_group ON public.incident USING btree (hook, key);


--
-- Name: ix_incident_seen_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_incident_seen_at ON public.incident USING btree (seen_at);


--
-- Name: ix_memory_channel; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_memory_channel ON public.memory USING btree (channel);


--
-- Name: ix_outgoing_created_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_outgoing_created_at ON public.outgoing USING btree (created_at);


--
-- Name: ix_outgoing_queue; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_outgoing_queue ON public.outgoing USING btree (pending, conversation_id, id);


--
-- Name: ix_outgoing_slot; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_outgoing_slot ON public.outgoing USING btree (slot);


--
-- Name: ix_outgoing_turn_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_outgoing_turn_id ON public.outgoing USING btree (turn_id);


--
-- Name: ix_schedule_due_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_schedule_due_at ON public.schedule USING btree (due_at);


--
-- Name: ix_spend_day; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_spend_day ON public.spend USING btree (channel, at);


--
-- Name: ix_turn_conversation_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_turn_conversation_id ON public.turn USING btree (conversation_id);


--
-- Name: ix_turn_ended_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_turn_ended_at ON public.turn USING btree (ended_at);


--
-- Name: ix_turn_queue; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_turn_queue ON public.turn USING btree (state, conversation_id);


--
-- Name: ix_turn_rate; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_turn_rate ON public.turn USING btree (person, created_at);


--
-- Name: procrastinate_events_job_id_fkey_v1; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX procrastinate_events_job_id_fkey_v1 ON public.procrastinate_events USING btree (job_id);


--
-- Name: procrastinate_jobs_id_lock_idx_v1; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX procrastinate_jobs_id_lock_idx_v1 ON public.procrastinate_jobs USING btree (id, lock) WHERE (status = ANY (ARRAY['todo'::public.procrastinate_job_status, 'doing'::public.procrastinate_job_status]));


--
-- Name: procrastinate_jobs_lock_idx_v1; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX procrastinate_jobs_lock_idx_v1 ON public.procrastinate_jobs USING btree (lock) WHERE (status = 'doing'::public.procrastinate_job_status);


--
-- Name: procrastinate_jobs_priority_idx_v1; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX procrastinate_jobs_priority_idx_v1 ON public.procrastinate_jobs USING btree (priority DESC, id) WHERE (status = 'todo'::public.procrastinate_job_status);


--
-- Name: procrastinate_jobs_queue_name_idx_v1; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX procrastinate_jobs_queue_name_idx_v1 ON public.procrastinate_jobs USING btree (queue_name);


--
-- Name: procrastinate_jobs_queueing_lock_idx_v1; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX procrastinate_jobs_queueing_lock_idx_v1 ON public.procrastinate_jobs USING btree (queueing_lock) WHERE (status = 'todo'::public.procrastinate_job_status);


--
-- Name: procrastinate_periodic_defers_job_id_fkey_v1; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX procrastinate_periodic_defers_job_id_fkey_v1 ON public.procrastinate_periodic_defers USING btree (job_id);


--
-- Name: procrastinate_jobs procrastinate_jobs_notify_queue_job_aborted_v1; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER procrastinate_jobs_notify_queue_job_aborted_v1 AFTER UPDATE OF abort_requested ON public.procrastinate_jobs FOR EACH ROW WHEN (((old.abort_requested = false) AND (new.abort_requested = true) AND (new.status = 'doing'::public.procrastinate_job_status))) EXECUTE FUNCTION public.procrastinate_notify_queue_abort_job_v1();


--
-- Name: procrastinate_jobs procrastinate_jobs_notify_queue_job_inserted_v1; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER procrastinate_jobs_notify_queue_job_inserted_v1 AFTER INSERT ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.status = 'todo'::public.procrastinate_job_status)) EXECUTE FUNCTION public.procrastinate_notify_queue_job_inserted_v1();


--
-- Name: procrastinate_jobs procrastinate_trigger_abort_requested_events_v1; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER procrastinate_trigger_abort_requested_events_v1 AFTER UPDATE OF abort_requested ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.abort_requested = true)) EXECUTE FUNCTION public.procrastinate_trigger_abort_requested_events_procedure_v1();


--
-- Name: procrastinate_jobs procrastinate_trigger_delete_jobs_v1; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER procrastinate_trigger_delete_jobs_v1 BEFORE DELETE ON public.procrastinate_jobs FOR EACH ROW EXECUTE FUNCTION public.procrastinate_unlink_periodic_defers_v1();


--
-- Name: procrastinate_jobs procrastinate_trigger_scheduled_events_v1; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER procrastinate_trigger_scheduled_events_v1 AFTER INSERT OR UPDATE ON public.procrastinate_jobs FOR EACH ROW WHEN (((new.scheduled_at IS NOT NULL) AND (new.status = 'todo'::public.procrastinate_job_status))) EXECUTE FUNCTION public.procrastinate_trigger_function_scheduled_events_v1();


--
-- Name: procrastinate_jobs procrastinate_trigger_status_events_insert_v1; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER procrastinate_trigger_status_events_insert_v1 AFTER INSERT ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.status = 'todo'::public.procrastinate_job_status)) EXECUTE FUNCTION public.procrastinate_trigger_function_status_events_insert_v1();


--
-- Name: procrastinate_jobs procrastinate_trigger_status_events_update_v1; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER procrastinate_trigger_status_events_update_v1 AFTER UPDATE OF status ON public.procrastinate_jobs FOR EACH ROW EXECUTE FUNCTION public.procrastinate_trigger_function_status_events_update_v1();


--
-- Name: approval approval_call_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.approval
    ADD CONSTRAINT approval_call_id_fkey FOREIGN KEY (call_id) REFERENCES public.call(id) ON DELETE CASCADE;


--
-- Name: bubble bubble_conversation_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bubble
    ADD CONSTRAINT bubble_conversation_id_fkey FOREIGN KEY (conversation_id) REFERENCES public.conversation(id);


--
-- Name: call call_turn_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.call
    ADD CONSTRAINT call_turn_id_fkey FOREIGN KEY (turn_id) REFERENCES public.turn(id) ON DELETE CASCADE;


--
-- Name: copy copy_approval_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.copy
    ADD CONSTRAINT copy_approval_id_fkey FOREIGN KEY (approval_id) REFERENCES public.approval(id) ON DELETE CASCADE;


--
-- Name: copy copy_conversation_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.copy
    ADD CONSTRAINT copy_conversation_id_fkey FOREIGN KEY (conversation_id) REFERENCES public.conversation(id);


--
-- Name: enclosure enclosure_turn_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.enclosure
    ADD CONSTRAINT enclosure_turn_id_fkey FOREIGN KEY (turn_id) REFERENCES public.turn(id) ON DELETE CASCADE;


--
-- Name: errand errand_call_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.errand
    ADD CONSTRAINT errand_call_id_fkey FOREIGN KEY (call_id) REFERENCES public.call(id) ON DELETE CASCADE;


--
-- Name: incident incident_conversation_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.incident
    ADD CONSTRAINT incident_conversation_id_fkey FOREIGN KEY (conversation_id) REFERENCES public.conversation(id);


--
-- Name: outgoing outgoing_conversation_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outgoing
    ADD CONSTRAINT outgoing_conversation_id_fkey FOREIGN KEY (conversation_id) REFERENCES public.conversation(id);


--
-- Name: procrastinate_events procrastinate_events_job_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.procrastinate_events
    ADD CONSTRAINT procrastinate_events_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.procrastinate_jobs(id) ON DELETE CASCADE;


--
-- Name: procrastinate_jobs procrastinate_jobs_worker_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.procrastinate_jobs
    ADD CONSTRAINT procrastinate_jobs_worker_id_fkey FOREIGN KEY (worker_id) REFERENCES public.procrastinate_workers(id) ON DELETE SET NULL;


--
-- Name: procrastinate_periodic_defers procrastinate_periodic_defers_job_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.procrastinate_jobs(id);


--
-- Name: schedule schedule_conversation_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.schedule
    ADD CONSTRAINT schedule_conversation_id_fkey FOREIGN KEY (conversation_id) REFERENCES public.conversation(id);


--
-- Name: step step_turn_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.step
    ADD CONSTRAINT step_turn_id_fkey FOREIGN KEY (turn_id) REFERENCES public.turn(id) ON DELETE CASCADE;


--
-- Name: turn turn_conversation_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.turn
    ADD CONSTRAINT turn_conversation_id_fkey FOREIGN KEY (conversation_id) REFERENCES public.conversation(id);


--
-- PostgreSQL database dump complete
--


