"""Tells whether a database is the one that sayso last ran on, or a backup of it.

A backup cannot say from its own rows that it is one, so two things outside those rows are compared with them:

- The audit log's latest entry is noted in head files. If the log lacks a noted entry, it has gone back.
- The database records the identity of its storage, which a copy does not inherit. This recognises a backup
  that came with its head files, or that was restored where there are none.

A restart, a crash and a failover to a replica that lost nothing change neither.
"""

import fcntl
import hashlib
import json
import logging
import os
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

import platformdirs
from sqlalchemy import Connection, delete, insert, text
from sqlmodel import select

from runtime.store.location import Location
from runtime.store.tables import AuditEntry, Lease

log = logging.getLogger(__name__)

_IDENTITY = "storage identity"  # This is the key of a row in the table `lease`, which `db copy` leaves out.
_HEAD_BYTES = 256
_FS_IOC_GETVERSION = 0x80087601  # This asks Linux for an inode's generation.
# A restore writes the first audit entry in a new transaction, and a clone has a new database id. A physical
# replica has the same values as its primary.
_POSTGRES_IDENTITY = text("""select concat_ws(':', d.oid, a.tableoid, a.xmin)
from auditentry a, pg_database d where a.seq = 1 and d.datname = current_database()""")
_LAST_RESTORE = select(AuditEntry.at).filter_by(event="database.restored").order_by(text("seq desc")).limit(1)


@dataclass(frozen=True)
class _Head:
    log: str  # This is the hash of the log's first entry, so that another bot's log is not compared.
    seq: int
    hash: str
    at: str


def head_files(where: Location) -> list[Path]:
    """One is in the user's state folder, since a snapshot of a SQLite file's disk takes the other with it."""
    name = os.path.realpath(where) if isinstance(where, Path) else str(where)
    digest = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    apart = platformdirs.user_state_path("sayso").absolute() / f"{digest}.head"
    return [Path(f"{name}.head"), apart] if isinstance(where, Path) else [apart]


class Continuity:
    def __init__(self, where: Location) -> None:
        self._where, self._files, self._log = where, head_files(where), ""
        self._unwritable: set[Path] = set()

    def sign_of_restore(self, db: Connection) -> str:
        """Return why the database must be taken for a backup, or empty text if there is no reason to."""
        recorded = db.scalar(select(Lease.mark).filter_by(role=_IDENTITY))
        if recorded is not None and recorded != self._identity(db):
            return "it is a copy, or a copy of it is in use"
        for head in filter(None, map(_read, self._files)):
            lost = head.log == _hash_of(db, 1) and head.hash != _hash_of(db, head.seq)
            # A standby's file can still name an entry that an earlier restore lost.
            if lost and not ((handled := last_restore(db)) and handled >= datetime.fromisoformat(head.at)):
                return f"its audit log no longer has entry {head.seq}, of {head.at}"
        return ""

    def accept(self, db: Connection) -> None:
        """Record that this database is the one in use from now on. Its audit log must have begun."""
        self._log = _hash_of(db, 1)
        if isinstance(self._where, Path):
            self._write(self._files[0], b"")
        _set_identity(db, self._identity(db))

    def note(self, seq: int, entry_hash: str, at: str) -> None:
        """Note an entry that has committed. A power cut can lose this write, which only makes it older."""
        if not self._log:  # The files must keep what they say until the database has been checked.
            return
        head = json.dumps(asdict(_Head(self._log, seq, entry_hash, at))).encode()
        for file in self._files:
            self._write(file, head.ljust(_HEAD_BYTES))

    def _write(self, file: Path, data: bytes) -> None:
        """Write in place, because the file beside a SQLite database must keep its inode."""
        try:
            file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as opened:
                opened.write(data)
        except OSError as error:
            if file not in self._unwritable:
                self._unwritable.add(file)
                log.warning("Cannot write %s, which helps to notice a restore: %s", file, error.strerror)

    def _identity(self, db: Connection) -> str:
        if not isinstance(self._where, Path):
            return str(db.scalar(_POSTGRES_IDENTITY))
        # The head file stands in for the database file, because closing that would drop SQLite's locks.
        try:
            with self._files[0].open("rb") as file:
                return f"{os.fstat(file.fileno()).st_ino}:{_generation(file.fileno())}"
        except OSError:
            return "none"


def last_restore(db: Connection) -> datetime | None:
    """Return when a restore of this database was last handled."""
    return db.scalar(_LAST_RESTORE)


def mark_as_backup(db: Connection) -> None:
    """Make the next bot that starts on this database take it for a backup."""
    _set_identity(db, "backup")


def forget_identity(db: Connection) -> None:
    """Make the next bot that starts on this database accept its storage, whichever that is."""
    db.execute(delete(Lease).filter_by(role=_IDENTITY))


def _set_identity(db: Connection, identity: str) -> None:
    forget_identity(db)
    db.execute(insert(Lease).values(role=_IDENTITY, mark=identity))


def _generation(descriptor: int) -> str:
    """A new file often gets a deleted one's inode number, but not its generation, where there is one."""
    try:
        return fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)).hex()
    except OSError:
        return ""


def _hash_of(db: Connection, seq: int) -> str:
    return db.scalar(select(AuditEntry.hash).filter_by(seq=seq)) or ""


def _read(file: Path) -> _Head | None:
    try:
        return _Head(**json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
