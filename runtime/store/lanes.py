"""The one thread that runs transactions. It takes them from two lanes in turn."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


class Lanes:
    """However long one lane is, the next job of the other waits for only one of its jobs."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "store")
        self._lanes: dict[bool, deque[tuple[Future[Any], Callable[[], Any]]]] = {
            True: deque(),
            False: deque(),
        }
        self._last = False
        self._newest: Future[None] | None = None  # When this is done, no job is left.

    def submit(self, job: Callable[[], T], *, urgent: bool) -> Future[T]:
        future: Future[T] = Future()
        self._lanes[urgent].append((future, job))
        self._newest = self._thread.submit(self._run_next)
        return future

    async def until_idle(self, seconds: float) -> None:
        """Return once no job is running or waiting, or after this long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._newest and not self._newest.done():
                    await asyncio.shield(asyncio.wrap_future(self._newest))

    def close(self) -> None:
        self._thread.shutdown()

    def _run_next(self) -> None:
        if self._lanes[not self._last]:
            self._last = not self._last
        future, job = self._lanes[self._last].popleft()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)
