"""Checks a PostgreSQL database for `sayso doctor`. Nothing here writes, or takes one of the bot's locks."""

import time
from collections.abc import Iterator

from sqlalchemy import Connection, Engine, inspect
from sqlalchemy.exc import DBAPIError
from sqlmodel import SQLModel

from runtime.audit import audit_log
from runtime.maintenance import record_checks
from runtime.protocol import Finding, StartupError
from runtime.store.database import version_of
from runtime.store.location import Postgres
from runtime.store.reading import as_it_is, cause

SECONDS = 45.0
_LEADER = """select count(*) from pg_locks where locktype = 'advisory' and granted and objsubid = 1
and database = (select oid from pg_database where datname = current_database())
and (classid::bigint << 32 | objid::bigint) = %s"""
_STANDBYS = """select count(*) from pg_stat_activity
where datname = current_database() and application_name = 'sayso standby'"""
_MAY_CREATE = "select has_schema_privilege(current_schema(), 'create')"
_CRASHES = {"fsync": "a power cut", "synchronous_commit": "a crash of the server"}


def held(where: Postgres) -> bool:
    """Return whether a `sayso run` leads. If that cannot be seen, assume so, in order not to disturb it."""
    try:
        with as_it_is(where) as engine, engine.connect() as connection:
            return _is_led(connection)
    except (StartupError, DBAPIError):
        return True


def findings(where: Postgres) -> list[Finding]:
    """Raises `StartupError` if the driver is missing or the server cannot be reached."""
    found: list[Finding] = []
    with as_it_is(where) as engine:
        try:
            with engine.connect() as connection:
                found += _server(connection, where)
                tables = set(inspect(connection).get_table_names())
                found.append(_schema(connection, where, tables))
            if "auditentry" in tables and found[-1].level != "fault":
                found.append(record_checks.audit_chain(_in_time(engine)))
        except DBAPIError as error:
            fix = "Check that the server is up, and that the URL's user owns sayso's tables."
            found.append(Finding("fault", f"Cannot read {where}: {cause(error)}.", fix))
        except TimeoutError:
            text = f"The audit log was not read to its end in {SECONDS:g} s."
            found.append(Finding("warning", text, "Export it, and check that with `sayso audit verify`."))
    return found


def _is_led(connection: Connection) -> bool:
    from runtime.store.postgres import lock_key

    return bool(connection.exec_driver_sql(_LEADER, (lock_key("run"),)).scalar())


def _server(connection: Connection, where: Postgres) -> Iterator[Finding]:
    def setting(name: str) -> str:
        return str(connection.exec_driver_sql(f"show {name}").scalar())

    yield Finding("ok", f"PostgreSQL {setting('server_version').split()[0]} answers at {where}.")
    leader = "A `sayso run` leads now" if _is_led(connection) else "No `sayso run` leads now"
    waiting = connection.exec_driver_sql(_STANDBYS).scalar()
    yield Finding("ok", f"{leader}, with {waiting or 'none'} standing by.")
    for name, crash in _CRASHES.items():
        if setting(name) == "off":
            text = f"PostgreSQL's {name} is off. After {crash}, a message could be lost or a call run twice."
            yield Finding("warning", text, f"Set {name} = on.")


def _schema(connection: Connection, where: Postgres, tables: set[str]) -> Finding:
    version = version_of(connection)
    if version and "auditentry" in tables:
        return record_checks.schema(where, version, "up to date", "`pg_dump`")
    if clashes := sorted(tables & {*SQLModel.metadata.tables, *(["alembic_version"] if version else [])}):
        text = f"The database {where} has another program's tables under sayso's names: {', '.join(clashes)}."
        return Finding("fault", text, "Give sayso a database of its own.")
    if not connection.exec_driver_sql(_MAY_CREATE).scalar():
        fix = "Make that user the database's owner, or run GRANT CREATE ON SCHEMA public TO that user."
        return Finding("fault", f"The URL's user may not make tables in {where}.", fix)
    return Finding("ok", "The first start will create the tables. Run any `sayso db copy` before that.")


def _in_time(engine: Engine) -> Iterator[str]:
    deadline = time.monotonic() + SECONDS
    for line in audit_log.lines(engine):
        if time.monotonic() > deadline:
            raise TimeoutError
        yield line
