"""The routes of the Turns page."""

from datetime import timedelta

from pydantic import Field

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import OfId, Page, spelt_out
from runtime.service.console.names import Named
from runtime.service.console.timelines import Timeline, TimelinesService
from runtime.service.console.turn_outcomes import Outcome
from runtime.service.console.turns import Filters, Turn, TurnDetail, TurnsService


class OfTimeline(OfId):
    hours: int | None = Field(default=None, ge=1, le=100_000, description="How far back to go from now")


class WhichTurns(Page):
    outcome: Outcome | None = None
    person: str | None = Field(default=None, min_length=1, max_length=200)
    channel: str | None = Field(default=None, min_length=1, max_length=200)


class Turns(Named):
    turns: list[Turn]


async def list_turns(caller: Caller, params: WhichTurns) -> Turns:
    """Your turns, latest first; for an admin, everyone's."""
    turns = await caller.use(TurnsService).turns(**dict(params))
    return Turns(turns=[spelt_out(turn, "request") for turn in turns])


async def turn_detail(caller: Caller, params: OfId) -> TurnDetail:
    """One turn's timeline, context, calls and cost."""
    turn = await caller.use(TurnsService).turn(params.id)
    turn.calls = [spelt_out(call, "summary", "call", "note", "result") for call in turn.calls]
    return spelt_out(turn, "request")


async def timeline(caller: Caller, params: OfTimeline) -> Timeline:
    """The timeline of this turn's conversation. It is for admins, but a direct chat's is for its owner."""
    span = timedelta(hours=params.hours) if params.hours else None
    return await caller.use(TimelinesService).timeline(params.id, span)


async def filters(caller: Caller) -> Filters:
    """The channels and people that you can filter turns and audit entries by."""
    return await caller.use(TurnsService).filters()


ROUTES = [
    Route("GET", "/v1/turns", list_turns, Turns, WhichTurns),
    Route("GET", "/v1/filters", filters, Filters),
    Route("GET", "/v1/turns/{id}", turn_detail, TurnDetail, OfId),
    Route("GET", "/v1/turns/{id}/timeline", timeline, Timeline, OfTimeline),
]
