"""Says in one word what came of a turn. It is one SQL expression, so a list and its filter always agree."""

from typing import Any, Literal

from sqlalchemy import ColumnElement, case, or_
from sqlmodel import col, select

from runtime.protocol import CallState
from runtime.store.tables import Call, EndReason, Outgoing, Turn, TurnState

Outcome = Literal[
    "queued",
    "running",
    "waiting",
    "dropped",
    "merged",
    "failed",
    "undelivered",
    "unknown",
    "stopped",
    "ended_early",
    "delivering",
    "call_failed",
    "call_denied",
    "done",
]


def _has_call(*conditions: Any) -> ColumnElement[bool]:
    return select(Call.turn_id).where(Call.turn_id == Turn.id, *conditions).exists()


_STATE, _CALL_STATE = col(Turn.state), col(Call.state)
_UNSENT = select(Outgoing.turn_id).filter_by(pending=True)
# The first condition that holds gives the outcome.
_CONDITIONS: dict[Outcome, ColumnElement[bool]] = {
    "queued": _STATE == TurnState.QUEUED,
    "running": _STATE == TurnState.RUNNING,
    "waiting": _STATE == TurnState.PARKED,
    "dropped": _STATE == TurnState.DROPPED,
    "merged": _STATE == TurnState.MERGED,
    "failed": col(Turn.end_reason) == EndReason.FAILED,
    "undelivered": col(Turn.undelivered) != "",
    "unknown": _has_call(_CALL_STATE == CallState.UNKNOWN),
    "stopped": col(Turn.end_reason) == EndReason.STOPPED,
    "ended_early": col(Turn.ending) != "",
    "delivering": col(Turn.id).in_(_UNSENT),
    "call_failed": _has_call(or_(_CALL_STATE == CallState.FAILED, col(Call.check) == "failed")),
    # A call that changed after its approval is refused too, but another one takes its place.
    "call_denied": _has_call(_CALL_STATE.in_([CallState.DENIED, CallState.REFUSED]), ~col(Call.replaced)),
}
OUTCOME = case(*((condition, name) for name, condition in _CONDITIONS.items()), else_="done")


def has_outcome(outcome: Outcome) -> list[ColumnElement[bool]]:
    """The outcome's own condition comes first, because it rules out most turns cheaply."""
    return [*([_CONDITIONS[outcome]] if outcome in _CONDITIONS else []), OUTCOME.in_([outcome])]
