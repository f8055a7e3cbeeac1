"""`!timeline` gives the conversation as Markdown, for a postmortem."""

from runtime.protocol import Notice, Upload
from runtime.service.base import Refused
from runtime.service.commands.typed_times import read_duration
from runtime.service.conversation import ConversationService

_LONGEST_IN_CHAT = 2500


def timeline(service: ConversationService, text: str) -> None:
    try:
        span = read_duration(text) if text.strip() else None
    except ValueError:
        raise Refused("Send !timeline alone, or with how far back to go, as in !timeline 6h.") from None
    if not (markdown := service.timeline(span)):
        raise Refused("Nothing is recorded here for that time. Send !timeline in the thread that it is for.")
    if len(markdown) > _LONGEST_IN_CHAT:
        service.reply(Upload("timeline.md", markdown.encode()))
    else:
        service.reply(Notice("This is the timeline, as Markdown:", markdown.rstrip()))
