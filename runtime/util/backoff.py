"""Waits that double after each failure, for every loop that retries."""

import random


class Backoff:
    def __init__(self, first: float, longest: float, *, jitter: bool = False) -> None:
        """Both times are in seconds. Jitter cuts each wait by up to half, so that clients spread out."""
        self._first, self._longest, self._jitter = first, longest, jitter
        self.reset()

    def reset(self) -> None:
        self._wait = min(self._first, self._longest)

    def next(self, at_least: float = 0) -> float:
        """Return the seconds to wait after a failure. `at_least` is the wait that the server asked for."""
        wait, self._wait = self._wait, min(2 * self._wait, self._longest)
        return max(at_least, wait * random.uniform(0.5, 1) if self._jitter else wait)
