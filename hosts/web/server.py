"""The HTTP server: health checks, alert hooks and the platforms' HTTP transports."""

import asyncio
import hashlib
import hmac
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from hosts.contract import Accept
from hosts.web.alerts import proof
from hosts.web.alerts.parse import Hook, parse_alert
from runtime.protocol import StartupError, StoreUnavailable
from runtime.util.large_work import off_loop

log = logging.getLogger(__name__)

_READ_SECONDS = 30
_SMALL_BYTES = 20_000  # A larger alert is parsed off the event loop.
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
        hook_named: Callable[[str], Hook | None],
        routes: Mapping[str, Handler],
        body_bytes: Callable[[], int],
        accept: Accept,
        checks: Checks,
    ) -> None:
        """`routes` are the platforms' own. A reload can change the hooks and the body limit."""
        self._hook_named, self._accept, self._checks = hook_named, accept, checks

        @web.middleware
        async def limit_body(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await handler(request.clone(client_max_size=body_bytes()))

        app = web.Application(middlewares=[limit_body])
        app.add_routes([web.get("/healthz", _alive), web.get("/readyz", self._ready)])
        app.add_routes([web.post("/hooks/{name}", self._hook)])
        app.add_routes(web.post(path, handler) for path, handler in routes.items())
        super().__init__(app)

    async def _ready(self, request: web.Request) -> web.Response:
        """Only the database decides, because traffic that is turned away here has nowhere better to go."""
        checks = await self._checks()
        ready = all(checks.values()) if "all" in request.query else checks["database"]
        return web.json_response(checks, status=200 if ready else 503)

    async def _hook(self, request: web.Request) -> web.Response:
        # An unknown hook is refused just like a wrong token or signature, so names cannot be guessed.
        hook, headers = self._hook_named(request.match_info["name"]) or Hook(""), request.headers
        has_token = bool(hook.token) and same(bearer(request) or proof.basic_password(headers), hook.token)
        if not (has_token or proof.is_signed(headers)):
            return _challenge(request)
        try:
            async with asyncio.timeout(_READ_SECONDS):
                body = await request.read()
            if not (has_token or (hook.secret and proof.signature_matches(hook.secret, headers, body))):
                return _challenge(request)
            parse = partial(parse_alert, hook, headers, body)
            alert = await off_loop(parse, if_large=len(body) > _SMALL_BYTES)
        except web.HTTPRequestEntityTooLarge:
            return problem(413, "The body is over limits.body_mb.")
        except TimeoutError:
            return problem(408, "The body did not arrive in time.")
        except (ValueError, web.RequestPayloadError, ConnectionError) as error:
            return problem(400, str(error))
        try:
            await self._accept(alert)
        except StoreUnavailable:
            return problem(503, "The database did not confirm this. Send it again later.")
        return web.json_response({"stored": True}, status=202)


def _challenge(request: web.Request) -> web.Response:
    """Refuse a post to a hook. Some senders, such as SNS, send their password only after this answer."""
    if "Authorization" in request.headers or proof.is_signed(request.headers):
        log.warning(
            "Refused a post to a hook from %s: unknown hook, wrong token or signature", request.remote
        )
    else:
        log.info("Asked a post to a hook from %s for its token", request.remote)
    how = "as `Authorization: Bearer TOKEN` or as the HTTP Basic password"
    refusal = problem(401, f"Send this hook's token {how}. If it has a secret, sign the body with that.")
    refusal.headers["WWW-Authenticate"] = 'Basic realm="sayso"'
    return refusal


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
