"""Keeps work on a large input off the event loop and out of transactions, where every chat would wait for it.

Python can switch threads only between two calls into C. So the work must also be free of any single call
that takes long, such as a regular expression that backtracks.
"""

import asyncio
import contextvars
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar, cast

T = TypeVar("T")

# A thread that wakes waits this many seconds for a busy one, and answering a command takes hundreds of
# wake-ups. Python's default is 0.005. Quick switches cost time, so they are used only beside long work.
SWITCH_INTERVAL, _QUICK_SWITCH_INTERVAL = 0.0005, 0.00003
_LONG_WORK = 0.03  # This is in seconds.
SHORT_TEXT = 1500  # Markdown of this many characters is parsed in a few milliseconds.
_MOST_RESTARTS = 200

# With fewer threads, one chat's work would wait for another's. More would crowd out the event loop.
_THREADS = ThreadPoolExecutor(4, "large-work")
_this_thread = threading.local()
_long_work: set[object] = set()


async def off_loop(work: Callable[[], T], *, if_large: bool = True) -> T:
    """Do pure work on another thread. Small work is done on the spot, which is quicker."""
    if not if_large:
        return work()
    with giving_way():
        return await asyncio.get_running_loop().run_in_executor(
            _THREADS, contextvars.copy_context().run, work
        )


@contextmanager
def giving_way() -> Iterator[None]:
    """Wrap the wait for another thread. If its work goes on for long, the other threads get in sooner."""
    this = object()

    def is_long() -> None:
        _long_work.add(this)
        sys.setswitchinterval(_QUICK_SWITCH_INTERVAL)

    timer = asyncio.get_running_loop().call_later(_LONG_WORK, is_long)
    try:
        yield
    finally:
        timer.cancel()
        _long_work.discard(this)
        if not _long_work:
            sys.setswitchinterval(SWITCH_INTERVAL)


def outside_transaction(inputs: object, work: Callable[[], T], *, if_large: bool) -> T:
    """Return the result of pure work that depends only on `inputs`, and raises nothing.

    Inside a transaction, large work rolls it back, is done on another thread, and starts it again. The result
    is used only if the new attempt asks with equal inputs, so it is never out of date.
    """
    results: Results | None = getattr(_this_thread, "results", None)
    return results.get(inputs, work) if results and if_large else work()


class Postponed(BaseException):
    """A transaction needs large work done first. Like a cancellation, this passes `except Exception`."""

    def __init__(self, inputs: object, work: Callable[[], object]) -> None:
        self.inputs, self.work = inputs, work


class Results:
    """The large work that has been done for one transaction."""

    def __init__(self) -> None:
        self._done: list[tuple[object, object]] = []

    def attempt(self, transaction: Callable[[], T]) -> T:
        """Raises `Postponed`."""
        _this_thread.results = self
        try:
            return transaction()
        finally:
            _this_thread.results = None

    async def add(self, postponed: Postponed) -> None:
        self._done.append((postponed.inputs, await off_loop(postponed.work)))

    def get(self, inputs: object, work: Callable[[], T]) -> T:
        for known, result in self._done:
            if known == inputs:
                return cast(T, result)
        if len(self._done) >= _MOST_RESTARTS:  # Inputs that change every time must not hold it up for ever.
            return work()
        raise Postponed(inputs, work)
