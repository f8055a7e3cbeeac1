"""Runs turns. A conversation has a task while it has work to do, and no task while it waits."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import assert_never

from runtime.conversations import attachments, outbox, remarks, turn_queue, turn_state
from runtime.execution.progress import Draft
from runtime.model.client_pool import ModelPool
from runtime.model.contract import Answer, ModelFailed
from runtime.protocol import DeliveryPort, Failure, Place, Text
from runtime.store.store import Store
from runtime.store.tables import EndReason, Turn
from runtime.store.transactions import Effects, Tx
from runtime.turns import next_step, provenance, spending
from runtime.turns.call_runner import CallRunner
from runtime.turns.next_step import AskModel, AwaitMoreText, FetchAttachments, RunCall, Verify
from runtime.turns.recording import Record, add_work_time, tell
from runtime.turns.stopping import Stops
from runtime.util.tasks import end_within
from runtime.workers.monitor import JobMonitor

log = logging.getLogger(__name__)
current_turn: ContextVar[int | None] = ContextVar("turn", default=None)


NO_MODEL = Failure(
    "model",
    "No model is set up, so I take only commands, such as !sh uptime or !help.",
    "To add one, set SAYSO_MODEL=provider:model and its API key, or [model] in config.toml.",
)
_BUG = Failure(
    "runtime", "This turn hit a bug in sayso.", "The log has the details. Other turns are unharmed."
)


class Runner:
    def __init__(self, store: Store, models: ModelPool, delivery_port: DeliveryPort) -> None:
        self._store, self._models, self._delivery_port = store, models, delivery_port
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._woken: set[int] = set()
        self._latest_work: dict[int, next_step.Work] = {}  # The key is a conversation's id.
        # This ends a conversation's turn if its rows cannot be read.
        self.set_aside: Callable[[int], Awaitable[None]] | None = None
        self._draining = False
        self.workers = JobMonitor(store)
        self.stops = Stops(store)
        self.calls = CallRunner(store, delivery_port, self.stops, self.workers)

    @property
    def busy(self) -> bool:
        return self.workers.busy or len(self._tasks) > self.calls.asking

    @property
    def working(self) -> list[tuple[Turn, Place]]:
        """The turns that this process is working on, and where."""
        work = self._latest_work.values()
        return [(each.turn, each.place) for each in work if not isinstance(each, AwaitMoreText)]

    def apply(self, effects: Effects) -> None:
        for conversation in effects.runnable:
            self._woken.add(conversation)
            if conversation not in self._tasks and not self._draining:
                self.stops.open(conversation)
                self._tasks[conversation] = asyncio.create_task(self._drive(conversation))
        self.stops.apply(effects)
        self.calls.apply(effects)

    async def drain(self, grace: float, clean_up: float = 0) -> None:
        self._draining = True
        if tasks := list(self._tasks.values()):
            await asyncio.wait(tasks, timeout=grace)
            await end_within(clean_up, tasks, self.stops.kill_all)
        await self.workers.close()

    async def _drive(self, conversation: int) -> None:
        try:
            while conversation in self._woken:
                self._woken.discard(conversation)
                try:
                    await self._work(conversation)
                except Exception:
                    log.exception("A turn hit a bug")
                    await self._abandon(conversation)
        finally:
            del self._tasks[conversation]
            self._latest_work.pop(conversation, None)
            self.stops.close(conversation)

    async def _abandon(self, conversation: int) -> None:
        try:
            if await self._store.run_until_committed(_abandon, conversation):
                self._woken.add(conversation)
        except Exception:
            if not self.set_aside:
                raise
            await self.set_aside(conversation)

    async def _work(self, conversation: int) -> None:
        record: Record = None
        await self._store.app.skills.refresh()
        while work := await self._store.run_until_committed(_next_work, record, conversation, self._draining):
            current_turn.set(work.turn.id)
            self._latest_work[conversation] = work
            match work:
                case AwaitMoreText():
                    record = None
                    await asyncio.sleep(min(work.seconds, 0.1))
                case FetchAttachments():
                    record = await self._fetch(work)
                case AskModel():
                    record = await self._ask_model(work)
                case RunCall():
                    record = await self.calls.advance(work)
                case Verify():
                    record = await self.calls.verify(work)
                case _:
                    assert_never(work)

    async def _fetch(self, work: FetchAttachments) -> Record:
        began = time.monotonic()
        fetching = attachments.fetch(self._store.app, self._delivery_port, work.place, work.turn, work.seen)
        found = await self.stops.until_stopped(work.turn, fetching)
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
            lambda text: self._store.run_until_committed(tell, work.turn.id, text),
        )
        # A conversation shows one draft at a time, and a side turn runs beside that conversation's own.
        show = _show_nothing if work.turn.asks_about else self._delivery_port.draft
        draft.answers_remark = work.turn.remark
        draft.accepts_empty_reply = work.turn.remark and remarks.is_pleasantry(work.turn.text)
        specs = [tool.spec for tool in app.tools_in(work.place.channel).values() if work.input.has_tools]
        outcome: Answer | Failure | None = NO_MODEL
        if table := app.settings.model_for(work.place.channel):
            try:
                show(work.place, draft)
                given, model = work.input, self._models.client(table)
                asking = model.ask(given.instructions, given.history, specs, draft, given.summaries)
                outcome = await self.stops.until_stopped(work.turn, asking)
            except ModelFailed as error:
                outcome = Failure("model", error.what, error.fix)
            finally:
                show(work.place, None)
        seconds = time.monotonic() - began
        return lambda tx: _model_answered(tx, work, outcome, draft, seconds, table.name if table else "")


def _show_nothing(place: Place, draft: Draft | None) -> None:
    pass


def _next_work(tx: Tx, record: Record, conversation: int, draining: bool) -> next_step.Work | None:
    if record:
        record(tx)
        tx.db.flush()
    return next_step.next_work(tx, conversation, draining)


def _fetched(tx: Tx, turn_id: int, found: attachments.Fetched | None, seconds: float) -> None:
    turn = add_work_time(tx, turn_id, seconds)
    if found and not attachments.store(tx, turn, found):
        turn_state.set_end_reason(turn, EndReason.UNREADABLE)


def _model_answered(
    tx: Tx, work: AskModel, outcome: Answer | Failure | None, draft: Draft, seconds: float, main: str
) -> None:
    turn = add_work_time(tx, work.turn.id, seconds)
    if draft.summaries:
        tx.conversation_of(turn).summaries = tx.conversation_of(turn).summaries | draft.summaries
    turn.thought += seconds
    if draft.first_token:
        tx.effects.measured.append(("first_token", draft.first_token))
    spending.record(tx, turn, draft.usages)
    if isinstance(outcome, Answer):
        if draft.accepts_empty_reply and not (outcome.text or outcome.calls):
            outcome = Answer(remarks.SILENCE)
        model = provenance.answered(tx, turn, draft.usages, main)
        return next_step.answered(tx, turn, outcome, draft.written, seconds, work.input.new_facts, model)
    outbox.post(tx, turn, Text(draft.text(), interrupted=True), draft.slot)
    was_withdrawn = draft.written and not draft.whole()
    return next_step.fail(tx, turn, outcome, draft.slot if was_withdrawn else "") if outcome else None


def _abandon(tx: Tx, conversation: int) -> bool:
    if turn := turn_queue.current(tx, conversation):
        next_step.fail(tx, turn, _BUG)
    return turn is not None
