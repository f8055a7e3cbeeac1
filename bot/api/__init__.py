"""Serves the HTTP API and the console's files on the bot's own server."""

import asyncio
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, wraps
from importlib.resources import files
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from bot import audit_csv
from bot.api import schemas, views
from bot.api.auth import Authenticator, csrf_token
from bot.api.chat import Chat
from bot.api.routing import Route, openapi
from bot.telemetry import metrics
from hosts.contract import Accept, Host
from hosts.web.host import WebHost
from hosts.web.server import problem
from runtime.protocol import Sender, StoreUnavailable
from runtime.service.base import Conflict, Forbidden, NotFound, Refused
from runtime.service.runtime import Activity, Runtime

log = logging.getLogger(__name__)

_STATUS = {Forbidden: 403, NotFound: 404, Conflict: 409, Refused: 422}
_READ_SECONDS = 30
_MEDIA = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Api:
    def __init__(
        self, runtime: Runtime, hosts: Sequence[Host], accept: Accept, tokens: Mapping[str, str]
    ) -> None:
        self._runtime, self._hosts, self._authenticator = runtime, hosts, Authenticator(runtime, tokens)
        self._web = next(host for host in hosts if isinstance(host, WebHost))
        self._metrics = metrics.Metrics()
        self.routes = [
            *Chat(runtime, self._web, accept, self._authenticator).routes,
            *map(self._with_console, views.ROUTES),
            Route("GET", "/v1/me", self._me, schemas.Me),
            Route(
                "GET",
                "/v1/audit/export",
                self._export,
                "application/jsonl text/csv",
                schemas.Export,
                who="admin",
            ),
            Route("GET", "/v1/health", self._health, schemas.Health, who="admin"),
            Route("POST", "/login", self._sign_in, schemas.Done, body=schemas.Link, who="anyone"),
            Route("POST", "/logout", self._sign_out, schemas.Done),
            Route("GET", "/metrics", self._scrape, "text/plain"),
            Route("GET", "/openapi.json", self._describe, "application/json"),
        ]

    def attach(self, app: web.Application) -> None:
        self._runtime.watchers += [self._committed, self._metrics.committed]
        app.middlewares.append(_problems)
        app.on_response_prepare.append(_secure)
        for route in self.routes:
            app.router.add_route(route.method, route.path, partial(self._serve, route))
        # These files need no sign-in: they hold no data, and the sign-in page is one of them.
        for file in (files("hosts.web") / "console").iterdir():
            serve = partial(_file, file.read_bytes(), _MEDIA[file.name.rpartition(".")[2]])
            for path in ("/", "/login") if file.name == "index.html" else (f"/console/{file.name}",):
                app.router.add_get(path, serve)

    def accept_only(self, tokens: Mapping[str, str]) -> None:
        """Streams that were opened with any other token end too."""
        self._authenticator.tokens = tokens
        self._web.wake_all()

    def _committed(self, activity: Activity) -> None:
        for place in activity.delivered_to:
            self._web.stored(place)
        if activity.settings_changed:
            self._web.wake_all()

    async def _serve(self, route: Route, request: web.Request) -> web.StreamResponse:
        who = None if route.who == "anyone" else await self._authenticator.caller(request)
        given: list[BaseModel] = []
        try:
            if route.params:
                given.append(route.params.model_validate({**request.query, **request.match_info}))
            if route.body:
                given.append(
                    route.body.model_validate_json(await asyncio.wait_for(request.read(), _READ_SECONDS))
                )
        except ValidationError:
            if who and route.who == "admin":
                self._require_admin(who)
            raise
        answer = await route.handler(request, who, *given)
        if isinstance(answer, BaseModel):
            return web.json_response(answer.model_dump(mode="json"), status=route.status)
        assert isinstance(answer, web.StreamResponse)
        return answer

    def _with_console(self, view: Route) -> Route:
        """Give a view the caller's `ConsoleService` in place of the request and the caller."""

        @wraps(view.handler)
        async def handler(request: web.Request, who: Sender, *given: BaseModel) -> Any:
            return await view.handler(self._runtime.console(who), *given)

        return replace(view, handler=handler)

    def _require_admin(self, who: Sender) -> None:
        if not self._runtime.app.access.is_admin(who):
            raise Forbidden("Only an admin can do that.")

    async def _me(self, request: web.Request, who: Sender) -> schemas.Me:
        """Who you are."""
        access = self._runtime.app.access
        rights = {"admin": access.is_admin(who), "can_chat": access.admits(who, who.account)}
        return schemas.Me(person=access.person(who), name=who.name, csrf=csrf_token(request), **rights)

    async def _export(self, request: web.Request, who: Sender, params: schemas.Export) -> web.StreamResponse:
        """The whole audit log."""
        entries = await self._runtime.console(who).audit_page(after=0)
        as_csv = params.format == "csv"
        response = web.StreamResponse(
            headers={"Content-Disposition": f"attachment; filename=audit.{params.format}"}
        )
        response.content_type = "text/csv" if as_csv else "application/jsonl"
        await response.prepare(request)
        await response.write(audit_csv.header().encode() if as_csv else b"")
        while entries:
            lines = (audit_csv.row(json.loads(line)) if as_csv else f"{line}\n" for _, line in entries)
            await response.write("".join(lines).encode(errors="replace"))
            entries = await self._runtime.console(who).audit_page(after=entries[-1][0])
        return response

    async def _health(self, request: web.Request, who: Sender) -> schemas.Health:
        """The state of each host, the model, the database and each MCP server."""
        app_context, faults = self._runtime.app, self._runtime.runner.model_faults
        self._require_admin(who)
        parts: list[tuple[str, str, bool, str]] = [
            ("host", host.name, host.listening, "Listening" if host.listening else "Not connected")
            for host in self._hosts
        ]
        for name in dict.fromkeys(table.name for table in app_context.settings.model_tables().values()):
            fault = faults.get(name)
            parts.append(("model", name, not fault, fault or "No failure in its latest request"))
        writes = await self._runtime.can_write()
        parts.append(("runtime", "database", writes, "Takes writes" if writes else "Takes no writes"))
        if app_context.reload_refused:
            parts.append(("runtime", "config", False, f"A reload was refused: {app_context.reload_refused}"))
        for name, health in (app_context.servers.health() if app_context.servers else {}).items():
            parts.append(("tool", name, health == "ok", "Connected" if health == "ok" else health))
        keys = schemas.Part.model_fields
        return schemas.Health.model_validate(
            {"parts": [dict(zip(keys, part, strict=True)) for part in parts]}
        )

    async def _sign_in(self, request: web.Request, who: None, body: schemas.Link) -> web.Response:
        """Exchange a sign-in link's token for a session cookie."""
        if request.content_type != "application/json":  # A form on another site cannot send JSON.
            raise web.HTTPUnsupportedMediaType(text="Send application/json.")
        response = web.json_response({"detail": "Signed in."})
        await self._authenticator.sign_in(request, body.token, response)
        return response

    async def _sign_out(self, request: web.Request, who: Sender) -> web.Response:
        """End this session."""
        response = web.json_response({"detail": "Signed out."})
        await self._authenticator.sign_out(request, response)
        self._web.wake_all()
        return response

    async def _scrape(self, request: web.Request, who: Sender) -> web.Response:
        """Metrics, for Prometheus."""
        text = self._metrics.text(await self._runtime.queries.outbox_depth())
        return web.Response(body=text, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _describe(self, request: web.Request, who: Sender) -> web.Response:
        """This document."""
        return web.json_response(openapi(self.routes))


async def _file(content: bytes, media: str, request: web.Request) -> web.Response:
    return web.Response(body=content, content_type=media, charset="utf-8")


async def _secure(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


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
    except StoreUnavailable:
        return problem(503, "The database did not confirm this. Try later, with any same Idempotency-Key.")
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        return problem(400, "The request did not arrive whole.")
    except Exception:
        log.exception("A request hit a bug")
        return problem(500, "That request hit a bug in sayso. See the log.")
