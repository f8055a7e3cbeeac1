"""Lets a tool in this process stream text, save state for its next call, and ask approval for subcalls."""

import asyncio
from itertools import count

from runtime import calls
from runtime.execution import preparation, subcalls
from runtime.execution.progress import CallProgress, Draft
from runtime.protocol import CallState, DeliveryPort, Place, Sender
from runtime.store.store import Store
from runtime.tools.contract import Result, SubcallRequest, Tool

S = CallState


class LocalCall(CallProgress):
    """Implements `LiveHere` for one running call."""

    def __init__(
        self,
        store: Store,
        delivery_port: DeliveryPort,
        call_id: str,
        place: Place,
        requester: Sender,
        tool: Tool,
    ) -> None:
        super().__init__(store, call_id)
        self.store, self.place, self.requester = store, place, requester
        self._delivery_port, self._tool = delivery_port, tool
        self._draft: Draft | None = None
        self._bubbles, self._storing_words = count(), 0
        self._numbers: dict[SubcallRequest, int] = {}
        self._ended: set[SubcallRequest] = set()
        self._one_prompt = asyncio.Lock()

    def say(self, text: str) -> None:
        if not self._draft:
            text = text.lstrip("\n")
            slot = f"{calls.words_slot(self._call_id)}{next(self._bubbles)}"
            self._draft = Draft(slot, self.requester.account, self._store.app.secrets, self._show)
        self._draft.add(text)

    def take_words(self) -> tuple[str, str] | None:
        """End the bubble that is being streamed, and return its slot and text for the outbox."""
        draft, self._draft = self._draft, None
        if draft:
            self._show()
        return (draft.slot, draft.whole()) if draft and draft.written else None

    async def recall(self) -> str:
        return await self._store.run_until_committed(subcalls.recall, self._call_id)

    async def keep(self, memo: str) -> None:
        await self._store.run_until_committed(subcalls.keep, self._call_id, memo)

    async def permit(self, subcall: SubcallRequest) -> bool:
        number, state = self._numbers.setdefault(subcall, len(self._numbers) + 1), S.PROPOSED
        async with self._one_prompt:
            while state in (S.PROPOSED, S.WAITING):
                prepared = await preparation.prepare_subcall(
                    self._store.app, self.place.channel, self._tool, subcall
                )
                await self._store_words()
                if subcall in self._ended:
                    return False
                with self._listening() as answer:
                    state = await self._store.run_until_committed(
                        subcalls.advance, self._call_id, number, subcall, prepared
                    )
                    if state == S.WAITING:
                        await self._await_answer(answer)
        return state == S.STARTED

    async def ended(self, subcall: SubcallRequest, result: Result | None) -> None:
        self._ended.add(subcall)
        await self._store_words()
        await self._store.run_until_committed(
            subcalls.end, self._call_id, self._numbers.get(subcall, 0), result
        )

    async def _store_words(self) -> None:
        if words := self.take_words():
            self._storing_words += 1  # Newer text is held back meanwhile, so that it cannot appear first.
            try:
                # This is the only copy of the text, so the write must survive a cancellation of the task.
                await asyncio.shield(self._store.run_until_committed(subcalls.say, self._call_id, *words))
            finally:
                self._storing_words -= 1
            self._show()

    def _show(self) -> None:
        self._delivery_port.draft(self.place, None if self._storing_words else self._draft)
