"""Shows the model's text while it is written.

Any of this may fail, since the full text follows from the outbox.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from hosts.contract import ChatGone, ChatMoved, DeliveryError, Growing, Host, Markdown, RateLimited
from hosts.delivery.bubble_sender import BubbleSender
from hosts.delivery.flood_guard import BUBBLES_BEFORE_FILE
from hosts.delivery.pacing import Pacer
from hosts.formatting.bubbles import extent
from hosts.formatting.presenter import Presenter
from runtime.protocol import Draft, Outbox, Place, Posted
from runtime.util.large_work import SHORT_TEXT, off_loop

_SHARE = 0.5  # Drafts use this share of each rate limit, and leave the rest for prompts and final text.
# A draft is given up after this many failures, this many seconds apart.
_MOST_FAILURES, _AFTER_FAILURE = 3, 3.0
# Even unchanged text is checked this often, in seconds, because streams age and previews fade.
_CHECK_EVERY = 4.0
_AT_ONCE = 0.01


class DraftStreamer:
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
        self.draft: Draft | None = None
        self.muted = False  # This is set once the current draft could not be shown.
        self.next_at = 0.0  # Until this time, new text does not wake the sender, which wakes by itself.
        self._previewed, self._previewed_at = "", 0.0
        self._next_typing, self._failures = 0.0, 0
        self._typing: asyncio.Task[None] | None = None

    @property
    def has_words(self) -> bool:
        return bool(self.draft and (self.draft.size > SHORT_TEXT or self.draft.text().strip()))

    def follow(self, draft: Draft | None) -> None:
        if draft is not self.draft:
            self.draft, self.muted, self.next_at, self._previewed = draft, False, 0, ""
            self._failures = 0

    async def step(self, draft: Draft) -> float:
        """Make at most one request, since a prompt may be waiting. Return the seconds until the next step."""
        self._show_typing()
        if not draft.size:
            await self._bubble_sender.posted(draft.slot)  # The first words then need not wait for this.
        if not self.muted and time.monotonic() >= self.next_at and (text := await _text_of(draft)).strip():
            try:
                pause = await self._catch_up(draft, text)
            except (RateLimited, ChatMoved, ChatGone):
                raise
            except Exception as error:
                self._bubble_sender.log("of half-written text failed; the whole follows", error)
                self._failures += 1
                self.muted, pause = draft is self.draft and self._failures >= _MOST_FAILURES, _AFTER_FAILURE
            if draft is self.draft:
                self.next_at = time.monotonic() + pause
        wait = self.next_at - time.monotonic()
        return min(
            wait if wait > 0 else _CHECK_EVERY, self._bubble_sender.traits.typing_interval or _CHECK_EVERY
        )

    async def _catch_up(self, draft: Draft, text: str) -> float:
        traits, posted = self._bubble_sender.traits, await self._bubble_sender.posted(draft.slot)
        most = BUBBLES_BEFORE_FILE if traits.can_upload else None
        bubbles, _ = await off_loop(
            lambda: self._presenter.text(text, posted, most), if_large=len(text) > SHORT_TEXT
        )
        if draft is not self.draft:  # It ended meanwhile, and the outbox has the whole text.
            return 0
        for position, bubble in enumerate(bubbles):
            known = posted[position] if position < len(posted) else None
            last = position == len(bubbles) - 1
            if known and self._bubble_sender.must_close(known):
                if not known.stop and (not last or self._bubble_sender.is_overdue(known)):
                    # The cut is stored first, so that every later split of this text cuts at the same place.
                    await self._outbox.record(
                        self._place, draft.slot, position, replace(known, stop=extent(text))
                    )
                    return _AT_ONCE
                if 0 < known.stop <= extent(text):
                    await self._bubble_sender.put(draft.slot, position, bubble, known)
                    return _AT_ONCE
            if last:
                if traits.previews and not known:
                    return await self._preview(draft, bubble)
                bubble = replace(bubble, growing=Growing(draft.requester))
                if not (traits.can_edit or self._bubble_sender.plan(bubble, known)[0].growing):
                    break
            if not self._bubble_sender.shows(bubble, known):
                return await self._put(draft, position, bubble, known)
        return 0

    async def _put(self, draft: Draft, position: int, bubble: Markdown, known: Posted | None) -> float:
        traits, limits = self._bubble_sender.traits, set(self._bubble_sender.plan(bubble, known)[1])
        # A new bubble will need one more edit to finish it.
        finishing = set() if known else set(traits.edit_limits) - limits
        # Only drafts open streams, so they may use all of that limit.
        shared = (limits | finishing) - set(traits.streams.open_limits if traits.streams else ())
        if delay := self._pacer.delay(self._place.channel, shared, _SHARE):
            return min(delay, _CHECK_EVERY)
        self._pacer.spend(finishing)
        await self._bubble_sender.put(draft.slot, position, bubble, known)
        return traits.edit_interval

    async def _preview(self, draft: Draft, bubble: Markdown) -> float:
        traits = self._bubble_sender.traits
        assert traits.previews
        if bubble.text == self._previewed and time.monotonic() - self._previewed_at < traits.previews.seconds:
            return 0
        if delay := self._pacer.delay(self._place.channel, traits.previews.limits):
            return delay
        self._pacer.spend(traits.previews.limits)
        try:
            await self._host.preview(self._place, draft.slot, bubble)
        except DeliveryError:
            if self._bubble_sender.traits.previews:
                raise
            return _AT_ONCE  # The host has turned previews off, so the next step edits a message.
        self._previewed, self._previewed_at = bubble.text, time.monotonic()
        return traits.edit_interval

    def _show_typing(self) -> None:
        interval, paused = (
            self._bubble_sender.traits.typing_interval,
            self._pacer.delay(self._place.channel, ()),
        )
        if interval and not (paused or self._previewed) and time.monotonic() >= self._next_typing:
            self._next_typing = time.monotonic() + interval
            if not self._typing or self._typing.done():
                self._typing = asyncio.create_task(self._type())

    async def _type(self) -> None:
        with suppress(DeliveryError):
            await self._host.typing(self._place)


async def _text_of(draft: Draft) -> str:
    return await off_loop(draft.text, if_large=draft.size > SHORT_TEXT)
