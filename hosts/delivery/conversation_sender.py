"""One conversation's way out: one request at a time, until the chat matches the outbox."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from hosts.contract import BadContent, Bubble, ChatGone, ChatMoved, DeliveryError, Host, RateLimited
from hosts.delivery import bubble_sender
from hosts.delivery.draft_streamer import Typist
from hosts.delivery.pacing import Pacer
from hosts.formatting import wording
from hosts.formatting.presenter import Presenter, filler, text_of
from runtime.protocol import Activity, CallState, Draft, Failure, Outbox, Parcel, Place, Prompt, Ref, Upload

log = logging.getLogger(__name__)

_QUICK_CALL = 0.7  # seconds; a call that ends within this is shown once, unless words wait behind it


class Lane:
    def __init__(self, host: Host, place: Place, outbox: Outbox, pacer: Pacer) -> None:
        self._host, self._place, self._outbox, self._pacer = host, place, outbox, pacer
        self._presenter = Presenter(host, place)
        self._courier = bubble_sender.Courier(host, place, outbox, pacer)
        self._typist = Typist(host, place, outbox, pacer, self._courier, self._presenter)
        self._nudge = asyncio.Event()
        self._stored = False  # the outbox may hold something for us

    def wake(self) -> None:
        self._stored = True
        self._nudge.set()

    def draft(self, draft: Draft | None) -> None:
        self._typist.follow(draft)
        if time.monotonic() >= self._typist.next_at:  # else the lane wakes by itself, and deltas cost nothing
            self._nudge.set()

    async def run(self) -> None:
        """Returns when nothing is left to show."""
        backoff = bubble_sender.FIRST_BACKOFF
        while self._stored or self._typist.draft:
            try:
                self._nudge.clear()
                if self._stored:
                    await self._deliver_next()
                elif self._typist.draft:
                    await self._rest(await self._typist.step(self._typist.draft))
                backoff = bubble_sender.FIRST_BACKOFF
            except RateLimited as error:
                self._courier.log("was rate limited", error)
                self._pacer.pause(self._place.channel, error.retry_after)
            except ChatMoved as error:
                await self._outbox.move(self._place.channel, error.channel)
                self._stored, self._typist.muted = False, True
            except ChatGone as error:
                self._stored, self._typist.muted = False, True
                await self._outbox.give_up(self._place, str(error))
            except DeliveryError as error:
                backoff = await self._courier.back_off(backoff, error)

    async def _deliver_next(self) -> None:
        self._stored = False
        if not (parcel := await self._outbox.next(self._place)):
            return None
        self._stored, self._courier.turn = True, parcel.turn
        if (wait := _time_to_finish(parcel)) and not self._typist.has_words:
            return await self._rest(wait)
        traits, bubbles, last = self._host.traits(self._place), [], None
        try:
            if isinstance(parcel.event, Upload) and traits.can_upload:
                await self._courier.upload(parcel, parcel.event)
            else:
                bubbles = self._presenter.show(parcel.event, parcel.posted)
                last = await self._reconcile(parcel, bubbles)
        except BadContent as error:
            return await self._drop(parcel, f"the platform refused it in every form ({error})")
        except DeliveryError:
            raise
        except Exception:
            log.exception("A message hit a bug", extra={"turn": parcel.turn})
            return await self._drop(parcel, "a message hit a bug in sayso")
        thread = last.id if last and traits.opens_threads else self._place.thread
        return await self._outbox.delivered(
            self._place, parcel, last, "\n".join(map(text_of, bubbles)), thread
        )

    async def _drop(self, parcel: Parcel, why: str) -> None:
        await self._outbox.give_up(self._place, why, parcel)
        with suppress(DeliveryError):
            await self._pacer.take(self._place.channel, self._host.traits(self._place).send_limits)
            await self._host.send(self._place, _missing(why), f"{parcel.slot}:lost")

    async def _reconcile(self, parcel: Parcel, bubbles: Sequence[Bubble]) -> Ref | None:
        """Returns the last bubble's ref."""
        slot, posted, last = parcel.slot, parcel.posted, None
        spare = len(posted) - len(bubbles) if self._host.traits(self._place).can_edit else 0
        for position, left in enumerate(posted):
            if position >= len(bubbles) and self._courier.must_close(left):
                await self._courier.abandon(slot, position, left, filler(parcel.event))
        for position, bubble in enumerate([*bubbles, *[filler(parcel.event)] * spare]):
            known = posted[position] if position < len(posted) else None
            try:
                ref = await self._courier.put(slot, position, bubble, known)
            except BadContent as error:
                if isinstance(parcel.event, Prompt) and not parcel.event.outcome:
                    raise  # nobody may approve what they could not see whole
                self._courier.log("was refused in every form", error)
                ref = await self._courier.put(slot, position, _missing("the platform refused it"), known)
            last = ref if position < len(bubbles) else last
        return last

    async def _rest(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._nudge.wait()


def _missing(why: str) -> Bubble:
    return wording.failure(Failure("host", f"Something is missing here: {why}.", "See the log."))


def _time_to_finish(parcel: Parcel) -> float:
    running = isinstance(parcel.event, Activity) and parcel.event.calls[-1].state is CallState.STARTED
    age = (datetime.now(UTC) - parcel.created_at).total_seconds()
    return _QUICK_CALL - age if running and 0 <= age < _QUICK_CALL else 0
