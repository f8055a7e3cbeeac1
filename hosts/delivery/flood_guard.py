"""Keeps one event from flooding a chat. What does not fit in a few bubbles is sent as one file."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from hosts.contract import BadContent, Bubble, Host
from hosts.delivery.bubble_sender import BubbleSender
from hosts.delivery.last_resorts import FAILED
from hosts.delivery.pacing import Pacer
from hosts.formatting import wording
from hosts.formatting.presenter import Presenter, is_large
from runtime.protocol import Outbox, OutboxItem, Place, Prompt, Text, Upload
from runtime.util.large_work import off_loop

BUBBLES_BEFORE_FILE = 9  # The file, or a last bubble that holds all the rest, is the tenth message.
CAPTION = "The rest of the message above is in this file."


class StartAgain(Exception):
    """The item must be read from the outbox and laid out again."""


class FloodGuard:
    def __init__(
        self,
        host: Host,
        place: Place,
        outbox: Outbox,
        pacer: Pacer,
        bubble_sender: BubbleSender,
        presenter: Presenter,
    ) -> None:
        self._host, self._place, self._outbox, self._pacer = host, place, outbox, pacer
        self._bubble_sender, self._presenter = bubble_sender, presenter
        self._stopped_at: datetime | None = None
        self._stop_came = asyncio.Event()  # It came after the current item was laid out.
        self._file_refused = ""  # The platform refused this slot's file, so it goes in bubbles until a stop.

    def stop(self, at: datetime) -> None:
        self._stopped_at = at
        self._stop_came.set()

    async def lay_out(self, item: OutboxItem) -> tuple[Sequence[Bubble], str]:
        """Return the item's bubbles, and the text that is left for a file."""
        self._stop_came.clear()
        most = self._most_bubbles(item)
        return await off_loop(
            lambda: self._presenter.show_start(item.event, item.posted, most), if_large=is_large(item.event)
        )

    def _most_bubbles(self, item: OutboxItem) -> int | None:
        event = item.event
        if not self._host.traits(self._place).can_upload:
            return None
        if isinstance(event, Prompt) and not event.outcome:
            return None  # Nobody may approve a call that they could not see in full.
        is_over = isinstance(event, Prompt) or (isinstance(event, Text) and event.interrupted)
        was_stopped = self._stopped_at and (is_over or item.created_at <= self._stopped_at)
        if item.slot == self._file_refused and not was_stopped:
            return None
        return max(len(item.posted), 1 if is_over or was_stopped else BUBBLES_BEFORE_FILE)

    async def wait_to_post(self) -> None:
        """Wait until the rate limits allow one more bubble. Raises `StartAgain` as soon as a stop comes."""
        limits = self._host.traits(self._place).send_limits
        while not self._stop_came.is_set():
            if not (delay := self._pacer.delay(self._place.channel, limits)):
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stop_came.wait(), delay)
        raise StartAgain

    async def send_rest(self, item: OutboxItem, rest: str) -> None:
        """Raises `StartAgain` if the platform takes no file."""
        if item.slot == self._file_refused:
            return await self._say_left_out(item, rest)
        slot, name = f"{item.slot}:rest", "reply.md" if isinstance(item.event, Text) else "message.txt"
        own = replace(item, slot=slot, posted=await self._outbox.posted(self._place, slot))
        try:
            await self._bubble_sender.upload(own, Upload(name, rest.encode(errors="replace")), CAPTION)
        except (BadContent, *FAILED) as error:
            if not (isinstance(error, BadContent) or self._bubble_sender.note_failure(slot)):
                raise
            self._bubble_sender.log("was refused as a file, and goes in bubbles", error)
            self._file_refused = item.slot
            raise StartAgain from None

    async def _say_left_out(self, item: OutboxItem, rest: str) -> None:
        slot = f"{item.slot}:left out"
        text = f"The platform took no file, so after the stop I left out the last {len(rest):,} characters."
        posted = await self._outbox.posted(self._place, slot)
        with suppress(BadContent, *FAILED):  # The word that the stop took effect must not wait for this.
            await self._bubble_sender.put(slot, 0, wording.plain(text), posted[0] if posted else None)
