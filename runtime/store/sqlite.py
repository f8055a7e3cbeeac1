"""Opens SQLite with one writer at a time, and keeps a lock file for each kind of process."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

from sqlalchemy import URL, Engine, create_engine, event

from runtime.protocol import InUse, StartupError

# This is short enough that a locked database is reported while Slack still waits for the acknowledgement.
_LOCK_WAIT_SECONDS = 2
_LOG_BYTES = 2**23  # The write-ahead log shrinks to this after a large write.
PARTS = "parts"  # This names the lock file of the processes that each serve a single conversation.


def engine(path: Path) -> Engine:
    try:
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise cannot_open(path, error) from error
    made = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _LOCK_WAIT_SECONDS, "isolation_level": None, "cached_statements": 512},
        hide_parameters=True,
    )
    event.listen(made, "connect", _configure)
    # A listener for "begin" would do the same, but then SQLAlchemy looks for listeners at every statement.
    made.dialect.do_begin = _begin  # type: ignore[method-assign]
    return made


def cannot_open(path: Path, cause: object) -> StartupError:
    fix = "Name a SQLite file in a writable folder with free space, which no other program has locked."
    return StartupError(f"cannot open {path}: {cause}. {fix}", "storage.url")


def _configure(connection: Any, _record: object) -> None:
    # A new file gives back the room of deleted rows. An older one keeps that room, and uses it again.
    if connection.execute("PRAGMA page_count").fetchone() == (0,):
        connection.execute("PRAGMA auto_vacuum = FULL")
    connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
    # Every commit is flushed, because a call's `started` mark must outlive a power cut as well as a crash.
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin(dbapi_connection: Any) -> None:
    # Taking the write lock first keeps a second process from slipping in between a read and its write.
    dbapi_connection.execute("BEGIN IMMEDIATE")


def lock_file(database: Path, role: str) -> Path:
    return Path(f"{database}.{role}.lock")


def claim(database: Path, role: str) -> IO[bytes]:
    """Be the only `sayso ROLE` on this database until the file is closed or the process dies."""
    file = _open_lock(database, role)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InUse(
            f"another `sayso {role}` is already using {database}. Stop it first.",
            "storage.url",
        ) from None
    return file


@contextmanager
def claim_part(database: Path, part: str = "") -> Iterator[None]:
    """Keep other processes from one conversation, by locking a byte that stands for it.

    With no `part`, keep them from every conversation.
    """
    file = _never_closed(database)
    span = (1, int.from_bytes(hashlib.sha256(part.encode()).digest()[:7])) if part else (0, 0)
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, *span)
    except (BlockingIOError, PermissionError):
        problem = f"another sayso has a conversation open in {database}. Close it first."
        raise InUse(problem, "storage.url") from None
    try:
        yield
    finally:
        fcntl.lockf(file, fcntl.LOCK_UN, *span)


@contextmanager
def keep_others_out(database: Path) -> Iterator[None]:
    """Take every lock, so that no bot can start. Raises `InUse` if one is running."""
    with claim(database, "run"), claim(database, "chat"), claim_part(database):
        yield


@cache
def _never_closed(database: Path) -> int:
    """Open the lock file once, because closing any descriptor drops all of the process's locks on it."""
    with _open_lock(database, PARTS) as file:
        return os.dup(file.fileno())


def _open_lock(database: Path, role: str) -> IO[bytes]:
    path = lock_file(database.resolve(), role)
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "rb")
    except OSError as error:
        raise cannot_open(database, error) from error
