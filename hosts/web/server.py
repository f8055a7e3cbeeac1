"""The HTTP server: health checks, alert hooks and the platforms' HTTP transports."""

import asyncio
import hashlib
import hmac
import logging
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from secrets import token_hex

from aiohttp import web
from aiohttp.typedefs import Handler

from hosts.contract import Accept
from hosts.web.alerts import parse_alert
from runtime.protocol import StartupError, StoreUnavailable

log = logging.getLogger(__name__)

_READ_SECONDS = 30
Checks = Callable[[], Awaitable[Mapping[str, bool]]]


class Listener:
    def __init__(self, app: web.Application) -> None:
        self.app = app
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)

    async def start(self, host: str, port: int) -> None:
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host, port).start()
        except OSError as error:
            cause = f"Cannot listen on {host}:{port}: {error.strerror}. Choose another address or port."
            raise StartupError(cause, "http.listen") from None

    async def close(self) -> None:
        await self._runner.cleanup()


class Server(Listener):
    def __init__(
        self,
        hook_token: Callable[[str], str | None],
        routes: Mapping[str, Handler],
        body_bytes: Callable[[], int],
        accept: Accept,
        checks: Checks,
    ) -> None:
        """`routes` are the platforms' own. A reload can change the hooks' tokens and the body limit."""
        self._hook_token, self._accept, self._checks = hook_token, accept, checks

        @web.middleware
        async def limit_body(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await handler(request.clone(client_max_size=body_bytes()))

        app = web.Application(middlewares=[limit_body])
        app.add_routes([web.get("/healthz", _alive), web.get("/readyz", self._ready)])
        app.add_routes([web.post("/hooks/{name}", self._hook)])
        app.add_routes(web.post(path, handler) for path, handler in routes.items())
        super().__init__(app)

    async def _ready(self, request: web.Request) -> web.Response:
        checks = await self._checks()
        return web.json_response(checks, status=200 if all(checks.values()) else 503)

    async def _hook(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        # An unknown hook looks like a wrong token, so that names cannot be guessed.
        if not (token := self._hook_token(name)) or not same(bearer(request), token):
            log.warning("Refused a post to a hook from %s: unknown hook or wrong token", request.remote)
            refusal = problem(401, "Send this hook's token as `Authorization: Bearer TOKEN`.")
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        key = _digest(request.headers.get("Idempotency-Key") or token_hex(16)).hex()
        try:
            async with asyncio.timeout(_READ_SECONDS):
                alert = parse_alert(name, f"hook:{name}:{key}", await request.read())
        except web.HTTPRequestEntityTooLarge:
            return problem(413, "The body is over limits.body_mb.")
        except TimeoutError:
            return problem(408, "The body did not arrive in time.")
        except (ValueError, RecursionError, web.RequestPayloadError, ConnectionError) as error:
            return problem(400, f"The body is not JSON: {error}")
        try:
            await self._accept(alert)
        except StoreUnavailable:
            return problem(503, "The database did not confirm this. Send it again later.")
        return web.json_response({"stored": True}, status=202)


def standby_app() -> web.Application:
    """Build a standby's app. It is alive but not ready, so a load balancer sends everything to the leader."""

    async def refuse(request: web.Request) -> web.Response:
        return problem(503, "This process is a standby. Send it again, to the one whose /readyz answers 200.")

    app = web.Application()
    app.add_routes([web.get("/healthz", _alive), web.route("*", "/{path:.*}", refuse)])
    return app


async def _alive(request: web.Request) -> web.Response:
    return web.json_response({"alive": True})


def bearer(request: web.Request) -> str:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return given.strip() if scheme.lower() == "bearer" else ""


def same(given: str, token: str) -> bool:
    return hmac.compare_digest(_digest(given), _digest(token))


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogateescape")).digest()


def problem(status: int, detail: str) -> web.Response:
    body = {"status": status, "title": HTTPStatus(status).phrase, "detail": detail}
    return web.json_response(body, status=status, content_type="application/problem+json")
