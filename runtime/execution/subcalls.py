"""Stores the text, the saved state and the subcalls of a running call. A subcall is a call of its own."""

import json

from sqlmodel import col, select

from runtime import calls
from runtime.conversations import outbox, turn_state
from runtime.execution import gate, outcomes
from runtime.execution.gate import Next
from runtime.execution.preparation import PreparedCall
from runtime.model.contract import Proposal
from runtime.protocol import CallState, Text
from runtime.store.tables import Call, EndReason, Turn
from runtime.store.transactions import Tx
from runtime.tools.contract import Result, SubcallRequest

S = CallState


def say(tx: Tx, call_id: str, slot: str, text: str) -> None:
    outbox.post(tx, _with_turn(tx, call_id)[1], Text(tx.app.secrets.mask(text)), slot)


def recall(tx: Tx, call_id: str) -> str:
    call, turn = _with_turn(tx, call_id)
    kept = select(Call.memo).filter_by(tool=call.tool).where(Call.memo != "").join(Turn)
    kept = kept.filter_by(conversation_id=turn.conversation_id).where(
        Turn.id > tx.conversation_of(turn).history_after
    )
    newest_first = (col(column).desc() for column in (Call.turn_id, Call.step, Call.position))
    return tx.first(kept.order_by(*newest_first).limit(1)) or ""


def keep(tx: Tx, call_id: str, memo: str) -> None:
    tx.db.get_one(Call, call_id).memo = tx.app.secrets.own.mask(memo)


def advance(tx: Tx, call_id: str, number: int, request: SubcallRequest, prepared: PreparedCall) -> CallState:
    """Take a subcall as far as it may go, proposing it first if it is new, and return its state."""
    parent, turn = _with_turn(tx, call_id)
    if parent.state != S.STARTED or turn.stopped_by or turn.end_reason:
        return S.CANCELLED
    if not (subcall := _find(tx, parent, number)):
        proposal = Proposal("", request.subjects[0].tool, json.dumps(request.args))
        subcall = calls.propose(tx, turn, parent.position, proposal, parent, number)
        subcall.summary = calls.brief(tx.app.secrets.mask_call(request.summary))
    if gate.admit(tx, subcall.id, prepared) is Next.RUN:
        calls.show(tx, subcall)
    if subcall.state in (S.EXPIRED, S.CANCELLED):
        turn_state.set_end_reason(turn, EndReason.UNANSWERED)
        tx.effects.stopped.append(turn)
    # If it changed after its approval, a fresh subcall has its number, and the caller must try again.
    return S.PROPOSED if subcall.replaced else S(subcall.state)


def end(tx: Tx, call_id: str, number: int, result: Result | None) -> None:
    if not (subcall := _find(tx, tx.db.get_one(Call, call_id), number)):
        return
    if result and subcall.state == S.STARTED:
        outcomes.finished(tx, subcall, result)
    else:
        outcomes.abandoned(tx, subcall, f"{subcall.evidence['via']} no longer waits for this")


def _with_turn(tx: Tx, call_id: str) -> tuple[Call, Turn]:
    call = tx.db.get_one(Call, call_id)
    return call, tx.db.get_one(Turn, call.turn_id)


def _find(tx: Tx, parent: Call, number: int) -> Call | None:
    query = select(Call).filter_by(turn_id=parent.turn_id, parent_id=parent.id, part=number, replaced=False)
    return tx.first(query)
