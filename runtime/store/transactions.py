"""Every change of state is a plain function, run in one transaction on the store's thread."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, cast

from sqlalchemy import Connection, CursorResult, Engine, Executable, bindparam, event, insert
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlmodel import Session, SQLModel, col, select
from sqlmodel.sql.expression import SelectOfScalar

from runtime.protocol import Deposed, Place, Ref, StoreUnavailable
from runtime.site import Site
from runtime.store.tables import Conversation, Rename, Turn

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
Measure = Literal[
    "queue_wait", "first_token", "tool_time", "approval_wait", "delivery_lag", "input_tokens", "output_tokens"
]
Clock = Callable[[], datetime]
_HEARTBEAT = 1.0  # seconds


def wall_clock() -> datetime:
    return datetime.now(UTC)


@dataclass
class Effects:
    """Whom to nudge once a transaction has committed. A lost nudge is made up for at the next start."""

    runnable: set[int] = field(default_factory=set)  # conversations
    stopped: list[Turn] = field(default_factory=list)
    taken: list[tuple[Place, Ref]] = field(default_factory=list)
    posted: set[Place] = field(default_factory=set)
    answers: dict[str, str | None] = field(default_factory=dict)  # to live questions, by call
    due: list[datetime] = field(default_factory=list)
    # For those who only watch.
    adopted: bool = False  # access and policy were read again
    settled: set[Place] = field(default_factory=set)
    ended: list[int] = field(default_factory=list)  # turns
    measured: list[tuple[Measure, float]] = field(default_factory=list)


# Building a statement costs more than running it, so those that every turn needs are built once, with
# `param` for their values. The ORM costs three times Core, so rows that need no changing skip it.
param: Callable[[str], Any] = bindparam
AT_PLACE = (col(Conversation.channel) == param("channel"), col(Conversation.thread) == param("thread"))
_CONVERSATION = select(Conversation).where(*AT_PLACE)
_RENAMED = select(Rename.new).filter_by(old=param("old"))


@cache
def _insert(table: type[SQLModel]) -> Executable:
    return insert(table.metadata.tables[str(table.__tablename__)])


@dataclass
class Tx:
    db: Session
    now: datetime
    site: Site
    effects: Effects = field(default_factory=Effects)

    def add(self, row: T) -> T:
        self.db.add(row)
        self.db.flush()
        return row

    def insert(self, table: type[SQLModel], **values: Any) -> None:
        """For a row that this transaction is done with."""
        self.run(_insert(table), **values)

    def first(self, query: SelectOfScalar[T], **params: Any) -> T | None:
        return self.db.exec(query, params=params).first()

    def all(self, query: SelectOfScalar[T], **params: Any) -> list[T]:
        return list(self.db.exec(query, params=params))

    def read(self, query: Executable, **params: Any) -> CursorResult[Any]:
        """Plain rows, which cannot be changed."""
        self.db.flush()
        return self.run(query, **params)

    def run(self, statement: Executable, **params: Any) -> CursorResult[Any]:
        """It does not see changes to loaded rows that have yet to be flushed."""
        return self.db.connection().execute(statement, params)

    def measure_since(self, name: Measure, start: datetime) -> None:
        self.effects.measured.append((name, (self.now - start).total_seconds()))

    def find(self, place: Place) -> Conversation | None:
        return self.first(_CONVERSATION, channel=place.channel, thread=place.thread)

    def conversation(self, place: Place) -> Conversation:
        if found := self.find(place):
            return found
        if renamed := self.read(_RENAMED, old=place.channel).scalar():
            return self.conversation(Place(renamed, place.thread))
        host = self.site.host_for(place)
        return self.add(Conversation(host=host, channel=place.channel, thread=place.thread))

    def home(self, turn: Turn) -> Conversation:
        return self.db.get_one(Conversation, turn.conversation_id)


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
        site: Site,
        on_commit: Callable[[Effects], None],
        clock: Clock,
        fence: Fence | None = None,
    ) -> None:
        self.site = site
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

    async def insist(self, change: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """For work in hand, which has nobody to refuse: wait until the database is back, and do it once."""
        delay = 0.25
        while True:
            try:
                result = await self.run(change, *args, **kwargs)
                break
            except _InDoubt as doubt:
                await self.insist(_nothing)
                if doubt.landed:
                    result = cast(T, doubt.result)
                    break
            except Deposed:
                await asyncio.Future()  # `hold` ends the process's term, and cancels this
            except StoreUnavailable as error:
                log.error("The database takes no writes (%s); work waits until it does", error)
            await asyncio.sleep(delay)
            delay = min(delay * 2, 5)
        # We may have been frozen since the commit, and the caller is about to act on it.
        if change is not _nothing and self.silence > 2 * _HEARTBEAT:
            await self.insist(_nothing)
        return result

    async def hold(self) -> None:
        """Show the database that we are awake. Returns once another process leads."""
        while True:
            try:
                await self.run(_nothing)
            except Deposed:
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
                tx = Tx(db, self._clock(), self.site)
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
        self.site = tx.site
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
