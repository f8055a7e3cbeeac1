"""What a host must do. It only translates: wording, splitting, pacing and retries are in `hosts.shared`."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from runtime.protocol import Arrival, Attachment, Finding, Place, Quote, Ref, Unavailable

if TYPE_CHECKING:
    from aiohttp.typedefs import Handler

# Returns once the arrival is stored, or was before. If it raises, the host must not acknowledge.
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

    requester: str  # their account, or a hook's


@dataclass(frozen=True)
class Task:
    id: str
    title: str  # literal
    state: Literal["running", "done", "failed"]


@dataclass(frozen=True)
class Markdown:
    """The model's words. Rendering keeps them from pinging, unfurling or drawing a button."""

    text: str
    growing: Growing | None = None


@dataclass(frozen=True)
class Span:
    """Text shown character for character: as it is, as inline code, or as a code block on its own lines."""

    text: str
    style: Literal["plain", "code", "block"] = "plain"


@dataclass(frozen=True)
class Button:
    label: str
    value: str  # at most 64 bytes; comes back in `Press.value`
    style: Literal["approve", "deny", "plain"] = "plain"


@dataclass(frozen=True)
class Card:
    """Our own words. No part of a card is read as markup, and none pings or unfurls."""

    spans: tuple[Span, ...]
    buttons: tuple[Button, ...] = ()
    growing: Growing | None = None
    tasks: tuple[Task, ...] = ()  # the same news as `spans`, for a native stream


Bubble = Markdown | Card


@dataclass(frozen=True)
class Limit:
    """At most `calls` in any `seconds`, among everything that names the same `scope`."""

    scope: str
    calls: int
    seconds: float


@dataclass(frozen=True)
class Streams:
    seconds: float  # after this long it is closed, and the text goes on by edits or in a new stream
    open_limits: Sequence[Limit]  # opening and closing count as one
    append_limits: Sequence[Limit]
    is_open: Callable[[str], bool]  # whether this message is a stream that can still be added to


@dataclass(frozen=True)
class Previews:
    seconds: float  # one is shown again after this long, before it fades
    limits: Sequence[Limit] = ()


@dataclass(frozen=True)
class Traits:
    """What a host can do in one conversation."""

    can_edit: bool = False
    has_buttons: bool = False
    can_upload: bool = False
    opens_threads: bool = False  # a post here can start a thread, whose id is the post's
    can_find: bool = False  # `find` can tell whether a send landed
    gesture: str = ""  # what an answer takes where a bare number would not reach us, as in "reply to this"
    edit_interval: float = 1.0  # seconds between updates of a growing bubble
    typing_interval: float | None = None  # seconds that `typing` lasts; None where there is no indicator
    send_limits: Sequence[Limit] = ()
    edit_limits: Sequence[Limit] = ()
    # A host takes these away, at least for a while, once the platform has refused one.
    streams: Streams | None = None
    previews: Previews | None = None


class DeliveryError(Exception):
    """Whatever posts, edits or finds raises only the kinds below. The text never holds a token."""


class RateLimited(DeliveryError):
    def __init__(self, retry_after: float) -> None:
        super().__init__(f"rate limited for {retry_after:g} s")
        self.retry_after = retry_after


class NotSent(DeliveryError):
    """It did not land and may work later: a refused connection, or a token that stopped working."""


class Doubtful(DeliveryError):
    """It may have landed: a timeout, a dropped connection or a server error."""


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
    """Each default suits a platform that lacks the thing, as does each default in `Traits`."""

    name: str  # the prefix of its channel and account ids

    @property
    @abstractmethod
    def listening(self) -> bool:
        """Whether a message sent now would reach us at once."""

    @abstractmethod
    async def listen(self, accept: Accept) -> None:
        """Pass on arrivals in the platform's order, through any outage, until cancelled.

        Where the platform would not offer a refused one again, the host does.
        """

    @abstractmethod
    def fits(self, bubble: Bubble) -> bool:
        """Whether both `send` and `edit` would take it once rendered, in the platform's own units."""

    @abstractmethod
    async def send(self, place: Place, bubble: Bubble, key: str) -> Ref:
        """One attempt. `key` names this bubble for `find`."""

    async def connect(self) -> None:
        """Check the credentials. Raises `StartupError` with the key at fault and the fix."""
        return

    async def close(self) -> None:
        """Safe to call whether or not `connect` worked."""
        return

    def routes(self) -> Mapping[str, "Handler"]:
        """Paths at which the platform posts to us. They answer 503 unless `listen` is running."""
        return {}

    async def examine(self, channels: Sequence[str], running: bool = False) -> list[Finding]:
        """For `sayso doctor`, in place of `connect`. It posts nothing, changes nothing and takes no message.

        `running` says that our own bot is connected, which is no fault and must not be disturbed.
        """
        return []

    def traits(self, place: Place) -> Traits:
        return Traits()

    async def edit(self, place: Place, message: str, bubble: Bubble) -> None:
        """One attempt to replace a message, buttons included. No change counts as success."""
        raise MessageGone(f"{self.name} cannot edit")

    async def find(self, place: Place, key: str, since: datetime) -> Ref | None:
        """What was sent with `key` after `since`, if it landed. Raises `BadContent` if we cannot tell."""
        return None

    async def typing(self, place: Place) -> None:
        return None

    async def acknowledge(self, place: Place, message: str) -> None:
        """Show at once that this request was taken. It keeps to its own budget, by doing nothing."""
        with suppress(DeliveryError):
            await self.typing(place)

    async def preview(self, place: Place, key: str, bubble: Markdown) -> None:
        """Where `Traits.previews` is set: show unfinished text, which is no message and ends at our next."""
        raise BadContent(f"{self.name} has no drafts")

    async def upload(self, place: Place, name: str, data: bytes, caption: str) -> None:
        """One attempt. The caption is literal. `BadContent` means that this file will never be taken."""
        raise BadContent(f"sayso sends no files on {self.name}")

    async def download(self, file: Attachment, most: int) -> bytes:
        """Raises `Unavailable`, also if it is over `most` bytes. Ends by a deadline of its own."""
        raise Unavailable(f"sayso reads no files on {self.name}")

    async def earlier(self, place: Place, before: Ref, most: int) -> list[Quote]:
        """The thread so far, oldest first: its opening and latest messages. Raises `Unavailable`."""
        return []
