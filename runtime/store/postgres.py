"""Connects to PostgreSQL, and makes it run one transaction at a time among all processes, as SQLite does."""

import hashlib
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import Connection, Engine, create_engine, event

from runtime.protocol import StartupError
from runtime.store.location import Postgres

Link = psycopg.Connection[Any]

# The server ends a session that is silent for this long, and so frees a frozen process's locks.
SILENCE_SECONDS = 20.0
PARTS = "parts"  # Every process that serves a single conversation shares this lock.
_USERS = {"run": "`sayso run`", "chat": "`sayso chat`", PARTS: "conversation in an editor"}
_OLDEST = 14  # This is the first version that has idle_session_timeout.
_DEFAULTS = {  # The URL's own options override these.
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "target_session_attrs": "read-write",
    "fallback_application_name": "sayso",
}


class _WithoutNul(StrDumperUnknown):
    """Replaces NUL, which PostgreSQL rejects, with U+FFFD.

    The length must not change, because masked secrets are stored by offset.
    """

    def dump(self, obj: str) -> bytes:
        return obj.replace("\0", "\ufffd").encode()


def options(where: Postgres) -> dict[str, Any]:
    """Return the arguments for connecting. Raises `psycopg.Error` if the URL is malformed."""
    return _DEFAULTS | conninfo_to_dict(where.url) | {"client_encoding": "UTF8"}


def connect(where: Postgres) -> Link:
    """Connect, check the server and set the session's timeouts. Raises `psycopg.Error`."""
    link = psycopg.connect(**options(where), autocommit=True)
    try:
        if link.info.server_version < _OLDEST * 10_000:
            raise psycopg.OperationalError(f"it is older than PostgreSQL {_OLDEST}")
        if link.info.parameter_status("server_encoding") != "UTF8":
            raise psycopg.OperationalError("its encoding is not UTF8")
        link.adapters.register_dumper(str, _WithoutNul)
        silence = int(SILENCE_SECONDS * 1000)
        settings = dict.fromkeys(
            ("idle_session_timeout", "idle_in_transaction_session_timeout", "tcp_user_timeout"), silence
        )
        settings["lock_timeout"] = silence + 5000  # This outlasts a frozen holder of the lock.
        link.execute("; ".join([*(f"set {k} = {v}" for k, v in settings.items()), "set timezone = 'UTC'"]))
    except BaseException:
        link.close()
        raise
    return link


def engine(creator: Callable[[], Link], pre_ping: bool = True) -> Engine:
    made = create_engine(
        "postgresql+psycopg://",
        creator=creator,
        pool_size=1,
        max_overflow=0,
        pool_pre_ping=pre_ping,
        use_native_hstore=False,
        hide_parameters=True,
    )
    event.listen(made, "begin", _begin)
    return made


def lock_key(name: str) -> int:
    """Return an advisory lock's key. Each database has its own locks, so separate bots never collide."""
    return int.from_bytes(hashlib.sha256(f"sayso {name}".encode()).digest()[:7])


_BEGIN = f"begin isolation level read committed; select pg_advisory_xact_lock({lock_key('write')})"


def _begin(connection: Connection) -> None:
    connection.exec_driver_sql(_BEGIN)


def keep_others_out(connection: Connection) -> str | None:
    """Keep bots from starting until the transaction ends. Returns who is already running, if anyone is."""
    for name, who in _USERS.items():
        if not connection.exec_driver_sql(f"select pg_try_advisory_xact_lock({lock_key(name)})").scalar():
            return who
    return None


def refuse_under_older(connection: Connection, where: Postgres) -> None:
    """Refuse to migrate while another bot is running, because its tables must not change under it."""
    if who := keep_others_out(connection):
        problem = f"an older {who} is using {where}, so it cannot be upgraded yet."
        raise StartupError(f"{problem} Upgrade or stop that one first.", "storage.url")


def cannot_open(where: Postgres, cause: object) -> StartupError:
    said = " ".join(str(cause).partition("\n\t")[0].split()).rstrip(".")
    fix = "Check that the server is up, and that the URL names a database that its user owns."
    return StartupError(f"cannot open {where}: {said}. {fix}", "storage.url")
