"""The routes of the Usage page."""

from pydantic import Field

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import Params
from runtime.service.console.usage import Usage, UsageService


class Span(Params):
    days: int = Field(default=14, ge=1, le=90)


async def usage(caller: Caller, params: Span) -> Usage:
    """Tokens, cost and waits for people, by UTC day; and tokens and cost by channel, person and model."""
    return await caller.use(UsageService).usage(params.days)


ROUTES = [Route("GET", "/v1/usage", usage, Usage, Span, who="admin")]
