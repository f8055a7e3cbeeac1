"""The robot's one WebSocket: requests and their answers, pings, reconnection and eviction."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from secrets import token_hex
from typing import Any

import aiohttp

from hosts.contract import DeliveryError, Doubtful, NotSent
from hosts.delivery.refs import Refs
from runtime.protocol import Ref
from runtime.util.backoff import Backoff

log = logging.getLogger(__name__)

Json = dict[str, Any]

# These times are in seconds.
PING_EVERY, ANSWER_WITHIN = 30.0, 10.0
FIRST_BACKOFF, _LONGEST_BACKOFF = 1.0, 60.0
_NOT_SUBSCRIBED = 846609


class Refused(DeliveryError):
    def __init__(self, code: object, why: str) -> None:
        super().__init__(f"WeCom answered {code}: {why}")
        self.code = code


@dataclass
class _Link:
    socket: aiohttp.ClientWebSocketResponse
    waiting: dict[str, "asyncio.Future[tuple[Json, Ref]]"]  # The key is a req_id.
    broken: "asyncio.Future[str]"  # Its result says why the link broke.

    def fail(self, why: str) -> None:
        if not self.broken.done():
            self.broken.set_result(why)
        for answer in self.waiting.values():
            if not answer.done():
                answer.set_exception(Doubtful(why))


class Connection:
    """The connection to WeCom. Frames carry no time or order, so each gets a `Ref` when it is read."""

    def __init__(self, url: str, bot_id: str, secret: str, heard: Callable[[Json, Ref], None]) -> None:
        self._url, self._bot_id, self._secret, self._heard = url, bot_id, secret, heard
        self.leading: Callable[[], Awaitable[bool]] | None = None
        self._refs, self._evicted = Refs(), False
        self._link: _Link | None = None
        self._task: asyncio.Task[None] | None = None

    @property
    def up(self) -> bool:
        return bool(self._link and not self._link.broken.done())

    async def open(self) -> None:
        """Raises if the first try fails. After that it stays connected until `close`, or an eviction."""
        first: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._stay_connected(first))
        await first

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def reach(self) -> None:
        """Open a socket without subscribing, which would evict the connected bot and take its messages."""
        async with aiohttp.ClientSession(trust_env=True) as http:
            await self._dial(http)

    async def request(self, command: str, body: Json, req_id: str = "") -> Ref:
        return (await self._ask(self._open_link(), command, body, req_id))[1]

    async def fetch(self, command: str, body: Json) -> Json:
        """Do as `request` does, but return WeCom's answer."""
        return (await self._ask(self._open_link(), command, body))[0]

    def _open_link(self) -> _Link:
        if not (self._link and self.up):
            raise NotSent("another connection took over this robot" if self._evicted else "not connected")
        return self._link

    async def _ask(self, link: _Link, command: str, body: Json | None, req_id: str = "") -> tuple[Json, Ref]:
        req_id = req_id or token_hex(16)
        # An answer names only the req_id, so two frames with the same one must not overlap.
        while earlier := link.waiting.get(req_id):
            await asyncio.wait([earlier])
            await asyncio.sleep(0)
        if link.broken.done():
            raise NotSent(link.broken.result())
        answer: asyncio.Future[tuple[Json, Ref]] = asyncio.get_running_loop().create_future()
        link.waiting[req_id] = answer
        try:
            async with asyncio.timeout(ANSWER_WITHIN):
                frame = {"cmd": command, "headers": {"req_id": req_id}}
                await link.socket.send_json(frame | ({"body": body} if body else {}))
                reply, ref = await answer
        except (OSError, aiohttp.ClientError) as error:
            # A late answer could be mistaken for the next frame's, so this socket is not used again.
            answer.cancel()
            link.fail(why := f"no answer to {command} ({type(error).__name__})")
            raise Doubtful(why) from None
        finally:
            answer.cancel()
            del link.waiting[req_id]
        if (code := reply.get("errcode")) == _NOT_SUBSCRIBED:
            link.fail("WeCom forgot the subscription")
            raise NotSent(link.broken.result())
        if code != 0:
            raise Refused(code, str(reply.get("errmsg")).replace(self._secret, "[secret]")[:200])
        return reply, ref

    async def _stay_connected(self, first: "asyncio.Future[None]") -> None:
        backoff, clock = Backoff(FIRST_BACKOFF, _LONGEST_BACKOFF), asyncio.get_running_loop().time
        while True:
            began = clock()
            try:
                if first.done() and self.leading and not await self.leading():
                    raise NotSent("the database does not confirm that this process still leads")
                if not self._evicted:
                    await self._serve(first)
            except DeliveryError as error:
                if not first.done():
                    return first.set_exception(error)
                if not self._evicted:
                    if clock() - began > _LONGEST_BACKOFF:
                        backoff.reset()
                    wait = backoff.next()
                    log.warning("Not connected to WeCom, and trying again in %g s: %s", wait, error)
                    await asyncio.sleep(wait)
            if self._evicted:
                return log.error(
                    "Another connection took over this WeCom robot, so this process will not reconnect. "
                    "Stop the other program or give it a robot of its own, then restart sayso."
                )

    async def _serve(self, first: "asyncio.Future[None]") -> None:
        """Subscribe and ping on one socket until it fails. This always ends by raising the reason."""
        async with aiohttp.ClientSession(trust_env=True) as http:
            link = _Link(await self._dial(http), {}, asyncio.get_running_loop().create_future())
            reader = asyncio.create_task(self._read(link))
            try:
                await self._ask(link, "aibot_subscribe", {"bot_id": self._bot_id, "secret": self._secret})
                self._link = link
                if first.done():
                    log.info("Connected to WeCom again")
                else:
                    first.set_result(None)
                while True:
                    await asyncio.wait([link.broken], timeout=PING_EVERY)
                    await self._ask(link, "ping", None)
            finally:
                link.fail("the connection closed")
                reader.cancel()
                await asyncio.wait([reader])

    async def _dial(self, http: aiohttp.ClientSession) -> aiohttp.ClientWebSocketResponse:
        try:
            async with asyncio.timeout(ANSWER_WITHIN):
                return await http.ws_connect(self._url)
        except (OSError, aiohttp.ClientError) as error:
            raise NotSent(f"no WebSocket answered ({type(error).__name__})") from None

    async def _read(self, link: _Link) -> None:
        try:
            with suppress(OSError, aiohttp.ClientError):
                async for message in link.socket:
                    try:
                        self._take(link, json.loads(message.data))
                    except (ValueError, TypeError, LookupError, AttributeError) as error:
                        log.warning("Skipped a WeCom frame that cannot be read: %r", error)
        finally:
            link.fail("the connection closed")

    def _take(self, link: _Link, frame: Json) -> None:
        match frame:
            case {"cmd": "aibot_msg_callback"}:
                self._heard(frame, self._refs.next())
            case {"body": {"event": {"eventtype": "disconnected_event"}}}:
                self._evicted = True
                link.fail("another connection took over this robot")
            case {"cmd": str(command)} if command:
                log.debug("Ignored %s from WeCom", command)
            case _:
                answer = link.waiting.get(frame["headers"]["req_id"])
                if answer and not answer.done():
                    answer.set_result((frame, self._refs.next()))
