"""Every change of state is a plain function of a `Tx`, which `Store` runs as one transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, Literal, TypeVar, TypeVarTuple

from sqlalchemy import ColumnElement, CursorResult, Executable, bindparam, insert
from sqlmodel import Session, SQLModel, col, select
from sqlmodel.sql.expression import Select, SelectOfScalar

from runtime.app_context import AppContext
from runtime.protocol import Place, Ref
from runtime.store.tables import Conversation, Rename, Turn

T = TypeVar("T")
Columns = TypeVarTuple("Columns")
Measure = Literal[
    "queue_wait", "first_token", "tool_time", "approval_wait", "delivery_lag", "input_tokens", "output_tokens"
]
Clock = Callable[[], datetime]
Change = Callable[["Tx"], object]


def wall_clock() -> datetime:
    return datetime.now(UTC)


@dataclass
class Effects:
    """What to wake or tell once a transaction has committed. The next start makes up for any that is lost."""

    runnable: set[int] = field(default_factory=set)  # These conversations may have work to do.
    stopped: list[Turn] = field(default_factory=list)
    stopped_again: list[Turn] = field(default_factory=list)
    # These jobs may have work to do. One that has just started comes with its prepared call.
    jobs: dict[int, Any] = field(default_factory=dict)
    cut_short: dict[Place, datetime] = field(default_factory=dict)  # Someone asked for a stop there and then.
    stopped_jobs: list[int] = field(default_factory=list)
    taken: list[tuple[Place, Ref]] = field(default_factory=list)
    # Each of these is a place, an account, and text that only that account is to see.
    private_notes: list[tuple[Place, str, str]] = field(default_factory=list)
    posted: set[Place] = field(default_factory=set)
    answers: dict[str, str | None] = field(default_factory=dict)  # These answer running calls, by call id.
    due: list[datetime] = field(default_factory=list)
    # These tokens are to be revoked, by server.
    signed_out: dict[str, dict[str, str]] = field(default_factory=dict)
    # These change what a rollback could not undo. They run before the next transaction begins.
    after_commit: list[Callable[[], object]] = field(default_factory=list)
    later: list[Change] = field(default_factory=list)  # Each of these gets a transaction of its own.
    audit_head: tuple[int, str, str] | None = None  # This is the last new entry's number, hash and time.
    # The rest are only for observers, such as telemetry.
    adopted: bool = False  # Access and policy were read again.
    settled: set[Place] = field(default_factory=set)
    ended: list[int] = field(default_factory=list)  # These turns have ended.
    measured: list[tuple[Measure, float]] = field(default_factory=list)


# Building a statement costs more than running it, so those that every turn needs are built once, with
# `param` for their values. The ORM costs three times Core, so rows that need no changing skip it.
param: Callable[[str], Any] = bindparam
AT_PLACE = (col(Conversation.channel) == param("channel"), col(Conversation.thread) == param("thread"))
_CONVERSATION = select(Conversation).where(*AT_PLACE)
_RENAMED = select(Rename.new).filter_by(old=param("old"))


def in_channel(conversation_id: int, channel: str) -> ColumnElement[bool]:
    """Test a row's channel. With a join, SQLite would read every conversation in the channel."""
    return select(Conversation.id).filter_by(id=conversation_id, channel=channel).exists()


@cache
def _insert(table: type[SQLModel]) -> Executable:
    return insert(table.metadata.tables[str(table.__tablename__)])


@dataclass
class Tx:
    db: Session
    now: datetime
    app: AppContext
    effects: Effects = field(default_factory=Effects)

    def add(self, row: T) -> T:
        self.db.add(row)
        self.db.flush()
        return row

    def insert(self, table: type[SQLModel], **values: Any) -> None:
        """Insert without the ORM, which is quicker for a row that this transaction will not read again."""
        self.run(_insert(table), **values)

    def first(self, query: SelectOfScalar[T], **params: Any) -> T | None:
        return self.db.exec(query, params=params).first()

    def one(self, query: SelectOfScalar[T], **params: Any) -> T:
        return self.db.exec(query, params=params).one()

    def all(self, query: SelectOfScalar[T], **params: Any) -> list[T]:
        return list(self.db.exec(query, params=params))

    def tuples(self, query: Select[*Columns]) -> list[tuple[*Columns]]:
        return list(self.db.exec(query))

    def run(self, statement: Executable, **params: Any) -> CursorResult[Any]:
        """Run a statement without the ORM.

        It gives plain rows, and sees changed objects only after a flush.
        """
        return self.db.connection().execute(statement, params)

    def flush_and_run(self, statement: Executable, **params: Any) -> CursorResult[Any]:
        self.db.flush()
        return self.run(statement, **params)

    def in_batches(self, change: Callable[["Tx", T], object], items: Sequence[T], at_once: int = 10) -> None:
        """Change `at_once` items now, and the rest after the commit, unless the process ends."""
        for item in items[:at_once]:
            change(self, item)
        self.effects.later += [partial(_apply, change, item) for item in items[at_once:]]

    def measure_since(self, name: Measure, start: datetime) -> None:
        self.effects.measured.append((name, (self.now - start).total_seconds()))

    def find(self, place: Place) -> Conversation | None:
        return self.first(_CONVERSATION, channel=place.channel, thread=place.thread)

    def conversation(self, place: Place) -> Conversation:
        if found := self.find(place):
            return found
        if renamed := self.flush_and_run(_RENAMED, old=place.channel).scalar():
            return self.conversation(Place(renamed, place.thread))
        host = self.app.host_for(place)
        return self.add(Conversation(host=host, channel=place.channel, thread=place.thread))

    def conversation_of(self, turn: Turn) -> Conversation:
        return self.db.get_one(Conversation, turn.conversation_id)


def _apply(change: Callable[[Tx, T], object], item: T, tx: Tx) -> None:
    change(tx, item)
