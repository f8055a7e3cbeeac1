"""Drives the SDK's session on either kind of protocol revision, and returns the server's raw answers.

Revision 2026-07-28 has no handshake and no ping, and tells of changes only on a stream that we open.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from mcp import ClientSession, ConnectionClosedError, MCPError, types
from mcp.client import MCPMessage, SendNext
from mcp.client.oauth import OAuthError
from mcp.client.subscriptions import SubscriptionLost, listen
from pydantic import ValidationError

from runtime.mcp.call import Call
from runtime.util.backoff import Backoff

PROBE_TIME = 3.0  # Some older servers never answer a request that they do not know.
_LISTEN_AGAIN, _LISTEN_AGAIN_AT_MOST = 1.0, 60.0

_answer: ContextVar[dict[str, Any]] = ContextVar("mcp_answer")


async def keep_answer(message: MCPMessage[ClientSession], call_next: SendNext) -> dict[str, Any]:
    """Middleware that sets an answer aside, since the SDK would refuse all of it for one bad part."""
    answer = await call_next(message)
    if message.method not in ("tools/list", "tools/call"):
        return answer
    _answer.set(answer)
    if message.method == "tools/call":
        return {"resultType": "complete", "content": []}
    # On 2026-07-28 the SDK learns from the schemas which arguments it must repeat as HTTP headers.
    listed = answer.get("tools")
    tools = [_outline(tool) for tool in listed if _is_named(tool)] if isinstance(listed, list) else []
    more = {"nextCursor": "more"} if answer.get("nextCursor") else {}
    return {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "tools": tools, **more}


def _is_named(tool: Any) -> bool:
    return isinstance(tool, dict) and isinstance(tool.get("name"), str)


def _outline(tool: Mapping[str, Any]) -> dict[str, Any]:
    schema = tool.get("inputSchema")
    given = schema.get("properties") if isinstance(schema, dict) else None
    fields = {k: v for k, v in given.items() if isinstance(v, dict)} if isinstance(given, dict) else {}
    return {"name": tool["name"], "inputSchema": {"type": "object", "properties": fields}}


async def discover(session: ClientSession) -> bool:
    """Whether the server turned out to speak 2026-07-28."""
    try:
        async with asyncio.timeout(PROBE_TIME):
            await session.discover()
    except ConnectionClosedError as error:
        if error.__cause__:  # A network fault says nothing about the server's revision.
            raise
    except (MCPError, TimeoutError, ValidationError, RuntimeError):  # RuntimeError: no common revision.
        pass
    return session.discover_result is not None


async def shake_hands(session: ClientSession) -> None:
    try:
        await session.initialize()
    except ConnectionClosedError:
        raise
    except MCPError:
        # It may speak only 2026-07-28, or have started too slowly to answer the probe in time.
        if not await discover(session):
            raise


async def ping(session: ClientSession) -> None:
    if session.discover_result and session.protocol_version:
        await session.send_discover(session.protocol_version)
    else:
        with suppress(ValidationError):  # Any answer shows that the server is alive.
            await session.send_ping()


async def list_page(session: ClientSession, cursor: object) -> dict[str, Any]:
    params = types.PaginatedRequestParams(cursor=str(cursor)) if cursor else None
    kept = {tool.name for tool in (await session.list_tools(params=params)).tools}
    page = _answer.get()
    if isinstance(page.get("tools"), list):
        # The SDK drops, and logs, a tool whose header annotations break the rules.
        page["tools"] = [tool for tool in page["tools"] if not _is_named(tool) or tool["name"] in kept]
    return page


async def call_tool(
    session: ClientSession,
    tool: str,
    args: Mapping[str, Any],
    call: Call,
    answers: types.InputResponses | None,
    state: str | None,
) -> dict[str, Any]:
    await session.call_tool(
        tool, dict(args), progress_callback=call.progress, input_responses=answers, request_state=state
    )
    return _answer.get()


async def watch_tools(session: ClientSession, changed: Callable[[], None]) -> None:
    """Runs until it is cancelled, if the server announces changes on a stream."""
    tools = session.discover_result and session.discover_result.capabilities.tools
    backoff = Backoff(_LISTEN_AGAIN, _LISTEN_AGAIN_AT_MOST)
    while tools and tools.list_changed:
        with suppress(MCPError, OAuthError, SubscriptionLost):
            async with listen(session, tools_list_changed=True) as changes:
                changed()  # The tools may have changed while we were not listening.
                async for _ in changes:
                    backoff.reset()
                    changed()
        await asyncio.sleep(backoff.next())
