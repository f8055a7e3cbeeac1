"""Records how a started call ended, and what its action's check found."""

from pathlib import PurePath

from sqlmodel import col, select

from runtime import calls
from runtime.approvals import prompts
from runtime.conversations import file_parts, outbox
from runtime.protocol import CallState, Checked, Failure, Text, Upload
from runtime.store.tables import Bubble, Call, Turn, TurnKind
from runtime.store.transactions import Tx
from runtime.tools.contract import Result, Resumable

S = CallState
_CHECK_CHARS = 1000
_SUBCALLS_LISTED = 40
_ENDED = "the call that asked it has ended"


def finished(tx: Tx, call: Call, result: Result) -> None:
    call.evidence = call.evidence | {
        "files_changed": call.evidence.get("files_changed", list(result.changed))
    }
    if result.unknown:
        why = result.note or "the connection was lost"
        unseen(tx, call, why, result.text, result.failure)
        if tx.db.get_one(Turn, call.turn_id).kind == TurnKind.TOOL and not (result.said or call.parent_id):
            calls.show(tx, call, tx.app.secrets.mask(result.text))
    else:
        text = result.text + _close_subcalls(tx, call)
        action, note = tx.app.settings.actions.get(call.tool), result.note
        if action and result.ok:
            call.unchecked = bool(action.verify)
            note = note or ("" if action.verify or call.risk == "read" else "result not checked")
        calls.move(tx, call, S.OK if result.ok else S.FAILED, note, text, said=result.said)
        if result.failure:
            _report(tx, call, result.failure)
    if result.upload:
        name, data = result.upload
        name = tx.app.secrets.mask(PurePath(name).name)
        outbox.post(tx, tx.db.get_one(Turn, call.turn_id), Upload(name, data), file_parts.slot_of(call.id))


def stopped(tx: Tx, call: Call, output: str, remote: bool) -> None:
    if remote and call.risk == "write":
        return unseen(tx, call, "its server may not have stopped")
    subcalls = _close_subcalls(tx, call)
    note = "it may have taken effect in part"
    result = f"Interrupted: it was stopped while it ran, and {note}." + (
        output and f" Its output ended:\n{output}"
    )
    calls.move(tx, call, S.STOPPED, note, result + subcalls)
    return calls.show(tx, call, output) if output else None


def unseen(tx: Tx, call: Call, why: str = "", output: str = "", failure: Failure | None = None) -> None:
    """Record that we did not see a started call end. With no `why`, the bot itself was interrupted."""
    subcalls = _close_subcalls(
        tx, call, _ENDED if why else "I was interrupted, and the call that asked it has ended"
    )
    if not why:
        _mark_half_written(tx, call)
    cause = why or "I was interrupted while it ran"
    if call.risk == "read":
        result = f"Interrupted: {cause}. It only reads, so you may retry."
        return calls.move(tx, call, S.FAILED, cause, result, interrupted=True)
    action = tx.app.settings.actions.get(call.tool)
    call.unchecked = bool(action and action.verify)
    what = f"Outcome unknown for {call.tool}: {cause}, so it may have taken effect."
    advice = "Check before doing anything else. Running it again needs a person's approval."
    calls.move(tx, call, S.UNKNOWN, "", f"{what} {advice}\n{output}".strip() + subcalls)
    turn = tx.db.get_one(Turn, call.turn_id)
    checks = call.unchecked and not turn.stopped_by
    fix = "I will run its check." if checks else "Check before you approve running it again."
    if isinstance(tool := tx.app.tools.get(call.tool), Resumable):
        fix = tool.how_to_go_on
    return _report(tx, call, failure or Failure("tool" if why else "runtime", what, fix))


def abandoned(tx: Tx, subcall: Call, why: str) -> None:
    """Close a subcall whose end its parent will not report, whatever state it is in."""
    if subcall.state == S.WAITING and (approval := prompts.of_call(tx, subcall)):
        prompts.close(tx, approval, "cancelled", note=why)
    elif subcall.state == S.STARTED:
        to = S.FAILED if subcall.risk == "read" else S.UNKNOWN
        calls.move(tx, subcall, to, f"{subcall.evidence['via']} did not say how it ended")
    elif subcall.state in (S.PROPOSED, S.CLEARED):
        calls.move(tx, subcall, S.REFUSED if subcall.state == S.PROPOSED else S.CANCELLED, why)


def checked(tx: Tx, call_id: str, result: Result | None) -> None:
    call = tx.db.get_one(Call, call_id)
    turn = tx.db.get_one(Turn, call.turn_id)
    output = tx.app.secrets.mask(result.text)[-_CHECK_CHARS:] if result else "The check did not run."
    if not result or result.unknown:
        event = Checked(call.tool, call.summary, "not checked", output)
    else:
        event = Checked(call.tool, call.summary, "verified" if result.ok else "failed", output)
    call.unchecked, call.check = False, event.verdict
    call.result += f"\n[The action's own check, which people were shown: {event.verdict}]\n{output}"
    calls.audit(tx, call, "check.ran", check=event.verdict, result=output)
    calls.show_result(tx, call)
    outbox.post(tx, turn, event)
    calls.wake_sharers(tx, call)


def _report(tx: Tx, call: Call, failure: Failure) -> None:
    mask = tx.app.secrets.mask
    outbox.post(
        tx, tx.db.get_one(Turn, call.turn_id), Failure(failure.layer, mask(failure.what), mask(failure.fix))
    )


def _close_subcalls(tx: Tx, call: Call, why: str = _ENDED) -> str:
    """Withdraw the call's open question and close its subcalls. Return a list of those for its result."""
    if (approval := prompts.of_call(tx, call)) and approval.live and approval.due_at:
        prompts.close(tx, approval, "cancelled", note=why)
    made = calls.of_turn(tx, tx.db.get_one(Turn, call.turn_id))
    if not (subcalls := [each for each in made if each.parent_id == call.id]):
        return ""
    for subcall in subcalls:
        abandoned(tx, subcall, why)
    # If there is no room for all of them, those that went wrong are kept.
    listed = sorted(subcalls, key=lambda subcall: subcall.state == S.OK)[:_SUBCALLS_LISTED]
    lines = ["\n\n[What it asked leave for, by the runtime's own record:]"]
    for subcall in sorted(listed, key=lambda subcall: subcall.part):
        said = calls.brief(subcall.result if subcall.state == S.DENIED else subcall.note)
        lines.append(f"{subcall.state}: {subcall.tool}: {subcall.summary}" + (said and f" ({said})"))
    return "\n".join(lines + [f"(and {len(subcalls) - len(listed)} more)"] * (len(subcalls) > len(listed)))


def _mark_half_written(tx: Tx, call: Call) -> None:
    turn = tx.db.get_one(Turn, call.turn_id)
    shown = select(Bubble.slot).filter_by(conversation_id=turn.conversation_id, position=0)
    for slot in tx.all(shown.where(col(Bubble.slot).startswith(calls.words_slot(call.id)))):
        outbox.post_once(tx, turn, Text("", interrupted=True), slot)
