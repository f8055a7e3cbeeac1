"""Lets several alerts that lead to the same call share one prompt and one run.

The first call is asked about as usual. Each later one waits with no prompt, and can never be cleared or
start: it only takes the first one's outcome. That outcome is read from the rows, so it survives a crash, and
the first call's deadlines bound the wait.
"""

from sqlmodel import col, select

from runtime import calls
from runtime.approvals import prompts
from runtime.conversations import outbox, prompt_copies, turn_queue, turn_state
from runtime.model.contract import Proposal
from runtime.protocol import CallState, Notice
from runtime.store.tables import Approval, Call, Conversation, EndReason, Incident, Turn
from runtime.store.transactions import Tx, param
from runtime.util.text import list_in_words, shortened

S = CallState
_OUTPUT_CHARS = 500
_ENDINGS = {
    S.FAILED: "failed",
    S.STOPPED: "was stopped, so it may have taken effect in part",
    S.UNKNOWN: "its outcome is unknown, so it may have taken effect",
}
_ASKED = (
    select(Call)
    .filter_by(digest=param("digest"), tool=param("tool"), args=param("args"), parent_id="", job_id=0)
    .where(col(Call.state).in_([S.WAITING, S.CLEARED, S.STARTED]))
    .join(Approval)
    .join(Turn, col(Turn.id) == Call.turn_id)
    .join(Conversation)
    .filter_by(channel=param("channel"))
    .order_by(col(Approval.id))
)


def join(tx: Tx, call: Call) -> bool:
    """If an alert's call is already waiting or running in its channel, let it wait for that one's outcome."""
    turn = tx.db.get_one(Turn, call.turn_id)
    if not turn.incident_id or call.parent_id:
        return False
    same = {"digest": call.digest, "tool": call.tool, "args": call.args}
    asked = tx.all(_ASKED, **same, channel=tx.conversation_of(turn).channel)
    if not (first := next((other for other in asked if "code" in other.evidence), None)):
        return False
    changes_title = "is_shared" not in first.evidence or _outranks(tx, call, first)
    first.evidence = first.evidence | {"is_shared": True}
    calls.move(tx, call, S.WAITING, same_as=first.id)
    prompt_copies.alert_changed(tx, turn.incident_id)
    if changes_title and (approval := prompts.of_call(tx, first)) and approval.due_at:
        prompts.update(tx, approval)
    where = "is waiting for approval" if first.state == S.WAITING else "has just been approved"
    code = first.evidence["code"]
    text = f"The same call {where} as {code}, so I am not asking again. I will say here how it ends."
    outbox.post(tx, turn, Notice(text, f"{call.tool}: {call.summary}"))
    return True


def awaited_in(tx: Tx, conversation: Conversation | None) -> list[Approval]:
    """Return the open prompt in another conversation for which this one's turn waits, if there is one."""
    turn = turn_queue.current(tx, conversation.id) if conversation else None
    waiting = filter(_is_waiting, calls.of_turn(tx, turn) if turn and turn.incident_id else [])
    firsts = filter(None, (tx.db.get(Call, call.evidence["same_as"]) for call in waiting))
    return [approval for first in firsts if (approval := prompts.of_call(tx, first)) and approval.due_at]


def settle(tx: Tx, turn: Turn, call: Call) -> bool:
    """Give a call the outcome that it waits for, and return whether there was one yet."""
    if not _is_waiting(call):
        return False
    first = tx.db.get(Call, call.evidence["same_as"])
    if not first or first.state in (S.REFUSED, S.CANCELLED):
        _propose_again(tx, turn, call)
    elif first.state == S.EXPIRED and _outranks(tx, call, first):
        _propose_again(
            tx, turn, call
        )  # People may have let a warning's prompt lapse, or it had a minute left.
    elif first.state in (S.DENIED, S.EXPIRED):
        calls.move(tx, call, S(first.state), f"{first.evidence['code']}: {first.note}", first.result)
        if first.state == S.EXPIRED:
            turn_state.set_end_reason(turn, EndReason.UNANSWERED)
    elif first.job_id or (first.state in calls.RAN and not first.unchecked):
        _share_result(tx, call, first)
    else:
        return False
    return True


def withdraw(tx: Tx, call: Call, why: str) -> None:
    """Stop waiting, because the call's own turn is ending. The first call goes on."""
    if _is_waiting(call):
        note = f"{why}; the same call of another turn is not affected"
        calls.move(tx, call, S.CANCELLED, note, f"Not run here: {note}.")


def _is_waiting(call: Call) -> bool:
    return call.state == S.WAITING and "same_as" in call.evidence


def _outranks(tx: Tx, call: Call, first: Call) -> bool:
    """Whether a critical alert led to this call, but not to the first."""

    def is_critical(each: Call) -> bool:
        incident = tx.db.get(Incident, tx.db.get_one(Turn, each.turn_id).incident_id)
        return bool(incident and incident.critical and incident.firing)

    return is_critical(call) and not is_critical(first)


def _propose_again(tx: Tx, turn: Turn, call: Call) -> None:
    """The first call ended with no verdict from people, so this one goes through the gate afresh."""
    call.replaced = True
    calls.move(tx, call, S.CANCELLED, "the call that it waited for got no decision")
    args = tx.app.secrets.unseal(call.args, call.seals)
    calls.propose(tx, turn, call.position, Proposal(call.provider_id, call.tool, args))


def _share_result(tx: Tx, call: Call, first: Call) -> None:
    approval = prompts.of_call(tx, first)
    names = list_in_words(approval.prompt.approved_by if approval else (), "and")
    how = f"{first.evidence['code']}, approved by {names}" if names else first.evidence["code"]
    ending = "failed its check" if first.check == "failed" else _ENDINGS.get(S(first.state))
    if ending:
        state, note = S.CANCELLED, f"not run again: it ran once as {how}, and {ending}"
    elif first.state == S.STARTED:
        state, note = S.SHARED, f"started once as {how}, and goes on as job {first.job_id}"
    else:
        state, note = S.SHARED, f"once, as {how}"
    said = f"Another turn made this same call, so it ran only there ({note}). Do not repeat it without cause."
    calls.move(tx, call, state, note, said + (first.result and f" Its result:\n{first.result}"))
    if first.result:
        calls.show(tx, call, shortened(first.result, _OUTPUT_CHARS))
