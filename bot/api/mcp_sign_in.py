"""The pages that an admin's browser passes through to sign the bot in to an MCP server."""

import html
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from aiohttp import web

from hosts.web.server import problem
from runtime.mcp import sign_ins
from runtime.protocol import StoreUnavailable
from runtime.service.runtime import Runtime

if TYPE_CHECKING:  # The MCP SDK is loaded only once a server is configured.
    from mcp.client.oauth import OAuthError

    from runtime.mcp.bot_account import Account
    from runtime.mcp.servers import Servers

log = logging.getLogger(__name__)

_COOKIE = "sayso_mcp_sign_in"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
# The link's token follows the # and is sent only on a click, so a link preview cannot use it up.
_SCRIPT = """\
const token = location.hash.slice(1), button = document.querySelector("button");
history.replaceState(null, "", location.pathname);
button.onclick = async () => {
  button.disabled = true;
  const answer = await fetch(location.pathname, { method: "POST", body: token })
    .then((response) => response.json())
    .catch(() => ({ detail: "The bot did not answer. Ask it for a new link." }));
  if (answer.url) location.assign(answer.url);
  else document.querySelector("p").textContent = answer.detail;
};
"""
_NO_DATABASE = "The bot's database is not answering. Try again later."


class SignInPages:
    def __init__(self, runtime: Runtime, servers: "Callable[[], Servers | None]") -> None:
        self._runtime, self._sign_ins, self._servers = runtime, runtime.mcp_sign_ins, servers

    def attach(self, app: web.Application) -> None:
        app.router.add_get("/mcp/login.js", _script)
        app.router.add_get("/mcp/{server}/login", self._offer)
        app.router.add_post("/mcp/{server}/login", self._begin)
        app.router.add_get("/mcp/{server}/callback/{issuer}", self._finish, allow_head=False)

    def _account(self, request: web.Request) -> "tuple[str, Account]":
        server, servers = request.match_info["server"], self._servers()
        if not servers or not (account := servers.signed_in_by_link.get(server)):
            raise web.HTTPNotFound
        return server, account

    async def _offer(self, request: web.Request) -> web.Response:
        server, _ = self._account(request)
        text = (
            f"Sign sayso in to {server}. Everyone who may use its tools will act as the account that you "
            "choose. Go on only if you asked the bot for this link yourself."
        )
        return _page(200, text, '<button>Continue</button><script src="/mcp/login.js"></script>')

    async def _begin(self, request: web.Request) -> web.Response:
        server, account = self._account(request)
        from mcp.client.oauth import OAuthError

        token, url = (await request.read()).decode("ascii", "replace"), self._runtime.app.console_url
        try:
            if not (opened := await self._sign_ins.open_link(server, token)):
                return problem(403, f"This link is used up or too old. Send !mcp login {server} for another.")
            attempt, browser = opened
            try:
                page = await account.begin(f"{url}/mcp/{server}/callback/{{issuer_hash}}", browser)
            except OAuthError as error:
                return problem(502, await self._failed(account, attempt, error))
        except StoreUnavailable:
            return problem(503, _NO_DATABASE)
        response = web.json_response({"url": page}, headers=_HEADERS)
        response.set_cookie(
            _COOKIE,
            browser,
            max_age=int(sign_ins.LIFETIMES["browser"].total_seconds()),
            path=f"/mcp/{server}/",
            secure=url.startswith("https:"),
            httponly=True,
            samesite="Lax",  # The callback is a navigation from another site.
        )
        return response

    async def _finish(self, request: web.Request) -> web.Response:
        server, account = self._account(request)
        from mcp.client.oauth import OAuthError

        browser = request.cookies.get(_COOKIE, "").encode("ascii", "replace").decode()
        try:
            attempt = await self._sign_ins.of_browser(server, browser, spend=False)
            if not attempt:
                again = f"Send !mcp login {server} for a new link, and stay in one browser."
                return _page(403, f"This browser has no sign-in under way. {again}")
            try:
                await account.finish(self._runtime.app.console_url + request.raw_path, browser, attempt)
            except OAuthError as error:
                return _page(400, await self._failed(account, attempt, error))
            if servers := self._servers():
                servers.reconnect(server)
            await self._sign_ins.of_browser(server, browser, spend=True)
        except StoreUnavailable:
            return _page(503, _NO_DATABASE)
        return _page(200, f"sayso is signed in to {server}. You can close this page.")

    async def _failed(self, account: "Account", attempt: sign_ins.Attempt, error: "OAuthError") -> str:
        log.warning("MCP server %s: a sign-in failed (%s)", attempt.server, error.reason)
        await self._sign_ins.record_failure(attempt, error.reason)
        why = "access was denied" if error.reason == "access_denied" else account.explain(error)
        return f"The sign-in failed: {why}. Send !mcp login {attempt.server} to try again."


async def _script(request: web.Request) -> web.Response:
    return web.Response(text=_SCRIPT, content_type="text/javascript", headers=_HEADERS)


def _page(status: int, text: str, markup: str = "") -> web.Response:
    head = '<meta name="viewport" content="width=device-width"><title>sayso</title>'
    body = f'<!doctype html><html lang="en">{head}<p>{html.escape(text)}</p>{markup}</html>'
    return web.Response(status=status, text=body, content_type="text/html", headers=_HEADERS)
