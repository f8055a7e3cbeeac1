"""The route of the On call page."""

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import spelt_out
from runtime.service.console.on_call import OnCall, OnCallService


async def on_call(caller: Caller) -> OnCall:
    """Who is in each looked-up group now, and who can approve and is notified in each of your channels."""
    found = await caller.use(OnCallService).on_call()
    found.rosters = [spelt_out(each, "freeze") for each in found.rosters]
    return found


ROUTES = [Route("GET", "/v1/on-call", on_call, OnCall)]
