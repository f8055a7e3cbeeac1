"""Records the messages that could never be delivered, and finds them and those that are late."""

import json
from dataclasses import dataclass
from datetime import datetime

from sqlmodel import col, func, select

from runtime.audit import audit_log
from runtime.conversations import outbox
from runtime.protocol import OutboxItem, Place
from runtime.store.tables import AuditEntry, Conversation, Outgoing
from runtime.store.transactions import Tx

EVENT = "delivery.failed"
_WHY_CHARS = 300


@dataclass(frozen=True)
class Loss:
    at: datetime
    channel: str
    why: str


def record(tx: Tx, place: Place, item: OutboxItem | None, why: str) -> None:
    """Audit the loss of one item or, with None, of all that wait here. Each turn gets one entry."""
    if not (conversation := tx.find(place)):
        return
    waiting = select(col(Outgoing.turn_id)).filter_by(pending=True, conversation_id=conversation.id)
    why = tx.app.secrets.mask(why)[:_WHY_CHARS]
    outbox.mark_undelivered(tx, conversation, item, why)
    for turn in [item.turn] if item else list(tx.run(waiting.distinct()).scalars()):
        audit_log.record(tx, EVENT, place.channel, turn=turn, conversation=conversation.id, why=why)


def latest(tx: Tx) -> Loss | None:
    last = select(func.max(AuditEntry.seq)).filter_by(event=EVENT).scalar_subquery()
    if not (line := tx.first(select(AuditEntry.line).where(AuditEntry.seq == last))):
        return None
    entry = json.loads(line)
    return Loss(datetime.fromisoformat(entry["at"]), entry["channel"], entry["why"])


def longest_wait(tx: Tx) -> tuple[Place, datetime] | None:
    """Return where the oldest message that is still to be sent is going, and since when it has waited."""
    query = select(Conversation, Outgoing.created_at).join(Outgoing).filter_by(pending=True)
    query = query.where(col(Conversation.host).in_(tx.app.hosts)).order_by(col(Outgoing.id) + 0)
    # The `+ 0` keeps the planner from walking all the delivered rows in the order of their ids.
    return next(((where.place, since) for where, since in tx.tuples(query.limit(1))), None)
