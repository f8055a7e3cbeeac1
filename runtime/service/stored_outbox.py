"""The outbox as delivery sees it: what to send next, and what became of it."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from runtime.approvals import prompts, votes
from runtime.conversations import file_parts, outbox, threads, undelivered
from runtime.maintenance import channel_moves
from runtime.protocol import OutboxItem, Place, Posted, Ref
from runtime.store.store import Store
from runtime.store.transactions import Tx

log = logging.getLogger(__name__)

T = TypeVar("T")
_REPLY_WITHIN = 5.0  # This is in seconds.


class StoredOutbox:
    """Implements the `Outbox` port on the database."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._spoken_at: dict[Place, float] = {}  # The oldest comes first.

    def expect_reply(self, place: Place) -> None:
        """For a moment, let this conversation's delivery wait for no backlog, as someone just spoke there."""
        self._spoken_at.pop(place, None)
        self._spoken_at[place] = now = time.monotonic()
        while now - self._spoken_at[oldest := next(iter(self._spoken_at))] > _REPLY_WITHIN:
            del self._spoken_at[oldest]

    async def _run(self, change: Callable[..., T], place: Place, *args: object) -> T:
        urgent = place in self._spoken_at and time.monotonic() - self._spoken_at[place] <= _REPLY_WITHIN
        return await self._store.retry(lambda tx: change(tx, place, *args), urgent=urgent)

    async def next(self, place: Place) -> OutboxItem | None:
        return await self._with_file(await self._run(outbox.next_item, place))

    async def _with_file(self, item: OutboxItem | None) -> OutboxItem | None:
        return item and replace(item, event=await file_parts.load(self._store, item.slot, item.event))

    async def posted(self, place: Place, slot: str) -> list[Posted]:
        return await self._run(outbox.posted, place, slot)

    async def record(self, place: Place, slot: str, position: int, posted: Posted | None) -> None:
        await self._run(outbox.record, place, slot, position, posted)

    async def delivered(
        self,
        place: Place,
        item: OutboxItem,
        last: Ref | None,
        text: str,
        thread: str,
        unrecorded: Mapping[int, Posted],
    ) -> OutboxItem | None:
        try:
            following = await self._run(_delivered, place, item, last, text, thread, unrecorded)
        except Exception:  # A bug or a damaged row must not make us send the bubble again.
            for position, posted in unrecorded.items():
                await self.record(place, item.slot, position, posted)
            raise
        return await self._with_file(following)

    async def give_up(self, place: Place, why: str, item: OutboxItem | None = None) -> None:
        log.error("Gave up on delivery to %s: %s", place.channel, why, extra={"layer": "host"})
        await self._store.run_until_committed(_give_up, place, item, why)

    async def lost_part(self, place: Place, item: OutboxItem, why: str) -> None:
        log.error("Gave up on part of a message to %s: %s", place.channel, why, extra={"layer": "host"})
        await self._store.run_until_committed(undelivered.record, place, item, why)

    async def move(self, old: str, new: str) -> None:
        await self._store.run_until_committed(channel_moves.rename, old, new)


def _delivered(
    tx: Tx,
    place: Place,
    item: OutboxItem,
    last: Ref | None,
    text: str,
    thread: str,
    unrecorded: Mapping[int, Posted],
) -> OutboxItem | None:
    if not (conversation := tx.find(place)):
        return None
    for position, posted in unrecorded.items():
        outbox.record(tx, place, item.slot, position, posted)
    outbox.settle(tx, conversation, item)
    threads.opened(tx, conversation.channel, item.slot, thread)
    if last and (approval := prompts.by_slot(tx, item.slot)):
        for vote in prompts.delivered(tx, approval, conversation, last, text):
            votes.cast(tx, approval, vote, was_early=True)
    return outbox.next_item(tx, place)


def _give_up(tx: Tx, place: Place, item: OutboxItem | None, why: str) -> None:
    if not (conversation := tx.find(place)):
        return
    undelivered.record(tx, place, item, why)
    for approval in prompts.open_in(tx, place.channel, place.thread):
        if not item or approval is prompts.by_slot(tx, item.slot):
            prompts.undeliverable(tx, approval, conversation)
    threads.not_opened(tx, conversation, item)
    outbox.settle(tx, conversation, item)
