"""The routes of the Freezes page."""

from pydantic import BaseModel, Field

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import Given, OfId, spelt_out
from runtime.service.console.freezes import Freezes, FreezesService, Frozen, Lifting


class NewFreeze(Given):
    """Either `label` or `channel`."""

    label: str = Field(default="", max_length=200, description='A label, or "all"')
    channel: str = Field(default="", max_length=200)
    ends: str = Field(max_length=200, description='Such as "45 min", "Monday 09:00" or "2027-01-04T09:00Z"')
    reason: str = Field(max_length=2000)


class Lifted(BaseModel):
    state: Lifting = Field(
        description="`lifted` by the only admin, `asked` of a second admin, or `approved` as the second"
    )


async def list_freezes(caller: Caller) -> Freezes:
    """The freezes that cover your channels; for an admin, all of them."""
    found = await caller.use(FreezesService).freezes()
    found.freezes = [spelt_out(each, "reason") for each in found.freezes]
    return found


async def freeze(caller: Caller, body: NewFreeze) -> Frozen:
    """The same as !freeze. Each channel that it covers is told."""
    return await caller.use(FreezesService).freeze(body.label, body.channel, body.ends, body.reason)


async def lift(caller: Caller, params: OfId) -> Lifted:
    """The same as !unfreeze, which takes a second admin if there is one."""
    return Lifted(state=await caller.use(FreezesService).lift(params.id))


ROUTES = [
    Route("GET", "/v1/freezes", list_freezes, Freezes),
    Route("POST", "/v1/freezes", freeze, Frozen, body=NewFreeze, who="admin"),
    Route("DELETE", "/v1/freezes/{id}", lift, Lifted, OfId, who="admin"),
]
