"""Acts on deadlines, and prunes old data. Deadlines are rows, and the event loop only wakes us for them.

Each row that is due gets a transaction of its own, so that a backlog keeps no chat waiting and a bad row
holds up no other.
"""

import asyncio
import itertools
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from datetime import datetime
from typing import Any

from runtime.audit import audit_log
from runtime.conversations import outbox
from runtime.maintenance import bad_rows, pruning, timers
from runtime.protocol import DeliveryPort, Notice, Place
from runtime.store.store import Store
from runtime.store.transactions import Tx
from runtime.triggers import schedules
from runtime.undo.tracking import store_of
from runtime.util.tasks import cancel

log = logging.getLogger(__name__)

# These are in seconds. A sweep comes at least that often, because the clock may be set forward meanwhile.
_LONGEST_SLEEP, _TIDY_EVERY = 60.0, 3600.0
_WITHOUT_PAUSE = 4


class Housekeeper:
    def __init__(self, store: Store, delivery_port: DeliveryPort) -> None:
        self._store, self._delivery_port = store, delivery_port
        self._alarm: asyncio.TimerHandle | None = None
        self._running = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._sweeping: defaultdict[Any, asyncio.Lock] = defaultdict(asyncio.Lock)  # The key is a table.
        self._lookups: dict[int, schedules.Lookup] = {}  # The key is a schedule's id.

    def start(self) -> None:
        self._running = True
        self._spawn(self.sweep())
        self._spawn(self._keep_tidy())

    def wake_at(self, due: datetime) -> None:
        self._wake_in((due - self._store.now()).total_seconds())

    async def sweep(self) -> None:
        self._wake_in(_LONGEST_SLEEP)
        others = timers.of_prompts(self._delivery_port), timers.GRANTS, timers.FREEZES, timers.WATCHES
        await asyncio.gather(
            *map(self._sweep, others), self._sweep(timers.of_schedules(self._lookups), self._look_up)
        )

    async def tidy(self) -> None:
        app = self._store.app
        for step in (_post_head, *pruning.STEPS):
            try:
                while await self._store.run_until_committed(step):
                    pass
            except Exception:
                log.exception("Pruning hit a bug")
        await asyncio.to_thread(app.workspaces.prune, app.settings.storage.keep)
        await asyncio.to_thread(store_of(app).prune)

    async def close(self) -> None:
        self._running = False
        if self._alarm:
            self._alarm.cancel()
        await cancel(*self._tasks)

    def _wake_in(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        at = loop.time() + min(seconds, _LONGEST_SLEEP)
        if self._running and not (self._alarm and self._alarm.when() <= at):
            if self._alarm:
                self._alarm.cancel()
            self._alarm = loop.call_at(at, self._wake)

    def _wake(self) -> None:
        self._alarm = None
        self._spawn(self.sweep())

    async def _sweep(
        self, timer: timers.Timer, prepare: Callable[[list[int]], Awaitable[None]] | None = None
    ) -> None:
        async with self._sweeping[timer.table]:
            after, handled = 0, itertools.count(1)
            try:
                while due := await self._store.run_until_committed(timer.due, after):
                    if prepare:
                        await prepare(due)
                    for after in due:
                        await bad_rows.act_on(self._store, after, timer.act, timer.set_aside)
                        if next(handled) > _WITHOUT_PAUSE:
                            await asyncio.sleep(timer.pause)
            except Exception:
                log.exception("The timers of the table %s hit a bug", timer.table.__tablename__)

    async def _look_up(self, due: list[int]) -> None:
        accounts = await self._store.run_until_committed(schedules.accounts_of, due)
        found = await schedules.look_up(self._delivery_port, set(accounts.values()))
        self._lookups.clear()
        self._lookups |= {number: found[account] for number, account in accounts.items()}

    async def _keep_tidy(self) -> None:
        while True:
            try:
                await self.tidy()
            except Exception:
                log.exception("Pruning hit a bug")
            await asyncio.sleep(_TIDY_EVERY - self._store.now().timestamp() % _TIDY_EVERY)

    def _spawn(self, job: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _post_head(tx: Tx) -> None:
    channel = tx.app.settings.audit.head_channel
    if not channel or Place(channel).host not in tx.app.hosts:
        return
    if not audit_log.latest(tx, "audit.head").get("at", "").startswith(tx.now.date().isoformat()):
        audit_log.record(tx, "audit.head", channel)
        seq, head = audit_log.head(tx)
        text = f"The audit log has {seq} entries. To check a later export against today's head:"
        outbox.post(
            tx, tx.conversation(Place(channel)), Notice(text, f"sayso audit verify FILE --head {head}")
        )
