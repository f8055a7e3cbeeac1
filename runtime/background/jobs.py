"""Starts, stops and ends jobs, and reads from a job's rows what it should do next.

A job is an ordinary call that stays `started` after its turn has gone on without it. So the gate, the state
table and the audit log treat it like any other call, and nothing can start it twice.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

from runtime import calls
from runtime.audit import audit_log
from runtime.background import messages, records, results, watches
from runtime.execution import decisions, gate, outcomes
from runtime.execution.gate import Next
from runtime.execution.preparation import PreparedCall
from runtime.protocol import CallState, Place, Sender
from runtime.store.history_index import index_turn
from runtime.store.tables import BackgroundJob, Call, Evidence
from runtime.store.transactions import Tx
from runtime.tools.contract import Result
from runtime.util.text import how_to_raise

S = CallState


class Action(Enum):
    RUN = auto()  # Run the call that has just become a job.
    REPEAT = auto()  # Make a watch's next run.
    VERIFY = auto()  # Run the action's check.


@dataclass(frozen=True)
class Work:
    action: Action
    place: Place
    call: Call


def admit(tx: Tx, call_id: str, prepared: PreparedCall) -> Next:
    """Take a call through the gate, and make it a job if it starts."""
    assert prepared.job
    call = tx.db.get_one(Call, call_id)
    step = gate.admit(tx, call_id, replace(prepared, problem=prepared.problem or _obstacle(tx, call)))
    if step is not Next.RUN:
        return step
    every, timeout = prepared.job.every, prepared.job.timeout
    job = BackgroundJob(
        call_id=call.id,
        every=every.total_seconds() if every else 0,
        started_at=tx.now,
        shown_at=tx.now,
        deadline=tx.now + timeout,
        due_at=tx.now if every else None,
    )
    call.job_id = tx.add(job).id
    call.evidence = call.evidence | {"job": job.id}
    calls.audit(tx, call, "job.started", job=job.id, every=job.every, seconds=timeout.total_seconds())
    messages.show(tx, job)
    tx.effects.jobs[job.id] = None if every else prepared
    return step


def _obstacle(tx: Tx, call: Call) -> str:
    most = tx.app.settings.limits.jobs
    if len(records.open_in(tx, records.channel_of(tx, call))) >= most:
        what = f"This channel is at its limit of {most} jobs and watches at once."
        return f"{what} !jobs lists them. {how_to_raise('jobs')}"
    return ""


def next_work(tx: Tx, job_id: int, just_started: bool = False) -> Work | None:
    """Return the job's next piece of work, or None if it has to wait or has ended.

    The job must have no command running. `just_started` means that this process has yet to launch it.
    """
    job = tx.db.get_one(BackgroundJob, job_id)
    call, turn = records.origin(tx, job)
    place = tx.conversation_of(turn).place
    if job.ended_at:
        return None
    if call.state == S.STARTED and job.every:
        if job.stopped_by:
            watches.close(tx, job, S.STOPPED, "")
        elif tx.now >= job.deadline:
            watches.close(tx, job, S.FAILED, "its time was up")
        elif job.due_at and job.due_at > tx.now:
            tx.effects.due.append(job.due_at)
            return None
        else:
            return Work(Action.REPEAT, place, call)
    elif call.state == S.STARTED:
        if not just_started:
            outcomes.unseen(tx, call, output=job.output)
        elif job.stopped_by:
            outcomes.stopped(tx, call, "", remote=False)
        else:
            return Work(Action.RUN, place, call)
    if call.unchecked and not job.stopped_by:
        return Work(Action.VERIFY, place, call)
    _end(tx, job, call)
    return None


def _end(tx: Tx, job: BackgroundJob, call: Call) -> None:
    if call.unchecked:
        outcomes.checked(tx, call.id, None)
    job.ended_at, job.due_at = tx.now, None
    index_turn(tx, call.turn_id)  # The job's output came after its turn was indexed.
    messages.show(tx, job)
    if not job.stopped_by:
        results.deliver(tx, job)


def command_ended(
    tx: Tx, call_id: str, prepared: PreparedCall, result: Result | None, tail: str, changes: Evidence
) -> None:
    """Record the end of a job's command or of a watch's run. With no result, it was stopped."""
    call = tx.db.get_one(Call, call_id)
    job = tx.db.get_one(BackgroundJob, call.job_id)
    call.evidence = call.evidence | changes
    tx.measure_since("tool_time", call.moved_at)
    messages.keep_output(job, result.text if result else tail)
    if not result:
        return outcomes.stopped(tx, call, tail, remote=prepared.remote)
    if result.unknown or result.timed_out:
        only_reads = decisions.only_reads(tx.app.settings, records.channel_of(tx, call), prepared.subject)
        result = replace(result, unknown=not only_reads)
    return watches.run_ended(tx, job, call, result) if job.every else outcomes.finished(tx, call, result)


def show_output(tx: Tx, job_id: int, tail: str) -> None:
    job = tx.db.get_one(BackgroundJob, job_id)
    if not job.ended_at:
        messages.keep_output(job, tail)
        messages.show(tx, job, interim=True)


def stop(tx: Tx, job: BackgroundJob, by: Sender | str) -> None:
    """Mark the job as stopped. After the commit, the runner ends its command and then the job."""
    mark_stopped(tx, job, by.name if isinstance(by, Sender) else by)
    report_stop(tx, job.id, by)


def mark_stopped(tx: Tx, job: BackgroundJob, by: str) -> None:
    job.stopped_by = job.stopped_by or by
    tx.effects.stopped_jobs.append(job.id)


def report_stop(tx: Tx, job_id: int, by: Sender | str) -> None:
    job = tx.db.get_one(BackgroundJob, job_id)
    if isinstance(by, Sender):
        calls.audit(tx, records.origin(tx, job)[0], "job.stopped", job=job.id, by=audit_log.identity(tx, by))
    if not job.ended_at:
        messages.show(tx, job, interim=True)
        tx.effects.jobs.setdefault(job.id)


def come_due(tx: Tx, job_id: int) -> None:
    if job_id in records.open_ids(tx):
        tx.effects.jobs.setdefault(job_id)


def recover(tx: Tx, job_id: int) -> None:
    """Settle a command whose end we did not see, at start-up or at the end of a shutdown."""
    job = tx.db.get_one(BackgroundJob, job_id)
    for run in records.runs_in_state(tx, job, S.STARTED):
        note = "I was interrupted while it ran"
        watches.run_ended(tx, job, run, Result(False, f"[Outcome unknown: {note}.]", note, unknown=True))
    if next_work(tx, job.id):
        tx.effects.jobs.setdefault(job.id)


def abandon(tx: Tx, job_id: int) -> None:
    """End a job that hit a bug."""
    job = tx.db.get_one(BackgroundJob, job_id)
    call, why = records.origin(tx, job)[0], "it hit a bug in sayso"
    for each in (*records.runs_in_state(tx, job, S.STARTED), call):
        if each.state == S.STARTED:
            outcomes.unseen(tx, each, why)
    if not job.ended_at:
        _end(tx, job, call)
