"""The states of a call, and the moves between them.

Each move is one compare-and-set, stored with its audit entry before anything acts on it. `started` commits
before the tool runs and no move leads back to it, so no call runs twice.
"""

import json
import logging
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from secrets import token_hex
from typing import Any, Unpack

from sqlalchemy.orm.attributes import set_committed_value
from sqlmodel import col, select, update

from runtime.audit import audit_log, chain
from runtime.conversations import outbox, prompt_copies
from runtime.model.contract import Proposal
from runtime.protocol import Activity, CallResult, CallState, CallStatus
from runtime.secrets import SecretRef, Secrets
from runtime.store.tables import Call, Evidence, Turn, TurnKind
from runtime.store.transactions import Tx, param

log = logging.getLogger(__name__)
S = CallState

MOVES = {
    S.PROPOSED: {S.REFUSED, S.WAITING, S.CLEARED},
    S.WAITING: {S.CLEARED, S.DENIED, S.EXPIRED, S.CANCELLED, S.SHARED},
    S.CLEARED: {S.STARTED, S.REFUSED, S.CANCELLED, S.EXPIRED},
    S.STARTED: {S.OK, S.FAILED, S.STOPPED, S.UNKNOWN},
}
RAN = MOVES[S.STARTED]
_JOB_KEYS = {"shell": ("background",), "watch": ("every", "timeout")}
_SUMMARY_CHARS = 120
_LINES_A_STATUS = 10
_ERROR_CHARS, _ERROR_SEARCHED = 160, 4000
_SAYS_ERROR = re.compile(r"error|fatal|denied|forbidden|refused|not found|no such", re.IGNORECASE)
_STEP_START = re.compile(r'(?=\{"args": )')  # In the normal form, each step and undo begins like this.
_CLAIM = update(Call).filter_by(id=param("call"), state=param("was")).values(state=param("to"))
_WAITING_FOR_SAME = select(Turn.conversation_id).join(Call).where(Call.state == S.WAITING)
_WAITING_FOR_SAME = _WAITING_FOR_SAME.where(Call.digest == param("digest"))
_OF_TURN = select(Call).filter_by(turn_id=param("turn"), replaced=False, job_id=0)
_OF_TURN = _OF_TURN.order_by(col(Call.step), col(Call.position), col(Call.part))


class IllegalMove(Exception):
    pass


def propose(
    tx: Tx,
    turn: Turn,
    position: int,
    proposal: Proposal,
    parent: Call | None = None,
    part: int = 0,
    evidence: Evidence | None = None,
) -> Call:
    secrets = tx.app.secrets
    args, seals = _sealed(secrets, proposal)
    name = secrets.mask(proposal.tool)
    call = Call(
        id=token_hex(12),
        turn_id=turn.id,
        step=turn.steps,
        position=position,
        provider_id=secrets.mask(proposal.provider_id),
        tool=name,
        args=args,
        seals=seals,
        digest=digest(secrets, proposal.tool, proposal.args),
        state=S.PROPOSED,
        summary=summary(tx, name, args),
        evidence={"times": {S.PROPOSED: tx.now.isoformat()}},
        moved_at=tx.now,
    )
    call.evidence = call.evidence | (evidence or Evidence())
    if proposal.as_text:
        call.evidence = call.evidence | {"written_as_text": True}
    if parent:
        call.parent_id, call.part = parent.id, part
        call.evidence = call.evidence | {"parent": parent.id, "via": parent.tool}
        if model := parent.evidence.get("model"):
            call.evidence = call.evidence | {"model": model}
        if undone := parent.evidence.get("undoes_turn"):
            call.evidence = call.evidence | {"undoes_turn": undone}
    _audit_move(tx, tx.add(call), None)
    return call


def digest(secrets: Secrets, tool: str, args: str) -> str:
    """Return a value that is equal for calls with the same tool and the same arguments.

    A command counts as the same call whether it runs in its turn, in the background or in a watch.
    """
    if tool in _JOB_KEYS:
        with suppress(ValueError, RecursionError, AttributeError):
            rest = {key: value for key, value in json.loads(args).items() if key not in _JOB_KEYS[tool]}
            tool, args = "shell", json.dumps(rest)
    return chain.digest([secrets.mask(tool), *secrets.seal_call(_normal_form(args))])


def move(
    tx: Tx,
    call: Call,
    to: CallState,
    note: str = "",
    result: str = "",
    *,
    said: bool = False,
    **evidence: Unpack[Evidence],
) -> None:
    """Move a call to another state, and audit the move.

    `note` goes in the status line. `result` goes to the model. If a person made the call, they are shown it
    too, unless `said` tells us that they have read it.
    """
    was = S(call.state)
    if to not in MOVES.get(was, ()) or tx.run(_CLAIM, call=call.id, was=was, to=to).rowcount != 1:
        raise IllegalMove(f"call {call.id} cannot go from {was} to {to}")
    set_committed_value(call, "state", to)
    call.note, call.result = tx.app.secrets.mask(note), tx.app.secrets.mask(result)
    call.moved_at = tx.now
    evidence["times"] = call.evidence["times"] | {to.value: tx.now.isoformat()}
    call.evidence = call.evidence | evidence
    _audit_move(tx, call, was)
    wake_sharers(tx, call)
    if to not in MOVES and was != S.WAITING:
        show_result(tx, call)
    if to not in MOVES and not call.replaced:
        turn = tx.db.get_one(Turn, call.turn_id)
        theirs = turn.kind == TurnKind.TOOL and not (call.parent_id or said)
        show(tx, call, call.result if theirs and to in (S.OK, S.FAILED) else "")


def wake_sharers(tx: Tx, call: Call) -> None:
    """Wake the turns that wait for this call's outcome. See `approvals/shared_calls.py`."""
    if call.evidence.get("is_shared"):
        tx.effects.runnable.update(tx.flush_and_run(_WAITING_FOR_SAME, digest=call.digest).scalars())


def show_result(tx: Tx, call: Call) -> None:
    """Show what became of a call on the prompt that approved it. A plan's prompts show how the plan ended."""
    asked = [call]
    if plan := call.evidence.get("plan"):
        made = of_turn(tx, tx.db.get_one(Turn, call.turn_id)) if plan == call.id else []
        asked = [each for each in made if each.evidence.get("plan") == plan]
    for code in (each.evidence["code"] for each in asked if "code" in each.evidence):
        prompt_copies.show_result(tx, code, result_of(call))


def result_of(call: Call) -> CallResult:
    return CallResult(S(call.state), call.note, _error(call), call.check)


def _error(call: Call) -> str:
    """Return the line of a failed call's output that most likely says why, unless its note does."""
    if call.state != S.FAILED or (call.note and not call.note.startswith("exit ")):
        return ""
    return error_line(call.result, call.note)


def error_line(result: str, note: str) -> str:
    lines = [line.strip() for line in result[-_ERROR_SEARCHED:].splitlines()]
    lines = [line for line in lines if line not in ("", "(no output)", f"[{note}]")]
    line = next(filter(_SAYS_ERROR.search, reversed(lines)), lines[-1] if lines else "")
    return line[:_ERROR_CHARS] + "…" * (len(line) > _ERROR_CHARS)


def show(tx: Tx, call: Call, output: str = "") -> None:
    if call.job_id:  # A job has a message of its own.
        return
    turn = tx.db.get_one(Turn, call.turn_id)
    made, call.output = of_turn(tx, turn), output
    if plan := call.evidence.get("plan"):  # One message shows a whole plan, with the plan's own line last.
        call.slot = f"calls:{plan}"
        made.sort(key=lambda each: each.id == plan)
    elif not call.slot:
        latest = outbox.latest_slot(tx, turn)
        there = [other for other in made if other.slot == latest]
        # A host that cannot edit says each line once, when it is final, so lines must end in their order.
        before = all(other.state != S.STARTED and other.part < call.part for other in there)
        shares = 0 < len(there) < _LINES_A_STATUS and (before or not call.parent_id)
        shares = shares and not any("plan" in other.evidence for other in there)
        call.slot = latest if latest and shares else f"calls:{call.id}"
    lines = tuple(status(each, each.output) for each in made if each.slot == call.slot)
    outbox.post(tx, turn, Activity(lines, turn.sender.account), call.slot)


def status(call: Call, output: str = "") -> CallStatus:
    error = "" if output else _error(call)
    return CallStatus(label(call), call.summary, S(call.state), call.note, output, call.id, error)


def label(call: Call) -> str:
    if step := call.evidence.get("plan_label"):
        return f"{step}, {call.tool}"
    return f"{call.tool} (by {call.evidence['via']})" if call.parent_id else call.tool


def words_slot(call_id: str) -> str:
    """Return the prefix of the slots that hold the text which a call streams to the chat."""
    return f"words:{call_id}:"


def of_turn(tx: Tx, turn: Turn) -> list[Call]:
    """Return the turn's calls, without those that were replaced or that belong to a job."""
    return tx.all(_OF_TURN, turn=turn.id) if turn.steps else []


def audit(tx: Tx, call: Call, event: str, **facts: Any) -> None:
    """Write an audit entry about a call, with the fields that identify it and its requester."""
    turn = tx.db.get_one(Turn, call.turn_id)
    facts |= {"call": call.id, "turn": turn.id, "tool": call.tool, "args": call.args}
    requester = audit_log.identity(tx, turn.sender)
    audit_log.record(tx, event, tx.conversation_of(turn).channel, requester=requester, **facts)


def _audit_move(tx: Tx, call: Call, was: CallState | None) -> None:
    turn = tx.db.get_one(Turn, call.turn_id)
    facts = {"thread": tx.conversation_of(turn).thread, "from": was, "to": call.state}
    audit(tx, call, f"call.{call.state}", note=call.note, result=call.result, **facts, **call.evidence)
    log.info("Call %s (%s) is %s", call.id, call.tool, call.state, extra={"turn": turn.id})


def _sealed(secrets: Secrets, proposal: Proposal) -> tuple[str, list[SecretRef]]:
    """Hide the secrets in a call's arguments.

    Each step of a plan is sealed alone. Otherwise a `$(...)` in one would keep another's password readable.
    """
    whole = _normal_form(proposal.args)
    args, seals = "", list[SecretRef]()
    for piece in _STEP_START.split(whole) if proposal.tool == "plan" else [whole]:
        text, references = secrets.seal_call(piece)
        seals += [(len(args) + at, name) for at, name in references]
        args += text
    return args, seals


def _normal_form(args: str) -> str:
    """Spell equal arguments in one way, in which a JSON escape cannot hide a secret from masking."""
    # The tool will refuse such text, and the record keeps it as it came.
    with suppress(ValueError, RecursionError):
        args = json.dumps(json.loads(args), sort_keys=True, ensure_ascii=False)
    return args.encode(errors="backslashreplace").decode()


def summary(tx: Tx, name: str, args: str) -> str:
    try:
        given, main = json.loads(args), tx.app.tools[name].main
        text = str(given[main]) if main else as_pairs(given)
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        text = args
    return brief(text)


def brief(text: str) -> str:
    line = text.strip().partition("\n")[0][:_SUMMARY_CHARS]
    return line.encode(errors="replace").decode() + ("" if line == text.strip() else " …")


def as_pairs(args: Mapping[str, Any]) -> str:
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in args.items()}
    return " ".join(f"{key}={shlex.quote(value)}" for key, value in values.items())
