"""Connects to every configured MCP server, and collects the tools that they offer."""

import asyncio
import logging
from collections.abc import Mapping
from pathlib import Path

from runtime.mcp.account import Account
from runtime.mcp.link import Link
from runtime.mcp.names import prefix
from runtime.mcp.sign_ins import KEY_VARIABLE
from runtime.mcp.vault import Cipher, Vault
from runtime.secrets import Secrets
from runtime.settings import McpSettings
from runtime.store.location import Location
from runtime.store.store import Store
from runtime.store.transactions import Effects
from runtime.tools.contract import Tool
from runtime.tools.waiting import to_the_end

log = logging.getLogger(__name__)

SETTLE_TIME = 10.0


class Servers:
    def __init__(
        self, settings: Mapping[str, McpSettings], home: Path, secrets: Secrets, environ: Mapping[str, str]
    ) -> None:
        self._settings, self._home, self._secrets, self._environ = settings, home, secrets, environ
        self._links = {name: Link(name, own, secrets, self._changed) for name, own in settings.items()}
        self._prefixes = {prefix(name): name for name in settings}
        self._tools: Mapping[str, Tool] = {}
        self._settled = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._started: dict[str, Link] = {}
        self._settle_timer: asyncio.Task[None] | None = None
        self.signed_in_by_link: dict[str, Account] = {}

    def start(self) -> None:
        """Connects to all but the servers that wait for `use_sign_ins`."""
        for start, name in self._prefixes.items():
            if start != f"{name}__":
                log.warning("MCP server %s: its tools' names start with %s, in rules too", name, start)
        for name, own in self._settings.items():
            if not own.oauth:
                self._connect(name, None)
            elif not own.oauth.signs_in:
                self._connect(name, Account(name, own.url or "", own.oauth, self._secrets))
        self._restart_settle_timer()

    def use_sign_ins(self, database: Store | Location) -> None:
        """Connects to the servers whose tokens are in the database, which a standby must not write."""
        for name, own in self._settings.items():
            if own.oauth and own.oauth.signs_in:
                vault = Vault(name, Cipher(self._environ[KEY_VARIABLE].strip()), database)
                self.signed_in_by_link[name] = Account(name, own.url or "", own.oauth, self._secrets, vault)
                self._connect(name, self.signed_in_by_link[name])
        if self.signed_in_by_link:
            self._restart_settle_timer()

    def reconnect(self, name: str) -> None:
        """Reconnect to a server whose account has changed, since its tools may have changed too."""
        self._links[name].reconnect()

    def committed(self, effects: Effects) -> None:
        for name, rows in effects.signed_out.items():
            self.reconnect(name)
            self._tasks.append(asyncio.create_task(self.signed_in_by_link[name].revoke(rows)))

    def _connect(self, name: str, account: Account | None) -> None:
        link = self._started[name] = self._links[name]
        self._tasks.append(asyncio.create_task(link.keep(self._home, self._environ, account)))

    def _restart_settle_timer(self) -> None:
        if self._settle_timer:
            self._settle_timer.cancel()
        self._settle_timer = asyncio.create_task(self._stop_waiting())
        self._tasks.append(self._settle_timer)
        self._settled.clear()
        self._changed()

    async def settled(self) -> None:
        """Wait until each server's first attempt has ended, or for `SETTLE_TIME` at most."""
        await self._settled.wait()

    def tools(self) -> Mapping[str, Tool]:
        """Return the current tools. The mapping is never changed in place, so any thread may read it."""
        return self._tools

    def server_of(self, tool_name: str) -> str | None:
        """Find a tool's server by the name alone, so that it works even if the tool has just gone."""
        return next((name for start, name in self._prefixes.items() if tool_name.startswith(start)), None)

    def health(self) -> Mapping[str, str]:
        return {name: link.health for name, link in self._links.items()}

    async def close(self) -> None:
        tasks, self._tasks = self._tasks, []
        self._settled.set()
        for task in tasks:
            task.cancel()
        await to_the_end(asyncio.gather(*tasks, return_exceptions=True))

    def _changed(self) -> None:
        self._tools = {name: tool for link in self._links.values() for name, tool in link.tools.items()}
        if all(link.tried for link in self._started.values()):
            self._settled.set()

    async def _stop_waiting(self) -> None:
        await asyncio.sleep(SETTLE_TIME)
        for name, link in self._started.items():
            if not link.tried:
                log.warning("MCP server %s is unavailable: %s. Going on without it", name, link.health)
        self._settled.set()
