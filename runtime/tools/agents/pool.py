"""Keeps a limited number of one agent's processes running, at most one for each conversation."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from runtime.protocol import Place
from runtime.secrets import Secrets
from runtime.settings import AgentSettings
from runtime.tools.agents.process import Process
from runtime.tools.contract import Workspace
from runtime.tools.waiting import wait_for_stop


class AllBusy(Exception):
    pass


class Pool:
    def __init__(self, name: str, settings: AgentSettings, secrets: Secrets) -> None:
        self._name, self._settings, self._secrets = name, settings, secrets
        self._kept: dict[Place, Process] = {}
        self._idle: dict[Place, asyncio.TimerHandle] = {}  # The process that is idle longest comes first.
        self._ending: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def lease(self, place: Place, workspace: Workspace, session: str) -> AsyncIterator[Process]:
        """Lend the process that holds this session, or a new one. An exception ends it. Raises `AllBusy`."""
        for where, kept in list(self._kept.items()):
            stale = where == place and (kept.session, kept.workspace) != (session, workspace)
            if where in self._idle and (kept.fault or stale):
                self._drop(where, "it is out of date")
        if place in self._kept:
            self._idle.pop(place).cancel()
        else:
            if len(self._kept) >= self._settings.processes:
                if not self._idle:
                    raise AllBusy
                self._drop(next(iter(self._idle)), "another conversation needed its room")
            self._kept[place] = Process(
                self._name, self._settings, workspace, self._secrets, set(self._ending)
            )
        process = self._kept[place]
        try:
            yield process
        except BaseException:
            self._drop(place, "its task was cut short")
            await wait_for_stop(process.gone(), process.kill.set)
            raise
        seconds = self._settings.idle.total_seconds()
        self._idle[place] = asyncio.get_running_loop().call_later(seconds, self._drop, place, "it was idle")

    async def end_unless(self, may_stay: Callable[[Place, Workspace], bool], why: str) -> None:
        for place, process in list(self._kept.items()):
            if may_stay(place, process.workspace):
                continue
            if place in self._idle:
                self._drop(place, why)
            else:
                process.end(why)  # Its task then fails, which removes it from the pool.
        if self._ending:
            await asyncio.wait(self._ending)

    def _drop(self, place: Place, why: str) -> None:
        if timer := self._idle.pop(place, None):
            timer.cancel()
        process = self._kept.pop(place)
        process.end(why, gently=timer is not None)
        self._ending.add(ending := asyncio.create_task(process.gone()))
        ending.add_done_callback(self._ending.discard)
