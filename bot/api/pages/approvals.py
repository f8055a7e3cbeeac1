"""The routes of the Approvals page."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import Done, Given, Params, spelt_out
from hosts.formatting.safety import visible
from hosts.web import render
from runtime.protocol import Choice
from runtime.service.console.approvals import Approval, ApprovalsService
from runtime.service.console.names import Named


class OfApproval(Params):
    code: str = Field(max_length=64)


class WhichApprovals(Params):
    state: Literal["open", "closed"] = "open"


class Decision(Given):
    decision: Literal["approve", "deny"]
    reason: str = Field(default="", max_length=2000, description="For a denial; the model gets it")


class Answer(Given):
    """Either `option` or `text`."""

    option: int | None = Field(default=None, ge=1, le=1000, description="Its position, counting from 1")
    text: str = Field(default="", max_length=2000)


class Approvals(Named):
    approvals: list[Approval]
    questions: list[Approval] = Field(default_factory=list)


async def list_approvals(caller: Caller, params: WhichApprovals) -> Approvals:
    """Approvals and questions from every host that you asked for or may decide: all open, or 20 closed."""
    service = caller.use(ApprovalsService)
    found = [_shown(each) for each in await (service.open() if params.state == "open" else service.closed())]
    return Approvals(
        approvals=[each for each in found if each.options is None],
        questions=[each for each in found if each.options is not None],
    )


async def one(caller: Caller, params: OfApproval) -> Approval:
    """One approval or question, open or closed, with what became of its call."""
    return _shown(await caller.use(ApprovalsService).one(params.code.upper()))


async def decide(caller: Caller, params: OfApproval, body: Decision) -> Approval:
    """Approve or deny. 403 if you are not entitled, 404 if you cannot see it, 409 if it is settled."""
    choice = Choice[body.decision.upper()]
    reason = body.reason if choice is Choice.DENY else ""
    return _shown(await caller.use(ApprovalsService).decide(params.code.upper(), choice, reason))


async def answer(caller: Caller, params: OfApproval, body: Answer) -> Approval:
    """Answer a question."""
    return _shown(await caller.use(ApprovalsService).answer(params.code.upper(), body.option, body.text))


async def retry(caller: Caller, params: OfApproval) -> Done:
    """Ask again about a call whose approval expired, as !retry does."""
    await caller.use(ApprovalsService).retry(params.code.upper())
    return Done(detail="It is being asked again, in the conversation that it came from.")


def _shown(approval: Approval) -> Approval:
    if approval.options is not None:
        approval.html, approval.options = (
            render.question_html(approval.call),
            list(map(visible, approval.options)),
        )
    approval.changed = list(map(visible, approval.changed))
    if result := approval.result:
        approval.result = replace(result, note=visible(result.note), error=visible(result.error))
    return spelt_out(approval, "tool", "call", "why", "title", "purpose", "last_words", "note")


_ONE = "/v1/approvals/{code}"
ROUTES = [
    Route("GET", "/v1/approvals", list_approvals, Approvals, WhichApprovals),
    Route("GET", _ONE, one, Approval, OfApproval),
    Route("POST", _ONE, decide, Approval, OfApproval, Decision),
    Route("POST", f"{_ONE}/answer", answer, Approval, OfApproval, Answer),
    Route("POST", f"{_ONE}/retry", retry, Done, OfApproval, status=202),
]
