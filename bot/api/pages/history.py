"""The route of the History page."""

from pydantic import Field

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import Params
from hosts.formatting.safety import visible
from runtime.service.console.history import History, HistoryService


class Search(Params):
    channel: str = Field(default="", max_length=200)
    q: str = Field(default="", description="The words to find")


async def search(caller: Caller, params: Search) -> History:
    """Search one channel's earlier requests, alerts, calls and answers, as !history does."""
    found = await caller.use(HistoryService).search(params.channel, params.q)
    found.turns = [visible(each) for each in found.turns]
    return found


ROUTES = [Route("GET", "/v1/history", search, History, Search)]
