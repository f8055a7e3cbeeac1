"""Finds what each of a plan's steps and undos would do if it ran now. It runs outside any transaction."""

import json
from collections.abc import Container
from dataclasses import dataclass

from runtime import calls
from runtime.app_context import AppContext
from runtime.execution import preparation
from runtime.execution.database_tools import AskUser
from runtime.execution.plan_tool import PlannedCall, planned_calls
from runtime.execution.preparation import Executor, PreparedCall
from runtime.protocol import CallState
from runtime.secrets import MissingSecret, Secrets
from runtime.store.tables import Call
from runtime.tools.contract import BadCall


@dataclass(frozen=True)
class PreparedStep:
    planned: PlannedCall
    call: Call  # This is not stored. A step gets its row only when its turn comes.
    prepared: PreparedCall | BadCall

    @property
    def fingerprints(self) -> dict[str, str] | None:
        """Return them under the names that the plan stores, or None if the step cannot be inspected now."""
        if isinstance(self.prepared, BadCall) or self.prepared.problem:
            return None
        return {f"{self.planned.name}: {name}": value for name, value in self.prepared.fingerprints.items()}


def planned_in(secrets: Secrets, plan: Call) -> list[PlannedCall]:
    """List a stored plan's steps and undos, with their secrets restored."""
    try:
        args = secrets.unseal(plan.args, plan.seals)
    except MissingSecret as error:
        raise BadCall(str(error)) from None
    return planned_calls(json.loads(args))


async def prepare_steps(
    app: AppContext, channel: str, plan: Call, done: Container[int] = ()
) -> list[PreparedStep] | BadCall:
    """Prepare the plan's steps and undos, except those whose `part` is in `done`."""
    try:
        remaining = [planned for planned in planned_in(app.secrets, plan) if planned.part not in done]
    except BadCall as error:
        return error
    steps = []
    for planned in remaining:
        args, seals = app.secrets.seal_call(planned.args)
        digest = calls.digest(app.secrets, planned.tool, planned.args)
        call = Call(
            id="",
            turn_id=plan.turn_id,
            step=plan.step,
            position=plan.position,
            provider_id="",
            tool=planned.tool,
            args=args,
            seals=seals,
            digest=digest,
            state=CallState.PROPOSED,
            evidence=plan.evidence,
            moved_at=plan.moved_at,
        )
        prepared = await preparation.prepare(app, channel, call)
        if isinstance(prepared, PreparedCall) and (why := _why_not_a_step(app, prepared)):
            prepared = BadCall(why)
        steps.append(PreparedStep(planned, call, prepared))
    return steps


def _why_not_a_step(app: AppContext, prepared: PreparedCall) -> str:
    if prepared.executor is Executor.PLAN or isinstance(prepared.tool, AskUser):
        return "A step cannot be a plan or a question."
    if prepared.job:
        return "A step cannot be a background job or a watch, because the next step must wait for its result."
    if prepared.tool.spec.name in app.settings.agents:
        return "A step cannot be a coding agent's task, because the prompt could not show what that will do."
    return ""
