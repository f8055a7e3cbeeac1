"""Runs jobs. A job has a task while it has a command to run, and a watch has none between its runs."""

import asyncio
import logging
from collections import Counter
from collections.abc import Coroutine
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar, assert_never

from runtime.background import jobs, watches
from runtime.background.jobs import Action, Work
from runtime.execution import outcomes, preparation, progress
from runtime.execution.preparation import PreparedCall
from runtime.protocol import Place
from runtime.store.store import Store
from runtime.store.transactions import Effects
from runtime.tools.contract import BadCall, Result
from runtime.undo.tracking import ChangeTracker
from runtime.util.tasks import end_within

log = logging.getLogger(__name__)
T = TypeVar("T")
_SLOWEST_UPDATES = 60.0  # This is in seconds.


class JobRunner:
    def __init__(self, store: Store, changes: ChangeTracker) -> None:
        self._store, self._changes = store, changes
        # Each of these holds job ids, or has them as keys.
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._commands: dict[int, asyncio.Task[Any]] = {}
        self._to_launch: dict[int, PreparedCall] = {}  # This is lost in a crash, so no job starts again.
        self._woken: set[int] = set()
        self._stopped: set[int] = set()
        self._stopped_early = Counter[int]()
        self.working: dict[int, Place] = {}
        self._draining = False

    def apply(self, effects: Effects) -> None:
        for job, prepared in effects.jobs.items():
            self._woken.add(job)
            if prepared:
                self._to_launch[job] = prepared
            if job not in self._tasks and not self._draining:
                self._tasks[job] = asyncio.create_task(self._drive(job))
        for job in self._tasks.keys() & effects.stopped_jobs:
            if self._stopped_early[job]:
                self._stopped_early[job] -= 1
            else:
                self._stop(job)

    def stop_now(self, job: int) -> None:
        """Act on a stop that is not stored yet. Storing it then counts as no second stop."""
        self._stopped_early[job] += 1
        self._stop(job)

    def _stop(self, job: int) -> None:
        self._stopped.add(job)
        if job in self._commands:
            self._commands[job].cancel()  # The first cancellation lets it clean up. The second kills it.

    async def drain(self, grace: float, clean_up: float = 0) -> None:
        self._draining = True
        if tasks := list(self._tasks.values()):
            await asyncio.wait(tasks, timeout=grace)
            await end_within(clean_up, tasks, self._kill_all)

    def _kill_all(self) -> None:
        for command in self._commands.values():
            command.cancel()

    async def _drive(self, job: int) -> None:
        try:
            while job in self._woken:
                self._woken.discard(job)
                try:
                    await self._work(job)
                except Exception:
                    log.exception("A job hit a bug")
                    await self._store.run_until_committed(jobs.abandon, job)
        finally:
            del self._tasks[job]
            self._stopped.discard(job)
            self._stopped_early.pop(job, None)
            self.working.pop(job, None)

    async def _work(self, job: int) -> None:
        prepared = self._to_launch.pop(job, None)
        while work := await self._store.run_until_committed(jobs.next_work, job, prepared is not None):
            self.working[job] = work.place
            match work.action:
                case Action.RUN:
                    assert prepared and prepared.job
                    await self._run(job, work.call.id, prepared, prepared.job.timeout)
                    prepared = None
                case Action.REPEAT if self._draining:
                    return
                case Action.REPEAT:
                    await self._repeat(job, work)
                case Action.VERIFY:
                    await self._verify(job, work)
                case _:
                    assert_never(work.action)

    async def _repeat(self, job: int, work: Work) -> None:
        prepared = await preparation.prepare(self._store.app, work.place.channel, work.call)
        if started := await self._store.run_until_committed(watches.start_run, job, prepared):
            assert isinstance(prepared, PreparedCall)
            run_id, timeout = started
            # Long output is saved under the watch's id, so that each run replaces the file of the last.
            await self._run(job, run_id, prepared, timeout, saved_as=work.call.id)

    async def _run(
        self, job: int, call_id: str, prepared: PreparedCall, timeout: timedelta, saved_as: str = ""
    ) -> None:
        live = progress.CallProgress(self._store, call_id)
        reporting = asyncio.create_task(self._report(job, live))
        workspace = replace(prepared.workspace, timeout=timeout)
        # Other calls change files while a job runs, so its changes are audited but cannot be undone.
        tracked = self._changes.track(self._store.app, prepared, undoable=False)
        try:
            running = tracked.run(
                lambda: prepared.tool.run(prepared.args, workspace, saved_as or call_id, live)
            )
            result = await self._until_stopped(job, running)
        except BadCall as error:
            result = Result(False, str(error))
        finally:
            reporting.cancel()
        await self._store.run_until_committed(
            jobs.command_ended, call_id, prepared, result, live.tail, tracked.evidence
        )

    async def _verify(self, job: int, work: Work) -> None:
        prepared, result = await preparation.prepare(self._store.app, work.place.channel, work.call), None
        if isinstance(prepared, PreparedCall) and prepared.action and not prepared.problem:
            checking = prepared.action.verify(prepared.args, prepared.workspace, work.call.id)
            result = await self._until_stopped(job, checking)
        await self._store.run_until_committed(outcomes.checked, work.call.id, result)

    async def _report(self, job: int, live: progress.CallProgress) -> None:
        """Show new output at growing intervals, until this is cancelled."""
        shown, pause = "", progress.FIRST_PROGRESS
        while True:
            await asyncio.sleep(pause)
            if live.tail != shown:
                shown, pause = live.tail, min(pause * 1.5, _SLOWEST_UPDATES)
                await self._store.run_until_committed(jobs.show_output, job, shown)

    async def _until_stopped(self, job: int, work: Coroutine[Any, Any, T]) -> T | None:
        """Return the work's result, or None if the job was stopped. The work has fully ended either way."""
        task = self._commands[job] = asyncio.create_task(work)
        try:
            if job not in self._stopped:
                await asyncio.wait([task])
        finally:
            if not task.cancelling():
                task.cancel()
            await asyncio.wait([task])
            del self._commands[job]
        return None if task.cancelled() else task.result()
