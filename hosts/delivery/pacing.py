"""Tracks a host's rate limits, so that we wait before the platform tells us to."""

import asyncio
import time
from collections import deque
from collections.abc import Hashable, Iterable

from hosts.contract import Limit

_SLACK = 1.05  # The platform counts requests when they arrive, and they bunch up a little on the way.
_FIRST_SWEEP = 1024  # Idle limits are first forgotten when this many are tracked.


class Pauses:
    """Tracks how long each thing stays paused. Starting a pause also forgets the pauses that are over."""

    def __init__(self) -> None:
        self._until: dict[Hashable, float] = {}

    def start(self, what: Hashable, seconds: float) -> None:
        now = time.monotonic()
        self._until = {other: until for other, until in self._until.items() if until > now}
        self._until[what] = max(self._until.get(what, now), now + seconds)

    def left(self, what: Hashable) -> float:
        return max(0, self._until[what] - time.monotonic()) if what in self._until else 0


class Pacer:
    def __init__(self) -> None:
        self._spent: dict[Limit, deque[float]] = {}
        self._paused, self._sweep_at = Pauses(), _FIRST_SWEEP
        self._giving_way = asyncio.Lock()

    def pause(self, channel: str, seconds: float) -> None:
        self._paused.start(channel, seconds)

    def delay(self, channel: str, limits: Iterable[Limit], share: float = 1) -> float:
        """Return the seconds until a call fits within `share` of each limit."""
        now = time.monotonic()
        free_at = now + self._paused.left(channel)
        for limit in limits:
            spent, calls = self._spent.get(limit, ()), max(1, int(limit.calls * share))
            if len(spent) >= calls:
                free_at = max(free_at, spent[-calls] + limit.seconds * _SLACK)
        return max(0, free_at - now)

    def spend(self, limits: Iterable[Limit]) -> None:
        for limit in set(limits):
            if (spent := self._spent.get(limit)) is None:
                self._forget_idle()
                spent = self._spent[limit] = deque(maxlen=limit.calls)
            spent.append(time.monotonic())

    def _forget_idle(self) -> None:
        """Forget idle limits each time their number has doubled, which keeps the cost per call constant."""
        if len(self._spent) >= self._sweep_at:
            now = time.monotonic()
            self._spent = {
                limit: spent
                for limit, spent in self._spent.items()
                if spent[-1] + limit.seconds * _SLACK > now
            }
            self._sweep_at = max(_FIRST_SWEEP, 2 * len(self._spent))

    async def give_way(self, channel: str, limits: Iterable[Limit], share: float) -> None:
        """Wait in line until a call fits within `share` of the limits that other channels have too."""
        shared = [limit for limit in limits if channel not in limit.scope]
        async with self._giving_way:
            while delay := self.delay("", shared, share):
                await asyncio.sleep(delay)

    async def take(self, channel: str, limits: Iterable[Limit]) -> None:
        while delay := self.delay(channel, limits):
            await asyncio.sleep(delay)
        self.spend(limits)
