"""The leading bot's watch over open errands.

No clocks are compared between machines. The bot counts its own ticks in each row, and the worker zeroes the
count with each beat. While the bot or the database is away there are no ticks, so nobody looks lost.
"""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import timedelta

from sqlmodel import col, select, text

from runtime import calls
from runtime.conversations import outbox
from runtime.execution import outcomes
from runtime.execution.preparation import PreparedCall
from runtime.execution.progress import CallProgress
from runtime.protocol import CallState, Notice, StartupError
from runtime.settings import Settings
from runtime.store.location import Postgres, location_of
from runtime.store.store import Store
from runtime.store.tables import Call, Turn, WorkerJob
from runtime.store.transactions import Tx
from runtime.tools.contract import Result
from runtime.util.durations import format_duration
from runtime.util.tasks import cancel
from runtime.workers import handshake, worker_jobs
from runtime.workers.contract import TO_BOT, JobPhase, Report, State

log = logging.getLogger(__name__)
S = CallState

TICK = 1.0  # seconds
# Ticks: of a worker's silence, and of an errand that no worker has taken.
LOST_AFTER, TELL_AFTER, PREVIEW_WAIT, VERIFY_WAIT = 20, 3, 5, 30
# A job that is no longer `todo` was fetched, so its errand should soon be claimed.
_COUNT = text("""update errand set waited = waited + 1, silent = case when state = 'queued' and exists (
    select from procrastinate_jobs job where job.id = job_id and job.status = 'todo'
) then 0 else silent + 1 end where host = any(:hosts)""")


def check_storage(settings: Settings) -> None:
    for name, action in settings.actions.items():
        if action.queue and not isinstance(location_of(settings.storage.url), Postgres):
            fix = "Set storage.url or DATABASE_URL to a postgresql:// URL, or remove `queue` to run it here."
            raise StartupError(f"workers need PostgreSQL, and this is SQLite. {fix}", f"actions.{name}.queue")


class JobMonitor:
    def __init__(self, store: Store) -> None:
        check_storage(store.app.settings)
        self._store = store
        self._news = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._lines: dict[str, tuple[CallProgress, asyncio.Task[None]]] = {}  # by call
        self._listening = self.busy = False

    def start(self) -> None:
        where = location_of(self._store.app.settings.storage.url)
        if isinstance(where, Postgres):
            self._tasks.append(asyncio.create_task(self._watch(where)))
            self._news.set()  # an earlier leader may have left some

    async def admit(self, call_id: str, prepared: PreparedCall) -> None:
        await self._store.run_until_committed(handshake.admit, call_id, prepared)
        self._wake()

    async def verify(self, call_id: str, prepared: PreparedCall) -> None:
        await self._store.run_until_committed(handshake.verify, call_id, prepared)
        self._wake()

    def _wake(self) -> None:
        """An errand may have been sent."""
        self.busy = True
        self._news.set()

    async def close(self) -> None:
        await cancel(*self._tasks)
        await self._show({})

    async def _watch(self, where: Postgres) -> None:
        tick_at: float | None = None
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(tick_at and tick_at - time.monotonic()):
                    await self._news.wait()
            self._news.clear()
            ticks = tick_at is not None and time.monotonic() >= tick_at
            try:
                any_open, tails = await self._store.run_until_committed(_review, ticks)
            except Exception:
                log.exception("The watch over workers hit a bug")
                any_open, tails = True, {}
            self.busy = any_open or (self.busy and self._news.is_set())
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
            self._tasks.append(asyncio.create_task(listen(where, [TO_BOT], self._heard)))

    async def _heard(self, channel: str, errand: str) -> None:
        self._news.set()

    async def _show(self, tails: dict[str, str]) -> None:
        """Progress, at the pace of any other call's."""
        await cancel(*(self._lines.pop(call)[1] for call in self._lines.keys() - tails.keys()))
        for call, tail in tails.items():
            if call not in self._lines:
                line = CallProgress(self._store, call)
                self._lines[call] = line, asyncio.create_task(line.report())
            self._lines[call][0].tail = tail


def _review(tx: Tx, ticks: bool) -> tuple[bool, dict[str, str]]:
    """Whether any errand is still open and, at a tick, the output of each running call so far."""
    ours, tails = col(WorkerJob.host).in_(tx.app.hosts), {}
    query = select(WorkerJob).where(ours).with_for_update()
    if ticks:
        tx.run(_COUNT, hosts=list(tx.app.hosts))
    else:
        query = query.where(col(WorkerJob.state).in_([State.READY, State.DONE, State.RETURNED]))
    for errand in tx.all(query):
        call = tx.db.get_one(Call, errand.call_id)
        turn = tx.db.get_one(Turn, call.turn_id)
        if _settle(tx, turn, call, errand):
            worker_jobs.withdraw(tx, errand)
            tx.effects.runnable.add(turn.conversation_id)
        elif worker_jobs.needs_gate(errand):
            tx.effects.runnable.add(turn.conversation_id)
        elif call.state == S.STARTED:
            tails[call.id] = tx.app.secrets.mask(errand.tail)
    return tx.first(select(WorkerJob.id).where(ours).limit(1)) is not None, tails


def _settle(tx: Tx, turn: Turn, call: Call, errand: WorkerJob) -> bool:
    """Returns whether the errand is over."""
    lost = errand.silent >= LOST_AFTER
    if errand.part == JobPhase.PREVIEW and call.state == S.PROPOSED:
        unanswered = lost or (errand.state == State.QUEUED and errand.waited >= PREVIEW_WAIT)
        if errand.state == State.RETURNED:
            worker_jobs.send_again(tx, errand)
        elif unanswered and errand.state != State.DONE:
            errand.state, errand.worker, errand.report = State.DONE, "", Report().write()
        return False
    if not (call.unchecked if errand.part == JobPhase.VERIFY else call.state in (S.CLEARED, S.STARTED)):
        return True  # the call has ended some other way
    if errand.part == JobPhase.PREVIEW:
        return True  # its action no longer has a queue
    if errand.state == State.DONE:
        worker_jobs.record(tx, call, errand)
        return True
    if call.state == S.STARTED:
        return _running(tx, turn, call, errand)
    if errand.part == JobPhase.COMMAND and errand.due_at <= tx.now:
        note = f"no worker of the queue {errand.queue} started it in time"
        calls.move(tx, call, S.EXPIRED, note, f"It did not run: {note}.")
        turn.ending = "no worker started a call in time"
        return True
    untaken = errand.state == State.QUEUED
    if errand.part == JobPhase.VERIFY and (lost or untaken) and errand.waited >= VERIFY_WAIT:
        why = f"No worker of the queue {errand.queue} answered."
        outcomes.checked(tx, call.id, Result(False, why, unknown=True))
        return True
    if lost or errand.state == State.RETURNED:
        worker_jobs.send_again(tx, errand)
    elif errand.part == JobPhase.COMMAND and untaken and errand.waited >= TELL_AFTER and not errand.told:
        _tell(tx, turn, errand)
    return False


def _running(tx: Tx, turn: Turn, call: Call, errand: WorkerJob) -> bool:
    left = tx.app.settings.limits.turn_time.total_seconds() - turn.worked
    if errand.silent >= LOST_AFTER:
        log.error("Lost the worker %s, which had call %s", errand.worker, call.id, extra={"turn": turn.id})
        worker_jobs.cut_short(tx, call, errand, "its worker was lost", lost=True)
    elif (tx.now - call.moved_at).total_seconds() >= left:
        worker_jobs.cut_short(tx, call, errand, "the turn ran out of time while it ran on a worker")
    return call.state != S.STARTED


def _tell(tx: Tx, turn: Turn, errand: WorkerJob) -> None:
    errand.told, seconds = True, (errand.due_at - tx.now).total_seconds()
    left = format_duration(timedelta(seconds=seconds), rounded=True)
    what = f"No worker has taken {errand.action} from the queue {errand.queue} yet: none is running, or all"
    fix = f"It expires unless `sayso worker --queue {errand.queue}` takes it within {left}."
    outbox.post(tx, turn, Notice(f"{what} are busy. {fix}"))
