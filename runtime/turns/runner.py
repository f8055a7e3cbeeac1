"""Runs turns. A conversation has a task while it has work to do, and no task while it waits."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, assert_never, cast

from runtime import calls
from runtime.conversations import attachments, outbox, turn_state
from runtime.execution import decisions, gate, outcomes, preparation, subcalls
from runtime.execution.database_tools import DatabaseTool
from runtime.execution.gate import Next
from runtime.execution.local_call import LocalCall
from runtime.execution.preparation import Executor, PreparedCall
from runtime.execution.progress import CallProgress, Draft
from runtime.model.contract import Answer, ModelFailed
from runtime.model.pool import ModelPool
from runtime.plans import changes, review
from runtime.plans.preparation import prepare_steps
from runtime.protocol import CallState, DeliveryPort, Failure, Notice, Text
from runtime.store.store import Store
from runtime.store.tables import Call, EndReason, Turn, TurnKind
from runtime.store.transactions import Effects, Tx
from runtime.tools import disk
from runtime.tools.contract import BadCall, Result, Workspace
from runtime.turns import next_step, spending
from runtime.turns.next_step import AskModel, AwaitMoreText, FetchAttachments, RunCall, Verify
from runtime.util.tasks import cancel
from runtime.workers.monitor import JobMonitor

log = logging.getLogger(__name__)
current_turn: ContextVar[int | None] = ContextVar("turn", default=None)
T = TypeVar("T")
# Each piece of work returns the change that records it, and one transaction does that and finds the next.
Record = Callable[[Tx], object] | None

SLOW_STOP = 2.0  # After this many seconds, people are told what a stop is waiting for.
NO_MODEL = Failure(
    "model",
    "No model is set up, so I take only commands, such as !sh uptime or !help.",
    "To add one, set SAYSO_MODEL=provider:model and its API key, or [model] in config.toml.",
)
_BUG = Failure(
    "runtime", "This turn hit a bug in sayso.", "The log has the details. Other turns are unharmed."
)


@dataclass
class _Stop:
    """The first stop lets a command clean up before it ends. A second one kills it."""

    first: asyncio.Event = field(default_factory=asyncio.Event)
    second: asyncio.Event = field(default_factory=asyncio.Event)


class Runner:
    def __init__(self, store: Store, models: ModelPool, delivery_port: DeliveryPort) -> None:
        self._store, self._models, self._delivery_port = store, models, delivery_port
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._woken: set[int] = set()
        # The keys are a conversation's id and then a turn's.
        self._stops: dict[int, defaultdict[int, _Stop]] = {}
        self._running: dict[str, CallProgress] = {}  # The key is the call's id.
        self._draining = False
        self.workers = JobMonitor(store)
        self.model_faults: dict[str, str] = {}  # Why each model's latest request failed, if it did.

    @property
    def busy(self) -> bool:
        return self.workers.busy or len(self._tasks) > sum(call.asking for call in self._running.values())

    def apply(self, effects: Effects) -> None:
        for conversation in effects.runnable:
            self._woken.add(conversation)
            if conversation not in self._tasks and not self._draining:
                self._stops[conversation] = defaultdict(_Stop)
                self._tasks[conversation] = asyncio.create_task(self._drive(conversation))
        for turn in effects.stopped:
            if turn.conversation_id in self._stops:
                self._stops[turn.conversation_id][turn.id].first.set()
        for turn in effects.stopped_again:
            if turn.conversation_id in self._stops:
                self._stops[turn.conversation_id][turn.id].second.set()
        for call in effects.answers.keys() & self._running.keys():
            self._running[call].answered(effects.answers[call])

    async def drain(self, grace: float) -> None:
        self._draining = True
        if tasks := list(self._tasks.values()):
            await asyncio.wait(tasks, timeout=grace)
            await cancel(*tasks)
        await self.workers.close()

    async def _drive(self, conversation: int) -> None:
        try:
            while conversation in self._woken:
                self._woken.discard(conversation)
                try:
                    await self._work(conversation)
                except Exception:
                    log.exception("A turn hit a bug")
                    if await self._store.run_until_committed(_abandon, conversation):
                        self._woken.add(conversation)
        finally:
            del self._tasks[conversation], self._stops[conversation]

    async def _work(self, conversation: int) -> None:
        record: Record = None
        while work := await self._store.run_until_committed(_next_work, record, conversation, self._draining):
            current_turn.set(work.turn.id)
            match work:
                case AwaitMoreText():
                    record = None
                    await asyncio.sleep(min(work.seconds, 0.1))
                case FetchAttachments():
                    record = await self._fetch(work)
                case AskModel():
                    record = await self._ask_model(work)
                case RunCall():
                    record = await self._advance_call(work)
                case Verify():
                    record = await self._verify(work)
                case _:
                    assert_never(work)

    async def _fetch(self, work: FetchAttachments) -> Record:
        began = time.monotonic()
        fetching = attachments.fetch(self._store.app, self._delivery_port, work.place, work.turn, work.seen)
        found = await self._until_stopped(work.turn, fetching)
        seconds = time.monotonic() - began
        return lambda tx: _fetched(tx, work.turn.id, found, seconds)

    async def _ask_model(self, work: AskModel) -> Record:
        await self._store.app.settled()
        app, began = self._store.app, time.monotonic()
        draft = Draft(
            next_step.text_slot(work.turn),
            work.turn.sender.account,
            app.secrets,
            lambda: show(work.place, draft),
            lambda text: self._store.run_until_committed(_tell, work.turn.id, text),
        )
        show = self._delivery_port.draft
        specs = [tool.spec for tool in app.tools_in(work.place.channel).values()]
        outcome: Answer | Failure | None = NO_MODEL
        if table := app.settings.model_for(work.place.channel):
            try:
                show(work.place, draft)
                given, model = work.input, self._models.client(table)
                asking = model.ask(given.instructions, given.history, specs, draft, given.summaries)
                outcome = await self._until_stopped(work.turn, asking)
                self.model_faults.pop(table.name, None)
            except ModelFailed as error:
                self.model_faults[table.name] = app.secrets.mask(error.what)
                outcome = Failure("model", error.what, error.fix)
            finally:
                show(work.place, None)
        seconds = time.monotonic() - began
        return lambda tx: _model_answered(tx, work, outcome, draft, seconds)

    async def _advance_call(self, work: RunCall) -> Record:
        app, channel = self._store.app, work.place.channel
        if work.plan and work.call.state == CallState.PROPOSED:
            left = await prepare_steps(app, channel, work.plan, work.done)
            return lambda tx: review.admit_step(tx, work.call.id, left)
        prepared = await preparation.prepare(app, channel, work.call)
        if isinstance(prepared, BadCall):
            return lambda tx: gate.admit(tx, work.call.id, prepared)
        match prepared.executor:
            case Executor.PLAN:
                steps = await prepare_steps(app, channel, work.call)
                return lambda tx: review.admit_plan(tx, work.call.id, prepared, steps)
            case Executor.TRANSACTION:
                return lambda tx: _run_in_transaction(tx, work.call.id, prepared)
            case Executor.WORKER:
                await self.workers.admit(work.call.id, prepared)
            case Executor.PROCESS:
                if await self._pass_gate(work, prepared) is Next.RUN:
                    return await self._run(work, prepared)
        return None

    async def _pass_gate(self, work: RunCall, prepared: PreparedCall) -> Next:
        step = await self._store.run_until_committed(_admit, work.call.id, prepared)
        if step is not Next.DRY_RUN:
            return step
        assert prepared.action
        began = time.monotonic()
        dry_run = prepared.action.dry_run(prepared.args, prepared.workspace, work.call.id)
        prepared = replace(prepared, dry_run_output=await self._until_stopped(work.turn, dry_run, work.call))
        return await self._store.run_until_committed(_dry_run_ended, work, prepared, time.monotonic() - began)

    async def _run(self, work: RunCall, prepared: PreparedCall) -> Record:
        progress = LocalCall(
            self._store,
            self._delivery_port,
            work.call.id,
            work.place,
            work.turn.sender.account,
            prepared.tool,
        )
        self._running[work.call.id] = progress
        reporting, began = asyncio.create_task(progress.report()), time.monotonic()
        try:
            running = prepared.tool.run(prepared.args, prepared.workspace, work.call.id, progress)
            result = await self._until_stopped(work.turn, running, work.call, progress.waited)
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
        seconds = time.monotonic() - began - progress.waited()
        app, channel = self._store.app, work.place.channel
        afterwards = await preparation.prepare(app, channel, work.call) if work.remembered else None
        left = await prepare_steps(app, channel, work.plan, {*work.done, work.call.part}) if work.plan else []

        def record(tx: Tx) -> None:
            call = tx.db.get_one(Call, work.call.id)
            _call_ended(tx, call, prepared, result, progress.tail, seconds)
            if afterwards:
                gate.relearn(tx, channel, call, afterwards)
            if work.plan:
                changes.accept_own_changes(tx.db.get_one(Call, work.plan.id), prepared, left)

        return record

    async def _verify(self, work: Verify) -> Record:
        prepared = await preparation.prepare(self._store.app, work.place.channel, work.call)
        if isinstance(prepared, BadCall) or prepared.problem or not prepared.action:
            return lambda tx: outcomes.checked(tx, work.call.id, None)
        if prepared.executor is Executor.WORKER:
            await self.workers.verify(work.call.id, prepared)
            return None
        began = time.monotonic()
        checking = prepared.action.verify(prepared.args, prepared.workspace, work.call.id)
        result = await self._until_stopped(work.turn, checking, work.call)
        seconds = time.monotonic() - began
        return lambda tx: _verified(tx, work, result, seconds)

    async def _until_stopped(
        self,
        turn: Turn,
        work: Coroutine[Any, Any, T],
        call: Call | None = None,
        waited: Callable[[], float] = float,
    ) -> T | None:
        """Run the work and return its result, or None if the turn was stopped or ran out of time.

        In every case the work has fully ended by the time this returns.
        """
        deadline = time.monotonic() + self._store.app.settings.limits.turn_time.total_seconds() - turn.worked
        stop = self._stops[turn.conversation_id][turn.id]
        task, cancelled = asyncio.create_task(work), False
        try:
            while (
                not (task.done() or stop.first.is_set())
                and (left := deadline + waited() - time.monotonic()) > 0
            ):
                await _wait_for_either(task, stop.first, max(left, 0.1))
            if cancelled := task.cancel():
                await self._wait_for_clean_up(turn, call, task, stop)
        finally:
            # A second cancellation kills a command at once, so only a second stop may send one.
            if not cancelled:
                task.cancel()
            await asyncio.wait([task])
        return None if task.cancelled() else task.result()

    async def _wait_for_clean_up(
        self, turn: Turn, call: Call | None, task: asyncio.Task[T], stop: _Stop
    ) -> None:
        """Wait for a task that was cancelled once, and cancel it again if the turn is stopped again."""
        await _wait_for_either(task, stop.second, SLOW_STOP)
        if call and stop.first.is_set() and not (task.done() or stop.second.is_set()):
            text = "I am waiting for this to clean up and end. To kill it at once, send !stop again."
            await self._store.run_until_committed(_tell, turn.id, text, f"{call.tool}: {call.summary}")
        await _wait_for_either(task, stop.second, None)
        task.cancel()


async def _wait_for_either(task: asyncio.Task[T], event: asyncio.Event, seconds: float | None) -> None:
    waiting = asyncio.create_task(event.wait())
    try:
        await asyncio.wait([task, waiting], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()


def _next_work(tx: Tx, record: Record, conversation: int, draining: bool) -> next_step.Work | None:
    if record:
        record(tx)
        tx.db.flush()
    return next_step.next_work(tx, conversation, draining)


def _with_whole_output(result: Result, workspace: Workspace) -> Result:
    assert result.whole
    try:
        with disk.reading(workspace, result.whole) as file:
            return replace(result, upload=("output.txt", file.read(workspace.file_bytes)))
    except OSError:
        return result  # The result's text still names the saved file.


def _add_work_time(tx: Tx, turn_id: int, seconds: float) -> Turn:
    """Add to the turn's working time. If that passes the limit, `next_work` will end the turn."""
    turn = tx.db.get_one(Turn, turn_id)
    turn.worked += seconds
    return turn


def _fetched(tx: Tx, turn_id: int, found: attachments.Fetched | None, seconds: float) -> None:
    turn = _add_work_time(tx, turn_id, seconds)
    if found and not attachments.store(tx, turn, found):
        turn_state.set_end_reason(turn, EndReason.UNREADABLE)


def _tell(tx: Tx, turn_id: int, text: str, block: str = "") -> None:
    outbox.post(tx, tx.db.get_one(Turn, turn_id), Notice(text, block))


def _model_answered(
    tx: Tx, work: AskModel, outcome: Answer | Failure | None, draft: Draft, seconds: float
) -> None:
    turn = _add_work_time(tx, work.turn.id, seconds)
    if draft.summaries:
        tx.conversation_of(turn).summaries = tx.conversation_of(turn).summaries | draft.summaries
    turn.thought += seconds
    if draft.first_token:
        tx.effects.measured.append(("first_token", draft.first_token))
    spending.record(tx, turn, draft.usages)
    if isinstance(outcome, Answer):
        return next_step.answered(tx, turn, outcome, draft.written, seconds, work.input.new_facts)
    outbox.post(tx, turn, Text(draft.text(), interrupted=True), draft.slot)
    return next_step.fail(tx, turn, outcome) if outcome else None


def _admit(tx: Tx, call_id: str, prepared: PreparedCall) -> Next:
    step = gate.admit(tx, call_id, prepared)
    if step is Next.RUN:
        calls.show(tx, tx.db.get_one(Call, call_id))
    return step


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
    _add_work_time(tx, work.turn.id, seconds)
    return Next.NOTHING if prepared.dry_run_output is None else _admit(tx, work.call.id, prepared)


def _call_ended(
    tx: Tx, call: Call, prepared: PreparedCall, result: Result | None, tail: str, seconds: float
) -> None:
    """Record a call's end. With no result it was cut short, and `tail` is the end of its output."""
    turn = _add_work_time(tx, call.turn_id, seconds)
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
    _add_work_time(tx, work.turn.id, seconds)
    outcomes.checked(tx, work.call.id, result)


def _abandon(tx: Tx, conversation: int) -> bool:
    if turn := next_step.current(tx, conversation):
        next_step.fail(tx, turn, _BUG)
    return turn is not None
