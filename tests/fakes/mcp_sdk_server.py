"""An MCP server built with the official SDK, which speaks both kinds of revision.

Run this file for stdio, or use `SdkServer` for HTTP in the test's event loop.
"""

import asyncio
import json
import socket
from contextlib import nullcontext
from typing import Annotated

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse, Response


class Reason(BaseModel):
    reason: str


def ask_why() -> Elicit[Reason]:
    return Elicit("Why close it?", Reason)


def build(ran, **options):
    server = MCPServer("tickets", log_level="CRITICAL", **options)

    @server.tool()
    def revision(ctx: Context) -> str:
        return ctx.request_context.protocol_version

    @server.tool()
    def whoami() -> str:
        ran.append("whoami")
        return f"acting as {get_access_token().subject} with {get_access_token().token}"

    @server.tool()
    def close(ticket: int, why: Annotated[Reason, Resolve(ask_why)]) -> str:
        ran.append("close")
        return f"closed {ticket}: {why.reason}"

    @server.tool()
    def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return region

    @server.tool()
    async def slow(ctx: Context) -> str:
        ran.append("slow")
        await ctx.report_progress(1, 2, "halfway")
        try:
            await asyncio.sleep(60)
        finally:
            ran.append("slow ended")
        return "late"

    @server.tool()
    async def grow(ctx: Context) -> str:
        server.add_tool(lambda: "new", name="grown")
        await ctx.notify_tools_changed()
        return "grew"

    return server


class SdkServer:
    def __init__(self, authorization=None, only=None):
        """`only` is "modern" or "handshake", for a server that refuses the other kind of revision."""
        self._authorization, self.only, self.ran = authorization, only, []
        self.lacks_scope = ""  # if set, every call is refused for want of this scope
        self.can_list, self.refused_lists = True, 0

    async def verify_token(self, token):
        if grant := self._authorization.grant_of(token):
            return AccessToken(
                token=token,
                client_id=grant.client,
                scopes=grant.scopes,
                subject=grant.user,
                resource=self.url,
            )
        return None

    async def __aenter__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.url, options = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", {}
        if self._authorization:
            self._authorization.resource = self.url
            auth = AuthSettings(
                issuer_url=self._authorization.url,
                resource_server_url=self.url,
                required_scopes=["tickets"],
                validate_token_resource=True,
            )
            options = {"auth": auth, "token_verifier": self}
        self._app = build(self.ran, **options).streamable_http_app()
        config = uvicorn.Config(self._gate, interface="asgi3", log_config=None, timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._server.capture_signals = nullcontext
        self._serving = asyncio.create_task(self._server.serve([listener]))
        return self

    async def __aexit__(self, *error):
        self._server.should_exit = True
        self.break_streams()
        await self._serving

    def break_streams(self):
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()

    async def _gate(self, scope, receive, send):
        app, headers = self._app, dict(scope.get("headers", ()))
        if scope.get("method") == "POST":
            modern = headers.get(b"mcp-protocol-version") == b"2026-07-28"
            if self.only == ("handshake" if modern else "modern"):
                error = {"code": -32600, "message": "Unsupported protocol version"}
                app = JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)
            elif not self.can_list and headers.get(b"mcp-method") == b"tools/list":
                self.refused_lists += 1
                app = Response(status_code=503)
            elif self.lacks_scope and headers.get(b"mcp-method") == b"tools/call":
                challenge = f'Bearer error="insufficient_scope", scope={json.dumps(self.lacks_scope)}'
                app = Response(status_code=403, headers={"WWW-Authenticate": challenge})
        await app(scope, receive, send)


if __name__ == "__main__":
    build([]).run()
