"""The one stream that keeps all of a browser's tabs up to date. Pages hear it and read their data again."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any

from aiohttp import web

from bot.api.auth import Authenticator
from bot.api.caller import Caller
from hosts.web import render
from hosts.web.host import WebHost
from runtime.protocol import StoreUnavailable

HEARTBEAT = 15  # seconds
_CHANGED_EVERY = 0.5  # A busy bot says `changed` at most once in this many seconds.


class Changes:
    def __init__(self, host: WebHost, authenticator: Authenticator) -> None:
        self._host, self._authenticator = host, authenticator

    async def stream(self, caller: Caller) -> web.StreamResponse:
        """Server-sent events that say when to read: `changed`, `conversation`, `draft` and `session`."""
        response, next_changed, settings = await open_stream(caller.request), 0.0, caller.runtime.app.settings
        with (
            self._host.following(caller.sender.account) as follower,
            suppress(ConnectionError, web.HTTPError, StoreUnavailable),
        ):
            while self._host.listening:
                follower.nudge.clear()
                sender = await self._authenticator.caller(caller.request)  # Access can end at any time.
                if settings is not caller.runtime.app.settings:  # The caller's rights may have changed.
                    settings = caller.runtime.app.settings
                    await send_event(response, "session", {})
                threads, drafts, follower.threads, follower.drafts = (
                    follower.threads,
                    follower.drafts,
                    set(),
                    {},
                )
                if caller.runtime.app.access.admits(sender, sender.account):
                    for thread in threads:
                        await send_event(response, "conversation", {"id": thread})
                    for thread, draft in drafts.items():
                        await send_event(response, "draft", {"id": thread, **await render.draft_data(*draft)})
                if follower.changed and time.monotonic() >= next_changed:
                    follower.changed, next_changed = False, time.monotonic() + _CHANGED_EVERY
                    await send_event(response, "changed", {})
                try:
                    wait = next_changed - time.monotonic() if follower.changed else HEARTBEAT
                    await asyncio.wait_for(follower.nudge.wait(), wait)
                except TimeoutError:
                    await response.write(b":\n\n")
        return response


async def open_stream(request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
    await response.prepare(request)
    await response.write(b"retry: 1000\n\n")
    return response


async def send_event(response: web.StreamResponse, name: str, data: Any, number: int | None = None) -> None:
    lead = "" if number is None else f"id: {number}\n"
    await response.write(f"{lead}event: {name}\ndata: {json.dumps(data)}\n\n".encode())
