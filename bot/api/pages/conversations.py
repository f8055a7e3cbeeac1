"""The routes that read a person's own conversations."""

from pydantic import BaseModel

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import spelt_out
from runtime.service.console.conversations import Conversation, ConversationsService


class Conversations(BaseModel):
    conversations: list[Conversation]


async def conversations(caller: Caller) -> Conversations:
    """Your conversations, latest first."""
    found = await caller.use(ConversationsService).conversations()
    return Conversations(conversations=[spelt_out(each, "title") for each in found])


ROUTES = [Route("GET", "/v1/conversations", conversations, Conversations)]
