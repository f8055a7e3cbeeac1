"""Recording how a started call ended, and what its action's check makes of that."""

from pathlib import PurePath

from runtime import approvals, audit, calls, outbox
from runtime.protocol import CallState, Checked, Failure, Upload
from runtime.store.tables import Call, Turn
from runtime.store.transactions import Tx
from runtime.tools.contract import Result

S = CallState
_CHECK_CHARS = 1000


def finished(tx: Tx, call: Call, result: Result) -> None:
    if result.unknown:
        return unseen(tx, call, result.note or "the connection was lost", result.text)
    _withdraw_question(tx, call)
    action, note = tx.site.settings.actions.get(call.tool), result.note
    if action and result.ok:
        call.unchecked = bool(action.verify)
        note = note or ("" if action.verify or call.risk == "read" else "result not checked")
    calls.move(
        tx, call, S.OK if result.ok else S.FAILED, note, result.text, files_changed=list(result.changed)
    )
    if result.upload:
        name, data = result.upload
        name = tx.site.secrets.mask(PurePath(name).name)
        outbox.post(tx, tx.db.get_one(Turn, call.turn_id), Upload(name, data))
    return None


def stopped(tx: Tx, call: Call, output: str, remote: bool) -> None:
    if remote and call.risk == "write":
        return unseen(tx, call, "its server may not have stopped")
    _withdraw_question(tx, call)
    note = "it may have taken effect in part"
    result = f"Interrupted: it was stopped while it ran, and {note}." + (
        output and f" Its output ended:\n{output}"
    )
    calls.move(tx, call, S.STOPPED, note, result)
    return calls.show(tx, call, output) if output else None


def unseen(tx: Tx, call: Call, why: str = "", output: str = "") -> None:
    """It started, and we did not see it end. With no `why`, the bot itself was interrupted."""
    _withdraw_question(tx, call)
    cause = why or "I was interrupted while it ran"
    if call.risk == "read":
        return calls.move(
            tx, call, S.FAILED, cause, f"Interrupted: {cause}. It only reads, so you may retry."
        )
    action = tx.site.settings.actions.get(call.tool)
    call.unchecked = bool(action and action.verify)
    what = f"Outcome unknown for {call.tool}: {cause}, so it may have taken effect."
    advice = "Check before doing anything else. Running it again needs a person's approval."
    calls.move(tx, call, S.UNKNOWN, "", f"{what} {advice}\n{output}".strip())
    turn = tx.db.get_one(Turn, call.turn_id)
    checks = call.unchecked and not turn.stopped_by
    fix = "I will run its check." if checks else "Check before you approve running it again."
    failure = Failure("tool" if why else "runtime", tx.site.secrets.mask(what), fix)
    return outbox.post(tx, turn, failure)


def checked(tx: Tx, call_id: str, result: Result | None) -> None:
    call = tx.db.get_one(Call, call_id)
    turn = tx.db.get_one(Turn, call.turn_id)
    output = tx.site.secrets.mask(result.text)[-_CHECK_CHARS:] if result else "The check did not run."
    if not result or result.unknown:
        event = Checked(call.tool, call.summary, "not checked", output)
    else:
        event = Checked(call.tool, call.summary, "verified" if result.ok else "failed", output)
    call.unchecked, call.check = False, event.verdict
    call.result += f"\n[The action's own check, which people were shown: {event.verdict}]\n{output}"
    facts = {"call": call.id, "turn": turn.id, "tool": call.tool, "check": event.verdict, "result": output}
    audit.record(tx, "check.ran", tx.home(turn).channel, requester=audit.identity(tx, turn.sender), **facts)
    outbox.post(tx, turn, event)


def _withdraw_question(tx: Tx, call: Call) -> None:
    if (approval := approvals.of_call(tx, call)) and approval.live and approval.due_at:
        approvals.close(tx, approval, "cancelled", note="the call that asked it has ended")
