"""Notices when the wall clock is set back, by comparing it with the clock that cannot be set."""

import time
from datetime import datetime, timedelta

from runtime.store.transactions import Clock

LEAST_JUMP = timedelta(seconds=2)


class ClockWatch:
    def __init__(self) -> None:
        self._last: tuple[datetime, float] | None = None

    def set_back_by(self, clock: Clock) -> timedelta | None:
        """Return how far the clock has been set back since the last call, if it has."""
        # With a reading on each side, a pause between two readings cannot look like a jump.
        before, now, after = time.monotonic(), clock(), time.monotonic()
        last, self._last = self._last, (now, after)
        jump = last[0] + timedelta(seconds=before - last[1]) - now if last else timedelta()
        return jump if jump >= LEAST_JUMP else None
