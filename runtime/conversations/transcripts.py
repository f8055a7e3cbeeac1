"""Reads a conversation's shown events a page at a time. Its length does not change a page's cost."""

from dataclasses import dataclass

from sqlalchemy.orm import aliased
from sqlmodel import col, func, select

from runtime.conversations import outbox
from runtime.protocol import Event
from runtime.store.tables import Conversation, Outgoing
from runtime.store.transactions import Tx

# Each `+ 0` keeps the planner on the index of slots. The conversation's index would read all of its events.
_Earlier = aliased(Outgoing)
_IS_FIRST_IN_SLOT = ~(
    select(_Earlier.id)
    .where(_Earlier.slot == Outgoing.slot, _Earlier.conversation_id + 0 == Outgoing.conversation_id)
    .where(_Earlier.id < Outgoing.id)
    .exists()
)


@dataclass(frozen=True)
class Entry:
    """A slot's latest event."""

    id: int
    position: int  # This is the id of the slot's first event, because a later one does not move the slot.
    slot: str
    event: Event


def last_shown(tx: Tx, conversation: Conversation) -> int:
    """Return the id of the last event before any that waits. A prompt is not seen before its clock runs."""
    ids = select(Outgoing.id).filter_by(conversation_id=conversation.id).limit(1)
    shown = ids.filter_by(pending=False).order_by(col(Outgoing.id).desc())
    waiting = tx.first(ids.filter_by(pending=True).order_by(col(Outgoing.id)))
    return tx.first(shown.where(Outgoing.id < waiting) if waiting else shown) or 0


def placed_before(tx: Tx, conversation: Conversation, last: int, before: int, most: int) -> list[Entry]:
    """Return the last slots whose position is below `before`, as they stood at the event `last`."""
    slots = select(Outgoing.slot).filter_by(pending=False, conversation_id=conversation.id)
    slots = slots.where(Outgoing.id < min(before, last + 1), _IS_FIRST_IN_SLOT)
    return _entries(tx, conversation, last, tx.all(slots.order_by(col(Outgoing.id).desc()).limit(most)))


def changed_after(tx: Tx, conversation: Conversation, last: int, after: int, most: int) -> list[Entry]:
    """Return the slots whose latest event is above `after`. If there are too many, the oldest come first."""
    slots = select(Outgoing.slot).filter_by(pending=False, conversation_id=conversation.id)
    slots = slots.where(Outgoing.id > after, Outgoing.id <= last).group_by(col(Outgoing.slot))
    return _entries(tx, conversation, last, tx.all(slots.order_by(func.max(Outgoing.id)).limit(most)))


def _entries(tx: Tx, conversation: Conversation, last: int, slots: list[str]) -> list[Entry]:
    spans = select(func.max(Outgoing.id), func.min(Outgoing.id)).where(col(Outgoing.slot).in_(slots))
    spans = spans.where(Outgoing.conversation_id + 0 == conversation.id, Outgoing.id <= last)
    positions = dict(tx.tuples(spans.group_by(col(Outgoing.slot))))
    rows = tx.all(select(Outgoing).where(col(Outgoing.id).in_(positions)))
    entries = [Entry(row.id, positions[row.id], row.slot, outbox.whole_event_of(tx, row)) for row in rows]
    return sorted(entries, key=lambda entry: entry.position)
