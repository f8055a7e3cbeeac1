"""Posts and edits bubbles, as native streams where Slack allows.

A finished bubble looks the same either way.
"""

import asyncio
import json
import logging
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from hosts.contract import (
    BadContent,
    Bubble,
    Card,
    DeliveryError,
    Markdown,
    MessageGone,
    NotSent,
    RateLimited,
)
from hosts.delivery.pacing import Pauses
from hosts.formatting.presenter import is_large
from hosts.slack import errors, parse, render
from hosts.slack.parse import Json
from runtime.util.large_work import off_loop

log = logging.getLogger(__name__)

SECONDS = 240.0  # Slack ends a stream after about 300 seconds.
BYTES = 9_000  # Slack refuses to add to a stream of about 11,000 bytes.
PAUSE_SECONDS = 3600.0  # Streams are not tried for this long after a refusal.
FORGET_AFTER = 3600.0  # A stream that was never closed is forgotten after this many seconds.
_CLOSE_SECONDS = 2.0

_REFUSALS = (errors.Refused, errors.UnknownMethod, BadContent)


@dataclass
class _Stream:
    key: str
    thread: str = ""
    text: str = ""
    tasks: dict[str, Json] = field(default_factory=dict)
    size: int = 0
    sure: bool = True  # This is false if Slack may hold something other than the fields above.
    opened: float = field(default_factory=time.monotonic)

    def addition(self, bubble: Bubble) -> Json | None:
        """Return the arguments that make the stream show `bubble`, or None if appending cannot do that."""
        more: Json
        if isinstance(bubble, Markdown):
            whole = render.defused(bubble.text)
            if self.tasks or not whole.startswith(self.text):
                return None
            shown = render.settled(bubble.text) if bubble.growing else whole
            rest = shown[len(self.text) :] if shown.startswith(self.text) else ""
            more = {"markdown_text": rest} if rest else {}
        else:
            chunks = {task.id: render.task(task) for task in bubble.tasks}
            if self.text or bubble.buttons or not chunks or self.tasks.keys() - chunks.keys():
                return None
            changed = [chunk for id, chunk in chunks.items() if self.tasks.get(id) != chunk]
            more = {"chunks": changed} if changed else {}
        fresh = time.monotonic() - self.opened < SECONDS
        return more if self.sure and fresh and self.size + _size(more) <= BYTES else None

    def took(self, more: Json) -> None:
        self.text += more.get("markdown_text", "")
        self.tasks |= {chunk["id"]: chunk for chunk in more.get("chunks", ())}
        self.size += _size(more)
        self.sure = True


class Writer:
    def __init__(self, client: AsyncWebClient, team_of: Callable[[str], str], timeout: float) -> None:
        self.is_agent = False  # An agent app's threads have a status, which a stream sets to "processing".
        self._client = client
        self._team_of = team_of
        self._timeout = timeout
        self._open: dict[tuple[str, str], _Stream] = {}  # The key is a channel and a ts.
        self._paused = Pauses()  # The key is a channel, or "" for every channel.

    def can_stream(self, channel: str, thread: str) -> bool:
        return bool(thread) and not (self._paused.left("") or self._paused.left(channel))

    def key_of(self, channel: str, ts: str) -> str | None:
        stream = self._open.get((channel, ts))
        return stream.key if stream else None

    def adopt(self, channel: str, ts: str, key: str) -> None:
        """Take over a stream whose opening we did not see. Its next edit closes it."""
        self._open.setdefault((channel, ts), _Stream(key, sure=False))

    async def send(self, channel: str, thread: str, bubble: Bubble, key: str) -> tuple[str, str]:
        """Return the message's channel and ts. For a user's id, that channel is the direct chat with them."""
        if ts := await self._start(channel, thread, bubble, key):
            return channel, ts
        content = await off_loop(lambda: render.render(bubble), if_large=is_large(bubble))
        posting = self._client.chat_postMessage(
            channel=channel,
            thread_ts=thread or None,
            metadata=_metadata(key),
            mrkdwn=False,
            unfurl_links=False,
            unfurl_media=False,
            **content,
        )
        posted = await errors.post(posting, self._timeout)
        return str(posted.get("channel") or channel), str(posted["ts"])

    async def edit(self, channel: str, thread: str, ts: str, bubble: Bubble) -> None:
        if (channel, ts) not in self._open:
            try:
                return await self._update(channel, ts, bubble)
            except errors.StillStreaming:  # An earlier process left this stream open.
                self.adopt(channel, ts, "")
        stream = self._open[channel, ts]
        if not await self._add(channel, ts, stream, bubble):
            stream.sure = False
            await self._stop(channel, thread, ts, stream.key)
            # The metadata is sent again, because a stream that Slack ended never got it.
            try:
                await self._update(channel, ts, bubble, _metadata(stream.key))
            except errors.StillStreaming:
                raise MessageGone("Slack will not close its stream") from None
        elif bubble.growing:
            return None
        self._open.pop((channel, ts), None)
        return None

    async def close(self) -> None:
        """Close the open streams, so that no spinner stays. The next process replaces their text."""
        with suppress(DeliveryError, TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                while self._open:
                    (channel, ts), stream = self._open.popitem()
                    await self._stop(channel, stream.thread, ts, stream.key)

    async def _start(self, channel: str, thread: str, bubble: Bubble, key: str) -> str | None:
        if not bubble.growing or not self.can_stream(channel, thread):
            return None
        stream, requester = _Stream(key, thread), bubble.growing.requester
        recipient: Json = {}
        if re.fullmatch(rf"{parse.PREFIX}[UW][A-Z0-9]+", requester):
            recipient["recipient_user_id"] = requester.removeprefix(parse.PREFIX)
            recipient["recipient_team_id"] = self._team_of(requester)
        first = await off_loop(lambda: stream.addition(bubble), if_large=is_large(bubble))
        if not first or not (recipient or channel.startswith("D")):
            return None
        # This shows the tasks as one compact block.
        layout: Json = {"task_display_mode": "plan"} if isinstance(bubble, Card) else {}
        try:
            answer = await self._attempt(
                self._client.chat_startStream(
                    channel=channel, thread_ts=thread, **recipient, **layout, **first
                )
            )
        except _REFUSALS as error:
            self._pause_streaming(channel, error)
            return None
        except RateLimited as error:  # Each method has its own limit, so a plain post need not wait.
            self._paused.start("", error.retry_after)
            return None
        stream.took(first)
        self._open = {at: old for at, old in self._open.items() if stream.opened - old.opened < FORGET_AFTER}
        self._open[channel, answer["ts"]] = stream
        return str(answer["ts"])

    async def _add(self, channel: str, ts: str, stream: _Stream, bubble: Bubble) -> bool:
        """Append to the stream, and close it if the text is final. Return whether appending was enough."""
        more = await off_loop(lambda: stream.addition(bubble), if_large=is_large(bubble))
        if more is None or (isinstance(bubble, Card) and not bubble.growing):
            return False
        if bubble.growing and not more:
            return True
        stream.sure = False  # Appends are not numbered, so one that may have arrived must never be repeated.
        try:
            await self._attempt(
                self._client.chat_appendStream(channel=channel, ts=ts, **more)
                if bubble.growing
                else self._client.chat_stopStream(
                    channel=channel, ts=ts, metadata=_metadata(stream.key), **more
                )
            )
        except errors.NotStreaming:
            return False
        except _REFUSALS as error:
            self._pause_streaming(channel, error)
            return False
        except (RateLimited, NotSent):
            stream.sure = True
            raise
        stream.took(more)
        return True

    async def _stop(self, channel: str, thread: str, ts: str, key: str) -> None:
        try:
            await self._attempt(self._client.chat_stopStream(channel=channel, ts=ts, metadata=_metadata(key)))
        except _REFUSALS:  # The stream has usually ended already. If not, the update that follows reports it.
            if self.is_agent:
                status = {"channel_id": channel, "thread_ts": thread, "status": "active"}
                with suppress(DeliveryError):
                    await self._attempt(self._client.api_call("agents.sessions.setStatus", json=status))

    async def _update(self, channel: str, ts: str, bubble: Bubble, metadata: Json | None = None) -> None:
        content = await off_loop(lambda: render.render_update(bubble), if_large=is_large(bubble))
        # Unlike a post, an update is parsed as if typed unless we say otherwise.
        editing = self._client.chat_update(channel=channel, ts=ts, metadata=metadata, parse="none", **content)
        await errors.post(editing, self._timeout)

    async def _attempt(self, call: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
        return await errors.attempt(call, self._timeout)

    def _pause_streaming(self, channel: str, error: DeliveryError) -> None:
        if not isinstance(error, BadContent):  # BadContent concerns only this bubble.
            log.info("No native streams for %g minutes: %s. Answers grow by edits", PAUSE_SECONDS / 60, error)
            self._paused.start(channel if isinstance(error, errors.NotHere) else "", PAUSE_SECONDS)


def _metadata(key: str) -> Json:
    return {"event_type": "sayso_bubble", "event_payload": {"key": key}}


def _size(more: Json) -> int:
    text = (
        json.dumps(more["chunks"], ensure_ascii=False) if "chunks" in more else more.get("markdown_text", "")
    )
    return len(text.encode(errors="surrogatepass"))
