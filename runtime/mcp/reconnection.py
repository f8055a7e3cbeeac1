"""Keeps one server connected, and keeps its list of tools up to date."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from runtime.mcp.bot_account import Account
from runtime.mcp.call import Call
from runtime.mcp.connection import Connection, Failed, NotRun
from runtime.mcp.schemas import Unusable
from runtime.mcp.text import brief
from runtime.mcp.tool import McpTool
from runtime.secrets import Secrets
from runtime.settings import McpSettings
from runtime.tools.contract import Args
from runtime.tools.process.piped import OutputLog
from runtime.util.backoff import Backoff

log = logging.getLogger(__name__)

START_TIME = 60.0  # It is long because npx and uvx may first have to download the server.
FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0
_CALL_WAIT = 15.0  # A call waits this many seconds for a connection.
_GREETING = "server/discover or initialize"
_RELIST_WAIT = 0.1  # Some servers announce each new tool separately.


class Link:
    def __init__(
        self, name: str, settings: McpSettings, secrets: Secrets, changed: Callable[[], None]
    ) -> None:
        self._name, self._settings, self._secrets, self.changed = name, settings, secrets, changed
        self._connection: Connection | None = None
        self._listed: list[Any] = []
        self._wanted = asyncio.Event()  # A waiting call sets this, which ends the backoff.
        self._attempt = asyncio.Event()  # This is set and replaced when an attempt ends.
        self._latest: Connection | None = None  # It may still be connecting.
        self._at_once = False  # If true, the next attempt starts without a backoff.
        self._probe_kills = False  # The last process exited when it was asked for revision 2026-07-28.
        self.tools: Mapping[str, McpTool] = {}
        self.health = f"it has not answered {_GREETING} yet"
        self.tried = False
        self._in_use = True  # A reload that removes or replaces the server clears this.

    async def keep(self, home: Path, environ: Mapping[str, str], account: Account | None) -> None:
        chatter = OutputLog(f"MCP server {self._name}", self._secrets)
        backoff = Backoff(FIRST_WAIT, LONGEST_WAIT, jitter=True)
        while self._in_use:
            connection, began = Connection(self._name, self._settings, account), time.monotonic()
            self._latest, self._at_once = connection, False
            try:
                async with connection.open(home, environ, chatter):
                    try:
                        await self._serve(connection)
                    except Exception as error:
                        self._down(connection, error)  # Report it now, since closing takes a moment.
            except Exception as error:
                self._down(connection, error)
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError  # An error during clean-up replaced the cancellation.
            if self._at_once:
                continue
            if self._connection is connection and time.monotonic() - began > LONGEST_WAIT:
                backoff.reset()
            with suppress(TimeoutError):
                async with asyncio.timeout(backoff.next()):
                    await self._wanted.wait()

    async def ping(self) -> str:
        if not self._connection or self._connection.ended:
            return self._connection.ended if self._connection and self.health == "ok" else self.health
        return " ".join(brief(await self._connection.examine(), self._secrets, 600).split())

    def reconnect(self) -> None:
        """Reconnect as soon as no call is in flight."""
        self._at_once = True
        self._wanted.set()
        if self._latest:
            self._latest.retire()

    def disconnect(self) -> None:
        """Make `keep` return as soon as no call is in flight."""
        self._in_use = False
        self.reconnect()

    async def _serve(self, connection: Connection) -> None:
        step = _GREETING
        try:
            async with asyncio.timeout(START_TIME):
                await connection.greet(probe=not (self._settings.prefer_handshake or self._probe_kills))
                step = "tools/list"
                if not self.tried:
                    self.health = "it has not answered tools/list yet"
                await self._adopt(await connection.list_tools())
        except TimeoutError:
            raise Failed(f"it did not answer {step} in {START_TIME:g} s") from None
        log.info("MCP server %s is connected, with %d tools", self._name, len(self.tools))
        self._connection, self.health = connection, "ok"
        self._attempted()
        while True:
            await connection.until_tools_change()
            await asyncio.sleep(_RELIST_WAIT)
            try:
                async with asyncio.timeout(START_TIME):
                    await self._adopt(await connection.list_tools())
            except (TimeoutError, Failed) as error:
                # Hanging up at once would leave the outcome of a running write unknown.
                await connection.finish_calls(
                    str(error) or f"it did not answer tools/list in {START_TIME:g} s"
                )
                raise Failed(connection.ended) from None

    def _down(self, connection: Connection, error: BaseException) -> None:
        if connection is not self._connection and not self._at_once:
            self._probe_kills = self._at_once = connection.exited_at_probe
        if self._at_once:
            connection.ended = connection.ended or "it is being reconnected"
            return
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        why = str(error) if isinstance(error, Failed) else f"{type(error).__name__}: {error}"
        connection.ended = connection.ended or why
        why = " ".join(brief(connection.ended, self._secrets, 600).split())
        if why != self.health:
            log.warning("MCP server %s is unavailable: %s", self._name, why)
        self.health = why
        if connection is not self._connection:
            self._attempted()

    def _attempted(self) -> None:
        self.tried = True
        self._wanted.clear()
        self._attempt.set()
        self._attempt = asyncio.Event()
        self.changed()

    async def _adopt(self, listed: list[Any]) -> None:
        if listed != self._listed:
            # Use a thread, because checking a hundred schemas would hold up every chat.
            self.tools, self._listed = await asyncio.to_thread(self._build, listed), listed
            self.changed()

    def _build(self, listed: list[Any]) -> dict[str, McpTool]:
        tools: dict[str, McpTool] = {}
        for entry in listed:
            try:
                tool = McpTool(self._name, self._settings, entry, self._secrets, self._send)
                if tools.setdefault(tool.spec.name, tool) is not tool:
                    raise Unusable("another tool has its name")
            except Exception as error:  # One malformed entry must not disable the other tools.
                name = entry.get("name") if isinstance(entry, dict) else None
                what = brief(f"{name!r} is skipped: {error}", self._secrets, 400)
                log.warning("MCP server %s: the tool %s", self._name, what)
        return dict(sorted(tools.items()))

    async def _send(self, tool: McpTool, args: Args, call: Call) -> Mapping[str, Any]:
        with suppress(NotRun):
            return await self._send_once(tool, args, call)
        return await self._send_once(tool, args, call)

    async def _send_once(self, tool: McpTool, args: Args, call: Call) -> Mapping[str, Any]:
        if not self._connection or self._connection.ended:
            self._wanted.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(_CALL_WAIT):
                    await self._attempt.wait()
        if not self._connection or self._connection.ended:
            raise Failed(self._connection.ended if self._connection and self.health == "ok" else self.health)
        now = self.tools.get(tool.spec.name)
        if not now or (now.own_schema, now.risk) != (tool.own_schema, tool.risk):
            raise Failed("it has changed or removed this tool since the call was cleared")
        return await self._connection.call(str(tool.own_name), args, call)
