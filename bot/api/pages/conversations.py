"""The routes that read a person's own conversations."""

import asyncio
from typing import Any

from pydantic import BaseModel, Field

from bot.api.caller import Caller
from bot.api.pages.plans import shown_plan
from bot.api.routing import Route
from bot.api.schemas import InConversation, spelt_out
from hosts.web import render
from runtime.protocol import Place
from runtime.service.base import Refused
from runtime.service.console.conversations import Conversation, ConversationsService, Progress, TranscriptPage
from runtime.service.console.plans import Plan


class InTranscript(InConversation):
    before: int | None = Field(None, ge=1, lt=10**15, description="A `position`, for the page before it")
    after: int | None = Field(None, ge=0, lt=10**15, description="An earlier `latest`, for what has changed")
    limit: int = Field(50, ge=1, le=200)


class Conversations(BaseModel):
    conversations: list[Conversation]


class TranscriptEntry(BaseModel):
    """A slot's latest event."""

    id: int
    position: int = Field(description="Entries are shown in this order, which an update does not change")
    event: str = Field(description="Its name in the stream of events")
    data: dict[str, Any] = Field(description="Its fields in the stream of events")
    plan: Plan | None = Field(description="Set if it is the status of a plan")


class Transcript(Progress):
    entries: list[TranscriptEntry]
    latest: int
    more: bool = Field(description="There are earlier entries or, with `after`, maybe further changes")


async def conversations(caller: Caller) -> Conversations:
    """Your conversations, latest first."""
    found = await caller.use(ConversationsService).conversations()
    return Conversations(conversations=[spelt_out(each, "title") for each in found])


async def transcript(caller: Caller, params: InTranscript) -> Transcript:
    """The last entries of a conversation, and what is under way in it."""
    place = caller.own_place(params.id)
    if params.before and params.after is not None:
        raise Refused("Give `before` or `after`, not both.")
    service = caller.use(ConversationsService)
    page = await service.transcript(params.id, params.before, params.after, params.limit)
    entries = await asyncio.to_thread(_entries, page, place)  # Rendering a page of Markdown takes a while.
    return Transcript(**dict(page.progress), entries=entries, latest=page.latest, more=page.more)


def _entries(page: TranscriptPage, place: Place) -> list[TranscriptEntry]:
    return [
        TranscriptEntry(
            id=entry.id,
            position=entry.position,
            event=render.event_name(entry.event),
            data=render.event_data(entry.event, entry.slot, place),
            plan=shown_plan(page.plans[entry.slot]) if entry.slot in page.plans else None,
        )
        for entry in page.entries
    ]


ROUTES = [
    Route("GET", "/v1/conversations", conversations, Conversations),
    Route("GET", "/v1/conversations/{id}", transcript, Transcript, InTranscript),
]
