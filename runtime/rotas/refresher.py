"""Looks each group up again and again, for as long as this process leads."""

import asyncio
import logging
from collections.abc import Mapping
from datetime import UTC, datetime

from runtime.app_context import AppContext
from runtime.protocol import DeliveryPort
from runtime.rotas import lookup, records
from runtime.rotas.lookup import Answer
from runtime.settings import GroupSettings
from runtime.store.store import Store
from runtime.util.tasks import cancel, first_of

log = logging.getLogger(__name__)

# These are all in seconds.
_FIRST_LOOKUP = 10.0  # A start or a reload waits this long for a group that has no usable list.
_RETRY = 30.0
SHORTEST_PAUSE = 5.0  # However many changes a platform reports, a group rests this long between lookups.


class GroupRefresher:
    def __init__(self, store: Store, delivery_port: DeliveryPort) -> None:
        self._store, self._delivery_port = store, delivery_port
        self._groups: Mapping[str, GroupSettings] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._changed: dict[str, asyncio.Event] = {}
        self.latest: dict[str, tuple[datetime, Answer]] = {}  # Each group's latest lookup ended then.

    async def first_answers(self, app: AppContext) -> list[Answer]:
        """Look up the groups that have no usable list, before `app` is put in force.

        Otherwise their members would be refused meanwhile, and calls that they approved would ask again.
        """
        if not app.settings.groups:
            return []
        missing = await self._store.run_until_committed(records.worth_waiting_for, app)
        names = [name for name in sorted(missing) if _can_look_up(app, name)]
        answers = await asyncio.gather(*(self._look_up(app, name, _FIRST_LOOKUP) for name in names))
        # A slow source is no fault yet. The first refresh follows at once, with the full time limit.
        return [answer for answer in answers if not answer.problem]

    async def follow_settings(self, just_asked: list[Answer]) -> None:
        """Start refreshing the groups of the settings that are now in force."""
        if (groups := self._store.app.settings.groups) != self._groups:
            await self.close()
            self._groups, self._changed = groups, {name: asyncio.Event() for name in groups}
            fresh = {answer.group for answer in just_asked}
            self._tasks = [asyncio.create_task(self._keep_fresh(name, name in fresh)) for name in groups]

    def changed(self, platform_group: str) -> None:
        """Look a group up soon. A platform's event is only a cue, since it may be partial or out of order."""
        for name, group in self._groups.items():
            if platform_group == f"slack:{group.slack}":
                self._changed[name].set()

    async def refresh(self, name: str) -> bool:
        """Look the group up now, and return whether that worked."""
        app = self._store.app
        if name not in app.settings.groups or not _can_look_up(app, name):
            await self._store.run_until_committed(records.read_stored)  # `sayso run` may be refreshing it.
            return True
        answer = await self._look_up(app, name, lookup.SECONDS)
        await self._store.run_until_committed(records.store, [answer])
        return not answer.problem

    async def close(self) -> None:
        await cancel(*self._tasks)

    async def _keep_fresh(self, name: str, is_fresh: bool) -> None:
        every, changed = self._groups[name].refresh.total_seconds(), self._changed[name]
        worked = is_fresh or await self._refresh_despite_bugs(name)
        while True:
            await asyncio.sleep(SHORTEST_PAUSE)
            pause = every if worked else min(every, _RETRY)
            await first_of(changed.wait(), asyncio.sleep(pause - SHORTEST_PAUSE))
            changed.clear()
            worked = await self._refresh_despite_bugs(name)

    async def _refresh_despite_bugs(self, name: str) -> bool:
        try:
            return await self.refresh(name)
        except Exception:
            log.exception("Storing the list of the group %s hit a bug", name)
            return False

    async def _look_up(self, app: AppContext, name: str, seconds: float) -> Answer:
        try:
            answer = await lookup.look_up(app, name, self._delivery_port.group_members, seconds)
        except Exception:
            log.exception("The lookup of the group %s hit a bug", name)
            source = lookup.source_of(app.settings.groups[name])
            answer = Answer(name, source, 0, problem="it hit a bug in sayso. See the log")
        self.latest[name] = datetime.now(UTC), answer
        if answer.problem:
            log.warning("Could not look up the group %s: %s", name, answer.problem)
        return answer


def _can_look_up(app: AppContext, name: str) -> bool:
    return not app.settings.groups[name].slack or "slack" in app.hosts
