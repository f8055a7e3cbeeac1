"""Message ids for a host that has no platform to give them."""

import time
from datetime import UTC, datetime

from runtime.protocol import Ref


class Refs:
    def __init__(self) -> None:
        self._order = 0

    def next(self) -> Ref:
        self._order = max(self._order + 1, time.time_ns())  # Using the clock keeps the order across restarts.
        return Ref(str(self._order), self._order, datetime.now(UTC))
