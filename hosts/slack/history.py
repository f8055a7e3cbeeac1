"""What was said in a thread before we were asked into it."""

import asyncio
from collections.abc import Iterator
from typing import Any

from slack_sdk.web.async_client import AsyncWebClient

from hosts.contract import DeliveryError
from hosts.slack import errors, parse
from hosts.slack.users import UserDirectory
from runtime.protocol import Quote, Ref, Unavailable

DEADLINE = 15.0
PAGE = 200
PAGES = 10

_SPOKEN = (*parse.HUMAN_SUBTYPES, "bot_message")
_CUT_SHORT = Quote("sayso", "[The thread is too long to read to its end. Later messages are left out.]")


async def earlier(
    client: AsyncWebClient, users: UserDirectory, channel: str, thread: str, before: Ref, most: int
) -> list[Quote]:
    if thread in ("", before.id) or most < 1:
        return []
    try:
        messages, whole = await errors.attempt(_pages(client, channel, thread, before), DEADLINE)
    except DeliveryError as error:
        raise Unavailable(errors.explain(error, "channels:history (or groups, im or mpim)")) from None
    said = [(each, text) for each in messages if each.get("subtype") in _SPOKEN and (text := words(each))]
    notes = [_CUT_SHORT] if not whole and most > 1 else []
    del said[1 : max(1, len(said) - (most - len(notes)) + 1)]
    authors = await asyncio.gather(*(_author(message, users) for message, _ in said))
    return [Quote(author, text) for author, (_, text) in zip(authors, said, strict=True)] + notes


async def _pages(
    client: AsyncWebClient, channel: str, thread: str, before: Ref
) -> tuple[list[parse.Json], bool]:
    """The messages in order, and whether they are all."""
    found: dict[int, parse.Json] = {}  # each page may repeat the opening message
    cursor = None
    for _ in range(PAGES):
        page = await client.conversations_replies(
            channel=channel, ts=thread, latest=before.id, limit=PAGE, cursor=cursor
        )
        found |= {parse.ref(message["ts"]).order: message for message in page["messages"]}
        if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
            break
    return [found[order] for order in sorted(found) if order < before.order], not cursor


async def _author(message: parse.Json, users: UserDirectory) -> str:
    if message.get("bot_id") or not message.get("user"):
        name = message.get("username") or message.get("bot_profile", {}).get("name")
        return f"{name} (bot)" if name else "A bot"
    return await users.name(message["user"])


def words(message: parse.Json) -> str:
    """All that a message shows. A person's blocks only repeat their text, but a bot may use either."""
    parts = [parse.typed(message.get("text") or "")]
    attachments = message.get("attachments", ())
    if message.get("bot_id"):
        parts += _shown(message.get("blocks"))
    else:
        attachments = [each for each in attachments if each.get("is_share")]
    for each in attachments:
        fields = [f"{field.get('title', '')}: {field.get('value', '')}" for field in each.get("fields", ())]
        legacy = [each.get("pretext"), each.get("title"), each.get("text"), *fields, each.get("footer")]
        shown = [*map(parse.typed, filter(None, legacy)), *_shown(each.get("blocks"))]
        parts += shown or [parse.typed(each.get("fallback") or "")]
    parts += [f"[attached: {file.get('name') or 'a file'}]" for file in message.get("files", ())]
    return "\n".join(dict.fromkeys(filter(None, map(str.strip, parts))))


def _shown(node: Any) -> Iterator[str]:
    """The texts in Block Kit, less those of buttons and menus."""
    match node:
        case list():
            for each in node:
                yield from _shown(each)
        case {"type": "actions"}:
            pass
        case {"type": "rich_text_section" | "rich_text_preformatted" | "rich_text_quote", "elements": run}:
            yield "".join(each.get("text") or each.get("url") or each.get("user_id") or "" for each in run)
        case {"type": kind, "text": str(text)}:
            yield parse.typed(text) if kind == "mrkdwn" else text
        case dict():
            yield from _shown([node.get(key) for key in ("text", "fields", "elements", "rows")])
