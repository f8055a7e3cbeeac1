"""Gets a conversation past a message that the platform keeps failing to take.

Such a failure looks just like an outage, through which nothing may be dropped. So a message is given up only
when a notice about it has arrived in the same chat, and the message has then failed once more.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from hosts.contract import BadContent, Bubble, DeliveryError, Doubtful, Host, NotSent
from hosts.delivery.bubble_sender import BubbleSender
from hosts.delivery.pacing import Pacer
from hosts.formatting import wording
from hosts.formatting.bubbles import split_card
from hosts.formatting.presenter import resent, text_of, unformatted
from runtime.protocol import Failure, Place, Ref

T = TypeVar("T")

FAILED = (NotSent, Doubtful)
_FILE = "message.txt"
_IN_A_FILE = wording.plain(f"The platform would not take this message, so its text is in {_FILE}, above.")


class GivenUp(Exception):
    """The chat works, but not for this message. `notice` is the post that says so."""

    def __init__(self, why: str, notice: Ref) -> None:
        super().__init__(why)
        self.notice = notice


def missing(why: str) -> Bubble:
    return wording.failure(Failure("host", f"Something is missing here: {why}.", "See the log."))


class LastResorts:
    """Each method raises a `DeliveryError` while the whole chat fails, and can then be called again."""

    def __init__(self, host: Host, place: Place, pacer: Pacer, bubble_sender: BubbleSender) -> None:
        self._host, self._place, self._pacer, self._bubble_sender = host, place, pacer, bubble_sender
        self._uploaded: Bubble | None = None

    async def in_another_form(self, key: str, bubble: Bubble, *, as_file: bool) -> Ref | None:
        """Post the bubble as plain text or else as a file. Return None if neither works."""
        try:
            *first, last = split_card(unformatted(bubble), lambda piece: self._host.fits(resent(piece)))
            for piece in first:
                await self._send(resent(piece), f"{key}:part")
            return await self._send(resent(last), key)
        except (*FAILED, BadContent) as error:
            self._bubble_sender.log("failed as plain text too", error)
        if not (as_file and self._bubble_sender.traits.can_upload):
            return None
        if self._uploaded != bubble:
            try:
                await self._pacer.take(self._place.channel, self._bubble_sender.traits.send_limits)
                await self._host.upload(self._place, _FILE, text_of(bubble).encode(errors="replace"), "")
            except (*FAILED, BadContent) as error:
                self._bubble_sender.log("failed as a file too", error)
                return None
            self._uploaded = bubble
        return await self._send(_IN_A_FILE, key)

    async def tell_and_try_again(self, key: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Raises `GivenUp`. The last attempt saves a message whose outage ended just before the notice."""
        why = "the platform kept failing to take it"
        notice = await self._send(missing(why), f"{key}:lost")
        try:
            return await attempt()
        except FAILED as error:
            raise GivenUp(f"{why} ({error})", notice) from None

    async def tell(self, key: str, why: str) -> None:
        with suppress(DeliveryError):
            await self._send(missing(why), f"{key}:lost")

    async def _send(self, bubble: Bubble, key: str) -> Ref:
        await self._pacer.take(self._place.channel, self._bubble_sender.traits.send_limits)
        return await self._host.send(self._place, bubble, key)
