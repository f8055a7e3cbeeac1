"""The routes of the Policy page."""

from pydantic import BaseModel, Field

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import Done, Given, InChannel, spelt_out
from runtime.service.console.policy import AskedChange, Channels, Policy, PolicyService, Preview, Verdict
from runtime.settings import Effect, Mode


class OfGrant(InChannel):
    grant: str = Field(max_length=20)


class NewGrant(Given):
    """Either `mode`, or `effect` and `tool`."""

    mode: Mode | None = None
    effect: Effect | None = None
    tool: str = Field(default="", max_length=200)
    match: str | None = Field(default=None, max_length=2000)
    exact: bool = Field(default=False, description="`match` is one whole shell line to allow, and no pattern")
    lasts: str | None = Field(default=None, description='Such as "45 min"')


class Trial(Given):
    tool: str = Field(max_length=200)
    text: str = Field(max_length=16_000)


class Granted(BaseModel):
    id: int | None = Field(description="Null if it was put to the channel's approvers")


async def channels(caller: Caller) -> Channels:
    """The channels that the config names or that have been heard from, and every tool."""
    return await caller.use(PolicyService).channels()


async def policy(caller: Caller, params: InChannel) -> Policy:
    """A channel's policy and grants."""
    found = await caller.use(PolicyService).policy(params.channel)
    found.grants = [spelt_out(each, "change") for each in found.grants]
    return found


async def grant(caller: Caller, params: InChannel, body: NewGrant) -> Granted:
    """Change a channel's policy, within the file's ceiling. A chat app's channel is told."""
    typed = body.model_dump_json(exclude_defaults=True)
    return Granted(id=await caller.use(PolicyService).grant(params.channel, typed, AskedChange(**dict(body))))


async def preview(caller: Caller, params: InChannel, body: NewGrant) -> Preview:
    """What a change would be, and the verdicts of recent calls that it would alter. Nothing is saved."""
    found = await caller.use(PolicyService).preview(params.channel, AskedChange(**dict(body)))
    for group in (*found.replay.groups, *found.replay.not_judged):
        spelt_out(group, "why").examples = [spelt_out(each, "tool", "text") for each in group.examples]
    return spelt_out(found, "change")


async def revoke(caller: Caller, params: OfGrant) -> Done:
    """Remove a change that was made in chat or here."""
    return spelt_out(
        Done(detail=await caller.use(PolicyService).revoke(params.channel, params.grant)), "detail"
    )


async def test(caller: Caller, params: InChannel, body: Trial) -> Verdict:
    """The verdict that a call would get. Nothing runs."""
    return await caller.use(PolicyService).test(params.channel, body.tool, body.text)


_CHANNEL = "/v1/channels/{channel}"
ROUTES = [
    Route("GET", "/v1/channels", channels, Channels, who="admin"),
    Route("GET", _CHANNEL, policy, Policy, InChannel, who="admin"),
    Route("POST", f"{_CHANNEL}/grants", grant, Granted, InChannel, NewGrant, who="admin"),
    Route("POST", f"{_CHANNEL}/replay", preview, Preview, InChannel, NewGrant, who="admin"),
    Route("DELETE", f"{_CHANNEL}/grants/{{grant}}", revoke, Done, OfGrant, who="admin"),
    Route("POST", f"{_CHANNEL}/test", test, Verdict, InChannel, Trial, who="admin"),
]
