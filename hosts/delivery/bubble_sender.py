"""Posts or edits one bubble.

A bubble is recorded as tried before it is sent. A retry and a restart therefore work the same way: both read
what was recorded and continue from there.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from hosts.contract import (
    BadContent,
    Bubble,
    ChatGone,
    DeliveryError,
    Doubtful,
    Host,
    Limit,
    Markdown,
    MessageGone,
    NotSent,
    RateLimited,
    Traits,
)
from hosts.delivery.pacing import Pacer
from hosts.formatting.bubbles import split_card
from hosts.formatting.presenter import INTERRUPTED, RESENT, resent, unformatted
from runtime.protocol import Outbox, OutboxItem, Place, Posted, Ref, Upload
from runtime.util.backoff import Backoff

log = logging.getLogger(__name__)

FIRST_BACKOFF, LONGEST_BACKOFF = 0.5, 30.0
DEADLINE = 60.0  # After a bubble has failed for this many seconds, other forms of it are tried.


class BubbleSender:
    def __init__(self, host: Host, place: Place, outbox: Outbox, pacer: Pacer) -> None:
        self._host, self._place, self._outbox, self._pacer = host, place, outbox, pacer
        self.turn: int | None = None  # The turn's id is added to log lines.
        self._failing_since: dict[str, float] = {}  # This is kept by each bubble's key.
        self._empty_slot = ""  # This slot is known to have no bubbles, which only this object could add.

    @property
    def traits(self) -> Traits:
        return self._host.traits(self._place)

    async def posted(self, slot: str) -> list[Posted]:
        if slot == self._empty_slot:
            return []
        if not (found := await self._outbox.posted(self._place, slot)):
            self._empty_slot = slot
        return found

    async def _record(self, slot: str, position: int, posted: Posted | None) -> None:
        if slot == self._empty_slot:
            self._empty_slot = ""
        await self._outbox.record(self._place, slot, position, posted)

    def plan(self, bubble: Bubble, known: Posted | None) -> tuple[Bubble, Sequence[Limit]]:
        """Return the bubble as it would be sent now, streamed or not, and the rate limits that apply."""
        traits, plain = self.traits, replace(bubble, growing=None)
        streams = traits.streams if bubble.growing else None
        if known and self._can_change(known):
            if streams and self._is_open(known) and not self.is_overdue(known):
                return bubble, streams.append_limits
            return plain, traits.edit_limits
        if streams and not known and not self._pacer.delay(self._place.channel, streams.open_limits):
            return bubble, (*traits.send_limits, *streams.open_limits)
        return plain, traits.send_limits

    def _is_open(self, known: Posted) -> bool:
        streams = self.traits.streams
        return bool(streams and known.ref and streams.is_open(known.ref.id))

    def _can_change(self, known: Posted) -> bool:
        return bool(known.ref and self.traits.can_edit) or self._is_open(known)

    def is_overdue(self, known: Posted) -> bool:
        streams = self.traits.streams
        return bool(streams and (datetime.now(UTC) - known.tried_at).total_seconds() >= streams.seconds)

    def note_failure(self, key: str) -> bool:
        """Return whether the bubble is past its deadline. A known outage of the platform does not count."""
        if not self._host.listening:
            self._failing_since.clear()
            return False
        now = time.monotonic()
        return now - self._failing_since.setdefault(key, now) >= DEADLINE

    def note_success(self, key: str) -> None:
        self._failing_since.pop(key, None)

    async def record_substitute(self, slot: str, position: int, bubble: Bubble, ref: Ref) -> None:
        """Let another post count as this bubble, so that it is not tried again unless its text changes."""
        posted = Posted(datetime.now(UTC), ref, _digest(replace(bubble, growing=None)))
        await self._record(slot, position, posted)

    def must_close(self, known: Posted) -> bool:
        """Whether the bubble is an open stream on a host that cannot edit it once it is closed."""
        return bool(known.ref and known.growing and not self.traits.can_edit)

    async def abandon(self, slot: str, position: int, known: Posted, last_words: Bubble) -> Posted:
        """Close a stream, perhaps one from an earlier process, and replace its text with `last_words`."""
        assert known.ref
        await self._pacer.take(self._place.channel, self.traits.edit_limits)
        left = replace(known, growing=False, digest="")
        try:
            await self._host.edit(self._place, known.ref.id, last_words)
        except (MessageGone, BadContent) as error:
            self.log("could not close a stream", error)
            left = replace(left, ref=None)  # The next send of this text is then marked as resent.
        await self._record(slot, position, left)
        return left

    def shows(self, bubble: Bubble, known: Posted | None) -> bool:
        return bool(known and known.ref and known.digest == _digest(self.plan(bubble, known)[0]))

    async def put(
        self,
        slot: str,
        position: int,
        bubble: Bubble,
        known: Posted | None,
        unrecorded: dict[int, Posted] | None = None,
    ) -> Ref:
        """With `unrecorded`, a success is put there by position, and the caller must record it at once."""

        async def succeeded(posted: Posted) -> None:
            if unrecorded is None:
                await self._record(slot, position, posted)
            else:
                unrecorded[position] = posted

        if known and not known.ref:
            known = await self._settle_doubt(slot, position, known)
        if known and known.ref and self.shows(bubble, known):
            return known.ref
        if known and self.must_close(known) and not self._is_open(known):
            known = await self.abandon(slot, position, known, INTERRUPTED)
        going, limits = self.plan(bubble, known)
        # Unfinished text gets no plain-text fallback, because the fallback's pieces could not grow.
        skippable = isinstance(bubble, Markdown) and bool(bubble.growing)
        if known and known.ref and self._can_change(known):
            await self._pacer.take(self._place.channel, limits)
            try:
                await self._edit(known.ref, resent(going) if known.resent else going, skippable)
                await succeeded(replace(known, digest=_digest(going), growing=bool(going.growing)))
                return known.ref
            except MessageGone as error:
                self.log("found its message gone, and posts anew", error)
                going, limits = self.plan(bubble, None)
                if self.must_close(known):
                    # The old text stays in the chat, so the new message is marked as resent.
                    known = replace(known, ref=None, growing=False)
                    await self._record(slot, position, known)
                    if bubble.growing and not going.growing:
                        raise
        await self._pacer.take(self._place.channel, limits)
        doubt = bool(known and not known.ref)
        stop = known.stop if known else 0
        tried = Posted(datetime.now(UTC), None, _digest(going), doubt, bool(going.growing), stop)
        await self._record(slot, position, tried)
        try:
            ref = await self._send(resent(going) if doubt else going, f"{slot}:{position}", skippable)
        except DeliveryError as error:
            if not isinstance(error, Doubtful):
                await self._record(slot, position, known)
            raise
        await succeeded(replace(tried, ref=ref))
        return ref

    async def upload(self, item: OutboxItem, file: Upload, caption: str = "") -> None:
        """Post a file. No platform can look an upload up, so a second attempt is always marked as resent."""
        await self._pacer.take(self._place.channel, self.traits.send_limits)
        await self._record(item.slot, 0, Posted(datetime.now(UTC)))
        caption = f"{caption} {RESENT}".lstrip() if item.posted else caption
        try:
            await self._host.upload(self._place, file.name, file.data, caption)
        except DeliveryError as error:
            if not (isinstance(error, Doubtful) or item.posted):
                await self._record(item.slot, 0, None)
            raise

    async def _settle_doubt(self, slot: str, position: int, tried: Posted) -> Posted | None:
        """Find out whether a doubtful send arrived, and return None if it did not.

        If the platform cannot tell, the bubble is sent again with a mark, because a repeat is better than a
        gap.
        """
        if not self.traits.can_find:
            return tried
        await self._pacer.take(self._place.channel, ())
        try:
            ref = await self._host.find(self._place, f"{slot}:{position}", tried.tried_at)
        except (ChatGone, BadContent) as error:
            self.log("could not be looked up", error)
            return tried
        found = replace(tried, ref=ref) if ref else None
        await self._record(slot, position, found)
        return found

    async def _send(self, bubble: Bubble, key: str, skippable: bool) -> Ref:
        try:
            return await self._host.send(self._place, bubble, key)
        except BadContent as error:
            if skippable:
                raise
            self.log("was refused, and goes as plain text", error)
        # Plain text may have a lower size limit. Only the last piece gets the key, so finding it proves that
        # all arrived.
        *first, last = split_card(unformatted(bubble), lambda piece: self._host.fits(resent(piece)))
        for piece in first:
            await self._send_piece(piece, key, ":part")
        return await self._send_piece(last, key)

    async def _send_piece(self, piece: Bubble, key: str, suffix: str = "") -> Ref:
        """Send one piece and retry it here, because starting the bubble again would repeat the earlier
        pieces.
        """
        backoff, marked = Backoff(FIRST_BACKOFF, LONGEST_BACKOFF), False
        while True:
            await self._pacer.take(self._place.channel, self.traits.send_limits)
            try:
                return await self._host.send(self._place, resent(piece) if marked else piece, key + suffix)
            except RateLimited as error:
                self._pacer.pause(self._place.channel, error.retry_after)
            except (NotSent, Doubtful) as error:
                if self.note_failure(key):
                    raise
                marked = marked or isinstance(error, Doubtful)
                await self.back_off(backoff, error)

    async def back_off(self, backoff: Backoff, error: DeliveryError) -> None:
        seconds = backoff.next()
        self.log(f"failed, and is tried again in {seconds:g} s", error)
        await asyncio.sleep(seconds)

    async def _edit(self, ref: Ref, bubble: Bubble, skippable: bool) -> None:
        place = replace(self._place, channel=ref.channel or self._place.channel)
        try:
            return await self._host.edit(place, ref.id, bubble)
        except BadContent as error:
            if skippable:
                raise
            self.log("was refused, and goes as plain text", error)
        if self._host.fits(unformatted(bubble)):
            await self._pacer.take(self._place.channel, self.traits.edit_limits)
            with suppress(BadContent):
                return await self._host.edit(place, ref.id, unformatted(bubble))
        raise MessageGone("it takes this text in no form")

    def log(self, what: str, error: Exception) -> None:
        log.warning("Delivery to %s %s: %s", self._place.channel, what, error, extra={"turn": self.turn})


def _digest(bubble: Bubble) -> str:
    return hashlib.sha256(ascii(bubble).encode()).hexdigest()[:16]
