"""Helpers that run asyncio tasks side by side and stop them."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any

# After this many seconds, SIGALRM ends a process whose orderly stop hangs, for example on a frozen database.
_LAST_RESORT = 29


async def first_of(*work: Coroutine[Any, Any, object]) -> None:
    """Run the coroutines until one returns or raises, then cancel the others and wait for them."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(*tasks)
    for task in done:
        task.result()


async def cancel(*tasks: "asyncio.Task[Any]") -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)


async def end_within(seconds: float, tasks: "list[asyncio.Task[Any]]", kill: Callable[[], None]) -> None:
    """Cancel the tasks and wait for them. If they take longer than that to clean up, call `kill`."""
    timer = asyncio.get_running_loop().call_later(seconds, kill)
    try:
        await cancel(*tasks)
    finally:
        timer.cancel()


def stop_on_signals(*more: signal.Signals) -> asyncio.Event:
    stop = asyncio.Event()

    def begin() -> None:
        if not stop.is_set():
            signal.alarm(_LAST_RESORT)
        stop.set()

    for number in (signal.SIGTERM, signal.SIGINT, *more):
        asyncio.get_running_loop().add_signal_handler(number, begin)
    return stop
