"""Checks a SQLite database for `sayso doctor`, and opens it read-only."""

import fcntl
import os
import shutil
import sqlite3
import time
from pathlib import Path

from sqlalchemy import Engine, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from runtime.audit import audit_log
from runtime.maintenance import record_checks
from runtime.protocol import Finding
from runtime.store.database import version_of
from runtime.store.sqlite import lock_file

SECONDS = 45.0
_FULL, _LOW = 10 * 2**20, 200 * 2**20  # These are bytes of free disk space.
_RESTORE = "Stop the bot, keep a copy of the file, and restore a backup."


def held(database: Path) -> bool:
    """Return whether a `sayso run` is using the database."""
    try:
        with lock_file(Path(os.path.realpath(database)), "run").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def obstacle(folder: Path) -> str:
    """Return why files could not be made in this folder, or "". A start creates a missing folder."""
    nearest = _existing(folder)
    if not os.path.isdir(nearest):
        return f"{nearest} is not a folder"
    return "" if os.access(nearest, os.W_OK | os.X_OK) else f"this user may not write in {nearest}"


def _existing(path: Path) -> Path:
    return next(part for part in (path, *path.parents) if os.path.lexists(part))


def findings(database: Path, running: bool) -> list[Finding]:
    path = Path(os.path.realpath(database))
    found = [Finding("ok", "A `sayso run` is using the database now.")] if running else []
    files = [*(Path(f"{path}{end}") for end in ("", "-wal", "-shm")), lock_file(path, "run")]
    closed = [
        f"this user may not write {f}" for f in files if os.path.exists(f) and not os.access(f, os.W_OK)
    ]
    if why := obstacle(path.parent) or next(iter(closed), ""):
        fix = "Run this as the bot's user, give that user the folder and its files, or change storage.url."
        found.append(Finding("fault", f"The database cannot be written: {why}.", fix))
    if os.path.exists(path):
        found += _contents(path)
    elif not why:
        found.append(Finding("ok", f"The first start will create the database, {path}."))
    if (free := shutil.disk_usage(_existing(path.parent)).free) < _LOW:
        text = f"The database's disk has {free // 2**20} MB free. Once it is full, the bot takes no messages."
        found.append(Finding("fault" if free < _FULL else "warning", text, "Free some space there."))
    return found


def _read_only(path: Path) -> Engine:
    deadline = time.monotonic() + SECONDS
    # Without a -wal file nobody has it open, and an ordinary reader would leave -wal and -shm files behind.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, timeout=2)
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 100)
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=NullPool)


def _contents(path: Path) -> list[Finding]:
    engine, found = _read_only(path), []
    try:
        with engine.connect() as connection:
            if (said := connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar()) != "ok":
                return [Finding("fault", f"The database {path} is damaged: {said}.", _RESTORE)]
            version = version_of(connection)
        found.append(record_checks.schema(path, version, "sound and up to date", "`sayso db backup`"))
        if version and found[0].level != "fault":
            found.append(record_checks.audit_chain(audit_log.lines(engine)))
    except DBAPIError as error:
        if getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            text = f"The database was not read to its end in {SECONDS:g} s."
            fix = "Check it with sqlite3's `PRAGMA integrity_check`, and the log with `sayso audit verify`."
            return [*found, Finding("warning", text, fix)]
        fix = (
            "Check that storage.url names sayso's file, which no other program has locked. If it is damaged, "
        )
        found.append(Finding("fault", f"Cannot read {path}: {error.orig}.", f"{fix}restore a backup."))
    return found
