"""Connects to every configured MCP server, and collects the tools that they offer."""

import asyncio
import logging
from collections.abc import Mapping
from pathlib import Path

from runtime.mcp import stdio
from runtime.mcp.bot_account import Account
from runtime.mcp.names import prefix
from runtime.mcp.reconnection import Link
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
        self._keeping: dict[str, asyncio.Task[None]] = {}
        self._started: dict[str, Link] = {}
        self._settle_timer: asyncio.Task[None] | None = None
        self.signed_in_by_link: dict[str, Account] = {}

    def start(self, older: "Servers | None" = None) -> None:
        """Connects to all but the servers that wait for `use_sign_ins`."""
        for start, name in self._prefixes.items():
            if start != f"{name}__":
                log.warning("MCP server %s: its tools' names start with %s, in rules too", name, start)
        if older:
            self._take_over(older)
        for name, own in self._unstarted():
            if not own.oauth:
                self._connect(name, None)
            elif not own.oauth.signs_in:
                self._connect(name, Account(name, own.url or "", own.oauth, self._secrets))
        self._restart_settle_timer()

    def use_sign_ins(self, database: Store | Location) -> None:
        """Connects to the servers whose tokens are in the database, which a standby must not write."""
        for name, own in self._unstarted():
            if own.oauth and own.oauth.signs_in:
                vault = Vault(name, Cipher(self._environ[KEY_VARIABLE].strip()), database)
                self.signed_in_by_link[name] = Account(name, own.url or "", own.oauth, self._secrets, vault)
                self._connect(name, self.signed_in_by_link[name])
        if self.signed_in_by_link:
            self._restart_settle_timer()

    def reconnect(self, name: str) -> None:
        """Reconnect to a server whose account has changed, since its tools may have changed too."""
        if link := self._links.get(name):
            link.reconnect()

    def committed(self, effects: Effects) -> None:
        for name, rows in effects.signed_out.items():
            self.reconnect(name)
            if account := self.signed_in_by_link.get(name):
                self._tasks.append(asyncio.create_task(account.revoke(rows)))

    def _connect(self, name: str, account: Account | None) -> None:
        link = self._started[name] = self._links[name]
        self._keeping[name] = asyncio.create_task(link.keep(self._home, self._environ, account))

    def _unstarted(self) -> list[tuple[str, McpSettings]]:
        return [(name, own) for name, own in self._settings.items() if name not in self._started]

    def _take_over(self, older: "Servers") -> None:
        """After a reload, keep the connection of each server whose settings and variables are the same."""
        for name in list(older._keeping):
            if self._definition(name) == older._definition(name):
                self._links[name] = self._started[name] = older._links[name]
                self._links[name].changed = self._changed
                self._keeping[name] = older._keeping.pop(name)
                if account := older.signed_in_by_link.get(name):
                    self.signed_in_by_link[name] = account

    def _definition(self, name: str) -> object:
        return self._settings.get(name), stdio.environment(self._environ, {}), self._environ.get(KEY_VARIABLE)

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

    async def ping(self, name: str) -> str:
        """Ask a server to answer now. Return what is wrong, as a clause, or an empty string."""
        return await self._links[name].ping()

    async def finish_calls(self) -> None:
        """Disconnect from each server as soon as it has no call in flight."""
        for name in self._keeping:
            self._links[name].disconnect()
        await asyncio.gather(*self._keeping.values(), return_exceptions=True)

    async def close(self) -> None:
        tasks, self._tasks, self._keeping = [*self._tasks, *self._keeping.values()], [], {}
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
