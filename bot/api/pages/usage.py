"""The routes of the Usage page."""

from pydantic import Field

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import Params
from runtime.service.console.names import Named
from runtime.service.console.usage import Day, UsageService


class Span(Params):
    days: int = Field(default=14, ge=1, le=90)


class Usage(Named):
    days: list[Day]


async def usage(caller: Caller, params: Span) -> Usage:
    """Tokens, cost and waits for people, by UTC day."""
    return Usage(days=await caller.use(UsageService).usage(params.days))


ROUTES = [Route("GET", "/v1/usage", usage, Usage, Span, who="admin")]
