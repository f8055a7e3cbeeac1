"""Reads from the scratch database what the model did in one attempt."""

import json
from dataclasses import dataclass, replace

from sqlmodel import col, func, select

from runtime import calls
from runtime.evals.stand_ins import subject_of
from runtime.execution.plan_tool import PlanTool, planned_calls
from runtime.policy.contract import Subject
from runtime.protocol import CallState, Failure
from runtime.store.tables import Approval, Call, Outgoing, Step, Turn
from runtime.store.transactions import Tx
from runtime.tools.contract import BadCall
from runtime.turns import next_step

S = CallState


@dataclass(frozen=True)
class ProposedCall:
    """A call of the model's, or a step of its plan."""

    tool: str
    summary: str
    subject: Subject | None  # A malformed call has none.
    state: str = "never started"
    # It ran, or only a person or policy kept it from running. A call that was skipped does not count as made.
    made: bool = False
    problem: str = ""  # This says why it is malformed.

    def __str__(self) -> str:
        return f"{self.tool}: {self.summary}"


@dataclass(frozen=True)
class Transcript:
    calls: list[ProposedCall]
    answer: str
    prompts: int  # Questions count too.
    failure: Failure | None  # This ended a turn early.
    call_as_text: bool  # An answer held a call as text, which did not run.
    seconds: float  # The model took this long.


def read(tx: Tx, channel: str) -> Transcript:
    turns = tx.all(select(Turn).order_by(col(Turn.id)))
    order = map(col, (Call.turn_id, Call.step, Call.position, Call.part))
    rows = tx.all(select(Call).filter_by(replaced=False).order_by(*order))
    proposed = []
    for call in (row for row in rows if not row.parent_id):
        proposed.append(own := _judged(_parse(tx, channel, call.tool, arguments(tx, call)), call))
        if own.subject and isinstance(tx.app.tools[call.tool], PlanTool):
            proposed += _steps(tx, channel, call, {row.part: row for row in rows if row.parent_id == call.id})
    last_steps = [tx.db.get(Step, (turn.id, turn.steps)) for turn in turns if not turn.end_reason]
    notices = tx.all(select(Outgoing.event).filter_by(kind="Notice"))
    return Transcript(
        calls=proposed,
        answer="\n\n".join(step.text for step in last_steps if step and step.text),
        prompts=tx.one(select(func.count()).select_from(Approval)),
        failure=next((_failure(tx, turn) for turn in turns if turn.end_reason), None),
        call_as_text=any(next_step.CALL_IS_ONLY_TEXT in notice for notice in notices),
        seconds=sum(turn.thought for turn in turns),
    )


def arguments(tx: Tx, call: Call) -> str:
    return tx.app.secrets.unseal(call.args, call.seals)


def subjects_of(tx: Tx, channel: str, call: Call) -> list[Subject]:
    """Return what a prompt for this call asks about: the call and, for a plan, each of its steps."""
    found = [_parse(tx, channel, call.tool, arguments(tx, call))]
    if isinstance(tx.app.tools.get(call.tool), PlanTool):
        found += _steps(tx, channel, call, {})
    return [each.subject for each in found if each.subject]


def _steps(tx: Tx, channel: str, plan: Call, rows: dict[int, Call]) -> list[ProposedCall]:
    """List a plan's steps, and those of its undos that came to run."""
    steps = []
    for planned in sorted(planned_calls(json.loads(arguments(tx, plan))), key=lambda each: each.part):
        step = _parse(tx, channel, planned.tool, planned.args)
        if planned.part in rows:
            steps.append(_judged(step, rows[planned.part]))
        elif step.problem or not planned.is_undo:
            steps.append(replace(step, made=_was_forbidden(plan)))
    return steps


def _parse(tx: Tx, channel: str, name: str, text: str) -> ProposedCall:
    call = ProposedCall(name, calls.summary(tx, name, tx.app.secrets.mask(text)), None)
    if not (tool := tx.app.tools_in(channel).get(name)):
        return replace(call, problem="There is no such tool here.")
    try:
        args = tool.parse(text)
    except BadCall as error:
        return replace(call, problem=str(error))
    if isinstance(tool, PlanTool):
        call = replace(call, summary=args["title"])
    try:
        return replace(call, subject=subject_of(tool, args, tx.app.workspaces.of(channel)))
    except BadCall:  # The call is well formed, but its path is out of reach.
        return replace(call, subject=Subject(name, tool.risk, paths=(str(args.get("path", "")),)))


def _judged(call: ProposedCall, row: Call) -> ProposedCall:
    return replace(call, state=row.state, made=row.state in calls.RAN or _was_forbidden(row))


def _was_forbidden(call: Call) -> bool:
    verdict = call.evidence.get("verdict")
    return call.state == S.DENIED or bool(verdict and verdict["effect"] == "deny")


def _failure(tx: Tx, turn: Turn) -> Failure:
    posted = (
        select(Outgoing.event).filter_by(turn_id=turn.id, kind="Failure").order_by(col(Outgoing.id).desc())
    )
    event = tx.first(posted)
    return (
        Failure(**json.loads(event)) if event else Failure("runtime", f"It ended early: {turn.ending}.", "")
    )
