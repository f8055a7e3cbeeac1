"""One session with one server: what became of each request, and whose question is whose."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx2
from mcp import ClientSession, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

from runtime.settings import McpSettings
from runtime.tools.mcp import stdio
from runtime.tools.mcp.call import Call
from runtime.tools.piped import Chatter

log = logging.getLogger(__name__)

PING_TIME = 5.0
_HEARTBEAT = 30.0
_DRAIN = 2.0  # seconds for calls in flight to hear their own fate before we hang up
_MOST_STRAYS = 20  # over HTTP, each may hold a socket
_MOST_PAGES = 100


class Failed(Exception):
    """The server said no. The text is a clause, and is not masked."""


class NotRun(Failed):
    """It is certain that the request did not run, and a new connection may do better."""


class Lost(Failed):
    """The request may have run."""


@dataclass
class _Request:
    call: Call | None = None
    status: int = 0  # of its POST


# The SDK posts a request, and handles whatever arrives in its response stream, in the sender's context.
_request: ContextVar[_Request | None] = ContextVar("mcp_request", default=None)


async def _note_status(response: httpx2.Response) -> None:
    request = _request.get()
    if request and not request.status and response.request.method == "POST" and not response.is_redirect:
        request.status = response.status_code


async def _hurry_goodbye(request: httpx2.Request) -> None:
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(1).as_dict()


class Connection:
    def __init__(self, name: str, settings: McpSettings) -> None:
        self._name, self._settings = name, settings
        self._calls: set[Call] = set()
        self._strays = 0  # calls that we gave up on, which the server may still be running
        self._asks_blindly = False  # it has asked a question without saying for which call
        self._stale = self._doubted = False
        self._news = asyncio.Event()
        self.ended = ""  # why it takes no more calls

    @asynccontextmanager
    async def open(self, home: Path, environ: Mapping[str, str], chatter: Chatter) -> AsyncIterator[None]:
        settings = self._settings
        async with AsyncExitStack() as stack:
            streams: tuple[Any, Any]
            if settings.command:
                own = {name: value.get_secret_value() for name, value in settings.env.items()}
                env = stdio.environment(environ, own)
                child = stdio.spawn(settings.command, home, env, chatter, self._end)
                streams = await stack.enter_async_context(child)
            else:
                http = httpx2.AsyncClient(
                    headers={name: value.get_secret_value() for name, value in settings.headers.items()},
                    timeout=httpx2.Timeout(None, connect=10),
                    limits=httpx2.Limits(max_connections=None),
                    event_hooks={"request": [_hurry_goodbye], "response": [_note_status]},
                )
                transport = streamable_http_client(
                    settings.url or "",
                    http_client=await stack.enter_async_context(http),
                    max_sse_event_size=stdio.LONGEST_MESSAGE,
                    keep_open_on_network_error=True,
                )
                streams = await stack.enter_async_context(transport)
            self._wire: JSONRPCDispatcher[Any] = JSONRPCDispatcher(*streams)
            self._session = ClientSession(
                dispatcher=self._wire,
                client_info=types.Implementation(name="sayso", version=version("sayso")),
                elicitation_callback=self._elicit,
                elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
                message_handler=self._hear,
            )
            await stack.enter_async_context(self._session)
            yield

    async def greet(self) -> None:
        async with self._sending():
            await self._session.initialize()

    async def list_tools(self) -> list[Any]:
        """Unchecked, because the SDK would refuse the whole list for one bad tool."""
        self._stale = False
        tools: list[Any] = []
        params: dict[str, Any] = {}
        for _ in range(_MOST_PAGES):
            page = await self._send("tools/list", params)
            if not isinstance(page.get("tools"), list):
                raise Failed("its answer to tools/list holds no list of tools")
            tools += page["tools"]
            if not page.get("nextCursor"):
                return tools
            params = {"cursor": page["nextCursor"]}
        raise Failed(f"its list of tools is over {_MOST_PAGES} pages long")

    async def until_tools_change(self) -> None:
        """Watches over the connection meanwhile. Raises `Failed` once it is of no more use."""
        while not self.ended:
            if self._stale:
                return
            if self._doubted:
                self._doubted = False
                await self._ping()
                continue
            self._news.clear()
            try:
                async with asyncio.timeout(None if self._settings.command else _HEARTBEAT):
                    await self._news.wait()
            except TimeoutError:
                self._doubted = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN):
                while self._calls:
                    self._news.clear()
                    await self._news.wait()
        raise Failed(self.ended)

    async def call(self, tool: str, args: Mapping[str, Any], call: Call) -> dict[str, Any]:
        """Cancelling this sends the protocol's cancellation."""
        self._calls.add(call)
        call.sent = True
        try:
            return await self._send("tools/call", {"name": tool, "arguments": dict(args)}, call)
        except NotRun as error:
            call.sent = False
            self._end(str(error))
            raise
        except (Lost, asyncio.CancelledError):
            self._strays += 1
            self._doubted = True
            raise
        finally:
            self._calls.remove(call)
            if not self._calls and self._strays >= (1 if self._asks_blindly else _MOST_STRAYS):
                self._end("it is being reconnected, to be rid of calls that never ended")
            self._news.set()

    async def _send(self, method: str, params: Mapping[str, Any], call: Call | None = None) -> dict[str, Any]:
        options: CallOptions = {"on_progress": call.progress} if call else {}
        async with self._sending(call):
            return await self._wire.send_raw_request(method, params, options)

    @asynccontextmanager
    async def _sending(self, call: Call | None = None) -> AsyncIterator[None]:
        request = _Request(call)
        token = _request.set(request)
        try:
            yield
        except MCPError as error:
            # Many servers answer 400, not 404, to a session that they do not know.
            if call and request.status == 400 and not await self._ping():
                raise NotRun(self.ended) from None
            raise self._explain(error, request.status) from None
        finally:
            _request.reset(token)

    def _explain(self, error: MCPError, status: int) -> Failed:
        cause = error.__cause__
        if self.ended and error.error == stdio.UNREAD:
            return NotRun(self.ended)
        if isinstance(error, SessionNotFoundError):
            return NotRun("it no longer knows our session")
        # With a status, this is a failure to resume the stream of a request that did arrive.
        if not status and isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            return NotRun(f"it cannot be reached: {str(cause) or 'timed out'}")
        if isinstance(error, ConnectionClosedError):
            return Lost(self.ended or "the connection was lost")
        if status >= 400:
            # A gateway's 5xx says nothing of what the server behind it did.
            fix = "; check its headers" if status in (401, 403) else ""
            return (Lost if status >= 500 else Failed)(f"it answered HTTP {status} ({error.message}){fix}")
        # The HTTP transport reports a response that it cannot read under these codes.
        if status and error.code in (types.CONNECTION_CLOSED, types.PARSE_ERROR, types.INVALID_REQUEST):
            return Lost(f"it gave no usable answer: {error.message}")
        return Failed(f"it answered with error {error.code}: {error.message}")

    async def _ping(self) -> bool:
        """False if the server turned us away. One that is busy with a call may be slow."""
        request = _Request()
        token = _request.set(request)
        try:
            async with asyncio.timeout(PING_TIME):
                await self._wire.send_raw_request("ping", None)
        except TimeoutError:
            if self._calls:
                self._doubted = True
            else:
                self._end("it has stopped answering")
        except MCPError as error:
            refused = request.status in (400, 404) and error.code != types.METHOD_NOT_FOUND
            failure = self._explain(error, request.status)
            # A passing fault is no reason to cut off calls that are still going.
            if refused or isinstance(failure, NotRun) or (isinstance(failure, Lost) and not self._calls):
                self._end(str(failure))
                return False
        finally:
            _request.reset(token)
        return True

    def _end(self, why: str) -> None:
        self.ended = self.ended or why
        self._news.set()

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._stale = True
            self._news.set()

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        request = _request.get()
        call = request.call if request else None
        if not call:
            self._asks_blindly = True
            if len(self._calls) == 1 and not self._strays:
                (call,) = self._calls
            else:
                for other in self._calls:
                    other.missed_question = True
        if call and call in self._calls and isinstance(params, types.ElicitRequestFormParams):
            return await call.elicit(params.message, params.requested_schema)
        log.warning("MCP server %s asked a question that fits no one call, so it was declined", self._name)
        return types.ElicitResult(action="decline")
