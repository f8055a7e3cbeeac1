"""The values that pass between the runtime and its hosts. Hosts import only this and `runtime.util`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum, StrEnum
from typing import Literal, Protocol

Layer = Literal["model", "runtime", "tool", "host"]


class StartupError(Exception):
    """The operator must fix something. `key` is the setting at fault, dotted, when there is one."""

    def __init__(self, problem: str, key: str = "") -> None:
        super().__init__(problem)
        self.key = key


class InUse(StartupError):
    """Another process is already serving this database or conversation."""


class StoreUnavailable(Exception):
    """The database stored nothing, so the host must not acknowledge the message."""


class LeadershipLost(StoreUnavailable):
    """Another process has become the leader, so this one must never write again."""


@dataclass(frozen=True)
class Finding:
    """One line of `sayso doctor`."""

    level: Literal["ok", "warning", "fault"]
    text: str
    fix: str = ""


@dataclass(frozen=True)
class Place:
    """A conversation: a channel such as `slack:C0123`, and the host's own id for a thread in it."""

    channel: str
    thread: str = ""

    @property
    def host(self) -> str:
        return self.channel.partition(":")[0]


@dataclass(frozen=True)
class Sender:
    account: str  # An account id looks like `slack:U01`.
    name: str
    insider: bool = False  # True for a full member of the host's organisation, whom `HOST:*` admits.
    # A host that signs people in sets this to their name in [people], or to their account elsewhere.
    person: str = ""


@dataclass(frozen=True)
class Ref:
    """Identifies a message on a platform. `order` and `at` can be compared only within one chat."""

    id: str
    order: int
    at: datetime


# From hosts


@dataclass(frozen=True)
class Attachment:
    id: str  # The host downloads the file by this id. It is stored, so it must not hold a token.
    name: str
    size: int = 0  # This is the size in bytes that the platform reports, or 0 if it reports none.


@dataclass(frozen=True)
class Quote:
    """Something that a person can see in the chat. The model gets it as data, never as a request."""

    author: str
    text: str
    # This is the platform's id for the message, by which the model is given it only once.
    id: str = field(default="", compare=False)
    files: tuple[Attachment, ...] = field(default=(), compare=False)
    ours: bool = field(default=False, compare=False)  # The bot itself posted it.


class Unavailable(Exception):
    """The platform did not give a file or a thread. The text is shown to people, so it holds no token."""


@dataclass(frozen=True)
class Message:
    key: str  # Every delivery of one message has the same key, which is unique across hosts.
    place: Place  # The answer goes here.
    sender: Sender
    text: str  # This is the text as it was typed, without the mention of the bot.
    ref: Ref
    direct: bool = False
    # "bot" is a mention of the bot or a reply to it. "thread" is a follow-up, which is for the bot if it
    # takes part in that thread. "other" is addressed to someone else.
    to: Literal["bot", "thread", "other", "nobody"] = "nobody"
    quotes: str = ""  # This is the id of the message that it replies to.
    # It was posted at channel level, and `place` is the thread that an answer would open.
    opens_thread: bool = False
    # Its host keeps no transcript, so the events must include this message and the end of its turn.
    echo: bool = False
    scripted: bool = False  # It was written in advance, by someone who cannot see which prompts are open.
    may_steer: bool = True  # If it is False, the message waits even during its sender's own turn.
    # It holds someone else's words, so it is never a command or an answer to a prompt.
    forwarded: bool = False
    continues: bool = False  # It looks like one part of a paste or an album that the client split.
    files: tuple[Attachment, ...] = ()
    # This names anything else that came with it and cannot be read, such as "voice clip".
    attachment: str = ""
    quoted: Quote | None = None  # This is the message that it replies to, if the platform sends that along.
    # These are what it shows outside its text, such as tables and previews. The sender's own have no author.
    embedded: tuple[Quote, ...] = ()
    origin: str = ""  # This names the author of forwarded words.
    has_earlier: bool = False  # The host's `earlier` may have something for this message.
    lost_markup: bool = False  # The chat app may have turned some typed characters into formatting.


@dataclass(frozen=True)
class Press:
    key: str
    place: Place
    sender: Sender
    value: str  # The client sends this value, so it may match none of our buttons.


@dataclass(frozen=True)
class Moved:
    """The platform gave a channel a new id."""

    key: str
    old: str
    new: str


@dataclass(frozen=True)
class Alert:
    """What a monitoring system posted to a hook."""

    key: str
    hook: str
    group: str  # The repeats and the resolution of one problem have the same group.
    title: str
    resolved: bool
    body: str  # The body is JSON text.
    members: tuple[str, ...] = ()  # These identify the single alerts in the group that are firing.


Arrival = Message | Press | Moved | Alert


# To hosts


class CallState(StrEnum):
    PROPOSED = "proposed"
    WAITING = "waiting"
    CLEARED = "cleared"
    STARTED = "started"
    REFUSED = "refused"
    DENIED = "denied"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    OK = "ok"
    FAILED = "failed"
    STOPPED = "stopped"
    UNKNOWN = "unknown"


class Choice(IntEnum):
    APPROVE = 1
    DENY = 2
    REMEMBER = 3  # This approves, and also allows exactly this call here for an hour.


Outcome = Literal["approved", "denied", "answered", "expired", "cancelled"]


@dataclass(frozen=True)
class Text:
    """The model's words for one step, in Markdown."""

    text: str
    interrupted: bool = False


@dataclass(frozen=True)
class CallStatus:
    tool: str
    summary: str
    state: CallState
    note: str = ""
    # A running call has its latest output here. A finished call has it only if a person made the call
    # directly.
    output: str = ""
    id: str = ""


@dataclass(frozen=True)
class Activity:
    """Calls that followed one another with nothing said in between."""

    calls: tuple[CallStatus, ...]
    requester: str  # This is an account id.


@dataclass(frozen=True)
class Checked:
    """The result of an action's own check on a call. It does not depend on what the model says."""

    tool: str
    summary: str
    verdict: Literal["verified", "failed", "not checked"]
    output: str


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes

    __pydantic_config__ = {"ser_json_bytes": "base64", "val_json_bytes": "base64"}  # noqa: RUF012


@dataclass(frozen=True)
class Quorum:
    approvers: tuple[str, ...]  # These are written as in the config.
    needed: int
    counted: int = 0


@dataclass(frozen=True)
class Prompt:
    """An approval request or a question.

    An approval is built from the stored call, never from the model's words.
    """

    code: str
    requester: str
    channel: str  # The request was made in this channel.
    tool: str
    call: str  # This is the whole call with secrets masked, or the text of the question.
    why: str
    quorums: tuple[Quorum, ...]  # Every quorum must be met.
    self_approval: bool
    expires_in: timedelta
    requester_votes: bool = True  # This is false if the requester is an alert hook.
    veto: bool = False  # If set, the call runs unless someone denies it in time.
    can_remember: bool = False
    changed: tuple[str, ...] = ()  # This lists what has changed since the call was last approved.
    approved_by: tuple[str, ...] = ()
    outcome: Outcome | None = None
    closed_by: str = ""
    note: str = ""  # This says why the prompt closed, or holds the answer to a question.
    options: tuple[str, ...] | None = None  # Only a question has options. Its answer authorises nothing.
    takes_text: bool = False  # The question can be answered in free text.
    call_id: str = ""
    title: str = ""  # A plan has one, in the model's words.


RemarkKind = Literal[
    "counted",
    "already_counted",
    "not_approver",
    "own_request",
    "unlinked_account",
    "not_offered",
    "has_conditions",
    "unread",
    "not_the_prompt",
    "settled",
    "no_such_code",
    "which_one",
    "other_thread",
    "request_waits",
    "pending",
]


@dataclass(frozen=True)
class Remark:
    """Tells a person what happened to their answer to a prompt, or lists open prompts."""

    kind: RemarkKind
    person: str
    prompts: tuple[Prompt, ...] = ()


@dataclass(frozen=True)
class Stopped:
    by: str
    ran: tuple[CallStatus, ...]  # These calls had already started.


@dataclass(frozen=True)
class Failure:
    layer: Layer
    what: str
    fix: str
    limit: Literal["steps", "output"] | None = None  # This is set if the turn ran into one of these limits.


@dataclass(frozen=True)
class Notice:
    text: str
    block: str = ""  # This is shown below the text in fixed width.
    interim: bool = False  # It only updates progress, so a host that cannot edit leaves it out.


@dataclass(frozen=True)
class Said:
    text: str


@dataclass(frozen=True)
class Ended:
    turn: int
    ending: str  # This says why, if the turn ended without an answer.


Event = Said | Ended | Text | Activity | Checked | Upload | Prompt | Remark | Stopped | Failure | Notice


# The ports between the runtime and delivery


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


class Outbox(Protocol):
    """The stored events that wait to be shown. During a database outage, each method waits and retries."""

    async def next(self, place: Place) -> OutboxItem | None:
        """Return the newest event of the slot that has waited longest."""

    async def posted(self, place: Place, slot: str) -> list[Posted]: ...

    async def record(self, place: Place, slot: str, position: int, posted: Posted | None) -> None: ...

    async def delivered(
        self, place: Place, item: OutboxItem, last: Ref | None, text: str, thread: str
    ) -> OutboxItem | None:
        """Mark the item as shown, and return what `next` would. A follow-up to it belongs in `thread`."""

    async def give_up(self, place: Place, why: str, item: OutboxItem | None = None) -> None:
        """Drop one item, or all that wait for this place, and cancel any prompts among them."""

    async def move(self, old: str, new: str) -> None: ...


class Draft(Protocol):
    """The model's text while it streams.

    It is kept only in memory, so after a crash the model is asked again.
    """

    slot: str
    requester: str

    def text(self) -> str: ...


Membership = Literal["full", "guest", "deactivated"]


class DeliveryPort(Protocol):
    def wake(self, place: Place) -> None:
        """Report that the outbox holds something for this place."""

    def draft(self, place: Place, draft: Draft | None) -> None:
        """Report that the model has written more. None means that it has finished."""

    def taken(self, place: Place, message: Ref) -> None:
        """Report that this message has been accepted as a request."""

    def listening_since(self, host: str) -> datetime | None:
        """Return the time since which this host has been listening without a gap."""

    async def download(self, place: Place, file: Attachment, most: int) -> bytes:
        """Raises `Unavailable`."""

    async def earlier(self, place: Place, before: Ref, most: int) -> list[Quote]:
        """Raises `Unavailable`."""

    async def membership(self, account: str) -> Membership | None:
        """Ask the platform about an account now. Return None if it cannot tell. Raises `Unavailable`."""
