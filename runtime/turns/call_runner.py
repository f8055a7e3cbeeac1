"""Takes a turn's call through the gate, runs it, and returns the change that records its end."""

import asyncio
import time
from dataclasses import replace
from itertools import takewhile
from typing import cast

from runtime import calls
from runtime.background import jobs
from runtime.conversations import file_parts
from runtime.execution import decisions, gate, outcomes, preparation, subcalls
from runtime.execution.database_tools import DatabaseTool
from runtime.execution.gate import Next
from runtime.execution.local_call import LocalCall
from runtime.execution.preparation import Executor, PreparedCall
from runtime.plans import changes, review
from runtime.plans.preparation import prepare_steps
from runtime.protocol import CallState, DeliveryPort
from runtime.rotas import deactivations
from runtime.store.store import Store
from runtime.store.tables import Call, Turn, TurnKind
from runtime.store.transactions import Effects, Tx
from runtime.tools import disk
from runtime.tools.contract import BadCall, Result, Workspace
from runtime.tools.waiting import in_thread
from runtime.turns.next_step import RunCall, Verify
from runtime.turns.recording import Record, add_work_time
from runtime.turns.stopping import Stops
from runtime.undo.tracking import ChangeTracker
from runtime.util.tasks import cancel
from runtime.workers.monitor import JobMonitor

_Ready = tuple[RunCall, PreparedCall]


class CallRunner:
    def __init__(self, store: Store, delivery_port: DeliveryPort, stops: Stops, workers: JobMonitor) -> None:
        self._store, self._delivery_port, self._stops, self._workers = store, delivery_port, stops, workers
        self.changes = ChangeTracker()
        self._running: dict[str, LocalCall] = {}  # The key is the call's id.

    @property
    def asking(self) -> int:
        """Count the conversations in which a running call waits for a person's answer."""
        return len({call.place for call in self._running.values() if call.asking})

    def apply(self, effects: Effects) -> None:
        for call in effects.answers.keys() & self._running.keys():
            self._running[call].answered(effects.answers[call])

    async def advance(self, work: RunCall) -> Record:
        if work.call.state == CallState.CLEARED:
            await deactivations.check_before_start(self._store, self._delivery_port, work.turn, work.call)
        app, channel = self._store.app, work.place.channel
        if work.plan and work.call.state == CallState.PROPOSED:
            left = await prepare_steps(app, channel, work.plan, work.done)
            return lambda tx: review.admit_step(tx, work.call.id, left)
        prepared = await preparation.prepare(app, channel, work.call)
        # The gate refuses each of these.
        if isinstance(prepared, BadCall) or (work.turn.asks_about and prepared.executor is Executor.PLAN):
            return lambda tx: gate.admit(tx, work.call.id, prepared)
        match prepared.executor:
            case Executor.PLAN:
                steps = await prepare_steps(app, channel, work.call)
                return lambda tx: review.admit_plan(tx, work.call.id, prepared, steps)
            case Executor.TRANSACTION:
                return lambda tx: _run_in_transaction(tx, work.call.id, prepared)
            case Executor.WORKER:
                await self._workers.admit(work.call.id, prepared)
            case Executor.BACKGROUND:
                await self._pass_gate(work, prepared)
            case Executor.PROCESS:
                if reads := await self._start_reads(work, prepared):
                    return await self._run_side_by_side(reads)
                if await self._pass_gate(work, prepared) is Next.RUN:
                    return await self._run(work, prepared)
        return None

    async def _start_reads(self, work: RunCall, prepared: PreparedCall) -> list[_Ready]:
        """If this call and the next ones are reads that run unasked, start them together and return them."""
        app, channel = self._store.app, work.place.channel

        async def reads_here(each: PreparedCall) -> bool:
            can_run = each.executor is Executor.PROCESS and not each.problem
            return can_run and await in_thread(decisions.only_reads, app.settings, channel, each.subject)

        if not (work.following and await reads_here(prepared)):
            return []
        reads = [(work, prepared)]
        for later in work.following:
            found = await preparation.prepare(app, channel, later.call)
            if isinstance(found, BadCall) or not await reads_here(found):
                break
            reads.append((later, found))
        return await self._store.run_until_committed(_admit_reads, reads) if len(reads) > 1 else []

    async def _run_side_by_side(self, reads: list[_Ready]) -> Record:
        """Run started calls at the same time, and record their ends in the order of the calls."""
        tasks = [asyncio.create_task(self._run(*read)) for read in reads]
        try:
            for (work, _), task in zip(reads, tasks, strict=True):
                await asyncio.wait([task])  # A shutdown then cancels all of them at once, below.
                await self._store.run_until_committed(_record_read, work.turn, task.result())
        finally:
            await cancel(*tasks)
        return None

    async def _pass_gate(self, work: RunCall, prepared: PreparedCall) -> Next:
        step = await self._store.run_until_committed(_admit, work.call.id, prepared)
        if step is not Next.DRY_RUN:
            return step
        assert prepared.action
        began = time.monotonic()
        dry_run = prepared.action.dry_run(prepared.args, prepared.workspace, work.call.id)
        prepared = replace(
            prepared, dry_run_output=await self._stops.until_stopped(work.turn, dry_run, work.call)
        )
        return await self._store.run_until_committed(_dry_run_ended, work, prepared, time.monotonic() - began)

    async def _run(self, work: RunCall, prepared: PreparedCall) -> Record:
        progress = LocalCall(
            self._store,
            self._delivery_port,
            work.call.id,
            work.place,
            work.turn.sender,
            prepared.tool,
        )
        self._running[work.call.id] = progress
        reporting, began = asyncio.create_task(progress.report()), time.monotonic()
        tracked = self.changes.track(self._store.app, prepared)
        try:
            running = tracked.run(
                lambda: prepared.tool.run(prepared.args, prepared.workspace, work.call.id, progress)
            )
            result = await self._stops.until_stopped(work.turn, running, work.call, progress.waited)
        except BadCall as error:
            result = Result(False, str(error))
        except TimeoutError:
            result = Result(False, progress.tail or "It timed out.", "it timed out", timed_out=True)
        finally:
            reporting.cancel()
            del self._running[work.call.id]
            words = progress.take_words()
        if words:
            await self._store.run_until_committed(subcalls.say, work.call.id, *words)
        if result and result.whole and work.turn.kind == TurnKind.TOOL:
            result = await asyncio.to_thread(_with_whole_output, result, prepared.workspace)
        if result and result.upload:
            name, data = result.upload
            data = await file_parts.store_if_large(self._store, file_parts.slot_of(work.call.id), data)
            result = replace(result, upload=(name, data))
        seconds = time.monotonic() - began - progress.waited()
        app, channel = self._store.app, work.place.channel
        afterwards = await preparation.prepare(app, channel, work.call) if work.remembered else None
        left = await prepare_steps(app, channel, work.plan, {*work.done, work.call.part}) if work.plan else []

        def record(tx: Tx) -> None:
            call = tx.db.get_one(Call, work.call.id)
            call.evidence = call.evidence | tracked.evidence
            _call_ended(tx, call, prepared, result, progress.tail, seconds)
            if afterwards:
                gate.relearn(tx, channel, call, afterwards)
            if work.plan:
                changes.accept_own_changes(tx.db.get_one(Call, work.plan.id), prepared, left)

        return record

    async def verify(self, work: Verify) -> Record:
        prepared = await preparation.prepare(self._store.app, work.place.channel, work.call)
        if isinstance(prepared, BadCall) or prepared.problem or not prepared.action:
            return lambda tx: outcomes.checked(tx, work.call.id, None)
        if prepared.executor is Executor.WORKER:
            await self._workers.verify(work.call.id, prepared)
            return None
        began = time.monotonic()
        checking = prepared.action.verify(prepared.args, prepared.workspace, work.call.id)
        result = await self._stops.until_stopped(work.turn, checking, work.call)
        seconds = time.monotonic() - began
        return lambda tx: _verified(tx, work, result, seconds)


def _with_whole_output(result: Result, workspace: Workspace) -> Result:
    assert result.whole
    try:
        with disk.reading(workspace, result.whole) as file:
            return replace(result, upload=("output.txt", file.read(workspace.file_bytes)))
    except OSError:
        return result  # The result's text still names the saved file.


def _admit(tx: Tx, call_id: str, prepared: PreparedCall) -> Next:
    if prepared.job:
        return jobs.admit(tx, call_id, prepared)
    step = gate.admit(tx, call_id, prepared)
    if step is Next.RUN:
        calls.show(tx, tx.db.get_one(Call, call_id))
    return step


def _admit_reads(tx: Tx, reads: list[_Ready]) -> list[_Ready]:
    """Admit the reads up to the first that is not allowed unasked, and return those that start."""
    allowed = list(takewhile(lambda read: gate.is_unasked_read(tx, read[0].call.id, read[1]), reads))
    return [(work, prepared) for work, prepared in allowed if _admit(tx, work.call.id, prepared) is Next.RUN]


def _record_read(tx: Tx, at_start: Turn, record: Record) -> None:
    """Record the end of a read. Of those that ran together, only the longest adds to the turn's time."""
    assert record
    turn = tx.db.get_one(Turn, at_start.id)
    longest, turn.worked = turn.worked, at_start.worked
    record(tx)
    turn.worked = max(turn.worked, longest)


def _run_in_transaction(tx: Tx, call_id: str, prepared: PreparedCall) -> None:
    if gate.admit(tx, call_id, prepared) is not Next.RUN:
        return
    call, tool = tx.db.get_one(Call, call_id), cast(DatabaseTool, prepared.tool)
    try:
        result = tool.apply(tx, tx.db.get_one(Turn, call.turn_id), call, prepared.args)
    except BadCall as error:
        result = Result(False, str(error), str(error))
    if result:
        outcomes.finished(tx, call, result)


def _dry_run_ended(tx: Tx, work: RunCall, prepared: PreparedCall, seconds: float) -> Next:
    """Return to the gate with the dry run's output. If it was cut short, the turn is about to end."""
    add_work_time(tx, work.turn.id, seconds)
    return Next.NOTHING if prepared.dry_run_output is None else _admit(tx, work.call.id, prepared)


def _call_ended(
    tx: Tx, call: Call, prepared: PreparedCall, result: Result | None, tail: str, seconds: float
) -> None:
    """Record a call's end. With no result it was cut short, and `tail` is the end of its output."""
    turn = add_work_time(tx, call.turn_id, seconds)
    tx.effects.measured.append(("tool_time", seconds))

    def writes() -> bool:
        return not decisions.only_reads(tx.app.settings, tx.conversation_of(turn).channel, prepared.subject)

    if result:
        unknown = (result.unknown or result.timed_out) and writes()
        outcomes.finished(tx, call, replace(result, unknown=unknown))
    elif not (turn.stopped_by or turn.end_reason) and writes():
        outcomes.unseen(tx, call, "the turn ran out of time while it ran", tail)
    else:
        outcomes.stopped(tx, call, tail, remote=prepared.remote)


def _verified(tx: Tx, work: Verify, result: Result | None, seconds: float) -> None:
    add_work_time(tx, work.turn.id, seconds)
    outcomes.checked(tx, work.call.id, result)
