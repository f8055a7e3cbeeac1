"""The routes that are one call to `ConsoleService` each. They spell out any invisible characters."""

from typing import TypeVar

from bot.api import schemas
from bot.api.routing import Route
from hosts.formatting.safety import visible
from runtime.protocol import Choice
from runtime.service import console_values as values
from runtime.service.console import ConsoleService

T = TypeVar("T")


def _spelt_out(value: T, field: str) -> T:
    if text := getattr(value, field):
        setattr(value, field, visible(text))
    return value


async def conversations(console: ConsoleService) -> schemas.Conversations:
    """Your conversations, latest first."""
    found = await console.conversations()
    return schemas.Conversations(conversations=[_spelt_out(each, "title") for each in found])


async def list_approvals(console: ConsoleService) -> schemas.Approvals:
    """Open approvals from every host that you asked for or may decide."""
    return schemas.Approvals(
        approvals=[_spelt_out(_spelt_out(each, "call"), "title") for each in await console.approvals()]
    )


async def decide(
    console: ConsoleService, params: schemas.OfApproval, body: schemas.Decision
) -> values.Approval:
    """Approve or deny. 403 if you are not entitled, 404 if you cannot see it, 409 if it is settled."""
    choice = Choice[body.decision.upper()]
    reason = body.reason if choice is Choice.DENY else ""
    return _spelt_out(_spelt_out(await console.decide(params.code.upper(), choice, reason), "call"), "title")


async def list_turns(console: ConsoleService, params: schemas.Page) -> schemas.Turns:
    """Your turns, latest first; for an admin, everyone's."""
    turns = await console.turns(params.before, params.limit)
    return schemas.Turns(turns=[_spelt_out(turn, "request") for turn in turns])


async def turn_detail(console: ConsoleService, params: schemas.OfTurn) -> values.TurnDetail:
    """One turn's timeline, context, calls and cost."""
    turn = await console.turn(params.id)
    turn.calls = [_spelt_out(call, "summary") for call in turn.calls]
    return _spelt_out(turn, "request")


async def channels(console: ConsoleService) -> values.Channels:
    """The channels that the config names or that have been heard from, and every tool."""
    return await console.channels()


async def policy(console: ConsoleService, params: schemas.InChannel) -> values.Policy:
    """A channel's policy and grants."""
    found = await console.policy(params.channel)
    found.grants = [_spelt_out(each, "change") for each in found.grants]
    return found


async def grant(
    console: ConsoleService, params: schemas.InChannel, body: schemas.NewGrant
) -> schemas.Granted:
    """Change a channel's policy, within the file's ceiling. A chat app's channel is told."""
    typed = body.model_dump_json(exclude_defaults=True)
    return schemas.Granted(id=await console.grant(params.channel, typed, **dict(body)))


async def revoke(console: ConsoleService, params: schemas.OfGrant) -> schemas.Done:
    """Remove a change that was made in chat or here."""
    if await console.revoke(params.channel, params.grant):
        return schemas.Done(detail="Removed.")
    return schemas.Done(detail="This loosens the policy, so it was put to the channel's approvers.")


async def test(console: ConsoleService, params: schemas.InChannel, body: schemas.Trial) -> values.Verdict:
    """The verdict that a call would get. Nothing runs."""
    return await console.test(params.channel, body.tool, body.text)


async def search_audit(console: ConsoleService, params: schemas.Search) -> schemas.Entries:
    """Audit entries, latest first. `before` is a `seq`."""
    return schemas.Entries(entries=await console.audit(params.q, params.before, params.limit))


async def usage(console: ConsoleService, params: schemas.Span) -> schemas.Usage:
    """Tokens, cost and waits for people, by UTC day."""
    return schemas.Usage(days=await console.usage(params.days))


_CHANNEL = "/v1/channels/{channel}"
ROUTES = [
    Route("GET", "/v1/conversations", conversations, schemas.Conversations),
    Route("GET", "/v1/approvals", list_approvals, schemas.Approvals),
    Route("POST", "/v1/approvals/{code}", decide, values.Approval, schemas.OfApproval, schemas.Decision),
    Route("GET", "/v1/turns", list_turns, schemas.Turns, schemas.Page),
    Route("GET", "/v1/turns/{id}", turn_detail, values.TurnDetail, schemas.OfTurn),
    Route("GET", "/v1/channels", channels, values.Channels, who="admin"),
    Route("GET", _CHANNEL, policy, values.Policy, schemas.InChannel, who="admin"),
    Route(
        "POST", f"{_CHANNEL}/grants", grant, schemas.Granted, schemas.InChannel, schemas.NewGrant, who="admin"
    ),
    Route("DELETE", f"{_CHANNEL}/grants/{{grant}}", revoke, schemas.Done, schemas.OfGrant, who="admin"),
    Route("POST", f"{_CHANNEL}/test", test, values.Verdict, schemas.InChannel, schemas.Trial, who="admin"),
    Route("GET", "/v1/audit", search_audit, schemas.Entries, schemas.Search, who="admin"),
    Route("GET", "/v1/usage", usage, schemas.Usage, schemas.Span, who="admin"),
]
