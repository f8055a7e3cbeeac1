"""Runs transactions one at a time on one thread, and sees them through an outage of the database."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Concatenate, ParamSpec, Protocol, TypeVar, cast

from sqlalchemy import Connection, Engine, event
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlmodel import Session

from runtime.app_context import AppContext
from runtime.protocol import LeadershipLost, StoreUnavailable
from runtime.store.transactions import Clock, Effects, Tx
from runtime.util.backoff import Backoff

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
_HEARTBEAT = 1.0  # seconds


class _Keeping(Session):
    """Holds on to the rows that it has seen, where a plain session would load each again and again."""


@event.listens_for(_Keeping, "loaded_as_persistent")
@event.listens_for(_Keeping, "pending_to_persistent")
def _keep(session: Session, row: object) -> None:
    session.info.setdefault("rows", []).append(row)


class Fence(Protocol):
    """Keeps a process from writing once another leads."""

    mark: str  # of its last write that committed; right whenever a transaction has begun

    def sign(self, connection: Connection) -> str: ...

    def committed(self) -> None: ...


class _InDoubt(StoreUnavailable):
    """The database did not answer a commit. The next transaction finds out what became of it."""

    def __init__(self, cause: str, mark: str, tx: Tx, result: object) -> None:
        super().__init__(cause)
        self.mark, self.tx, self.result, self.landed = mark, tx, result, False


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
        self._engine, self._on_commit, self._clock, self._fence = engine, on_commit, clock, fence
        self._thread = ThreadPoolExecutor(1, "store")
        self._connection: Connection | None = None
        self._doubt: _InDoubt | None = None
        self._led_at = 0.0

    @property
    def silence(self) -> float:
        """Seconds since the database last confirmed that we lead."""
        return time.monotonic() - self._led_at if self._fence else 0

    async def run(self, change: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Raises `StoreUnavailable`. Once begun, the change commits even if the caller is cancelled."""
        try:
            return await self._submit(lambda tx: change(tx, *args, **kwargs))
        except _InDoubt as doubt:
            with suppress(StoreUnavailable):
                await self._submit(_nothing)
            if doubt.landed:
                return cast(T, doubt.result)
            raise

    async def run_until_committed(
        self, change: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """For work in hand, which has nobody to refuse: wait until the database is back, and do it once."""
        backoff = Backoff(0.25, 5)
        while True:
            try:
                result = await self.run(change, *args, **kwargs)
                break
            except _InDoubt as doubt:
                await self.run_until_committed(_nothing)
                if doubt.landed:
                    result = cast(T, doubt.result)
                    break
            except LeadershipLost:
                await asyncio.Future()  # `hold` ends the process's term, and cancels this
            except StoreUnavailable as error:
                log.error("The database takes no writes (%s); work waits until it does", error)
            await asyncio.sleep(backoff.next())
        # We may have been frozen since the commit, and the caller is about to act on it.
        if change is not _nothing and self.silence > 2 * _HEARTBEAT:
            await self.run_until_committed(_nothing)
        return result

    async def hold(self) -> None:
        """Show the database that we are awake. Returns once another process leads."""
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
        await asyncio.to_thread(self._thread.shutdown)
        self._give_back()
        self._engine.dispose()

    async def _submit(self, change: Callable[[Tx], T]) -> T:
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        return await loop.run_in_executor(self._thread, lambda: context.run(self._transact, loop, change))

    def _transact(self, loop: asyncio.AbstractEventLoop, change: Callable[[Tx], T]) -> T:
        mark, fence = "", self._fence
        try:
            self._connection = self._connection or self._engine.connect()
            with _Keeping(self._connection, expire_on_commit=False) as db, db.begin():
                if fence and (doubt := self._doubt):
                    db.connection()
                    self._doubt, doubt.landed = None, fence.mark == doubt.mark
                    if doubt.landed:
                        self._publish(loop, doubt.tx)
                tx = Tx(db, self._clock(), self.app)
                result = change(tx)
                if fence:
                    db.flush()
                    signed_at, mark = time.monotonic(), fence.sign(db.connection())
        except DBAPIError as error:
            self._give_back()
            if not is_outage(error):
                raise
            cause = str(error.orig).partition("\n")[0]
            if mark:
                self._doubt = _InDoubt(cause, mark, tx, result)
                raise self._doubt from error
            raise StoreUnavailable(cause) from error
        if fence:
            fence.committed()
            self._led_at = signed_at
        self._publish(loop, tx)
        return result

    def _give_back(self) -> None:
        """To the pool, which rolls back what a failed commit has left open."""
        if connection := self._connection:
            self._connection = None
            connection.close()

    def _publish(self, loop: asyncio.AbstractEventLoop, tx: Tx) -> None:
        self.app = tx.app
        loop.call_soon_threadsafe(self._on_commit, tx.effects)


def is_outage(error: DBAPIError) -> bool:
    """As against a fault of this one transaction, which would only come again."""
    state = getattr(error.orig, "sqlstate", None) or ""
    too_large, read_only = state.startswith("54"), state == "25006"
    return (
        error.connection_invalidated or read_only or (isinstance(error, OperationalError) and not too_large)
    )


def _nothing(tx: Tx) -> None:
    pass
