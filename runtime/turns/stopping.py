"""Ends a turn's work in flight when the turn is stopped or runs out of time."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

from runtime.store.store import Store
from runtime.store.tables import Call, Turn
from runtime.store.transactions import Effects
from runtime.turns.recording import tell
from runtime.util.tasks import first_of

T = TypeVar("T")
SLOW_STOP = 2.0  # After this many seconds, people are told what a stop is waiting for.


@dataclass
class _Stop:
    """The first stop lets a command clean up before it ends. A second one kills it."""

    first: asyncio.Event = field(default_factory=asyncio.Event)
    second: asyncio.Event = field(default_factory=asyncio.Event)


class Stops:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The keys are a conversation's id and then a turn's.
        self._stops: dict[int, defaultdict[int, _Stop]] = {}
        self._in_flight: set[asyncio.Task[Any]] = set()

    def open(self, conversation: int) -> None:
        self._stops[conversation] = defaultdict(_Stop)

    def close(self, conversation: int) -> None:
        del self._stops[conversation]

    def apply(self, effects: Effects) -> None:
        for turn in effects.stopped:
            if turn.conversation_id in self._stops:
                self._stops[turn.conversation_id][turn.id].first.set()
        for turn in effects.stopped_again:
            if turn.conversation_id in self._stops:
                self._stops[turn.conversation_id][turn.id].second.set()

    def stop_now(self, turn: Turn) -> None:
        """Act on a stop that is not stored yet."""
        stop = self._stops[turn.conversation_id][turn.id]
        (stop.second if stop.first.is_set() else stop.first).set()

    def kill_all(self) -> None:
        """Give the commands that are cleaning up no more time."""
        for task in self._in_flight:
            task.cancel()

    async def until_stopped(
        self,
        turn: Turn,
        work: Coroutine[Any, Any, T],
        call: Call | None = None,
        waited: Callable[[], float] = float,
    ) -> T | None:
        """Run the work and return its result, or None if the turn was stopped or ran out of time.

        In every case the work has fully ended by the time this returns.
        """
        deadline = time.monotonic() + self._store.app.settings.limits.turn_time.total_seconds() - turn.worked
        stop = self._stops[turn.conversation_id][turn.id]
        task, cancelled = asyncio.create_task(work), False
        self._in_flight.add(task)
        task.add_done_callback(self._in_flight.discard)
        try:
            while (
                not (task.done() or stop.first.is_set())
                and (left := deadline + waited() - time.monotonic()) > 0
            ):
                await _wait_for_either(task, stop.first, max(left, 0.1))
            if cancelled := task.cancel():
                await self._wait_for_clean_up(turn, call, task, stop)
        finally:
            # A second cancellation kills a command at once, so only a second stop may send one.
            if not cancelled:
                task.cancel()
            await asyncio.wait([task])
        return None if task.cancelled() else task.result()

    async def _wait_for_clean_up(
        self, turn: Turn, call: Call | None, task: asyncio.Task[T], stop: _Stop
    ) -> None:
        """Wait for a task that was cancelled once, and cancel it again if the turn is stopped again."""
        await _wait_for_either(task, stop.second, SLOW_STOP)
        if call and stop.first.is_set() and not (task.done() or stop.second.is_set()):
            text = "I am waiting for this to clean up and end. To kill it at once, send !stop again."
            telling = self._store.run_until_committed(tell, turn.id, text, f"{call.tool}: {call.summary}")
            await first_of(telling, stop.second.wait())  # A second stop must not wait for the database.
        await _wait_for_either(task, stop.second, None)
        task.cancel()


async def _wait_for_either(task: asyncio.Task[T], event: asyncio.Event, seconds: float | None) -> None:
    waiting = asyncio.create_task(event.wait())
    try:
        await asyncio.wait([task, waiting], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()
