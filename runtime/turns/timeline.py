"""Rebuilds a turn from its records as spans of time, each of which belongs to one layer."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from sqlmodel import col, select

from runtime.store.tables import Approval, Call, Outgoing, PromptCopy, Step, Turn
from runtime.store.transactions import Tx


@dataclass(frozen=True)
class Stretch:
    layer: Literal["runtime", "model", "tool", "people", "host"]
    name: str  # This is exported in traces, so it never holds anybody's words.
    start: datetime
    end: datetime


def calls_of(tx: Tx, turn: Turn) -> list[Call]:
    """Return all of the turn's calls, including those that a fresh call replaced."""
    query = select(Call).filter_by(turn_id=turn.id)
    return tx.all(query.order_by(col(Call.step), col(Call.position), col(Call.moved_at)))


def stretches(tx: Tx, turn: Turn) -> list[Stretch]:
    found = [Stretch("runtime", "queue", turn.created_at, turn.began_at or turn.ended_at or tx.now)]
    for step in tx.all(select(Step).filter_by(turn_id=turn.id).where(Step.seconds > 0)):
        start = step.ended_at - timedelta(seconds=step.seconds)
        found.append(Stretch("model", f"step {step.number}", start, step.ended_at))
    found += _unanswered_request(turn, found)
    for call in calls_of(tx, turn):
        if started := call.evidence["times"].get("started"):
            end = tx.now if call.state == "started" else call.moved_at
            found.append(Stretch("tool", call.tool, datetime.fromisoformat(started), end))
    copies = tx.all(select(PromptCopy).join(Approval).join(Call).filter_by(turn_id=turn.id))
    for copy in (each for each in copies if each.conversation_id == turn.conversation_id):
        if copy.delivered_at and copy.delivered_at <= (copy.closed_at or tx.now):
            found.append(Stretch("people", "waiting", copy.delivered_at, copy.closed_at or tx.now))
    events = select(Outgoing.kind, Outgoing.created_at, Outgoing.settled_at).filter_by(turn_id=turn.id)
    found += [Stretch("host", kind.lower(), start, end or tx.now) for kind, start, end in tx.db.exec(events)]
    return sorted(found, key=lambda stretch: stretch.start)


def _unanswered_request(turn: Turn, found: list[Stretch]) -> list[Stretch]:
    """A request to the model that fails or is stopped leaves no step, and it is the last work of its turn."""
    answered = sum((each.end - each.start for each in found if each.layer == "model"), timedelta())
    rest = timedelta(seconds=turn.thought) - answered
    if not turn.ended_at or rest < timedelta(milliseconds=1):
        return []
    name = f"step {turn.steps + 1}, {'stopped' if turn.stopped_by else 'failed'}"
    start = max(turn.ended_at - rest, turn.began_at or turn.created_at)
    return [Stretch("model", name, start, turn.ended_at)]
