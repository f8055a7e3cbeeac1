"""The routes of the Policy page."""

from pydantic import BaseModel, Field

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import Done, Given, InChannel, spelt_out
from runtime.service.console.policy import Channels, Policy, PolicyService, Verdict
from runtime.settings import Effect, Mode


class OfGrant(InChannel):
    grant: str = Field(max_length=20)


class NewGrant(Given):
    """Either `mode`, or `effect` and `tool`."""

    mode: Mode | None = None
    effect: Effect | None = None
    tool: str = Field(default="", max_length=200)
    match: str | None = Field(default=None, max_length=2000)
    lasts: str | None = Field(default=None, description='Such as "45m"')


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
    return Granted(id=await caller.use(PolicyService).grant(params.channel, typed, **dict(body)))


async def revoke(caller: Caller, params: OfGrant) -> Done:
    """Remove a change that was made in chat or here."""
    if await caller.use(PolicyService).revoke(params.channel, params.grant):
        return Done(detail="Removed.")
    return Done(detail="This loosens the policy, so it was put to the channel's approvers.")


async def test(caller: Caller, params: InChannel, body: Trial) -> Verdict:
    """The verdict that a call would get. Nothing runs."""
    return await caller.use(PolicyService).test(params.channel, body.tool, body.text)


_CHANNEL = "/v1/channels/{channel}"
ROUTES = [
    Route("GET", "/v1/channels", channels, Channels, who="admin"),
    Route("GET", _CHANNEL, policy, Policy, InChannel, who="admin"),
    Route("POST", f"{_CHANNEL}/grants", grant, Granted, InChannel, NewGrant, who="admin"),
    Route("DELETE", f"{_CHANNEL}/grants/{{grant}}", revoke, Done, OfGrant, who="admin"),
    Route("POST", f"{_CHANNEL}/test", test, Verdict, InChannel, Trial, who="admin"),
]
