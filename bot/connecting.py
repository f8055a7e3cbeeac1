"""Connects to the platforms side by side, and keeps trying any that fails, so that none waits for another."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

from hosts.contract import Exclusive, Host
from runtime.protocol import StartupError, Unreachable
from runtime.util.backoff import Backoff
from runtime.util.tasks import cancel

log = logging.getLogger(__name__)

# These are in seconds. Start-up waits a little, because work that resumes may need to ask its platform.
FIRST_ATTEMPTS = 3.0
FIRST_RETRY, LONGEST_RETRY = 0.5, 15.0


class Connections:
    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = hosts
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._tried = {host.name: asyncio.Event() for host in hosts}
        self._refused: set[str] = set()  # Only a change of the config or the platform's app can help these.
        self.problems: dict[str, str] = {}  # This says why each platform has not connected yet.

    async def start(self, leading: Callable[[], Awaitable[bool]] | None) -> None:
        """Raises `StartupError` if every chat platform refuses its settings, since nobody could be served."""
        for host in self._hosts:
            self.problems[host.name] = "It has not answered yet."
            self._tasks[host.name] = asyncio.create_task(self._connect(host, leading))
        waits = [asyncio.create_task(tried.wait()) for tried in self._tried.values()]
        try:
            if waits:
                await asyncio.wait(waits, timeout=FIRST_ATTEMPTS)
        finally:
            await cancel(*waits)
        for task in self._tasks.values():
            if task.done():
                task.result()

    async def until_connected(self, host: Host) -> None:
        """Raises `StartupError` as `start` does."""
        await asyncio.shield(self._tasks[host.name])

    async def close(self) -> None:
        await cancel(*self._tasks.values())

    async def _connect(self, host: Host, leading: Callable[[], Awaitable[bool]] | None) -> None:
        backoff, evicts = Backoff(FIRST_RETRY, LONGEST_RETRY), isinstance(host, Exclusive)
        if leading and isinstance(host, Exclusive):
            host.reconnect_only_if(leading)
        try:
            while not await self._attempt(host):
                await asyncio.sleep(backoff.next())
                while evicts and leading and not await leading():
                    await asyncio.sleep(backoff.next())
        finally:
            self._tried[host.name].set()

    async def _attempt(self, host: Host) -> bool:
        try:
            await host.connect()
        except StartupError as error:
            (self._refused.discard if isinstance(error, Unreachable) else self._refused.add)(host.name)
            if self._refused >= self._tried.keys() - {"web"}:
                raise
            if (problem := f"{error.key}: {error}") != self.problems[host.name]:
                self.problems[host.name] = problem
                log.error("Going on without %s, and trying it again. %s", host.name, problem)
            self._tried[host.name].set()
            return False
        if self._tried[host.name].is_set():
            log.info("Connected to %s", host.name)
        self._refused.discard(host.name)
        del self.problems[host.name]
        return True
