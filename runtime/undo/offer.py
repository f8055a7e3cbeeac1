"""Finds from the records what `!undo` can take back, and proposes it as an ordinary call or plan."""

import json
from dataclasses import dataclass, field
from typing import Any

from sqlmodel import col, or_, select

from runtime.execution.plan_tool import MOST_STEPS, PlannedCall
from runtime.model.contract import Proposal
from runtime.plans import progress as plans
from runtime.protocol import CallState
from runtime.secrets import MASK, PLACEHOLDER
from runtime.store.tables import Call, Turn, TurnKind
from runtime.store.transactions import Tx
from runtime.tools.builtin.registry import UNDO_TOOL
from runtime.tools.workspace.scanning import is_in_git
from runtime.undo.tool import UndoArguments
from runtime.undo.tracking import is_known_read
from runtime.undo.wording import NOTHING_TO_RESTORE

S = CallState
COMMAND = "!undo"  # The turn that `!undo` starts has this in place of a tool's name.
NOTHING_TO_UNDO = "There is nothing to undo in this conversation. Send !undo where the change was asked for."
_MOST_TURNS = 200
_FILE_WRITERS = ("write_file", "edit_file")
_TITLE_CHARS = 80


@dataclass(frozen=True)
class Offer:
    call: Proposal
    turn_id: int
    steps: list[str]  # The call runs the undos of these steps, which are named as "plan id:number".


@dataclass
class _Outstanding:
    """What is left to take back of one turn."""

    undos: dict[str, dict[str, Any]] = field(default_factory=dict)  # The keys are "plan id:step number".
    snapshots: list[str] = field(default_factory=list)
    not_undone: list[str] = field(default_factory=list)


def find(tx: Tx, request: Turn) -> Offer | None:
    """Return the call that takes back the last changing turn which no earlier `!undo` has dealt with."""
    wrote = select(Call.id).where(Call.turn_id == Turn.id).filter_by(risk="write").exists()
    earlier = select(Turn).filter_by(conversation_id=request.conversation_id).where(Turn.id < request.id)
    earlier = earlier.where(Turn.kind != TurnKind.GRANT, or_(wrote, Turn.tool == COMMAND))
    dealt_with: set[str] = set()
    for turn in tx.all(earlier.order_by(col(Turn.id).desc()).limit(_MOST_TURNS)):
        in_order = select(Call).filter_by(turn_id=turn.id, replaced=False)
        made = tx.all(in_order.order_by(col(Call.step), col(Call.position), col(Call.part)))
        if turn.tool == COMMAND:
            dealt_with |= _dealt_with_by(made)
            continue
        left = _outstanding(tx, turn, made, dealt_with)
        if left.undos or left.snapshots or left.not_undone:
            return _as_call(tx, turn, made, left)
    return None


def _dealt_with_by(made: list[Call]) -> set[str]:
    """Return the keys of the undos that an earlier `!undo` ran, and the turn's id if it restored files."""
    if not made:
        return set()
    first, *steps = made
    turn = str(first.evidence["undoes_turn"])
    if first.tool == UNDO_TOOL:
        return {turn} if first.state == S.OK or first.note.startswith(NOTHING_TO_RESTORE) else set()
    keys = [*first.evidence["undoes_steps"], turn]  # The step that restores files comes after the undos.
    return {keys[step.part - 1] for step in steps if step.state == S.OK}


def _outstanding(tx: Tx, turn: Turn, made: list[Call], dealt_with: set[str]) -> _Outstanding:
    left, has_undo, restored_in_place = _Outstanding(), set(), set()
    for plan in reversed([call for call in made if call.evidence.get("plan") == call.id]):
        rows = plans.rows_of(tx, plan)
        steps = {row.evidence["plan_step"]: row for row in rows if not row.evidence["undo"]}
        for ran in (row for row in rows if row.evidence["undo"] and row.state == S.OK):
            has_undo |= {ran.id, steps[ran.evidence["plan_step"]].id}
        for undo in plans.undos_to_run(tx, plan):
            step, offered = steps[undo.number], {"tool": undo.tool, "args": json.loads(undo.args)}
            has_undo.add(step.id)
            if _rewrites_same_file(step, undo):  # Run as written, it could overwrite a later edit.
                restored_in_place.add(step.id)
                offered = _restore_step(tx, turn, step.summary, [step.evidence["snapshot"]], [], in_plan=True)
            if (key := f"{plan.id}:{undo.number}") not in dealt_with:
                left.undos[key] = offered
    if str(turn.id) not in dealt_with:
        for call in made:
            if _wrote(tx, call):
                if "snapshot" in call.evidence and call.id not in restored_in_place:
                    left.snapshots.append(call.evidence["snapshot"])
                left.not_undone += [] if call.id in has_undo else _beyond_restoring(call)
    return left


def _rewrites_same_file(step: Call, undo: PlannedCall) -> bool:
    if not (step.tool in _FILE_WRITERS and undo.tool in _FILE_WRITERS and "snapshot" in step.evidence):
        return False
    return bool(json.loads(step.args)["path"] == json.loads(undo.args).get("path"))


def _wrote(tx: Tx, call: Call) -> bool:
    """Whether the call started and may have changed something. A plan's own row does nothing."""
    if (
        call.risk != "write"
        or S.STARTED not in call.evidence["times"]
        or call.evidence.get("plan") == call.id
    ):
        return False
    command = json.loads(call.args).get("command") if call.tool in ("shell", "watch") else None
    return not (isinstance(command, str) and is_known_read(tx.app, command))


def _beyond_restoring(call: Call) -> list[str]:
    """List what a call did that restoring the channel's files does not take back."""
    what = f"{call.tool}: {call.summary}"
    changed = call.evidence.get("files_changed")
    names = [name for name in changed or () if not name.startswith(("(incomplete: ", "(and "))]
    inside = [name for name in names if not (name.startswith("/") or is_in_git(name))]
    lines = []
    if (
        "plan" not in call.evidence and call.parent_id
    ):  # Its files are recorded with the call that asked for it.
        return [] if call.tool in _FILE_WRITERS else [f"any other effect of {what}"]
    if call.note.startswith("to undo: "):
        lines.append(f"{what} ({call.note})")
    elif changed is None or (inside and "snapshot" not in call.evidence):
        lines.append(f"{what} (no copies were kept of any files that it changed)")
    elif call.tool not in _FILE_WRITERS:
        lines.append(f"any other effect of {what}" if inside else what)
    lines += [f"{name} (it is outside the channel's folder)" for name in names if name.startswith("/")]
    if any(is_in_git(name) and not name.startswith("/") for name in names):
        lines.append("changes inside .git, such as commits and what is staged")
    if any(name.startswith("(incomplete: part of the channel's") for name in changed or ()):
        lines.append("any change in the part of the folder that was unreadable or too large to compare")
    return lines


def _as_call(tx: Tx, turn: Turn, made: list[Call], left: _Outstanding) -> Offer:
    request = turn.text if turn.kind == TurnKind.SAY else f"{made[0].tool}: {made[0].summary}"
    request = _without_placeholders(" ".join(request.split()))
    request = request if len(request) <= _TITLE_CHARS else f"{request[:_TITLE_CHARS]} …"
    restore = _restore_step(tx, turn, request, left.snapshots, left.not_undone, in_plan=bool(left.undos))
    if not left.undos:
        return Offer(Proposal("", UNDO_TOOL, json.dumps(restore["args"])), turn.id, [])
    steps = [*left.undos.values(), *[restore] * bool(left.snapshots or left.not_undone)]
    title = f"Undo “{request}”" + " (a second !undo does the rest)" * (len(steps) > MOST_STEPS)
    plan = Proposal("", "plan", json.dumps({"title": title, "steps": steps[:MOST_STEPS]}))
    return Offer(plan, turn.id, list(left.undos)[:MOST_STEPS])


def _restore_step(
    tx: Tx, turn: Turn, request: str, snapshots: list[str], not_undone: list[str], in_plan: bool
) -> dict[str, Any]:
    args = UndoArguments(
        request=_without_placeholders(request),
        channel=tx.conversation_of(turn).channel,
        snapshots=snapshots,
        not_undone=[_without_placeholders(" ".join(line.split())) for line in dict.fromkeys(not_undone)],
        in_plan=in_plan,
    )
    return {"tool": UNDO_TOOL, "args": args}


def _without_placeholders(text: str) -> str:
    """A call whose arguments hold a secret's placeholder is refused, so a plain mask takes its place."""
    return PLACEHOLDER.sub(MASK, text)
