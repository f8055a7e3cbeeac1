"""Reads from a started plan's rows what comes next: a step, an undo, or the plan's end.

Nothing about a plan is kept in memory, so it goes on after a restart between any two steps.
"""

import json

from runtime import calls
from runtime.approvals import prompts
from runtime.conversations import steering
from runtime.execution import gate
from runtime.execution.plan_tool import PlannedCall, planned_calls
from runtime.model.contract import Proposal
from runtime.plans import wording
from runtime.plans.preparation import planned_in
from runtime.protocol import CallState
from runtime.store.tables import Call, Evidence, Turn
from runtime.store.transactions import Tx
from runtime.tools.contract import BadCall

S = CallState
# After these, nothing more runs in either direction until a person decides.
_HALTS = {
    S.UNKNOWN: (S.UNKNOWN, "has an unknown outcome"),
    S.STOPPED: (S.STOPPED, "was stopped"),
    S.DENIED: (S.FAILED, "was denied"),
    S.EXPIRED: (S.STOPPED, "was not approved in time"),
    S.CANCELLED: (S.STOPPED, "was cancelled"),
}


def is_running(call: Call) -> bool:
    return call.state == S.STARTED and call.evidence.get("plan") == call.id


def count_steps(plan: Call) -> int:
    return len(json.loads(plan.args)["steps"])


def rows_of(tx: Tx, plan: Call) -> list[Call]:
    """Return the plan's steps and undos whose turn has come, in the order in which they run."""
    return [
        call for call in calls.of_turn(tx, tx.db.get_one(Turn, plan.turn_id)) if call.parent_id == plan.id
    ]


def last_approved(tx: Tx, plan: Call) -> Call | None:
    """Return the call whose prompt covers what is left. It is the plan, unless a step has asked again."""
    asked = [call for call in (plan, *rows_of(tx, plan)) if S.WAITING in call.evidence["times"]]
    return next((call for call in reversed(asked) if "cleared_by" in call.evidence), None)


def undos_to_run(tx: Tx, plan: Call) -> list[PlannedCall]:
    """Return the undos of the finished steps, last first, leaving out those that have run."""
    finished = {call.part for call in rows_of(tx, plan) if call.state == S.OK}
    undos = [planned for planned in reversed(_planned(tx, plan)) if planned.is_undo]
    return [planned for planned in undos if planned.number in finished and planned.part not in finished]


def next_call(tx: Tx, turn: Turn, plan: Call) -> Call | None:
    """Return the step or undo that is under way or comes next. With none left, end the plan."""
    made = rows_of(tx, plan)
    if unfinished := next((call for call in made if S(call.state) in calls.MOVES), None):
        return unfinished
    if planned := _choose_next_or_end(tx, turn, plan, made):
        return _propose(tx, turn, plan, planned)
    return None


def _choose_next_or_end(tx: Tx, turn: Turn, plan: Call, made: list[Call]) -> PlannedCall | None:
    failed = [call for call in made if call.state != S.OK or call.check == "failed"]
    steps = [planned for planned in _planned(tx, plan) if not planned.is_undo]
    if halt := next(filter(None, map(_halt, made)), None):
        end(tx, turn, plan, *halt)
    elif not failed and len(made) < len(steps):
        if not _is_steered(tx, turn, plan):
            return steps[len(made)]
        end(tx, turn, plan, S.STOPPED, steering.why_held(turn))
    elif not failed:
        note = f"all {len(steps)} steps ran" if len(steps) > 1 else "its step ran"
        calls.move(tx, plan, S.OK, note, f"The plan is done.\n{wording.results(made)}")
    elif failed[-1].evidence["undo"]:  # An earlier undo may count on this one, so a person must decide.
        end(tx, turn, plan, S.FAILED, f"{_failure(failed[0])}; the {_failure(failed[-1])}")
    elif undos := undos_to_run(tx, plan):
        if not _is_steered(tx, turn, plan):
            _skip_remaining_steps(tx, turn, plan)
            return undos[0]
        end(tx, turn, plan, S.FAILED, f"{_failure(failed[0])}; {steering.why_held(turn)}")
    else:
        end(tx, turn, plan, S.FAILED, _failure(failed[0]))
    return None


def _is_steered(tx: Tx, turn: Turn, plan: Call) -> bool:
    approved = last_approved(tx, plan)
    return steering.holds_back(tx, turn, prompts.of_call(tx, approved) if approved else None)


def _halt(call: Call) -> tuple[CallState, str] | None:
    """If nothing more may run after this call until a person decides, return the plan's state and why."""
    # A check that gave no answer is no reason to go on, and no reason to roll back.
    if call.evidence.get("interrupted"):
        return S.STOPPED, f"{_name(call)} was interrupted"
    if call.state in _HALTS:
        state, what = _HALTS[S(call.state)]
        return state, f"{_name(call)} {what}"
    if call.check == "not checked":
        return S.STOPPED, f"{_name(call)} could not be checked"
    return None


def end(tx: Tx, turn: Turn, plan: Call, state: CallState, why: str) -> None:
    """End a plan that did not succeed. None of its steps is still open."""
    _skip_remaining_steps(tx, turn, plan)
    made = rows_of(tx, plan)
    note = wording.outcome(made, why)
    unsettled = undos_to_run(tx, plan) or any(
        call.evidence["undo"] and call.check == "failed" for call in made
    )
    advice = " A person must decide what happens next." if unsettled else ""
    calls.move(tx, plan, state, note, f"The plan ended early: {note}.{advice}\n{wording.results(made)}")


def _planned(tx: Tx, plan: Call) -> list[PlannedCall]:
    try:
        return planned_in(tx.app.secrets, plan)
    except BadCall:  # A secret has left the config. These only name the steps, which review will refuse.
        return planned_calls(json.loads(plan.args))


def _propose(tx: Tx, turn: Turn, plan: Call, planned: PlannedCall) -> Call:
    label = planned.name if planned.is_undo else f"{planned.name} of {count_steps(plan)}"
    proposal = Proposal("", planned.tool, planned.args)
    evidence = Evidence(plan=plan.id, plan_step=planned.number, plan_label=label, undo=planned.is_undo)
    return calls.propose(tx, turn, plan.position, proposal, plan, planned.part, evidence)


def _skip_remaining_steps(tx: Tx, turn: Turn, plan: Call) -> None:
    made = {call.part for call in rows_of(tx, plan)}
    for planned in _planned(tx, plan):
        if not (planned.is_undo or planned.part in made):
            gate.refuse(tx, _propose(tx, turn, plan, planned), "The plan ended first.")


def _name(call: Call) -> str:
    number = call.evidence["plan_step"]
    return f"undo of step {number}" if call.evidence["undo"] else f"step {number}"


def _failure(call: Call) -> str:
    what = {S.OK: "failed its check", S.REFUSED: "was refused"}.get(S(call.state), "failed")
    return f"{_name(call)} {what}"
