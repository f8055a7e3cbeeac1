"""Holds what exists only in memory: the model's streaming text, and a running call's latest output."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from runtime import calls
from runtime.approvals import prompts
from runtime.conversations import remarks
from runtime.model.contract import Listener, Summary, Usage
from runtime.protocol import CallState
from runtime.secrets import Secrets
from runtime.store.store import Store
from runtime.store.tables import Call, Turn
from runtime.store.transactions import Tx

_TAIL_LINES, _TAIL_CHARS = 10, 800
# These are seconds between updates. Each update uses some of the chat's rate limit.
FIRST_PROGRESS, _SLOWEST_PROGRESS = 2.0, 30.0


class Draft(Listener):
    def __init__(
        self,
        slot: str,
        requester: str,
        secrets: Secrets,
        changed: Callable[[], None],
        tell: Callable[[str], Awaitable[None]] | None = None,
    ) -> None:
        self.slot, self.requester = slot, requester
        self.written, self.size = False, 0
        self.answers_remark = False
        self.first_token, self._began = 0.0, time.monotonic()
        self.usages: list[Usage] = []
        self.summaries: dict[str, Summary] = {}
        self._secrets, self._changed, self._tell = secrets, changed, tell
        self._deltas: list[str] = []

    def add(self, text: str) -> None:
        self._deltas.append(text)
        self.size += len(text)
        self.first_token = self.first_token or time.monotonic() - self._began
        self.written = self.written or not text.isspace()
        self._changed()

    def restart(self) -> None:
        self._deltas.clear()
        self.size = 0

    def spent(self, usage: Usage) -> None:
        self.usages.append(usage)

    def trimmed(self, model: str, summary: Summary) -> None:
        self.summaries[model] = replace(summary, text=self._secrets.mask(summary.text))

    async def waiting(self, model: str, seconds: float) -> None:
        if self._tell:
            await self._tell(f"{model} is busy, so I will try again in {seconds:.0f} s. !stop ends the wait.")

    def text(self) -> str:
        text = "".join(self._deltas)
        return "" if remarks.may_become_silence(text, self.answers_remark) else self._secrets.mask_draft(text)

    def whole(self) -> str:
        return self._secrets.mask("".join(self._deltas))


class CallProgress:
    """Implements `Live` for one running call."""

    def __init__(self, store: Store, call_id: str) -> None:
        self._store, self._call_id = store, call_id
        self.tail = ""
        self._answer: asyncio.Future[str | None] | None = None
        self._waited, self._asked_at = 0.0, 0.0
        self.asking = False

    def progress(self, text: str) -> None:
        self.tail = (self.tail + text)[-_TAIL_CHARS:]

    async def report(self) -> None:
        """Post the latest output at growing intervals, until this is cancelled."""
        shown, pause, shown_at = "", FIRST_PROGRESS, time.monotonic()
        while True:
            await asyncio.sleep(pause)
            # Post now and then even if nothing is new, because a host may have to close an old stream.
            if self.tail != shown or time.monotonic() - shown_at >= _SLOWEST_PROGRESS:
                shown, pause, shown_at = self.tail, min(pause * 1.5, _SLOWEST_PROGRESS), time.monotonic()
                await self._store.run_until_committed(
                    _progress, self._call_id, "\n".join(shown.splitlines()[-_TAIL_LINES:])
                )

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        with self._listening() as answer:
            await self._store.run_until_committed(_question, self._call_id, question, options)
            return await self._await_answer(answer)

    @contextmanager
    def _listening(self) -> Iterator[asyncio.Future[str | None]]:
        """Listen for an answer. Enter this before the prompt is stored, as the answer may come at once."""
        self._answer, self._asked_at = asyncio.get_running_loop().create_future(), time.monotonic()
        try:
            yield self._answer
        finally:
            self._waited, self._answer, self.asking = self.waited(), None, False

    async def _await_answer(self, answer: asyncio.Future[str | None]) -> str | None:
        self.asking = True
        return await answer

    def answered(self, answer: str | None) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(answer)
            self.asking = False

    def waited(self) -> float:
        """Return the seconds spent waiting for people."""
        return self._waited + (time.monotonic() - self._asked_at if self._answer else 0)


def _progress(tx: Tx, call_id: str, output: str) -> None:
    call = tx.db.get_one(Call, call_id)
    if call.state == CallState.STARTED:
        calls.show(tx, call, output)


def _question(tx: Tx, call_id: str, question: str, options: Sequence[str]) -> None:
    call = tx.db.get_one(Call, call_id)
    if tx.db.get_one(
        Turn, call.turn_id
    ).asks_about:  # A second prompt could take an answer meant for the first.
        tx.effects.answers[call_id] = None
    elif call.state == CallState.STARTED:
        prompts.question(tx, call, question, options, live=True)
