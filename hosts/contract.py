"""The interface that every host implements.

A host only translates. Wording and splitting are in `hosts.formatting`, and pacing and retries are in
`hosts.delivery`.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from runtime.protocol import Arrival, Attachment, Finding, Membership, Place, Quote, Ref, Unavailable

if TYPE_CHECKING:
    from aiohttp.typedefs import Handler

# This returns once the arrival is stored, now or earlier. If it raises, the host must not acknowledge.
Accept = Callable[[Arrival], Awaitable[None]]


@dataclass(frozen=True)
class Growing:
    """Marks a bubble that will change again soon, where `Traits.streams` is set.

    `send` opens a native stream for it, and `edit` adds to that. The first edit without this mark closes
    the stream, also one that an earlier process opened, and leaves just what `send` would have shown. If
    the platform refuses, or the change is no addition, the host posts or edits in the plain way instead.

    Without `Traits.can_edit` there is no plain way: an edit replaces the text of an open stream, a closed
    one never changes, and a host that cannot open one raises.
    """

    requester: str  # This is the account id of a person or a hook.


@dataclass(frozen=True)
class Task:
    id: str
    title: str  # The title is plain text, not markup.
    state: Literal["running", "done", "failed"]


@dataclass(frozen=True)
class Markdown:
    """The model's words. Rendering keeps them from pinging, unfurling or drawing a button."""

    text: str
    growing: Growing | None = None


@dataclass(frozen=True)
class Span:
    """Text shown character for character: as it is, as inline code, or as a code block on its own lines.

    A link leads to the address in `target`, and a mention notifies the account there. Only the runtime's
    records give either. They stand on a line of their own, and a host that has neither shows their text.
    """

    text: str
    style: Literal["plain", "code", "block", "link", "mention"] = "plain"
    target: str = field(default="", repr=False)  # A stored bubble's digest is made from its `repr`.


@dataclass(frozen=True)
class Button:
    label: str
    value: str  # The value has at most 64 bytes, and comes back in `Press.value`.
    style: Literal["approve", "deny", "plain"] = "plain"


@dataclass(frozen=True)
class Card:
    """A message that sayso itself wrote. No part of it is markup or unfurls, and only a mention pings."""

    spans: tuple[Span, ...]
    buttons: tuple[Button, ...] = ()
    growing: Growing | None = None
    tasks: tuple[Task, ...] = ()  # These say the same as `spans`, in the form that a native stream takes.


Bubble = Markdown | Card


@dataclass(frozen=True)
class Limit:
    """A rate limit of `calls` in any `seconds`, shared by everything that names the same `scope`."""

    scope: str
    calls: int
    seconds: float


@dataclass(frozen=True)
class Streams:
    seconds: float  # A stream is closed after this long, and the text continues by edits or in a new stream.
    open_limits: Sequence[Limit]  # Opening and closing a stream count as one call.
    append_limits: Sequence[Limit]
    is_open: Callable[[str], bool]  # This tells whether a message is a stream that can still be added to.


@dataclass(frozen=True)
class Previews:
    seconds: float  # A preview is sent again after this long, before it fades.
    limits: Sequence[Limit] = ()


@dataclass(frozen=True)
class Traits:
    """What a host can do in one conversation."""

    can_edit: bool = False
    has_buttons: bool = False
    can_upload: bool = False
    opens_threads: bool = False  # A post here can start a thread, whose id is the post's id.
    # There are no threads here, but a reply tells us which message it answers. See `Place.replies_to`.
    has_replies: bool = False
    can_find: bool = False  # `find` can tell whether a sent message arrived.
    # Where a bare number would not reach the bot, this says how to answer, as in "reply to this".
    gesture: str = ""
    edit_interval: float = 1.0  # A growing bubble is updated at most once in this many seconds.
    # The typing indicator lasts this many seconds. None means that there is no indicator.
    typing_interval: float | None = None
    send_limits: Sequence[Limit] = ()
    edit_limits: Sequence[Limit] = ()
    # A host takes these away, at least for a while, once the platform has refused one.
    streams: Streams | None = None
    previews: Previews | None = None


class DeliveryError(Exception):
    """Methods that post, edit or find raise only subclasses of this. The text never holds a token."""


class RateLimited(DeliveryError):
    def __init__(self, retry_after: float) -> None:
        super().__init__(f"rate limited for {retry_after:g} s")
        self.retry_after = retry_after


class NotSent(DeliveryError):
    """The message did not arrive, but a retry may work, as after a refused connection or a rejected token."""


class Doubtful(DeliveryError):
    """The message may have arrived, as after a timeout, a dropped connection or a server error."""


class BadContent(DeliveryError):
    """The platform refused the markup or the size."""


class MessageGone(DeliveryError):
    """The message cannot be edited any more."""


class ChatGone(DeliveryError):
    """We cannot post in this conversation."""


class ChatMoved(DeliveryError):
    def __init__(self, channel: str) -> None:
        super().__init__(f"the chat is now {channel}")
        self.channel = channel


@runtime_checkable
class Exclusive(Protocol):
    """A host whose connection evicts any other, so a former leader must not reconnect."""

    def reconnect_only_if(self, leading: Callable[[], Awaitable[bool]]) -> None: ...


class Host(ABC):
    """A chat platform. The defaults here and in `Traits` suit a platform that lacks the feature."""

    name: str  # The name is the prefix of the host's channel and account ids.
    insiders_matter = False  # The config gives rights to `NAME:*`, so `membership` is worth asking.

    @property
    @abstractmethod
    def listening(self) -> bool:
        """Whether a message sent now would reach us at once."""

    @abstractmethod
    async def listen(self, accept: Accept) -> None:
        """Pass on arrivals in the platform's order, through any outage, until cancelled.

        If `accept` raises and the platform would not deliver the arrival again, the host must retry it.
        """

    @abstractmethod
    def fits(self, bubble: Bubble) -> bool:
        """Whether both `send` and `edit` would take it once rendered, in the platform's own units."""

    @abstractmethod
    async def send(self, place: Place, bubble: Bubble, key: str) -> Ref:
        """Make one attempt to post. `find` can later look the bubble up by `key`."""

    async def connect(self) -> None:
        """Check the credentials. Raises `StartupError` with the key at fault and the fix.

        The error is `Unreachable` if the platform did not answer. After any error, this may be called again.
        """
        return

    async def check(self, thorough: bool) -> Finding | None:
        """Ask the platform whether our credentials still work, while connected. Return the fault, if any."""
        return None

    async def close(self) -> None:
        """Release the connection. This is safe to call whether or not `connect` worked."""
        return

    def routes(self) -> Mapping[str, "Handler"]:
        """Return the paths to which the platform posts. They answer 503 unless `listen` is running."""
        return {}

    async def examine(self, channels: Sequence[str], running: bool = False) -> list[Finding]:
        """Check the set-up for `sayso doctor`, without posting, changing or consuming anything.

        This is called in place of `connect`. `running` says that our own bot is connected, which is not a
        fault and must not be disturbed.
        """
        return []

    def traits(self, place: Place) -> Traits:
        return Traits()

    def link(self, place: Place, message: str) -> str:
        """Return an address that opens this conversation, near that message if need be, if there is one."""
        return ""

    async def edit(self, place: Place, message: str, bubble: Bubble) -> None:
        """Make one attempt to replace a message and its buttons.

        An edit that changes nothing is a success.
        """
        raise MessageGone(f"{self.name} cannot edit")

    async def find(self, place: Place, key: str, since: datetime) -> Ref | None:
        """Find the message sent with `key` after `since`. Raises `BadContent` if the platform cannot tell."""
        return None

    async def typing(self, place: Place) -> None:
        return None

    async def acknowledge(self, place: Place, message: str) -> None:
        """Show at once that this request was accepted. If its rate limit is used up, do nothing."""
        with suppress(DeliveryError):
            await self.typing(place)

    async def preview(self, place: Place, key: str, bubble: Markdown) -> None:
        """Show unfinished text until our next message. This is called only if `Traits.previews` is set."""
        raise BadContent(f"{self.name} has no drafts")

    async def upload(self, place: Place, name: str, data: bytes, caption: str) -> None:
        """Make one attempt to post a file with a plain caption.

        `BadContent` means that a retry cannot work.
        """
        raise BadContent(f"sayso sends no files on {self.name}")

    async def download(self, file: Attachment, most: int) -> bytes:
        """Fetch a file within the host's own deadline. Raises `Unavailable`, also for over `most` bytes."""
        raise Unavailable(f"sayso reads no files on {self.name}")

    async def earlier(self, place: Place, before: Ref, most: int) -> list[Quote]:
        """Return the thread's first and latest messages, oldest first. Raises `Unavailable`.

        This is called for each request that sets `has_earlier`. The runtime drops those already given.
        """
        return []

    async def channel_name(self, channel: str) -> str | None:
        """Ask the platform what it calls a channel, or return None if it cannot tell."""
        return None

    async def account_name(self, account: str) -> str | None:
        """Ask the platform whose account this is, or return None if it cannot tell."""
        return None

    async def membership(self, account: str) -> Membership | None:
        """Ask the platform about an account now, or return None if it cannot tell. Raises `Unavailable`."""
        return None

    async def group_members(self, group: str) -> list[str]:
        """Return the accounts in a user group, waiting for any rate limit first. Raises `Unavailable`."""
        raise Unavailable(f"{self.name} has no user groups")

    async def tell_privately(self, place: Place, account: str, text: str) -> None:
        """Make one attempt to show plain text to someone who wrote in this place, and to nobody else."""
        return
