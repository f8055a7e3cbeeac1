"""Runs the checks again and again, each on its own, and keeps their latest results."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from bot.health.parts import Check, Kind, Result
from runtime.util.tasks import cancel

log = logging.getLogger(__name__)

# These are in seconds.
EVERY = 30.0
FAILING_EVERY = 5.0
_TICK = 1.0
_FIRST_RESULTS = 2.0  # The first reader waits this long for the parts that were never checked.
_CHECK_NOW = 20.0  # Slower checks go on, and their results follow.

# `/readyz` names only these and the platforms, and so reveals nothing of the config.
_FLAGS: dict[Kind, str] = {
    "database": "database",
    "config": "config",
    "delivery": "delivery",
    "model": "models",
    "mcp": "mcp",
    "workers": "workers",
    "group": "groups",
}


class Monitor:
    def __init__(self, checks: Iterable[Check], mask: Callable[[str], str]) -> None:
        """`checks` is iterated afresh each time, because a reload changes them."""
        self._checks, self._mask = checks, mask
        self.watchers: list[Callable[[], None]] = []  # These are called when a part fails or recovers.
        self._results: dict[str, Result | None] = {}
        self._asked_at: dict[str, float] = {}
        self._running: dict[tuple[str, bool], asyncio.Task[None]] = {}
        self._was_ok: dict[str, bool] = {}

    async def run(self) -> None:
        try:
            while True:
                await asyncio.sleep(_TICK)
                for check, result in self._note_changes():
                    pause = FAILING_EVERY if result and not result.ok else EVERY
                    if time.monotonic() - self._asked_at.setdefault(check.key, time.monotonic()) >= pause:
                        self._start(check, thorough=False)
        finally:
            await cancel(*self._running.values())

    async def read(self) -> list[tuple[Check, Result | None]]:
        """Return each part's latest result, which is None until its first check has ended."""
        new = [
            check for check, result in self._latest() if not (result or (check.key, True) in self._running)
        ]
        await asyncio.gather(self._ask(new, _FIRST_RESULTS, thorough=True), self._ask_database())
        return self._latest()

    async def check_now(self) -> list[tuple[Check, Result | None]]:
        await self._ask(list(self._checks), _CHECK_NOW, thorough=True)
        return self._latest()

    async def flags(self) -> dict[str, bool]:
        """Say which kinds of part are not failing. Anyone may ask, so nothing outside is contacted."""
        await self._ask_database()
        flags = dict.fromkeys(_FLAGS.values(), True)
        for check, result in self._latest():
            name = _FLAGS.get(check.kind, check.name)
            flags[name] = flags.get(name, True) and (not result or result.ok)
        return flags

    async def _ask_database(self) -> None:
        """The database and the outbox in it are cheap to ask, so their results are never old."""
        own = [check for check in self._checks if check.kind in ("database", "delivery")]
        await self._ask(own, _CHECK_NOW, thorough=False)

    def _latest(self) -> list[tuple[Check, Result | None]]:
        found = [(check, check.result(self._results.get(check.key))) for check in self._checks]
        return [(check, one and replace(one, detail=self._mask(one.detail))) for check, one in found]

    async def _ask(self, checks: list[Check], seconds: float, *, thorough: bool) -> None:
        if checks:
            await asyncio.wait([self._start(check, thorough) for check in checks], timeout=seconds)

    def _start(self, check: Check, thorough: bool) -> "asyncio.Task[None]":
        """Join the same check if it is under way, so that many callers cost no more than one."""
        key = check.key, thorough
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._run_one(check, thorough))
        return self._running[key]

    async def _run_one(self, check: Check, thorough: bool) -> None:
        try:
            async with asyncio.timeout(check.seconds):
                self._results[check.key] = await check.ask(thorough) if check.ask else None
        except TimeoutError:
            self._results[check.key] = Result(False, f"Its check did not end in {check.seconds:g} s.")
        except Exception:
            log.exception("The health check of %s hit a bug", check.name)
            self._results[check.key] = Result(False, "Its check hit a bug in sayso. See the log.")
        finally:
            self._asked_at[check.key] = time.monotonic()
            del self._running[check.key, thorough]

    def _note_changes(self) -> list[tuple[Check, Result | None]]:
        """Log each failure and recovery."""
        latest, before = self._latest(), self._was_ok
        self._was_ok = {check.key: result.ok for check, result in latest if result}
        for check, result in latest:
            if result and result.ok != before.get(check.key, True):
                how = "works again" if result.ok else f"is failing. {result.detail}"
                level = logging.INFO if result.ok else logging.WARNING
                log.log(level, "Health: %s (%s) %s", check.name, check.kind, how)
        if self._was_ok != before:
            for watcher in self.watchers:
                watcher()
        return latest
