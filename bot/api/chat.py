"""The routes by which a person sends messages to their own conversations and reads the events."""

import asyncio
import json
import re
from contextlib import suppress
from secrets import token_hex

from aiohttp import web

from bot.api import schemas
from bot.api.auth import Authenticator
from bot.api.routing import Route
from hosts.contract import Accept
from hosts.web import render
from hosts.web.host import Watcher, WebHost
from runtime.audit import chain
from runtime.protocol import Message, Place, Sender, StoreUnavailable
from runtime.service.base import Forbidden
from runtime.service.runtime import Runtime

_PAGE = 100
_HEARTBEAT = 15  # seconds


class Chat:
    def __init__(self, runtime: Runtime, host: WebHost, accept: Accept, authenticator: Authenticator) -> None:
        self._runtime, self._host, self._accept, self._authenticator = runtime, host, accept, authenticator
        path, which, once = "/v1/conversations/{id}", schemas.InConversation, "Idempotency-Key"
        self.routes = [
            Route(
                "POST",
                f"{path}/messages",
                self.send,
                schemas.Done,
                which,
                schemas.NewMessage,
                202,
                header=once,
            ),
            Route("POST", f"{path}/stop", self.stop, schemas.Done, which, status=202, header=once),
            Route("GET", f"{path}/events", self.events, "text/event-stream", which, header="Last-Event-ID"),
        ]

    async def send(
        self, request: web.Request, who: Sender, params: schemas.InConversation, body: schemas.NewMessage
    ) -> schemas.Done:
        """Say something, as in chat. A repeated Idempotency-Key is dropped."""
        place = self._place(who, params)
        key = chain.digest(
            [who.account, request.path, request.headers.get("Idempotency-Key") or token_hex(16)]
        )
        ref = self._host.refs.next()
        await self._accept(
            Message(
                f"web:{key}",
                place,
                who,
                body.text,
                ref,
                direct=True,
                to="bot",
                echo=True,
                may_steer=body.steer,
            )
        )
        return schemas.Done(detail="Stored.")

    async def stop(self, request: web.Request, who: Sender, params: schemas.InConversation) -> schemas.Done:
        """The same as sending !stop."""
        return await self.send(request, who, params, schemas.NewMessage(text="!stop"))

    async def events(
        self, request: web.Request, who: Sender, params: schemas.InConversation
    ) -> web.StreamResponse:
        """Server-sent events: the stored ones from the start or Last-Event-ID, then live ones."""
        place, last = self._place(who, params), request.headers.get("Last-Event-ID") or "0"
        if not re.fullmatch("[0-9]{1,15}", last):
            raise web.HTTPBadRequest(text="Last-Event-ID must be the id of an event.")
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        )
        await response.prepare(request)
        with (
            self._host.watching(place) as watcher,
            suppress(ConnectionError, web.HTTPError, Forbidden, StoreUnavailable),
        ):
            after = int(last)
            await response.write(b"retry: 1000\n\n")
            while self._host.listening:
                watcher.nudge.clear()
                self._place(who, params)
                after = await self._catch_up(request, response, params, watcher, after)
                try:
                    await asyncio.wait_for(watcher.nudge.wait(), _HEARTBEAT)
                except TimeoutError:
                    watcher.stored = True  # Reading again also checks that the person is still signed in.
                    await response.write(b":\n\n")
        return response

    async def _catch_up(
        self,
        request: web.Request,
        response: web.StreamResponse,
        params: schemas.InConversation,
        watcher: Watcher,
        after: int,
    ) -> int:
        while watcher.stored:
            watcher.stored = False
            # The caller is checked for each page, because access can end during the page before.
            place = self._place(await self._authenticator.caller(request), params)
            events = await self._runtime.queries.events_since(place, after, _PAGE)
            watcher.stored |= len(events) == _PAGE
            for after, slot, event in events:
                data = json.dumps(render.event_data(event, slot, place))
                await response.write(
                    f"id: {after}\nevent: {type(event).__name__.lower()}\ndata: {data}\n\n".encode()
                )
        if watcher.draft:
            (slot, text), watcher.draft = watcher.draft, None
            data = json.dumps({"slot": slot, "text": text, "html": render.html(text)})
            await response.write(f"event: draft\ndata: {data}\n\n".encode())
        return after

    def _place(self, who: Sender, params: schemas.InConversation) -> Place:
        if not self._runtime.app.access.admits(who, who.account):
            raise Forbidden("You are a member of other channels only, so you cannot chat here.")
        return Place(who.account, params.id)
