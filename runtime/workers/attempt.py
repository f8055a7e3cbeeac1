"""A worker's handling of one job.

Every statement names the worker's claim, so it is safe to repeat after a lost connection.
"""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from secrets import token_hex
from typing import Any

from runtime.tools.contract import BadCall, Result, Workspace
from runtime.util.tasks import cancel, first_of
from runtime.workers.contract import TO_BOT, JobPhase, Report, State
from runtime.workers.link import Link
from runtime.workers.runbooks import WorkerRunbook

log = logging.getLogger(__name__)

BEAT = 1.0  # This is the number of seconds between heartbeats.
_TAIL_CHARS = 800
_CLAIM = """update errand set state = 'claimed', worker = %(me)s, silent = 0
where id = %(id)s and queue = %(queue)s and (state = 'queued' or (state = 'claimed' and worker = %(me)s))
returning call_id, part, action, args, shown, risk, timeout"""
_BEAT = """update errand
set silent = 0, tail = %(tail)s, state = case state when 'go' then 'running' else state end
where id = %(id)s and worker = %(me)s returning state"""
_MOVE = """update errand set state = %(to)s, report = %(report)s, silent = 0
where id = %(id)s and worker = %(me)s and state = any(%(was)s) returning pg_notify(%(channel)s, id)"""


@dataclass(frozen=True)
class WorkerContext:
    """Everything that the attempts of one worker share."""

    link: Link
    queue: str
    runbooks: Mapping[str, WorkerRunbook]
    workspace: Workspace
    closing: asyncio.Event = field(default_factory=asyncio.Event)  # Once set, nothing new begins.
    closed: asyncio.Event = field(default_factory=asyncio.Event)  # Once set, running commands are ended.
    connected: asyncio.Event = field(default_factory=asyncio.Event)  # Each new connection sets this.


class Attempt:
    """Claims one job, does it and reports on it. It also receives the command's output, as its `Live`."""

    def __init__(self, context: WorkerContext, job_id: str) -> None:
        self._context, self.job_id = context, job_id
        self._claim = {"id": job_id, "me": f"{socket.gethostname()}:{os.getpid()}:{token_hex(4)}"}
        self.changed, self._go = asyncio.Event(), asyncio.Event()
        self._report: Report | None = None
        self.call_id = ""
        self._working: asyncio.Task[Any] | None = None
        self._tail, self._began, self._confirmed = "", 0.0, 0.0

    def progress(self, text: str) -> None:
        self._tail = (self._tail + text)[-_TAIL_CHARS:]

    async def ask(self, question: str, options: Sequence[str] = ()) -> None:
        """An action cannot ask questions, so there is never an answer."""

    def kill(self) -> None:
        """The first cancellation of a command lets it clean up, and the second kills it."""
        if self._working:
            self._working.cancel()
            self._working.cancel()

    async def run(self) -> None:
        context = self._context
        if not (found := await context.link.rows(_CLAIM, queue=context.queue, **self._claim)):
            return
        job = found[0]
        if not context.closing.is_set():
            self.call_id, self._working = job["call_id"], asyncio.create_task(self._work(job))
            try:
                await first_of(
                    asyncio.wait([self._working]), self._beat_until_withdrawn(), context.closed.wait()
                )
            finally:
                await cancel(self._working)
        report = self._report
        if self._go.is_set() and not report:
            cut = Result(False, self._tail, "its worker was shut down", unknown=True)
            report = Report(result=cut, seconds=self._seconds())
        # Log the outcome first. If the report never reaches the bot, an operator can still find it here.
        what = f"The {job['part']} of call {job['call_id']} ({job['action']})"
        log.info("%s: %s", what, _outcome_for_log(self._report, self._go.is_set()))
        if report:
            await self._move(State.DONE, report, State.CLAIMED, State.RUNNING)
        else:
            await self._give_back()

    async def _work(self, job: Mapping[str, Any]) -> None:
        try:
            self._report = await self._do(job)
        except BadCall as error:
            self._report = Report(f"The worker of the queue {self._context.queue} refused it: {error}")
        except Exception:
            log.exception("A job hit a bug")
            self._report = Report("Its worker hit a bug in sayso. The worker's log has the details.")

    async def _do(self, job: Mapping[str, Any]) -> Report | None:
        if not (runbook := self._context.runbooks.get(job["action"])):
            raise BadCall(f"its own config has no action {job['action']} with that queue.")
        args, call = runbook.parse(job["args"]), job["call_id"]
        if (shown := runbook.shown(args)) != job["shown"]:
            raise BadCall(f"its own config gives another command than the bot's: {shown}")
        if runbook.risk != job["risk"]:
            raise BadCall(f"its own config gives the risk as {runbook.risk}, unlike the bot's.")
        workspace = replace(self._context.workspace, timeout=timedelta(seconds=job["timeout"]))
        if job["part"] == JobPhase.VERIFY:
            if not (result := await runbook.verify(args, workspace, call)):
                raise BadCall("its own config gives this action no `verify`.")
            return Report(result=result)
        seen = Report(witnesses=dict((await runbook.preview(args, workspace)).witnesses))
        if job["part"] == JobPhase.PREVIEW:
            return replace(seen, rehearsal=await runbook.dry_run(args, workspace, call))
        await self._move(State.READY, seen, State.CLAIMED)
        await first_of(self._go.wait(), self._context.closing.wait())
        if not self._go.is_set() and await self._give_back():
            return None
        await self._go.wait()
        # If this process was frozen after its last heartbeat, the job may have been withdrawn meanwhile.
        while time.monotonic() - self._confirmed > 2 * BEAT:
            await asyncio.sleep(BEAT / 10)
        log.info("Running call %s (%s)", call, job["action"])
        return Report(result=await runbook.run(args, workspace, call, self), seconds=self._seconds())

    async def _beat_until_withdrawn(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(BEAT):
                    await self.changed.wait()
            self.changed.clear()
            asked = time.monotonic()
            if not (found := await self._context.link.rows(_BEAT, tail=self._tail, **self._claim)):
                return
            self._confirmed = asked
            if found[0]["state"] == State.RUNNING and not self._go.is_set():
                self._began = time.monotonic()
                self._go.set()

    def _seconds(self) -> float:
        return time.monotonic() - self._began

    async def _give_back(self) -> bool:
        return await self._move(State.RETURNED, Report(), State.CLAIMED, State.READY)

    async def _move(self, to: State, report: Report, *was: State) -> bool:
        values = {"to": to.value, "was": [state.value for state in (*was, to)], "report": report.write()}
        return bool(await self._context.link.rows(_MOVE, channel=TO_BOT, **values, **self._claim))


def _outcome_for_log(report: Report | None, started: bool) -> str:
    if not report:
        return "withdrawn or cut short, and it may have run in part or whole" if started else "not begun"
    return report.problem or (report.result and report.result.note) or "done"
