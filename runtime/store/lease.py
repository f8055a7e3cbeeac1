"""Decides which of several processes on one PostgreSQL database leads.

The leader holds an advisory lock on the very connection that it writes through, so losing the lock is
losing the means to write. Each write also leaves a new mark in the `lease` row. After a reconnection
the mark says whether anyone else has led since, and whether a commit that got no answer took effect.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from secrets import token_hex

import psycopg
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from runtime.protocol import LeadershipLost, StoreUnavailable
from runtime.store import postgres
from runtime.store.database import migrate
from runtime.store.location import Postgres

log = logging.getLogger(__name__)

_POLL = 0.25  # A standby tries for the lock at this interval, in seconds.
# After the database's own restart the leader gets its lock back first, and so keeps its running calls.
HEAD_START = 3.0
_STANDBY = "sayso standby"
_WRITE_MARK = """update lease set mark = case mark when %s then %s else '' end
where role = %s and pg_current_xact_id_if_assigned() is not null returning mark"""
_SHARE = "select pg_advisory_lock_shared(%s)"  # This lock keeps an upgrade or a copy out.
_FIRST_MARK = "insert into lease (role, mark) values (%s, %s) on conflict (role) do update set mark = %s"


class Lease:
    def __init__(self, where: Postgres, role: str, part: str = "") -> None:
        """With a `part`, the lease covers only that conversation, and others of the role lead theirs."""
        self._where, self._role = where, f"{role}/{part}" if part else role
        self._key, self._shared = postgres.lock_key(self._role), bool(part)
        self.engine = postgres.engine(self._connect, pre_ping=False)
        self.mark = (
            ""  # This marks our last write that is known to have committed. It is empty until we lead.
        )
        self._next = ""  # This marks the write whose commit we have asked for.
        self._lost = False

    def take(self) -> bool:
        """Try once to become the leader, and return whether that worked. Raises `StartupError`."""
        try:
            return self._take()
        except StoreUnavailable as error:
            raise postgres.cannot_open(self._where, error) from error

    async def wait_for_turn(self) -> None:
        """Wait until this process leads, through any outage.

        Raises `StartupError` if a newer version has migrated the tables.
        """
        away = False
        while True:
            try:
                if away:
                    await asyncio.to_thread(self._rejoin)
                    away = False
                    await asyncio.sleep(HEAD_START)
                if await asyncio.to_thread(self._take):
                    return
            except StoreUnavailable as error:
                if not away:
                    log.warning("Cannot take over for now: %s", error)
                away = True
            await asyncio.sleep(_POLL)

    def has_standby(self) -> bool:
        query = "select 1 from pg_stat_activity where datname = current_database() and application_name = %s"
        with suppress(psycopg.Error), closing(postgres.connect(self._where)) as link:
            return link.execute(query, [_STANDBY]).fetchone() is not None
        return False

    def sign(self, connection: Connection) -> str:
        """Write a new mark as the last step of a transaction, and return it.

        A transaction that wrote nothing gets no mark. Raises `LeadershipLost`.
        """
        mark = token_hex(8)
        found = connection.exec_driver_sql(_WRITE_MARK, (self.mark, mark, self._role)).scalar()
        if found == "" or self._lost:
            self._lost = True
            raise LeadershipLost
        self._next = found or ""
        return self._next

    def committed(self) -> None:
        self.mark, self._next = self._next or self.mark, ""

    def _take(self) -> bool:
        with self._link() as link:
            # The lock is taken outside a transaction, so that a standby which freezes blocks nobody.
            if not _try_lock(link, self._key):
                return False
            link.execute("select set_config('application_name', %s, false)", [f"sayso {self._role}"])
        mark = token_hex(8)
        try:
            with self.engine.begin() as connection:
                migrate(connection, self._where)
                if self._shared:
                    connection.exec_driver_sql(_SHARE, (postgres.lock_key(postgres.PARTS),))
                connection.exec_driver_sql(_FIRST_MARK, (self._role, mark, mark))
        except DBAPIError as error:
            self.engine.dispose()  # Closing the connection releases the lock.
            raise StoreUnavailable(str(error.orig)) from error
        self.mark = mark
        return True

    def _rejoin(self) -> None:
        with self._link() as link:
            link.execute("select")

    @contextmanager
    def _link(self) -> Iterator[postgres.Link]:
        try:
            with closing(self.engine.raw_connection()) as pooled:
                assert isinstance(pooled.driver_connection, psycopg.Connection)
                try:
                    yield pooled.driver_connection
                except psycopg.Error:
                    pooled.invalidate()
                    raise
        except psycopg.Error as error:
            raise StoreUnavailable(str(error)) from error

    def _connect(self) -> postgres.Link:
        if self._lost:
            raise LeadershipLost
        link = postgres.connect(self._where)
        try:
            name = _STANDBY if self._role == "run" and not self.mark else f"sayso {self._role}"
            link.execute("select set_config('application_name', %s, false)", [name])
            if self.mark:
                self._resume(link)
        except BaseException:
            link.close()
            raise
        return link

    def _resume(self, link: postgres.Link) -> None:
        locked = _try_lock(link, self._key)
        (mark,) = link.execute("select mark from lease where role = %s", [self._role]).fetchone() or [None]
        # An older mark of our own means that the database has lost commits, and only its rows can be trusted.
        if mark not in (self.mark, self._next or self.mark):
            self._lost = True
            raise LeadershipLost
        if not locked:
            raise StoreUnavailable("its lock is still held by an earlier connection")
        if self._shared:
            link.execute(_SHARE, [postgres.lock_key(postgres.PARTS)])
        self.mark, self._next = mark, ""


def _try_lock(link: postgres.Link, key: int) -> bool:
    return link.execute("select pg_try_advisory_lock(%s)", [key]).fetchone() == (True,)
