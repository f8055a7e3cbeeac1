"""Makes a cancellation wait for work in progress, so that nothing goes on after a call has stopped."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import ParamSpec, TypeVar

from runtime.util.large_work import giving_way

P = ParamSpec("P")
T = TypeVar("T")


async def to_the_end(work: Awaitable[T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """Wait for the work even if cancelled, and raise the cancellation afterwards."""
    task = asyncio.ensure_future(work)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
            on_cancel()
    if cancelled:
        raise cancelled from (None if task.cancelled() else task.exception())
    return task.result()


async def wait_for_stop(stopping: Awaitable[T], kill: Callable[[], None]) -> T:
    """Wait for a gentle stop to finish, and call `kill` once this task has been cancelled twice."""

    def kill_if_asked_twice() -> None:
        if (task := asyncio.current_task()) and task.cancelling() > 1:
            kill()

    kill_if_asked_twice()
    return await to_the_end(stopping, kill_if_asked_twice)


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    with giving_way():
        return await to_the_end(asyncio.to_thread(work, *args, **kwargs))
