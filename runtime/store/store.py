"""Runs transactions one at a time on one thread, and sees them through an outage of the database."""

import asyncio
import contextvars
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Concatenate, ParamSpec, Protocol, TypeVar, cast

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlmodel import Session

from runtime.app_context import AppContext
from runtime.protocol import LeadershipLost, StoreUnavailable
from runtime.store.caching_session import CachingSession
from runtime.store.clock_watch import ClockWatch
from runtime.store.lanes import Lanes
from runtime.store.location import location_of
from runtime.store.readers import Readers
from runtime.store.transactions import Change, Clock, Effects, Tx
from runtime.util.backoff import Backoff
from runtime.util.large_work import Postponed, Results

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
_HEARTBEAT = 1.0  # This is in seconds.
# Threads share one interpreter, so a read lets transactions go first, for up to this many seconds.
_READS_GIVE_WAY = 0.1


class Fence(Protocol):
    """Keeps a process from writing once another leads."""

    mark: str  # This marks its last committed write, and is up to date once a transaction has begun.

    def sign(self, connection: Connection) -> str: ...

    def committed(self) -> None: ...


class _CommitUnconfirmed(StoreUnavailable):
    """The database did not answer a commit. The next transaction finds out what became of it."""

    def __init__(self, cause: str, mark: str, tx: Tx, result: object) -> None:
        super().__init__(cause)
        self.mark, self.tx, self.result, self.committed = mark, tx, result, False


class Store:
    def __init__(
        self,
        engine: Engine,
        app: AppContext,
        on_commit: Callable[[Effects], None],
        clock: Clock,
        fence: Fence | None = None,
    ) -> None:
        self.app = app
        file = engine.url.database  # Only a SQLite engine names one.
        self.location = Path(file) if file else location_of(app.settings.storage.url)
        self._engine, self._on_commit, self._clock, self._fence = engine, on_commit, clock, fence
        self._lanes, self._clock_watch, self._owed = Lanes(), ClockWatch(), deque[Change]()
        self.on_clock_set_back: Callable[[Tx, timedelta], None] = lambda tx, by: None
        self._readers = Readers(self.location)
        self._connection: Connection | None = None
        self._unconfirmed: _CommitUnconfirmed | None = None
        self._led_at = 0.0
        self.is_failing = False  # The latest transaction met an outage.

    @property
    def silence(self) -> float:
        """Return the seconds since the database last confirmed that this process leads."""
        return time.monotonic() - self._led_at if self._fence else 0

    def now(self) -> datetime:
        return self._clock()

    async def run(self, change: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `change` as one transaction, which waits for no backlog. Raises `StoreUnavailable`.

        If the caller is cancelled, the change either commits before any later one, or never.
        """
        return await self._run(lambda tx: change(tx, *args, **kwargs), urgent=True)

    async def run_until_committed(
        self, change: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Retry through a database outage until the change commits, exactly once.

        This is for background work, which has no caller to report a failure to.
        """
        return await self.retry(lambda tx: change(tx, *args, **kwargs), urgent=False)

    async def retry(self, change: Callable[[Tx], T], *, urgent: bool) -> T:
        """Like `run_until_committed`. An urgent change waits for no backlog."""
        backoff = Backoff(0.25, 5)
        while True:
            try:
                result = await self._run(change, urgent)
                break
            except _CommitUnconfirmed as unconfirmed:
                await self.retry(_nothing, urgent=urgent)
                if unconfirmed.committed:
                    result = cast(T, unconfirmed.result)
                    break
            except LeadershipLost:
                await asyncio.Future()  # `hold` returns too, and the shutdown then cancels this wait.
            except StoreUnavailable as error:
                log.error("The database takes no writes (%s); work waits until it does", error)
            await asyncio.sleep(backoff.next())
        # We may have been frozen since the commit, and the caller is about to act on it.
        if change is not _nothing and self.silence > 2 * _HEARTBEAT:
            await self.retry(_nothing, urgent=urgent)
        return result

    def owe(self, change: Change) -> None:
        """Let `change` commit, once, before any transaction that has not begun yet."""
        self._owed.append(change)

    async def read(self, query: Callable[[Tx], T]) -> T:
        """Run `query` on a snapshot, beside the transactions. It cannot write. Raises `StoreUnavailable`."""

        def on_snapshot(connection: Connection) -> T:
            with CachingSession(connection) as db:
                return query(self._new_tx(db))

        await self._lanes.until_idle(_READS_GIVE_WAY)
        try:
            return await self._readers.run(on_snapshot)
        except DBAPIError as error:
            if not is_outage(error):
                raise
            raise StoreUnavailable(str(error.orig).partition("\n")[0]) from error

    async def hold(self) -> None:
        """Keep the session active, so that the database leaves us the lease. Returns once another leads."""
        while True:
            try:
                await self.run(_nothing)
            except LeadershipLost:
                return
            except StoreUnavailable:
                await asyncio.sleep(_HEARTBEAT / 4)
            else:
                await asyncio.sleep(_HEARTBEAT)

    async def close(self) -> None:
        await self._readers.close()
        await asyncio.to_thread(self._lanes.close)
        self._release_connection()
        self._engine.dispose()

    async def _submit(self, change: Callable[[Tx], T], urgent: bool) -> T:
        """Large work that the change needs is done while others run, and the change then starts again.

        If the caller is cancelled meanwhile, it does not, or it could commit after the caller's next change.
        """
        results = Results()
        while True:
            try:
                return await self._attempt(change, results, urgent)
            except Postponed as postponed:
                await results.add(postponed)

    async def _run(self, change: Callable[[Tx], T], urgent: bool) -> T:
        try:
            return await self._submit(change, urgent)
        except _CommitUnconfirmed as unconfirmed:
            with suppress(StoreUnavailable):
                await self._submit(_nothing, urgent)
            if unconfirmed.committed:
                return cast(T, unconfirmed.result)
            raise

    async def _attempt(self, change: Callable[[Tx], T], results: Results, urgent: bool) -> T:
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()

        def job() -> T:
            self._pay_what_is_owed(loop)
            return context.run(self._transact, loop, lambda tx: results.attempt(lambda: change(tx)))

        return await asyncio.wrap_future(self._lanes.submit(job, urgent=urgent))

    def _pay_what_is_owed(self, loop: asyncio.AbstractEventLoop) -> None:
        def oldest(tx: Tx) -> None:
            if self._owed:  # A commit that got no answer may just have turned out to have paid it.
                tx.effects.after_commit.append(self._owed.popleft)
                self._owed[0](tx)

        if jump := self._clock_watch.set_back_by(self._clock):
            self.owe(lambda tx: self.on_clock_set_back(tx, jump))
        while self._owed:
            try:
                self._transact(loop, oldest)
            except _CommitUnconfirmed as unconfirmed:  # The caller's own change has not been tried.
                raise StoreUnavailable(str(unconfirmed)) from unconfirmed
            except StoreUnavailable:
                raise
            except Exception:
                log.exception("A change that was owed to the database hit a bug")
                self._owed.popleft()

    def _transact(self, loop: asyncio.AbstractEventLoop, change: Callable[[Tx], T]) -> T:
        mark, fence = "", self._fence
        try:
            self._connection = self._connection or self._engine.connect()
            with CachingSession(self._connection, expire_on_commit=False) as db, db.begin():
                if fence and (unconfirmed := self._unconfirmed):
                    db.connection()
                    self._unconfirmed, unconfirmed.committed = None, fence.mark == unconfirmed.mark
                    if unconfirmed.committed:
                        self._publish(loop, unconfirmed.tx)
                tx = self._new_tx(db)
                result = change(tx)
                if fence:
                    db.flush()
                    # A commit that gets no answer would otherwise blank the rows that the caller is given.
                    db.expunge_all()
                    signed_at, mark = time.monotonic(), fence.sign(db.connection())
        except DBAPIError as error:
            self._release_connection()
            if not is_outage(error):
                raise
            self.is_failing, cause = True, str(error.orig).partition("\n")[0]
            if mark:
                self._unconfirmed = _CommitUnconfirmed(cause, mark, tx, result)
                raise self._unconfirmed from error
            raise StoreUnavailable(cause) from error
        self.is_failing = False
        if fence:
            fence.committed()
            self._led_at = signed_at
        self._publish(loop, tx)
        return result

    def _new_tx(self, db: Session) -> Tx:
        now = self._clock()
        return Tx(db, now, self.app.at(now))

    def _release_connection(self) -> None:
        """Return the connection to the pool, which rolls back what a failed commit has left open."""
        if connection := self._connection:
            self._connection = None
            connection.close()

    def _publish(self, loop: asyncio.AbstractEventLoop, tx: Tx) -> None:
        self.app = tx.app
        for change in tx.effects.after_commit:
            change()
        loop.call_soon_threadsafe(self._on_commit, tx.effects)


def is_outage(error: DBAPIError) -> bool:
    """Tell an outage from a fault of this one transaction, which a retry would only repeat."""
    state = getattr(error.orig, "sqlstate", None) or ""
    too_large, read_only = state.startswith("54"), state == "25006"
    return (
        error.connection_invalidated or read_only or (isinstance(error, OperationalError) and not too_large)
    )


def _nothing(tx: Tx) -> None:
    pass
