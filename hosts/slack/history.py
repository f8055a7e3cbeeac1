"""Reads the messages of a thread that came before a request, and the request's own link previews."""

import asyncio
import re
from dataclasses import replace

from slack_sdk.web.async_client import AsyncWebClient

from hosts.contract import DeliveryError
from hosts.slack import content, errors, parse
from hosts.slack.users import UserDirectory
from runtime.protocol import EDITED, Quote, Ref, Unavailable

DEADLINE = 15.0
PAGE = 200
PAGES = 10
PREVIEW_WAIT = 2.0  # Slack may add a link's preview a moment after it delivers the message.

_MOST_NAMES = 50  # Only this many mentioned people are looked up.
_MENTION = re.compile(r"(?<![\w@])@([UW][A-Z0-9]{6,})\b")
_CUT_SHORT = Quote("sayso", "[The thread is too long to read to its end. Later messages are left out.]")


async def earlier(
    client: AsyncWebClient,
    users: UserDirectory,
    us: parse.Identity,
    channel: str,
    thread: str,
    before: Ref,
    most: int,
) -> list[Quote]:
    messages, whole = await _read(client, channel, thread or before.id, before)
    if parse.links_without_preview(messages.get(before.id, {})):
        await asyncio.sleep(PREVIEW_WAIT)
        messages, whole = await _read(client, channel, thread or before.id, before)
    request = messages.pop(before.id, {})
    notes = [] if whole else [_CUT_SHORT]
    notes += [
        Quote("sayso", f"[Slack gave no preview of {link}, so its text is not available to you.]")
        for link in parse.links_without_preview(request)
    ]
    # The request keeps its ids, because commands need them.
    if mentioned := parse.others_mentioned(request, us):
        people = Quote("sayso", f"[The request mentions @{', @'.join(mentioned)}.]")
        notes += await _with_names([people], users)
    said = list(messages.values())
    del said[1 : max(1, len(said) - (most - len(notes)) + 1)]
    quoted = await asyncio.gather(*(_quotes(message, users, us) for message in said))
    quotes = await _with_names([quote for each in quoted for quote in each], users)
    return [*quotes, *content.previews(request), *notes]


async def _read(
    client: AsyncWebClient, channel: str, thread: str, last: Ref
) -> tuple[dict[str, parse.Json], bool]:
    """Return the messages up to and including `last`, by id and in order, and whether they are all there."""
    found: dict[int, parse.Json] = {}  # Each page may repeat the opening message.
    cursor = None

    async def read_pages() -> None:
        nonlocal cursor
        for _ in range(PAGES):
            page = await client.conversations_replies(
                channel=channel, ts=thread, latest=last.id, inclusive=True, limit=PAGE, cursor=cursor
            )
            found.update({parse.ref(message["ts"]).order: message for message in page["messages"]})
            if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
                break

    try:
        await errors.attempt(read_pages(), DEADLINE)
    except DeliveryError as error:
        raise Unavailable(errors.explain(error, "channels:history (or groups, im or mpim)")) from None
    return {found[order]["ts"]: found[order] for order in sorted(found) if order <= last.order}, not cursor


async def _quotes(message: parse.Json, users: UserDirectory, us: parse.Identity) -> list[Quote]:
    if message.get("bot_id") or not message.get("user"):
        author = parse.bot_name(message)
    else:
        author = await users.name(message["user"])
    ours = parse.is_ours(message, us)
    files = () if ours else content.readable_files(message)
    own = Quote(
        author + f" {EDITED}" * ("edited" in message), content.whole(message), message["ts"], files, ours
    )
    reactions = own.reactions(content.reactions(message, us.user))
    return [quote for quote in (own, *content.previews(message), reactions) if quote.text]


async def _with_names(quotes: list[Quote], users: UserDirectory) -> list[Quote]:
    """Put names on mentions, which a person sees as names and Slack sends as ids."""
    ids = list(dict.fromkeys(id for quote in quotes for id in _MENTION.findall(quote.text)))[:_MOST_NAMES]
    names = dict(zip(ids, await asyncio.gather(*map(users.name, ids)), strict=True))

    def named(found: re.Match[str]) -> str:
        name = names.get(found[1], found[1])
        return found[0] if name == found[1] else f"@{name} ({found[1]})"

    return [replace(quote, text=_MENTION.sub(named, quote.text)) for quote in quotes]
