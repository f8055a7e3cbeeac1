"""Acts on deadlines, and prunes old data. Deadlines are rows, and the scheduler only wakes us for them."""

import asyncio
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime, timedelta

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from sqlmodel import col, delete, func, select

from runtime.approvals import freezes, grants, prompts
from runtime.audit import audit_log
from runtime.background import jobs
from runtime.conversations import outbox
from runtime.protocol import DeliveryPort, Notice, Place
from runtime.store.store import Store
from runtime.store.tables import (
    Approval,
    BackgroundJob,
    Bubble,
    Call,
    ConsoleToken,
    Grant,
    Inbox,
    Incident,
    Outgoing,
    Spend,
    Turn,
)
from runtime.store.transactions import Tx
from runtime.triggers import schedules
from runtime.undo.tracking import store_of

_AT_ONCE = 100  # A sweep handles only this many prompts, so that a backlog does not keep messages waiting.
# Platforms redeliver for a day, and the daily budgets need today's spending.
_KEEP_AT_LEAST = timedelta(days=2)


class Housekeeper:
    def __init__(self, store: Store, delivery_port: DeliveryPort) -> None:
        self._store, self._delivery_port = store, delivery_port
        self._next: datetime | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        # Jobs run inline and only start a task, so none is ever skipped for overlapping another.
        self._scheduler = AsyncIOScheduler(
            timezone=UTC, executors={"default": DebugExecutor()}, job_defaults={"misfire_grace_time": None}
        )

    async def start(self) -> None:
        self._scheduler.start()
        self._scheduler.add_job(self._spawn, "cron", args=[self.tidy], minute=0, coalesce=True)
        await self.sweep()
        self._spawn(self.tidy)

    def wake_at(self, due: datetime) -> None:
        if self._scheduler.running and (self._next is None or due < self._next):
            self._next = due
            job = {"id": "due", "replace_existing": True, "args": [self.sweep]}
            self._scheduler.add_job(self._spawn, "date", run_date=due, **job)

    async def sweep(self) -> None:
        self._next = None
        if accounts := await self._store.run_until_committed(_sweep, self._delivery_port):
            lookups = await schedules.look_up(self._delivery_port, accounts)
            await self._store.run_until_committed(schedules.come_due, lookups)

    async def tidy(self) -> None:
        app = self._store.app
        await self._store.run_until_committed(_post_head)
        await self._store.run_until_committed(_prune)
        await asyncio.to_thread(app.workspaces.prune, app.settings.storage.keep)
        await asyncio.to_thread(store_of(app).prune)

    async def close(self) -> None:
        if self._scheduler.running:
            self._scheduler.remove_all_jobs()
            self._scheduler.shutdown(wait=False)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, job: Callable[[], Coroutine[None, None, None]]) -> None:
        task = asyncio.create_task(job())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _sweep(tx: Tx, delivery_port: DeliveryPort) -> set[str]:
    """Act on prompts and grants that are due, and return the accounts whose schedules are."""
    prompts.come_due(tx, delivery_port.listening_since, _AT_ONCE)
    grants.lapse(tx)
    freezes.come_due(tx)
    jobs.come_due(tx)
    timed = (Approval.due_at, Approval.host), (Grant.expires_at, Grant.host)
    for due, host in timed:
        if soonest := tx.one(select(func.min(due)).where(col(host).in_(tx.app.hosts))):
            tx.effects.due.append(soonest)
    return schedules.due_accounts(tx)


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


def _prune(tx: Tx) -> None:
    """Delete old rows. Steps, calls and prompts go with their turn. The audit log is never pruned."""
    keep = tx.app.settings.storage.keep
    old, older = tx.now - keep, tx.now - max(keep, _KEEP_AT_LEAST)
    with_jobs = select(Call.turn_id).join(BackgroundJob).filter_by(ended_at=None)
    tx.db.exec(delete(Turn).where(col(Turn.ended_at) < old, col(Turn.id).not_in(with_jobs)))
    # A prompt may stay open for longer than `keep`, and its bubbles are needed to close it.
    unfinished = select(Turn.id).where(Turn.id == Outgoing.turn_id, col(Turn.ended_at).is_(None)).exists()
    tx.db.exec(delete(Outgoing).filter_by(pending=False).where(col(Outgoing.created_at) < old, ~unfinished))
    tx.db.exec(delete(Inbox).where(col(Inbox.received_at) < older))
    tx.db.exec(delete(Incident).where(col(Incident.seen_at) < older))
    tx.db.exec(delete(ConsoleToken).where(col(ConsoleToken.expires_at) < tx.now))
    tx.db.exec(delete(Spend).where(col(Spend.at) < older))
    in_use = select(Outgoing.slot)
    tx.db.exec(delete(Bubble).where(col(Bubble.written_at) < older, col(Bubble.slot).not_in(in_use)))
