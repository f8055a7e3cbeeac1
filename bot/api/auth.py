"""Identifies the caller of a request, by a bearer token or by the console's cookie."""

import hashlib
import time
from collections.abc import Mapping

from aiohttp import web

from bot.api.insiders import Insiders
from hosts.web.host import signed_in
from hosts.web.server import bearer, same
from runtime.protocol import Sender
from runtime.service.console_tokens import SESSION
from runtime.service.runtime import Runtime

COOKIE = "sayso_session"
# After this many failures in a minute from one address, even the right secret is refused. Behind a proxy
# all callers share an address, so the limit on tokens is loose. Neither limit applies to open sessions.
_MOST_FAILURES = {"link": 10, "token": 100}


class Authenticator:
    def __init__(self, runtime: Runtime, tokens: Mapping[str, str], insiders: Insiders) -> None:
        self._runtime, self._sessions, self.tokens = runtime, runtime.console_sessions, tokens
        self._insiders = insiders
        self._minute = 0
        self._failures: dict[tuple[str, str | None], int] = {}

    async def caller(self, request: web.Request) -> Sender:
        """Return the caller. Each request is checked afresh, so a removed person loses access at once."""
        if bearer(request):
            self._check_attempts("token", request)
            named = [person for person, token in self.tokens.items() if same(bearer(request), token)]
            if not named:
                self._failed("token", request)
                raise _unauthorised("That token is not known.")
            sender = await self._insiders.confirm(signed_in(named[0], named[0]), self._runtime.app.access)
            if not self._runtime.app.access.knows(sender):
                raise web.HTTPForbidden(text="That token's person is not a member.")
            return sender
        cookie = request.cookies.get(COOKIE)
        holder = await self._sessions.holder(cookie) if cookie else None
        if not holder:
            raise _unauthorised("Send `Authorization: Bearer TOKEN`, or sign in with a link from !login.")
        if request.method != "GET" and not same(request.headers.get("X-CSRF-Token", ""), csrf_token(request)):
            raise web.HTTPForbidden(text="Send the `csrf` of /v1/me as X-CSRF-Token.")
        via = holder.person or holder.account
        sender = signed_in(self._runtime.app.access.person(holder), holder.name, holder.insider, via)
        sender = await self._insiders.confirm(sender, self._runtime.app.access)
        if not self._runtime.app.access.knows(sender):
            raise _unauthorised("You are no longer a member.")
        return sender

    async def sign_in(self, request: web.Request, link: str, response: web.Response) -> None:
        self._check_attempts("link", request)
        if not (session := await self._sessions.redeem(link, replaces=request.cookies.get(COOKIE, ""))):
            self._failed("link", request)
            raise _unauthorised("That link was already used or has expired. Send !login for a new one.")
        # The config allows plain HTTP only on loopback.
        secure = not self._runtime.app.console_url.startswith("http://")
        seconds = int(SESSION.total_seconds())
        response.set_cookie(COOKIE, session, max_age=seconds, httponly=True, samesite="Strict", secure=secure)

    async def sign_out(self, request: web.Request, response: web.Response) -> None:
        await self._sessions.revoke(request.cookies.get(COOKIE, ""))
        response.del_cookie(COOKIE)

    def _check_attempts(self, kind: str, request: web.Request) -> None:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._failures = minute, {}
        if self._failures.get((kind, request.remote), 0) >= _MOST_FAILURES[kind]:
            raise web.HTTPTooManyRequests(text="Too many failed attempts.", headers={"Retry-After": "60"})

    def _failed(self, kind: str, request: web.Request) -> None:
        self._failures[kind, request.remote] = self._failures.get((kind, request.remote), 0) + 1


def csrf_token(request: web.Request) -> str:
    cookie = request.cookies.get(COOKIE)
    return hashlib.sha256(f"csrf:{cookie}".encode(errors="replace")).hexdigest() if cookie else ""


def _unauthorised(why: str) -> web.HTTPUnauthorized:
    return web.HTTPUnauthorized(text=why, headers={"WWW-Authenticate": "Bearer"})
