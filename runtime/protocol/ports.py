"""The interfaces between the runtime and delivery."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from runtime.protocol.arrivals import Attachment, Quote
from runtime.protocol.common import (
    Place,
    Ref,
)
from runtime.protocol.events import (
    Event,
)


@dataclass(frozen=True)
class Posted:
    """What we know about one bubble that we tried to send for a slot."""

    tried_at: datetime
    ref: Ref | None = None  # This is None while we do not know whether the bubble arrived.
    digest: str = ""  # This is a hash of the bubble's content.
    resent: bool = False
    growing: bool = False  # It was sent as a native stream that is still open.
    stop: int = 0  # If set, the bubble ends within this many characters of its slot's text.


@dataclass(frozen=True)
class OutboxItem:
    """A stored event. A later event in the same slot replaces it, in the same bubbles."""

    id: int
    slot: str
    event: Event
    turn: int | None
    created_at: datetime
    posted: Sequence[Posted]
    can_wait: bool = False  # It must leave part of the chat's rate limits to people and to critical alerts.


class Outbox(Protocol):
    """The stored events that wait to be shown. During a database outage, each method waits and retries."""

    async def next(self, place: Place) -> OutboxItem | None:
        """Return the newest event of the slot that has waited longest."""

    async def posted(self, place: Place, slot: str) -> list[Posted]: ...

    async def record(self, place: Place, slot: str, position: int, posted: Posted | None) -> None: ...

    async def delivered(
        self,
        place: Place,
        item: OutboxItem,
        last: Ref | None,
        text: str,
        thread: str,
        unrecorded: Mapping[int, Posted],
    ) -> OutboxItem | None:
        """Mark the item as shown, and return what `next` would. A follow-up to it belongs in `thread`.

        The bubbles in `unrecorded` are recorded first, each at its position.
        """

    async def give_up(self, place: Place, why: str, item: OutboxItem | None = None) -> None:
        """Drop one item, or all that wait for this place, and cancel any prompts among them."""

    async def lost_part(self, place: Place, item: OutboxItem, why: str) -> None:
        """Record that one of the item's bubbles could not be shown. The others still go."""

    async def move(self, old: str, new: str) -> None: ...


class Draft(Protocol):
    """The model's text while it streams.

    It is kept only in memory, so after a crash the model is asked again.
    """

    slot: str
    requester: str
    size: int  # The model has written this many characters.

    def text(self) -> str: ...


Membership = Literal["full", "guest", "deactivated"]


class DeliveryPort(Protocol):
    def wake(self, place: Place) -> None:
        """Report that the outbox holds something for this place."""

    def draft(self, place: Place, draft: Draft | None) -> None:
        """Report that the model has written more. None means that it has finished."""

    def taken(self, place: Place, message: Ref) -> None:
        """Report that this message has been accepted as a request."""

    def cut_short(self, place: Place, at: datetime) -> None:
        """Report a stop. Of a long message that was waiting then, no more bubbles are wanted."""

    def listening_since(self, host: str) -> datetime | None:
        """Return the time since which this host has been listening without a gap."""

    async def download(self, place: Place, file: Attachment, most: int) -> bytes:
        """Raises `Unavailable`."""

    async def earlier(self, place: Place, before: Ref, most: int) -> list[Quote]:
        """Raises `Unavailable`."""

    async def membership(self, account: str) -> Membership | None:
        """Ask the platform about an account now. Return None if it cannot tell. Raises `Unavailable`."""

    async def group_members(self, group: str) -> list[str]:
        """Ask the platform for the accounts in a user group, such as `slack:S0123`. Raises `Unavailable`."""

    def tell_privately(self, place: Place, account: str, text: str) -> None:
        """Try once to answer someone who wrote in this place, so that nobody else sees it."""
