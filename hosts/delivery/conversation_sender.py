"""Sends one conversation's outbox, one request at a time, until the chat matches it."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from hosts.contract import BadContent, Bubble, ChatGone, ChatMoved, DeliveryError, Host, RateLimited
from hosts.delivery import bubble_sender
from hosts.delivery.draft_streamer import DraftStreamer
from hosts.delivery.flood_guard import FloodGuard, StartAgain
from hosts.delivery.last_resorts import FAILED, GivenUp, LastResorts, missing
from hosts.delivery.pacing import Pacer
from hosts.formatting.presenter import Presenter, filler, text_of
from runtime.protocol import (
    Activity,
    CallState,
    Draft,
    Outbox,
    OutboxItem,
    Place,
    Posted,
    Prompt,
    Ref,
    Stopped,
    Upload,
)
from runtime.util.backoff import Backoff

log = logging.getLogger(__name__)

# A call that ends within this many seconds is shown only once, unless the model's text is waiting.
_QUICK_CALL = 0.7
_SHARE = 0.6  # Events that can wait may use this much of each rate limit.


class ConversationSender:
    def __init__(
        self, host: Host, place: Place, outbox: Outbox, pacer: Pacer, hosts: Mapping[str, Host] | None = None
    ) -> None:
        self._host, self._place, self._outbox, self._pacer = host, place, outbox, pacer
        self._presenter = Presenter(host, place, hosts)
        self._bubble_sender = bubble_sender.BubbleSender(host, place, outbox, pacer)
        self._draft_streamer = DraftStreamer(host, place, outbox, pacer, self._bubble_sender, self._presenter)
        self.flood_guard = FloodGuard(host, place, outbox, pacer, self._bubble_sender, self._presenter)
        self._last_resorts = LastResorts(host, place, pacer, self._bubble_sender)
        self.trouble = ""  # While a message is being retried, this is its latest error.
        self._nudge = asyncio.Event()
        self._stored = False  # This is true while the outbox may hold something to send.
        self._next_item: OutboxItem | None = None  # The last delivery read this, which saves a transaction.

    def wake(self) -> None:
        self._stored, self._next_item = True, None
        self._nudge.set()

    def draft(self, draft: Draft | None) -> None:
        self._draft_streamer.follow(draft)
        if time.monotonic() >= self._draft_streamer.next_at:
            self._nudge.set()

    async def run(self) -> None:
        """Deliver until nothing is left to show."""
        backoff = Backoff(bubble_sender.FIRST_BACKOFF, bubble_sender.LONGEST_BACKOFF)
        while self._stored or self._draft_streamer.draft:
            try:
                self._nudge.clear()
                if self._stored:
                    await self._deliver_next()
                elif self._draft_streamer.draft:
                    await self._sleep_or_wake(await self._draft_streamer.step(self._draft_streamer.draft))
                backoff.reset()
                self.trouble = ""
            except RateLimited as error:
                self.trouble = str(error)
                self._bubble_sender.log("was rate limited", error)
                self._pacer.pause(self._place.channel, error.retry_after)
            except ChatMoved as error:
                await self._outbox.move(self._place.channel, error.channel)
                self._stored, self._draft_streamer.muted = False, True
            except ChatGone as error:
                self._stored, self._draft_streamer.muted = False, True
                await self._outbox.give_up(self._place, str(error))
            except DeliveryError as error:
                self.trouble = str(error)
                await self._bubble_sender.back_off(backoff, error)

    async def _deliver_next(self) -> None:
        item, self._next_item, self._stored = self._next_item, None, False
        if not (item := item or await self._outbox.next(self._place)):
            return None
        self._stored, self._bubble_sender.turn = True, item.turn
        if (wait := _time_to_finish(item)) and not self._draft_streamer.has_words:
            return await self._sleep_or_wake(wait)
        traits, last = self._host.traits(self._place), None
        bubbles: Sequence[Bubble] = []
        unrecorded: dict[int, Posted] = {}
        if item.can_wait and (wait := self._pacer.delay(self._place.channel, traits.send_limits, _SHARE)):
            return await self._sleep_or_wake(wait)
        if _only_tells_of_an_end(item):
            await self._pacer.give_way(self._place.channel, traits.send_limits, _SHARE)
        try:
            if isinstance(item.event, Upload) and traits.can_upload:
                await self._upload(item, item.event)
            else:
                bubbles, rest = await self.flood_guard.lay_out(item)
                last = await self._reconcile(item, bubbles, None if rest else unrecorded)
                if rest:
                    await self.flood_guard.send_rest(item, rest)
        except StartAgain:
            return None
        except BadContent as error:
            return await self._drop(item, f"the platform refused it in every form ({error})")
        except GivenUp as error:
            return await self._outbox.give_up(self._place, str(error), item)
        except DeliveryError:
            raise
        except Exception:
            log.exception("A message hit a bug", extra={"turn": item.turn})
            return await self._drop(item, "a message hit a bug in sayso")
        thread = last.id if last and traits.opens_threads else self._place.thread
        if last and traits.has_replies:
            thread = self._place.replies_to(last.id).thread
        self._stored, text = False, "\n".join(map(text_of, bubbles))
        following = await self._outbox.delivered(self._place, item, last, text, thread, unrecorded)
        if not self._stored:  # After a wake-up in the meantime, `following` could be out of date.
            self._stored, self._next_item = following is not None, following
        return None

    async def _drop(self, item: OutboxItem, why: str) -> None:
        await self._outbox.give_up(self._place, why, item)
        await self._last_resorts.tell(item.slot, why)

    async def _upload(self, item: OutboxItem, file: Upload) -> None:
        try:
            await self._bubble_sender.upload(item, file)
        except FAILED:
            if not self._bubble_sender.note_failure(item.slot):
                raise
            await self._last_resorts.tell_and_try_again(
                item.slot, lambda: self._bubble_sender.upload(item, file)
            )

    async def _reconcile(
        self, item: OutboxItem, bubbles: Sequence[Bubble], unrecorded: dict[int, Posted] | None
    ) -> Ref | None:
        """Post and edit until the slot shows these bubbles. Return the last bubble's ref.

        The last success goes into `unrecorded`, so that one transaction can record it and settle the item.
        """
        slot, posted, last = item.slot, item.posted, None
        spare = len(posted) - len(bubbles) if self._host.traits(self._place).can_edit else 0
        for position, left in enumerate(posted):
            if position >= len(bubbles) and self._bubble_sender.must_close(left):
                try:
                    await self._bubble_sender.abandon(slot, position, left, filler(item.event))
                except FAILED:  # Past the deadline, the platform is left to end the stream.
                    if not self._bubble_sender.note_failure(f"{slot}:{position}"):
                        raise
        wanted = [*bubbles, *[filler(item.event)] * spare]
        for position, bubble in enumerate(wanted):
            known = posted[position] if position < len(posted) else None
            if position and not known:
                await self.flood_guard.wait_to_post()
            try:
                is_last = position == len(wanted) - 1
                ref = await self._put(item, position, bubble, known, unrecorded if is_last else None)
            except BadContent as error:
                if _is_open_prompt(item):
                    raise
                self._bubble_sender.log("was refused in every form", error)
                ref = await self._put(item, position, missing("the platform refused it"), known)
                await self._outbox.lost_part(self._place, item, f"the platform refused it ({error})")
            last = ref if position < len(bubbles) else last
        return last

    async def _put(
        self,
        item: OutboxItem,
        position: int,
        bubble: Bubble,
        known: Posted | None,
        unrecorded: dict[int, Posted] | None = None,
    ) -> Ref:
        """Post or edit one bubble. Once it is past its deadline, return what stands in its place."""
        slot, key = item.slot, f"{item.slot}:{position}"
        try:
            shown = await self._bubble_sender.put(slot, position, bubble, known, unrecorded)
            self._bubble_sender.note_success(key)
            return shown
        except FAILED:
            if not self._bubble_sender.note_failure(key):
                raise

        async def once_more() -> Ref:
            recorded = (await self._outbox.posted(self._place, slot))[position:]
            return await self._bubble_sender.put(slot, position, bubble, recorded[0] if recorded else None)

        ref = await self._last_resorts.in_another_form(key, bubble, as_file=not _is_open_prompt(item))
        if not ref:
            try:
                return await self._last_resorts.tell_and_try_again(key, once_more)
            except GivenUp as error:
                if _is_open_prompt(item):
                    raise
                await self._outbox.lost_part(self._place, item, str(error))
                ref = error.notice
        await self._bubble_sender.record_substitute(slot, position, bubble, ref)
        return ref

    async def _sleep_or_wake(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._nudge.wait()


def _is_open_prompt(item: OutboxItem) -> bool:
    """Such an item is shown whole or not at all, because nobody may approve what they could not read."""
    return isinstance(item.event, Prompt) and not item.event.outcome


def _only_tells_of_an_end(item: OutboxItem) -> bool:
    """`!stop all` makes these in every chat at once, and they must not use up what all chats share."""
    event = item.event
    return isinstance(event, Stopped) or (isinstance(event, Prompt) and event.outcome == "cancelled")


def _time_to_finish(item: OutboxItem) -> float:
    running = isinstance(item.event, Activity) and item.event.calls[-1].state is CallState.STARTED
    age = (datetime.now(UTC) - item.created_at).total_seconds()
    return _QUICK_CALL - age if running and 0 <= age < _QUICK_CALL else 0
