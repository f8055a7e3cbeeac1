"""Runs one session with a server. It tracks each request's outcome, and matches questions to calls."""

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
from mcp import ClientSession, ConnectionClosedError, MCPError, SessionNotFoundError, types
from mcp.client.oauth import AuthorizationRequiredError, Challenge, OAuthError
from mcp.client.streamable_http import streamable_http_client
from pydantic import ValidationError

from runtime.mcp import session, stdio
from runtime.mcp.bot_account import Account
from runtime.mcp.call import Call
from runtime.settings import McpSettings
from runtime.tools.process.piped import OutputLog
from runtime.util.tasks import cancel

log = logging.getLogger(__name__)

PING_TIME = 5.0
_HEARTBEAT = 30.0
_DRAIN = 2.0  # Calls in flight get this many seconds to receive their answers before we disconnect.
_MOST_ABANDONED = 20  # Over HTTP, each abandoned call may keep a socket open.
_MOST_PAGES = 100
_MOST_ROUNDS = 20  # A server may answer one call with a request for input this many times.
_ROUND_WAIT = 0.25  # Wait this many seconds before a round for which the server asked nothing.
_TURNED_AWAY = (401, 403)


class Failed(Exception):
    """The request failed. The text is a clause, and is not masked."""


class NotRun(Failed):
    """It is certain that the request did not run, and a new connection may do better."""


class Unauthorized(Failed):
    """OAuth failed, so the request was not sent or was turned away."""


class Lost(Failed):
    """The request may have run."""


@dataclass
class _Request:
    call: Call | None = None
    status: int = 0  # This is the HTTP status of the request's POST.
    challenge: Challenge | None = None


# The SDK posts a request, and handles whatever arrives in its response stream, in the sender's context.
_request: ContextVar[_Request | None] = ContextVar("mcp_request", default=None)


async def _limit_disconnect_time(request: httpx2.Request) -> None:
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(1).as_dict()


class Connection:
    def __init__(self, name: str, settings: McpSettings, account: Account | None) -> None:
        self._name, self._settings, self._account = name, settings, account
        self._calls: set[Call] = set()
        self._abandoned = 0  # We gave up on this many calls, which the server may still be running.
        self._asks_blindly = False  # The server has asked a question without naming its call.
        self._stale = self._needs_ping = self._retired = False
        self.exited_at_probe = False
        self._news = asyncio.Event()
        self.ended = ""  # This says why the connection takes no more calls.

    @asynccontextmanager
    async def open(self, home: Path, environ: Mapping[str, str], chatter: OutputLog) -> AsyncIterator[None]:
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
                    auth=self._account.auth if self._account else None,
                    timeout=httpx2.Timeout(None, connect=10),
                    limits=httpx2.Limits(max_connections=None),
                    event_hooks={"request": [_limit_disconnect_time], "response": [self._note_status]},
                )
                transport = streamable_http_client(
                    settings.url or "",
                    http_client=await stack.enter_async_context(http),
                    max_sse_event_size=stdio.LONGEST_MESSAGE,
                    keep_open_on_network_error=True,
                )
                streams = await stack.enter_async_context(transport)
            self._session = ClientSession(
                *streams,
                middleware=[session.keep_answer],
                validate_tool_results=False,
                client_info=types.Implementation(name="sayso", version=version("sayso")),
                elicitation_callback=self._elicit,
                elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
                message_handler=self._hear,
            )
            await stack.enter_async_context(self._session)
            self._stack = stack
            yield

    async def greet(self, *, probe: bool) -> None:
        """With `probe`, asks for revision 2026-07-28 before it tries the older handshake."""
        if probe:
            async with self._sending():
                await session.discover(self._session)
            if self.ended:
                self.exited_at_probe = bool(self._settings.command)
                raise Failed(self.ended)
        if not self._session.discover_result:
            async with self._sending():
                await session.shake_hands(self._session)
        watching = asyncio.create_task(session.watch_tools(self._session, self._tools_changed))
        self._stack.push_async_callback(cancel, watching)

    def retire(self) -> None:
        self._retired = True
        if not self._calls:
            self._end("it is being reconnected")

    async def list_tools(self) -> list[Any]:
        """Return the tools unchecked, because the SDK would refuse the whole list for one bad tool."""
        self._stale = False
        tools: list[Any] = []
        cursor = None
        for _ in range(_MOST_PAGES):
            async with self._sending():
                page = await session.list_page(self._session, cursor)
            if not isinstance(page.get("tools"), list):
                raise Failed("its answer to tools/list holds no list of tools")
            tools += page["tools"]
            if not page.get("nextCursor"):
                return tools
            cursor = page["nextCursor"]
        raise Failed(f"its list of tools is over {_MOST_PAGES} pages long")

    async def until_tools_change(self) -> None:
        """Wait for the tools to change, and check the connection meanwhile. Raises `Failed` if it ends."""
        while not self.ended:
            if self._stale:
                return
            if self._needs_ping:
                self._needs_ping = False
                await self._ping()
                continue
            self._news.clear()
            try:
                async with asyncio.timeout(None if self._settings.command else _HEARTBEAT):
                    await self._news.wait()
            except TimeoutError:
                self._needs_ping = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN):
                await self.finish_calls(self.ended)
        raise Failed(self.ended)

    async def finish_calls(self, why: str) -> None:
        """Takes no more calls, and waits for those in flight."""
        self._end(why)
        while self._calls:
            self._news.clear()
            await self._news.wait()

    async def call(self, tool: str, args: Mapping[str, Any], call: Call) -> dict[str, Any]:
        """Cancelling this sends the protocol's cancellation."""
        self._calls.add(call)
        call.sent = True
        try:
            return await self._rounds(tool, args, call)
        except Unauthorized:
            call.sent, self._needs_ping = False, True
            raise
        except NotRun as error:
            call.sent = False
            self._end(str(error))
            raise
        except (Lost, asyncio.CancelledError):
            self._abandoned += 1
            self._needs_ping = True
            raise
        finally:
            self._calls.remove(call)
            if not self._calls and self._abandoned >= (1 if self._asks_blindly else _MOST_ABANDONED):
                self._end("it is being reconnected, to be rid of calls that never ended")
            if self._retired:
                self.retire()
            self._news.set()

    async def _rounds(self, tool: str, args: Mapping[str, Any], call: Call) -> dict[str, Any]:
        """On 2026-07-28 a server asks a question by ending the request, which we repeat with the answer.

        Nothing else makes us repeat it, although that revision tells clients to after a broken stream.
        """
        answers, state = None, None
        for number in range(_MOST_ROUNDS):
            try:
                async with self._sending(call):
                    result = await session.call_tool(self._session, tool, args, call, answers, state)
            except (NotRun, Unauthorized) as error:
                if number:  # The server may have done part of the work in an earlier round.
                    raise Lost(str(error)) from None
                raise
            if result.get("resultType", "complete") == "complete" or not self._session.discover_result:
                return result
            answers, state = await self._input_for(result, call)
        raise Lost(f"it still asked for input after {_MOST_ROUNDS} rounds")

    async def _input_for(
        self, result: Mapping[str, Any], call: Call
    ) -> tuple[types.InputResponses | None, str | None]:
        try:
            wanted = types.InputRequiredResult.model_validate(result)
        except ValidationError:
            raise Lost("it gave neither a result nor a question that can be read") from None
        answers: types.InputResponses = {}
        for name, request in (wanted.input_requests or {}).items():
            if not isinstance(request, types.ElicitRequest):
                raise Failed(f"it asked for {request.method}, which sayso does not offer")
            if isinstance(form := request.params, types.ElicitRequestFormParams):
                answers[name] = await call.elicit(form.message, form.requested_schema)
            else:
                answers[name] = types.ElicitResult(action="decline")
        if not answers:
            await asyncio.sleep(_ROUND_WAIT)
        return answers or None, wanted.request_state

    async def _note_status(self, response: httpx2.Response) -> None:
        request = _request.get()
        if not request or response.request.method != "POST" or response.is_redirect:
            return
        # The SDK repeats a request that was turned away, once it has a new token.
        if not request.status or request.status in _TURNED_AWAY:
            request.status = response.status_code
            request.challenge = Challenge.from_response(response, self._settings.url or "")
            if self._account and request.challenge:
                self._account.challenge = request.challenge

    @asynccontextmanager
    async def _sending(self, call: Call | None = None) -> AsyncIterator[None]:
        request = _Request(call)
        token = _request.set(request)
        try:
            yield
        except MCPError as error:
            # Many servers answer 400, not 404, to a session that they do not know.
            if call and request.status == 400:
                if self._session.discover_result:  # This revision has no sessions, so check the server.
                    self._needs_ping = True
                elif not await self._ping():
                    raise NotRun(self.ended) from None
            raise self._explain(error, request) from None
        except OAuthError as error:
            assert self._account
            arrived = request.status and request.status not in _TURNED_AWAY
            raise (Lost if arrived else Unauthorized)(self._account.explain(error)) from None
        finally:
            _request.reset(token)

    def _explain(self, error: MCPError, request: _Request) -> Failed:
        cause, status = error.__cause__, request.status
        if self.ended and error.error == stdio.UNREAD:
            return NotRun(self.ended)
        if isinstance(error, SessionNotFoundError):
            return NotRun("it no longer knows our session")
        # With a status, this is a failure to resume the stream of a request that did arrive.
        if not status and isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            return NotRun(f"it cannot be reached: {str(cause) or 'timed out'}")
        if isinstance(error, ConnectionClosedError):
            return Lost(self.ended or "the connection was lost")
        if status == 401 and request.challenge and (advice := self._how_to_get_in(request.challenge)):
            return Failed(advice)
        if status >= 400:
            # A gateway's 5xx says nothing of what the server behind it did.
            fix = "; check its headers" if status in _TURNED_AWAY and not self._account else ""
            return (Lost if status >= 500 else Failed)(f"it answered HTTP {status} ({error.message}){fix}")
        # The HTTP transport reports a response that it cannot read under these codes.
        if status and error.code in (types.CONNECTION_CLOSED, types.PARSE_ERROR, types.INVALID_REQUEST):
            return Lost(f"it gave no usable answer: {error.message}")
        return Failed(f"it answered with error {error.code}: {error.message}")

    def _how_to_get_in(self, challenge: Challenge) -> str:
        name = self._name
        steps = f"[mcp.{name}.oauth] to the config, restart, and have an admin send !mcp login {name}"
        has_token = any(header.lower() == "authorization" for header in self._settings.headers)
        if challenge.resource_metadata_url and has_token:
            return f"it refused its Authorization header (HTTP 401). Correct that, or remove it, add {steps}"
        if challenge.resource_metadata_url:
            return f"it wants OAuth (HTTP 401), and none is set up. Add {steps}"
        return "" if has_token else f"it answered HTTP 401. Give it a token in headers, or add {steps}"

    async def examine(self) -> str:
        """Ping the server, and return what is wrong. Unlike `_ping`, this never ends the connection."""
        try:
            async with asyncio.timeout(PING_TIME), self._sending():
                try:
                    await session.ping(self._session)
                except MCPError as error:
                    if error.code != types.METHOD_NOT_FOUND:
                        raise
        except TimeoutError:
            return f"it did not answer in {PING_TIME:g} s" + ", while a call is running" * bool(self._calls)
        except Failed as error:
            return str(error)
        return ""

    async def _ping(self) -> bool:
        """Return False if the server refused the ping. A slow answer is tolerated while a call runs."""
        request = _Request()
        token = _request.set(request)
        try:
            async with asyncio.timeout(PING_TIME):
                await session.ping(self._session)
        except TimeoutError:
            if self._calls:
                self._needs_ping = True
            else:
                self._end("it has stopped answering")
        except OAuthError as error:
            if self._account and isinstance(error, AuthorizationRequiredError) and not self._calls:
                self._end(self._account.explain(error))
                return False
        except MCPError as error:
            has_no_ping = error.code == types.METHOD_NOT_FOUND and not self._session.discover_result
            refused = request.status in (400, 404) and not has_no_ping
            failure = self._explain(error, request)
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
            self._tools_changed()

    def _tools_changed(self) -> None:
        self._stale = True
        self._news.set()

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        request = _request.get()
        call = request.call if request else None
        if not call:
            self._asks_blindly = True
            if len(self._calls) == 1 and not self._abandoned:
                (call,) = self._calls
            else:
                for other in self._calls:
                    other.missed_question = True
        if call and call in self._calls and isinstance(params, types.ElicitRequestFormParams):
            return await call.elicit(params.message, params.requested_schema)
        log.warning("MCP server %s asked a question that fits no one call, so it was declined", self._name)
        return types.ElicitResult(action="decline")
