"""The routes of the Plans page."""

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import spelt_out
from runtime.service.console.names import Named
from runtime.service.console.plans import Plan, PlansService


class Plans(Named):
    plans: list[Plan]


async def list_plans(caller: Caller) -> Plans:
    """The latest 30 plans of your last 1,000 turns, with each step and undo; for an admin, of everyone's."""
    return Plans(plans=list(map(shown_plan, await caller.use(PlansService).plans())))


def shown_plan(plan: Plan) -> Plan:
    for call in (*plan.steps, *(step.undo for step in plan.steps if step.undo)):
        spelt_out(call, "tool", "summary", "note", "error")
    return spelt_out(plan, "title")


ROUTES = [Route("GET", "/v1/plans", list_plans, Plans)]
