"""The leading bot follows its open worker jobs here, and notices when a worker is lost.

No clocks are compared between machines. The bot counts its own ticks in each row, and the worker zeroes the
count with each heartbeat. While the bot or the database is away there are no ticks, so no worker looks lost.

Procrastinate's own heartbeat cannot serve here. It stops for good when one beat fails, so a command that
outlives an outage of the database would be reported as lost while it still runs.
"""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import timedelta

from sqlmodel import col, select, update

from runtime import calls
from runtime.conversations import outbox, turn_state
from runtime.execution import outcomes
from runtime.execution.preparation import PreparedCall
from runtime.execution.progress import CallProgress
from runtime.protocol import CallState, Notice, StartupError
from runtime.settings import Settings
from runtime.store.location import Postgres, location_of
from runtime.store.store import Store
from runtime.store.tables import Call, EndReason, Turn, WorkerJob
from runtime.store.transactions import Tx
from runtime.tools.contract import Result
from runtime.util.durations import format_duration
from runtime.util.tasks import cancel
from runtime.workers import handshake, worker_jobs
from runtime.workers.contract import TO_BOT, JobPhase, Report, State

log = logging.getLogger(__name__)
S = CallState

TICK = 1.0  # This is in seconds.
# These count ticks. The first limits a worker's silence, and the others the wait for a worker to take a job.
LOST_AFTER, TELL_AFTER, PREVIEW_WAIT, VERIFY_WAIT = 20, 3, 5, 30


def check_storage(settings: Settings) -> None:
    for name, action in settings.actions.items():
        if action.queue and not isinstance(location_of(settings.storage.url), Postgres):
            fix = "Set storage.url or DATABASE_URL to a postgresql:// URL, or remove `queue` to run it here."
            raise StartupError(f"workers need PostgreSQL, and this is SQLite. {fix}", f"actions.{name}.queue")


class JobMonitor:
    def __init__(self, store: Store) -> None:
        check_storage(store.app.settings)
        self._store = store
        self._changed = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._progress: dict[str, tuple[CallProgress, asyncio.Task[None]]] = {}  # The key is a call's id.
        self._listening = self.busy = False

    def start(self) -> None:
        where = location_of(self._store.app.settings.storage.url)
        if isinstance(where, Postgres):
            self._tasks.append(asyncio.create_task(self._watch(where)))
            self._changed.set()  # An earlier leader may have left open jobs.

    async def admit(self, call_id: str, prepared: PreparedCall) -> None:
        await self._store.run_until_committed(handshake.admit, call_id, prepared)
        self._wake()

    async def verify(self, call_id: str, prepared: PreparedCall) -> None:
        await self._store.run_until_committed(handshake.verify, call_id, prepared)
        self._wake()

    def _wake(self) -> None:
        """Make the monitor review its jobs now, because one may have been sent."""
        self.busy = True
        self._changed.set()

    async def close(self) -> None:
        await cancel(*self._tasks)
        await self._show({})

    async def _watch(self, where: Postgres) -> None:
        tick_at: float | None = None
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(tick_at and tick_at - time.monotonic()):
                    await self._changed.wait()
            self._changed.clear()
            ticks = tick_at is not None and time.monotonic() >= tick_at
            try:
                any_open, tails = await self._store.run_until_committed(_review, ticks)
            except Exception:
                log.exception("The monitor of worker jobs hit a bug")
                any_open, tails = True, {}
            self.busy = any_open or (self.busy and self._changed.is_set())
            if ticks or not tick_at:
                tick_at = time.monotonic() + TICK if any_open else None
            if any_open:
                self._listen(where)
            if ticks:
                await self._show(tails)

    def _listen(self, where: Postgres) -> None:
        from runtime.workers.link import listen

        if not self._listening:
            self._listening = True
            self._tasks.append(asyncio.create_task(listen(where, [TO_BOT], self._notified)))

    async def _notified(self, channel: str, job: str) -> None:
        self._changed.set()

    async def _show(self, tails: dict[str, str]) -> None:
        """Show the output so far of each running call, at the same pace as for a call that runs here."""
        await cancel(*(self._progress.pop(call)[1] for call in self._progress.keys() - tails.keys()))
        for call, tail in tails.items():
            if call not in self._progress:
                progress = CallProgress(self._store, call)
                self._progress[call] = progress, asyncio.create_task(progress.report())
            self._progress[call][0].tail = tail


def _review(tx: Tx, ticks: bool) -> tuple[bool, dict[str, str]]:
    """Act on each job's state.

    Returns whether any job is still open and, at a tick, the output so far of each running call.
    """
    ours, tails = col(WorkerJob.host).in_(tx.app.hosts), {}
    query = select(WorkerJob).where(ours).with_for_update()
    if ticks:
        tx.run(update(WorkerJob).where(ours).values(waited=WorkerJob.waited + 1, silent=WorkerJob.silent + 1))
    else:
        query = query.where(col(WorkerJob.state).in_([State.READY, State.DONE, State.RETURNED]))
    for job in tx.all(query):
        call = tx.db.get_one(Call, job.call_id)
        turn = tx.db.get_one(Turn, call.turn_id)
        if _settle(tx, turn, call, job):
            worker_jobs.withdraw(tx, job)
            tx.effects.runnable.add(turn.conversation_id)
        elif worker_jobs.needs_gate(job):
            tx.effects.runnable.add(turn.conversation_id)
        elif call.state == S.STARTED:
            tails[call.id] = tx.app.secrets.mask(job.tail)
    return tx.first(select(WorkerJob.id).where(ours).limit(1)) is not None, tails


def _settle(tx: Tx, turn: Turn, call: Call, job: WorkerJob) -> bool:
    """Record, expire or resend the job as its state requires. Returns whether the job is over."""
    lost = worker_jobs.is_lost(tx, job, LOST_AFTER)
    if job.part == JobPhase.PREVIEW and call.state == S.PROPOSED:
        unanswered = lost or (job.state == State.QUEUED and job.waited >= PREVIEW_WAIT)
        if job.state == State.RETURNED:
            worker_jobs.send_again(tx, job)
        elif unanswered and job.state != State.DONE:
            job.state, job.worker, job.report = State.DONE, "", Report().write()
        return False
    if not (call.unchecked if job.part == JobPhase.VERIFY else call.state in (S.CLEARED, S.STARTED)):
        return True  # The call has ended in some other way.
    if job.part == JobPhase.PREVIEW:
        return True  # Its action no longer has a queue.
    if job.state == State.DONE:
        worker_jobs.record(tx, call, job)
        return True
    if call.state == S.STARTED:
        return _end_if_lost_or_late(tx, turn, call, job)
    if job.part == JobPhase.COMMAND and job.due_at <= tx.now:
        note = f"no worker of the queue {job.queue} started it in time"
        calls.move(tx, call, S.EXPIRED, note, f"It did not run: {note}.")
        turn_state.set_end_reason(turn, EndReason.NO_WORKER)
        return True
    untaken = job.state == State.QUEUED
    if job.part == JobPhase.VERIFY and (lost or untaken) and job.waited >= VERIFY_WAIT:
        why = f"No worker of the queue {job.queue} answered."
        outcomes.checked(tx, call.id, Result(False, why, unknown=True))
        return True
    if lost or job.state == State.RETURNED:
        worker_jobs.send_again(tx, job)
    elif job.part == JobPhase.COMMAND and untaken and job.waited >= TELL_AFTER and not job.told:
        _say_no_worker_took_it(tx, turn, job)
    return False


def _end_if_lost_or_late(tx: Tx, turn: Turn, call: Call, job: WorkerJob) -> bool:
    left = tx.app.settings.limits.turn_time.total_seconds() - turn.worked
    if job.silent >= LOST_AFTER:
        log.error("Lost the worker %s, which had call %s", job.worker, call.id, extra={"turn": turn.id})
        worker_jobs.cut_short(tx, call, job, "its worker was lost", lost=True)
    elif (tx.now - call.moved_at).total_seconds() >= left:
        worker_jobs.cut_short(tx, call, job, "the turn ran out of time while it ran on a worker")
    return call.state != S.STARTED


def _say_no_worker_took_it(tx: Tx, turn: Turn, job: WorkerJob) -> None:
    job.told, seconds = True, (job.due_at - tx.now).total_seconds()
    left = format_duration(timedelta(seconds=seconds), rounded=True)
    what = f"No worker has taken {job.action} from the queue {job.queue} yet: none is running, or all"
    fix = f"It expires unless `sayso worker --queue {job.queue}` takes it within {left}."
    outbox.post(tx, turn, Notice(f"{what} are busy. {fix}"))
