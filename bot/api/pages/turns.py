"""The routes of the Turns page."""

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import Id, Page, Params, spelt_out
from runtime.service.console.names import Named
from runtime.service.console.turns import Turn, TurnDetail, TurnsService


class OfTurn(Params):
    id: Id


class Turns(Named):
    turns: list[Turn]


async def list_turns(caller: Caller, params: Page) -> Turns:
    """Your turns, latest first; for an admin, everyone's."""
    turns = await caller.use(TurnsService).turns(params.before, params.limit)
    return Turns(turns=[spelt_out(turn, "request") for turn in turns])


async def turn_detail(caller: Caller, params: OfTurn) -> TurnDetail:
    """One turn's timeline, context, calls and cost."""
    turn = await caller.use(TurnsService).turn(params.id)
    turn.calls = [spelt_out(call, "summary") for call in turn.calls]
    return spelt_out(turn, "request")


ROUTES = [
    Route("GET", "/v1/turns", list_turns, Turns, Page),
    Route("GET", "/v1/turns/{id}", turn_detail, TurnDetail, OfTurn),
]
