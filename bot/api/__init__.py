"""Serves the HTTP API and the console's files on the bot's own server."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from bot.api import pages, schemas
from bot.api.auth import Authenticator, csrf_token
from bot.api.caller import Caller
from bot.api.changes import Changes
from bot.api.chat import Chat
from bot.api.insiders import Insiders
from bot.api.names import NameDirectory
from bot.api.routing import Route, openapi
from bot.health.monitor import Monitor
from bot.telemetry import metrics
from hosts.contract import Accept, Host
from hosts.web import console_files
from hosts.web.host import WebHost
from hosts.web.server import problem
from runtime.protocol import OverLimit, Sender, StoreUnavailable, TooLong
from runtime.service.base import Conflict, Forbidden, NotFound, Refused
from runtime.service.console.names import Named
from runtime.service.runtime import Activity, Runtime

log = logging.getLogger(__name__)

_STATUS = {Forbidden: 403, NotFound: 404, Conflict: 409, Refused: 422}
_READ_SECONDS = 30
_NOBODY = Sender("", "")  # This is the caller of a route that needs no sign-in.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


class Api:
    def __init__(
        self,
        runtime: Runtime,
        hosts: Sequence[Host],
        accept: Accept,
        tokens: Mapping[str, str],
        health: Monitor,
    ) -> None:
        self._health = health
        self._runtime, self._hosts = runtime, hosts
        self._authenticator = Authenticator(runtime, tokens, Insiders(hosts))
        self._web = next(host for host in hosts if isinstance(host, WebHost))
        self._metrics = metrics.Metrics()
        self._changes = Changes(self._web, self._authenticator)
        self._names = NameDirectory(hosts, self._web.changed)
        self.routes = [
            *Chat(self._web, accept, self._authenticator).routes,
            *pages.routes(),
            Route("GET", "/v1/changes", self._changes.stream, "text/event-stream"),
            Route("GET", "/v1/me", self._me, schemas.Me),
            Route("POST", "/login", self._sign_in, schemas.Done, body=schemas.Link, who="anyone"),
            Route("POST", "/logout", self._sign_out, schemas.Done),
            Route("GET", "/metrics", self._scrape, "text/plain"),
            Route("GET", "/openapi.json", self._describe, "application/json"),
        ]

    def attach(self, app: web.Application) -> None:
        self._runtime.watchers += [self._committed, self._metrics.committed]
        self._health.watchers.append(self._web.changed)
        app.middlewares.append(_problems)
        app.on_response_prepare.append(_secure)
        app.on_shutdown.append(lambda _: self._names.close())
        for route in self.routes:
            app.router.add_route(route.method, route.path, partial(self._serve, route))
        app.add_routes(console_files.routes())

    def accept_only(self, tokens: Mapping[str, str]) -> None:
        """Streams that were opened with any other token end too."""
        self._authenticator.tokens = tokens
        self._web.wake_all()

    def _committed(self, activity: Activity) -> None:
        for place in activity.delivered_to:
            self._web.stored(place)
        if activity.settings_changed:
            self._web.wake_all()
        if activity.changed:
            self._web.changed()

    async def _serve(self, route: Route, request: web.Request) -> web.StreamResponse:
        who = _NOBODY if route.who == "anyone" else await self._authenticator.caller(request)
        caller = Caller(request, who, self._runtime, self._hosts, self._health)
        given: list[BaseModel] = []
        try:
            if route.params:
                given.append(route.params.model_validate({**request.query, **request.match_info}))
            if route.body:
                given.append(
                    route.body.model_validate_json(await asyncio.wait_for(request.read(), _READ_SECONDS))
                )
        except ValidationError:
            if route.who == "admin":
                caller.require_admin()
            raise
        answer = await route.handler(caller, *given)
        if isinstance(answer, Named):
            answer.names = await self._names.of(caller, answer)
        if isinstance(answer, BaseModel):
            return web.json_response(answer.model_dump(mode="json"), status=route.status)
        assert isinstance(answer, web.StreamResponse)
        return answer

    async def _me(self, caller: Caller) -> schemas.Me:
        """Who you are."""
        access, who = self._runtime.app.access, caller.sender
        rights = {"admin": access.is_admin(who), "can_chat": access.admits(who, who.account)}
        return schemas.Me(person=access.person(who), name=who.name, csrf=csrf_token(caller.request), **rights)

    async def _sign_in(self, caller: Caller, body: schemas.Link) -> web.Response:
        """Exchange a sign-in link's token for a session cookie."""
        if caller.request.content_type != "application/json":  # A form on another site cannot send JSON.
            raise web.HTTPUnsupportedMediaType(text="Send application/json.")
        response = web.json_response({"detail": "Signed in."})
        await self._authenticator.sign_in(caller.request, body.token, response)
        self._web.wake_all()
        return response

    async def _sign_out(self, caller: Caller) -> web.Response:
        """End this session."""
        response = web.json_response({"detail": "Signed out."})
        await self._authenticator.sign_out(caller.request, response)
        self._web.wake_all()
        return response

    async def _scrape(self, caller: Caller) -> web.Response:
        """Metrics, for Prometheus."""
        text = self._metrics.text(await self._runtime.queries.outbox_depth())
        return web.Response(body=text, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _describe(self, caller: Caller) -> web.Response:
        """This document."""
        return web.json_response(openapi(self.routes))


async def _secure(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")


@web.middleware
async def _problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        response = problem(error.status, error.text or "")
        response.headers.update({k: v for k, v in error.headers.items() if not k.startswith("Content-")})
        return response
    except ValidationError as error:
        first: Any = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "The body"
        return problem(400, f"{where}: {first['msg']}.")
    except Refused as refusal:
        return problem(_STATUS[type(refusal)], str(refusal))
    except OverLimit as refusal:
        return problem(413 if isinstance(refusal, TooLong) else 429, str(refusal))
    except StoreUnavailable:
        return problem(503, "The database did not confirm this. Try later, with any same Idempotency-Key.")
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        return problem(400, "The request did not arrive whole.")
    except Exception:
        log.exception("A request hit a bug")
        return problem(500, "That request hit a bug in sayso. See the log.")
