"""The routes by which a person sends messages to their own conversations and reads the events."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from secrets import token_hex

from aiohttp import web

from bot.api import schemas
from bot.api.auth import Authenticator
from bot.api.caller import Caller
from bot.api.changes import HEARTBEAT, open_stream, send_event
from bot.api.routing import Route
from hosts.contract import Accept
from hosts.formatting.presenter import is_large
from hosts.web import render
from hosts.web.host import Watcher, WebHost
from runtime.audit import chain
from runtime.protocol import Message, StoreUnavailable
from runtime.service.base import Forbidden
from runtime.util.large_work import off_loop

_PAGE = 100


class Chat:
    def __init__(self, host: WebHost, accept: Accept, authenticator: Authenticator) -> None:
        self._host, self._accept, self._authenticator = host, accept, authenticator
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
            Route("POST", f"{path}/undo", self.undo, schemas.Done, which, status=202, header=once),
            Route(
                "POST", f"{path}/ask", self.ask, schemas.Done, which, schemas.SideQuestion, 202, header=once
            ),
            Route("GET", f"{path}/events", self.events, "text/event-stream", which, header="Last-Event-ID"),
        ]

    async def send(
        self, caller: Caller, params: schemas.InConversation, body: schemas.NewMessage
    ) -> schemas.Done:
        """Say something, as in chat. A repeated Idempotency-Key is dropped. 413 or 429 if over a limit."""
        place, who, request = caller.own_place(params.id), caller.sender, caller.request
        key = chain.digest(
            [who.account, request.path, request.headers.get("Idempotency-Key") or token_hex(16)]
        )
        message = Message(f"web:{key}", place, who, body.text, self._host.refs.next(), direct=True, to="bot")
        await self._accept(replace(message, echo=True, may_steer=body.steer, raises_over_limit=True))
        return schemas.Done(detail="Stored.")

    async def stop(self, caller: Caller, params: schemas.InConversation) -> schemas.Done:
        """The same as sending !stop."""
        return await self.send(caller, params, schemas.NewMessage(text="!stop"))

    async def undo(self, caller: Caller, params: schemas.InConversation) -> schemas.Done:
        """The same as sending !undo, which proposes to take back this conversation's last change."""
        return await self.send(caller, params, schemas.NewMessage(text="!undo"))

    async def ask(
        self, caller: Caller, params: schemas.InConversation, body: schemas.SideQuestion
    ) -> schemas.Done:
        """The same as sending !ask CODE TEXT. The answer comes here, and the prompt stays open."""
        return await self.send(caller, params, schemas.NewMessage(text=f"!ask {body.code} {body.text}"))

    async def events(self, caller: Caller, params: schemas.InConversation) -> web.StreamResponse:
        """Server-sent events: the stored ones from the start or Last-Event-ID, then live ones."""
        place, last = caller.own_place(params.id), caller.request.headers.get("Last-Event-ID") or "0"
        if not re.fullmatch("[0-9]{1,15}", last):
            raise web.HTTPBadRequest(text="Last-Event-ID must be the id of an event.")
        response = await open_stream(caller.request)
        with (
            self._host.watching(place) as watcher,
            suppress(ConnectionError, web.HTTPError, Forbidden, StoreUnavailable),
        ):
            after = int(last)
            while self._host.listening:
                watcher.nudge.clear()
                caller.own_place(params.id)
                after = await self._catch_up(caller, response, params, watcher, after)
                try:
                    await asyncio.wait_for(watcher.nudge.wait(), HEARTBEAT)
                except TimeoutError:
                    watcher.stored = True  # Reading again also checks that the person is still signed in.
                    await response.write(b":\n\n")
        return response

    async def _catch_up(
        self,
        caller: Caller,
        response: web.StreamResponse,
        params: schemas.InConversation,
        watcher: Watcher,
        after: int,
    ) -> int:
        while watcher.stored:
            watcher.stored = False
            # The caller is checked for each page, because access can end during the page before.
            sender = await self._authenticator.caller(caller.request)
            place = replace(caller, sender=sender).own_place(params.id)
            events = await caller.runtime.queries.events_since(place, after, _PAGE)
            watcher.stored |= len(events) == _PAGE
            for after, slot, event in events:
                data = await off_loop(
                    partial(render.event_data, event, slot, place), if_large=is_large(event)
                )
                await send_event(response, render.event_name(event), data, after)
        if watcher.draft:
            draft, watcher.draft = watcher.draft, None
            await send_event(response, "draft", await render.draft_data(*draft))
        return after
