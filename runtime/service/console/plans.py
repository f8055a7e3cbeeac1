"""How far each plan has come, step by step, and what was rolled back."""

import json
from datetime import datetime

from pydantic import BaseModel, Field
from sqlmodel import col, select

from runtime import calls
from runtime.execution.plan_tool import PlannedCall, planned_calls
from runtime.plans import progress
from runtime.service.base import reading
from runtime.service.console.base import ConsoleService
from runtime.store.tables import Call, Turn
from runtime.store.transactions import Tx

_MOST_PLANS, _MOST_TURNS = 30, 1000


class PlanCall(BaseModel):
    tool: str
    summary: str
    state: str | None = Field(description="Null until its turn comes")
    note: str
    error: str = Field(default="", description="The line of a failed call's output that most likely says why")
    check: str


class PlanStep(PlanCall):
    undo: PlanCall | None


class Plan(BaseModel):
    id: str
    turn: int
    title: str = Field(description="In the model's words")
    requester: str
    channel: str
    conversation: str
    state: str
    note: str = Field(description="What ran and what was undone. Empty for someone else's direct chat")
    created_at: datetime
    steps: list[PlanStep]


class PlansService(ConsoleService):
    @reading
    def plans(self, tx: Tx) -> list[Plan]:
        turns = select(Turn.id).order_by(col(Turn.id).desc())
        if not self._is_admin(tx):
            turns = select(Turn.id).filter_by(person=self._person(tx)).order_by(col(Turn.created_at).desc())
        query = select(Call).filter_by(tool="plan", replaced=False)
        query = query.where(col(Call.turn_id).in_(turns.limit(_MOST_TURNS)))
        found = tx.all(query.order_by(col(Call.turn_id).desc(), col(Call.step).desc()).limit(_MOST_PLANS))
        return [plan for call in found if (plan := plan_of(tx, call, self._person(tx)))]


def plan_of(tx: Tx, call: Call, reader: str) -> Plan | None:
    """Return None if the call is not a plan, or was refused before its steps could be read."""
    if call.evidence.get("plan") != call.id:
        return None
    turn, args = tx.db.get_one(Turn, call.turn_id), json.loads(call.args)
    rows, planned = {row.part: row for row in progress.rows_of(tx, call)}, planned_calls(args)
    undos = {each.number: _call(tx, each, rows.get(each.part)) for each in planned if each.is_undo}
    conversation = tx.conversation_of(turn)
    plan = Plan(
        **call.model_dump(include={"id", "state", "note"}),
        turn=turn.id,
        title=args["title"],
        requester=turn.sender.name,
        channel=conversation.channel,
        conversation=conversation.thread,
        created_at=turn.created_at,
        steps=[
            PlanStep(**dict(_call(tx, each, rows.get(each.part))), undo=undos.get(each.number))
            for each in planned
            if not each.is_undo
        ],
    )
    if turn.direct and turn.person != reader:  # A note can quote a reason that was typed in that chat.
        plan.note = ""
        for part in (*plan.steps, *(step.undo for step in plan.steps if step.undo)):
            part.note = part.error = ""
    return plan


def _call(tx: Tx, planned: PlannedCall, row: Call | None) -> PlanCall:
    if row:
        return PlanCall(
            **row.model_dump(include=set(PlanCall.model_fields)), error=calls.result_of(row).error
        )
    summary = calls.summary(tx, planned.tool, planned.args)
    return PlanCall(tool=planned.tool, summary=summary, state=None, note="", check="")
