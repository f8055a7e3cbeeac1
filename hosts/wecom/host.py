"""WeCom's smart robot. A bubble is a reply to the chat's latest message or, failing that, a push."""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from secrets import token_hex

from hosts.contract import (
    Accept,
    BadContent,
    Bubble,
    ChatGone,
    DeliveryError,
    Doubtful,
    Host,
    Limit,
    MessageGone,
    NotSent,
    RateLimited,
    Streams,
    Traits,
)
from hosts.wecom import parse, render, uploads
from hosts.wecom.connection import Connection, Json, Refused
from hosts.wecom.files import Files
from runtime.protocol import (
    Attachment,
    Finding,
    HeldBack,
    Message,
    Place,
    Ref,
    StartupError,
    StoreUnavailable,
    Unreachable,
)
from runtime.util.tasks import first_of

log = logging.getLogger(__name__)

# These times are in seconds. WeCom allows 6 minutes for a stream and 24 hours for a reply.
STREAM_FOR, REPLY_FOR = 300.0, 23 * 3600.0
GROW_EVERY = 4.0  # This assumes that every frame counts as a message, which WeCom does not document.
OFFER_AGAIN, LIMITED_FOR = 2.0, 30.0
MOST_HELD = 1000
_LIMITED, _BUSY = (846607, 45009), -1
_CHAT_GONE = (40003, 60111, 86003, 93001, 93006, 93008)
_CHECK_URL = "Check wecom.api_url, the network and WSS_PROXY."


class WeComHost(Host):
    name = "wecom"

    def __init__(self, bot_id: str, secret: str, api_url: str, name: str = "") -> None:
        self._connection = Connection(api_url, bot_id, secret, self._heard)
        self._robot, self._files = name, Files(api_url)
        self._held: asyncio.Queue[Message] = asyncio.Queue(MOST_HELD)
        self._held_stops: asyncio.Queue[Message] = asyncio.Queue()
        self._unstored, self._passing_on = 0, False
        # Each value is a req_id to reply to, and the time until which it can be used.
        self._latest: dict[Place, tuple[str, float]] = {}
        self._open: set[str] = set()  # Each open stream is written as "STREAM_ID REQ_ID".
        # These streams may have opened. They are kept by place and key.
        self._doubtful: dict[tuple[Place, str], str] = {}

    @property
    def listening(self) -> bool:
        return self._passing_on and self._connection.up

    def reconnect_only_if(self, leading: Callable[[], Awaitable[bool]]) -> None:
        self._connection.leading = leading

    async def connect(self) -> None:
        try:
            await self._connection.open()
        except Refused as error:
            if error.code in (*_LIMITED, _BUSY):
                raise Unreachable(f"WeCom is busy ({error}).", "wecom.api_url") from None
            fix = "Copy BotID and Secret again from the robot's long connection settings."
            raise StartupError(f"WeCom refused this robot ({error}). {fix}", "wecom.secret") from None
        except DeliveryError as error:
            raise Unreachable(f"Cannot reach WeCom: {error}. {_CHECK_URL}", "wecom.api_url") from None

    def _heard(self, frame: Json, ref: Ref) -> None:
        message = parse.message(frame["body"], ref, self._robot, self._files.keep)
        now = time.time()
        if message.place not in self._latest:
            self._latest = {place: latest for place, latest in self._latest.items() if latest[1] > now}
        self._latest[message.place] = (frame["headers"]["req_id"], now + REPLY_FOR)
        if not (message.direct or self._robot) and re.fullmatch(r"\w+\s(\d|!\w+)", message.text):
            log.warning("If the WeCom robot's name has a space in it, set wecom.name to that name")
        try:
            if self._unstored and HeldBack.may_be_stop(message):
                self._held_stops.put_nowait(message)
            self._held.put_nowait(message)
            self._unstored += 1
        except asyncio.QueueFull:
            log.error("Lost a message in %s: %d already wait to be stored", message.place.channel, MOST_HELD)

    async def listen(self, accept: Accept) -> None:
        await first_of(self._pass_on(accept), self._report_held_stops(accept))

    async def _report_held_stops(self, accept: Accept) -> None:
        while True:
            await accept(HeldBack(await self._held_stops.get()))

    async def _pass_on(self, accept: Accept) -> None:
        try:
            while True:
                self._passing_on = True
                await self._offer(await self._held.get(), accept)
                self._unstored -= 1
        finally:
            self._passing_on = False

    async def _offer(self, message: Message, accept: Accept) -> None:
        """Retry through a database outage, because WeCom never sends a message again."""
        while True:
            try:
                return await accept(message)
            except StoreUnavailable:
                self._passing_on = False
                await asyncio.sleep(OFFER_AGAIN)

    async def examine(self, channels: Sequence[str], running: bool = False) -> list[Finding]:
        try:
            await self._connection.reach()
        except NotSent as error:
            return [Finding("fault", f"Cannot reach WeCom: {error}.", _CHECK_URL)]
        why = "that would evict any program that is connected as this robot"
        return [Finding("ok", f"WeCom answers. The id and secret were not tried, since {why}.")]

    async def close(self) -> None:
        await self._connection.close()
        if self._unstored:
            log.error("Stopped with %d WeCom message(s) not stored; they must be sent again", self._unstored)

    def traits(self, place: Place) -> Traits:
        limits = (Limit(place.channel, 30, 60), Limit(place.channel, 1000, 3600))
        streams = Streams(STREAM_FOR, (), limits, self._open.__contains__)
        return Traits(
            can_upload=True,
            has_replies=True,
            gesture="@mention me" if place.channel.startswith(parse.GROUP) else "",
            edit_interval=GROW_EVERY,
            send_limits=limits,
            edit_limits=limits,
            streams=streams if self._req_id(place) else None,
        )

    def _req_id(self, place: Place) -> str:
        req_id, until = self._latest.get(place, ("", 0))
        return req_id if time.time() < until else ""

    def fits(self, bubble: Bubble) -> bool:
        return render.fits(bubble)

    async def send(self, place: Place, bubble: Bubble, key: str) -> Ref:
        req_id = self._req_id(place)
        # Reusing the id replaces a stream that did open, which would otherwise never be closed.
        stream = self._doubtful.get((place, key)) or (req_id and f"{token_hex(8)} {req_id}")
        if stream:
            try:
                ref = await self._stream(stream, bubble)
                self._doubtful.pop((place, key), None)
                return replace(ref, id=stream if bubble.growing else parse.id_of(render.render(bubble)))
            except Doubtful:
                if bubble.growing:
                    self._doubtful[place, key] = stream
                raise
            except MessageGone as error:
                log.info("A reply in %s was refused, so messages are pushed: %s", place.channel, error)
                if not self._doubtful.pop((place, key), None) and self._req_id(place) == req_id:
                    self._latest.pop(place, None)
        if bubble.growing:
            raise NotSent("only a reply can stream")
        return await self._push(place, render.render(bubble))

    async def edit(self, place: Place, message: str, bubble: Bubble) -> None:
        if " " not in message:
            raise MessageGone("only an open stream can change")
        await self._stream(message, bubble)

    async def _stream(self, message: str, bubble: Bubble) -> Ref:
        name, _, req_id = message.partition(" ")
        stream = {"id": name, "content": render.render(bubble), "finish": not bubble.growing}
        try:
            ref = await self._connection.request(
                "aibot_respond_msg", {"msgtype": "stream", "stream": stream}, req_id
            )
        except Refused as error:
            if isinstance(kind := _kind(error), RateLimited | Doubtful):
                raise kind from None
            self._open.discard(message)
            raise kind if isinstance(kind, ChatGone) else MessageGone(str(error)) from None
        (self._open.add if bubble.growing else self._open.discard)(message)
        return ref

    async def _push(self, place: Place, text: str) -> Ref:
        return replace(await self._push_as(place, "markdown", {"content": text}), id=parse.id_of(text))

    async def upload(self, place: Place, name: str, data: bytes, caption: str) -> None:
        """A file's message has no room for a caption, so the caption is left out."""
        try:
            media_id = await uploads.upload(self._connection, name, data)
        except Refused as error:
            raise _kind(error) from None
        await self._push_as(place, "file", {"media_id": media_id})

    async def _push_as(self, place: Place, kind: str, content: Json) -> Ref:
        group = place.channel.startswith(parse.GROUP)
        chat = place.channel.removeprefix(parse.GROUP if group else parse.DIRECT)
        body = {"chatid": chat, "chat_type": 2 if group else 1, "msgtype": kind, kind: content}
        try:
            return await self._connection.request("aibot_send_msg", body)
        except Refused as error:
            raise _kind(error) from None

    async def download(self, file: Attachment, most: int) -> bytes:
        return await self._files.download(file.id, most)


def _kind(error: Refused) -> DeliveryError:
    if error.code in _LIMITED:
        return RateLimited(LIMITED_FOR)
    if error.code == _BUSY:
        return Doubtful(str(error))
    # An unknown code drops and logs one message, not everything that waits for the chat.
    return ChatGone(str(error)) if error.code in _CHAT_GONE else BadContent(str(error))
