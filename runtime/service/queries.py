"""Reads the records for the event stream, the metrics, the traces and an editor's session."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlmodel import Session, col, select

from runtime import calls
from runtime.approvals import prompts, side_questions
from runtime.conversations import outbox, turn_queue, undelivered
from runtime.protocol import Event, Place
from runtime.service.base import Service, in_transaction, reading
from runtime.store.tables import Call, Conversation, Outgoing, Turn
from runtime.store.transactions import Tx
from runtime.turns import timeline

_MOST_CONVERSATIONS = 100


@dataclass(frozen=True)
class Trace:
    """Where a turn's time went. It holds nobody's words."""

    attributes: Mapping[str, str | int | bool]
    stretches: list[timeline.Stretch]


class Queries(Service):
    """These methods check nobody's rights, so the caller must."""

    @reading
    def events_since(self, tx: Tx, place: Place, after: int, most: int) -> list[tuple[int, str, Event]]:
        return outbox.shown_since(tx, place, after, most)

    @in_transaction
    def transcript(self, tx: Tx, place: Place) -> list[tuple[str, Event]]:
        return outbox.transcript(tx, tx.conversation(place))

    @in_transaction
    def create_conversation(self, tx: Tx, place: Place) -> None:
        tx.conversation(place)

    async def progress(self, place: Place) -> tuple[bool, str]:
        """Return whether the conversation has an unfinished turn, and its open prompt's code or ""."""
        return await self._store.run_until_committed(_progress, place)

    async def results(self, call_ids: Sequence[str]) -> dict[str, str]:
        query = select(Call.id, Call.result).where(col(Call.id).in_(call_ids), col(Call.state).in_(calls.RAN))
        return await self._store.run_until_committed(lambda tx: dict(tx.tuples(query)))

    @in_transaction
    def outbox_depth(self, tx: Tx) -> int:
        return outbox.depth(tx)

    @reading
    def delivery_faults(self, tx: Tx) -> tuple[tuple[Place, datetime] | None, undelivered.Loss | None]:
        return undelivered.longest_wait(tx), undelivered.latest(tx)

    @in_transaction
    def has_undelivered(self, tx: Tx, turn_id: int) -> bool:
        return bool(tx.first(select(Outgoing.id).filter_by(turn_id=turn_id, pending=True)))

    @in_transaction
    def trace(self, tx: Tx, turn_id: int) -> Trace | None:
        if not (turn := tx.db.get(Turn, turn_id)):
            return None
        tools = tx.app.tools
        return Trace(
            {
                "sayso.turn": turn.id,
                "sayso.kind": str(turn.kind),
                "sayso.host": tx.conversation_of(turn).host,
                "sayso.answered": not turn.ending,  # The ending is left out, because it can name a person.
            },
            [
                replace(each, name="unknown") if each.layer == "tool" and each.name not in tools else each
                for each in timeline.stretches(tx, turn)
            ],
        )


def _progress(tx: Tx, place: Place) -> tuple[bool, str]:
    turn = turn_queue.current(tx, tx.conversation(place).id)
    asked = prompts.open_in(tx, place.channel, place.thread)
    return turn is not None, asked[0].code if asked else ""


def first_turns(db: Session, channel: str) -> list[tuple[str, Turn]]:
    """Return the name and first turn of each of a channel's threads, the most recently used first."""
    turns = select(Turn.id).where(Turn.conversation_id == Conversation.id).limit(1)
    first, last = turns.order_by(col(Turn.id)).scalar_subquery(), col(Conversation.last_turn)
    firsts = select(Conversation.thread, first).where(Conversation.channel == channel, first.is_not(None))
    firsts = firsts.where(~col(Conversation.thread).startswith(side_questions.THREAD)).order_by(last.desc())
    rows = db.exec(firsts.limit(_MOST_CONVERSATIONS)).all()
    return [(thread, db.get_one(Turn, first)) for thread, first in rows if thread]
