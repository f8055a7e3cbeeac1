"""Runs the rest of a large change in transactions of their own, one at a time, so that chats get through."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterable

from runtime.store.store import Store
from runtime.store.transactions import Change
from runtime.util.tasks import cancel

log = logging.getLogger(__name__)


class Backlog:
    def __init__(self, store: Store) -> None:
        self._store, self._changes = store, deque[Change]()
        self._task: asyncio.Task[None] | None = None
        self._closed = False

    @property
    def busy(self) -> bool:
        return bool(self._task and not self._task.done())

    def add(self, changes: Iterable[Change]) -> None:
        self._changes += changes
        if self._changes and not (self.busy or self._closed):
            self._task = asyncio.create_task(self._work())

    async def close(self) -> None:
        self._closed = True
        await cancel(*filter(None, [self._task]))

    async def _work(self) -> None:
        while self._changes:
            try:
                await self._store.run_until_committed(self._changes.popleft())
            except Exception:
                log.exception("Part of a large change hit a bug")
