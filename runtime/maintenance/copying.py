"""Copies a SQLite database into an empty PostgreSQL one, in one transaction."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import Connection, Table, func, select, text
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, SQLModel

from runtime.audit import audit_log, chain
from runtime.protocol import StartupError
from runtime.store import continuity, postgres, sqlite
from runtime.store.database import migrate, open_database
from runtime.store.location import Postgres
from runtime.store.reading import cause

_BATCH_BYTES = 2**21  # Batches are limited by size, since one row may hold an image.


@dataclass(frozen=True)
class Log:
    digest: str  # This covers every line, also those after a break in the chain.
    verified: chain.Verified | None  # This is None if the log is empty or broken.
    broken: str


@dataclass(frozen=True)
class Copied:
    rows: dict[str, int]  # This counts the rows of each table.
    without_nul: Counter[str]  # This counts each table's values in which a NUL was replaced.
    log: Log


def copy(source: Path, target: Postgres) -> Copied:
    """Copy everything or nothing from `source`, which must exist. Raises `StartupError`."""
    with ExitStack() as stack:
        stack.enter_context(sqlite.keep_others_out(source))
        engine = postgres.engine(lambda: postgres.connect(target))
        stack.callback(engine.dispose)
        try:
            new = stack.enter_context(engine.connect())
        except DBAPIError as error:
            raise postgres.cannot_open(target, error.orig) from None
        try:
            _prepare(new, target)
            origin = open_database(source)
            stack.callback(origin.dispose)
            old = stack.enter_context(origin.connect())
            copied = _fill(old, new)
            if continuity.Continuity(source).sign_of_restore(old):
                continuity.mark_as_backup(new)
            # From here on the source is a backup. This commits just after the copy does.
            continuity.mark_as_backup(old)
        except (DBAPIError, psycopg.Error) as error:
            new.invalidate()  # A rollback may be impossible now, and disconnecting has the same effect.
            raise StartupError(f"the copy to {target} failed: {cause(error)}. Nothing was copied.") from None
        try:
            new.commit()
        except DBAPIError as error:
            fix = "It holds all or nothing. Run this again: if it then holds data, the copy is complete."
            raise StartupError(f"{target} did not confirm the copy: {cause(error)}. {fix}") from None
        old.commit()
        return copied


def _tables() -> list[Table]:
    """List the tables to copy, each after those that it refers to."""
    return [table for table in SQLModel.metadata.sorted_tables if table.name != "lease"]


def _count(connection: Connection) -> dict[str, int]:
    return {t.name: connection.execute(select(func.count()).select_from(t)).scalar_one() for t in _tables()}


def _prepare(new: Connection, target: Postgres) -> None:
    # The locks are kept until the commit, so a bot that starts meanwhile stands by.
    if who := postgres.keep_others_out(new):
        raise StartupError(f"a {who} is using {target}. Stop it, and any standby, first.")
    # The target waits while a large source is migrated and verified.
    new.exec_driver_sql("set local idle_in_transaction_session_timeout = 0; set local statement_timeout = 0")
    migrate(new, target)
    if held := [f"{name}: {count:,}" for name, count in _count(new).items() if count]:
        raise StartupError(
            f"{target} already holds data (rows in {', '.join(held)}). Even one start of the bot begins an "
            "audit log, and two cannot be joined. Copy into a new database or, if nothing in this one "
            "matters, drop it and create it again."
        )


def _fill(old: Connection, new: Connection) -> Copied:
    copied = Copied(_count(old), Counter(), _log(old))
    for table in _tables():
        if changed := _copy_rows(old, new, table):
            copied.without_nul[table.name] = changed
        _continue_ids(old, new, table)
    for name, count in _count(new).items():
        if count != copied.rows[name]:
            raise StartupError(f"{count} of {copied.rows[name]} rows of {name} arrived. Nothing was copied.")
    if _log(new) != copied.log:
        raise StartupError("the audit log would not read the same on PostgreSQL. Nothing was copied.")
    return copied


def _copy_rows(old: Connection, new: Connection, table: Table) -> int:
    """Copy a table, and return how many values held a NUL, which the connection replaces.

    Values go unparsed: PostgreSQL reads SQLite's 0 and 1, and its times, which are UTC like the session.
    """
    columns, changed = ", ".join(f'"{column.name}"' for column in table.columns), 0
    link = new.connection.driver_connection
    assert isinstance(link, psycopg.Connection)
    for batch in _batches(old.exec_driver_sql(f'select {columns} from "{table.name}"')):
        with link.cursor() as cursor, cursor.copy(f'copy "{table.name}" ({columns}) from stdin') as stream:
            for row in batch:
                changed += sum(isinstance(value, str) and "\0" in value for value in row)
                stream.write_row(tuple(row))
    return changed


def _batches(rows: Iterable[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += sum(len(value) + 8 if isinstance(value, str | bytes) else 8 for value in row)
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _continue_ids(old: Connection, new: Connection, table: Table) -> None:
    """Continue after the highest id ever used, since other rows and the audit log still name pruned ones."""
    if (column := table.autoincrement_column) is None:
        return
    ever = old.scalar(text("select seq from sqlite_sequence where name = :name"), {"name": table.name})
    if last := max(ever or 0, old.scalar(select(func.max(column))) or 0):
        new.execute(select(func.setval(func.pg_get_serial_sequence(f'"{table.name}"', column.name), last)))


def _log(connection: Connection) -> Log:
    digest = hashlib.sha256()

    def read(db: Session) -> Iterator[str]:
        after = 0
        while entries := audit_log.page(db, after):
            after = entries[-1][0]
            for _, line in entries:
                digest.update(f"{line}\n".encode())
                yield line

    with Session(connection) as db:
        lines, verified, broken = read(db), None, ""
        try:
            verified = chain.verify(lines) if audit_log.page(db, 0) else None
        except chain.Broken as error:
            broken = str(error)
        for _ in lines:
            pass
    return Log(digest.hexdigest(), verified, broken)
