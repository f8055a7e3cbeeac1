"""The routes of the Approvals page."""

from typing import Literal

from pydantic import Field

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import Given, Params, spelt_out
from runtime.protocol import Choice
from runtime.service.console.approvals import Approval, ApprovalsService
from runtime.service.console.names import Named


class OfApproval(Params):
    code: str = Field(max_length=64)


class Decision(Given):
    decision: Literal["approve", "deny"]
    reason: str = Field(default="", max_length=2000, description="For a denial; the model gets it")


class Approvals(Named):
    approvals: list[Approval]


async def list_approvals(caller: Caller) -> Approvals:
    """Open approvals from every host that you asked for or may decide."""
    return Approvals(
        approvals=[
            spelt_out(each, "call", "title") for each in await caller.use(ApprovalsService).approvals()
        ]
    )


async def decide(caller: Caller, params: OfApproval, body: Decision) -> Approval:
    """Approve or deny. 403 if you are not entitled, 404 if you cannot see it, 409 if it is settled."""
    choice = Choice[body.decision.upper()]
    reason = body.reason if choice is Choice.DENY else ""
    return spelt_out(
        await caller.use(ApprovalsService).decide(params.code.upper(), choice, reason), "call", "title"
    )


ROUTES = [
    Route("GET", "/v1/approvals", list_approvals, Approvals),
    Route("POST", "/v1/approvals/{code}", decide, Approval, OfApproval, Decision),
]
