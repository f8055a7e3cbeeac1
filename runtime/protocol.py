"""What crosses between the runtime and its hosts. Hosts import nothing else of the runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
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
    """Another process serves what this one was to serve."""


class StoreUnavailable(Exception):
    """The database took nothing, so the host must acknowledge nothing."""


class LeadershipLost(StoreUnavailable):
    """Another process has led since this one last wrote, so it may never write again."""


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
    account: str  # such as `slack:U01`
    name: str
    insider: bool = False  # a full member of the host's own organisation, whom `HOST:*` admits
    person: str = ""  # from a host that signs people in: their name in [people], or their account elsewhere


@dataclass(frozen=True)
class Ref:
    """A message on a platform. `order` and `at` are the platform's, and compare within one chat."""

    id: str
    order: int
    at: datetime


# From hosts


@dataclass(frozen=True)
class Attachment:
    id: str  # whatever the host needs to download it; stored, so never a token
    name: str
    size: int = 0  # in bytes, as the platform claims; 0 if unknown


@dataclass(frozen=True)
class Quote:
    """An earlier message, by anyone."""

    author: str
    text: str


class Unavailable(Exception):
    """The platform would not give it. The text is short, for people, and holds no token."""


@dataclass(frozen=True)
class Message:
    key: str  # equal for every delivery of this message, and unique across hosts
    place: Place  # where the answer goes
    sender: Sender
    text: str  # as typed, less the mention of the bot
    ref: Ref
    direct: bool = False
    # bot: a mention or a reply. thread: a follow-up, ours if we take part there. other: for someone else.
    to: Literal["bot", "thread", "other", "nobody"] = "nobody"
    quotes: str = ""  # the id of the message that this replies to
    opens_thread: bool = False  # posted at channel level; `place` is the thread that an answer would open
    echo: bool = False  # its host keeps no transcript, so the events must include it and its turn's end
    scripted: bool = False  # written in advance, by someone who cannot see what is open
    forwarded: bool = False  # someone else's words: never a command or an answer
    continues: bool = False  # looks like one part of a paste or album that the client split
    files: tuple[Attachment, ...] = ()  # documents and pictures
    attachment: str = ""  # what else came with it, which we cannot read, such as "voice clip"
    quoted: Quote | None = None  # the message that this replies to, where the platform sends it along


@dataclass(frozen=True)
class Press:
    key: str
    place: Place
    sender: Sender
    value: str  # the button's value as the client sent it, which may be no button of ours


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
    group: str  # equal for the repeats and the resolution of one problem
    title: str
    resolved: bool
    body: str  # JSON
    members: tuple[str, ...] = ()  # names the single alerts in the group that are firing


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
    REMEMBER = 3  # approve, and allow exactly this call here for an hour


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
    output: str = ""  # its latest while it runs; afterwards, only for a call that a person made directly
    id: str = ""


@dataclass(frozen=True)
class Activity:
    """Calls that followed one another with nothing said in between."""

    calls: tuple[CallStatus, ...]
    requester: str  # their account


@dataclass(frozen=True)
class Checked:
    """What an action's own check says of a call, whatever the model says."""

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
    approvers: tuple[str, ...]  # as the config names them
    needed: int
    counted: int = 0


@dataclass(frozen=True)
class Prompt:
    """An approval, built from the stored call and never from the model's words; or a question."""

    code: str
    requester: str
    channel: str  # where it was requested
    tool: str
    call: str  # the whole of it, with secrets masked; or the question
    why: str
    quorums: tuple[Quorum, ...]  # all must be met
    self_approval: bool
    expires_in: timedelta
    requester_votes: bool = True  # not if it is a hook
    veto: bool = False  # silence approves
    can_remember: bool = False
    changed: tuple[str, ...] = ()  # what changed since it was last approved
    approved_by: tuple[str, ...] = ()
    outcome: Outcome | None = None
    closed_by: str = ""
    note: str = ""  # why it closed, or the answer
    options: tuple[str, ...] | None = None  # set for a question, whose answer authorises nothing
    takes_text: bool = False  # a question that can be answered in one's own words
    call_id: str = ""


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
    """What became of something that a person said about prompts."""

    kind: RemarkKind
    person: str
    prompts: tuple[Prompt, ...] = ()


@dataclass(frozen=True)
class Stopped:
    by: str
    ran: tuple[CallStatus, ...]  # calls that had started


@dataclass(frozen=True)
class Failure:
    layer: Layer
    what: str
    fix: str
    limit: Literal["steps", "output"] | None = None  # set if the turn ran into one of these


@dataclass(frozen=True)
class Notice:
    text: str
    block: str = ""  # shown below it in fixed width


@dataclass(frozen=True)
class Said:
    text: str


@dataclass(frozen=True)
class Ended:
    turn: int
    ending: str  # why, if it ended without an answer


Event = Said | Ended | Text | Activity | Checked | Upload | Prompt | Remark | Stopped | Failure | Notice


# The ports between the runtime and delivery


@dataclass(frozen=True)
class Posted:
    """One bubble of a slot, as far as we know."""

    tried_at: datetime
    ref: Ref | None = None  # None while we do not know whether it landed
    digest: str = ""  # of its content
    resent: bool = False
    growing: bool = False  # it went as a stream, which nothing has closed
    stop: int = 0  # if set, it was sealed when its slot's text had this many characters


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
    """Each method waits for the database through an outage."""

    async def next(self, place: Place) -> OutboxItem | None:
        """The newest event of the slot that has waited longest."""

    async def posted(self, place: Place, slot: str) -> list[Posted]: ...

    async def record(self, place: Place, slot: str, position: int, posted: Posted | None) -> None: ...

    async def delivered(
        self, place: Place, item: OutboxItem, last: Ref | None, text: str, thread: str
    ) -> OutboxItem | None:
        """Mark the item as shown, and return what `next` would. A follow-up to it belongs in `thread`."""

    async def give_up(self, place: Place, why: str, item: OutboxItem | None = None) -> None:
        """Drop one parcel, or all that waits there, and cancel the prompts among them."""

    async def move(self, old: str, new: str) -> None: ...


class Draft(Protocol):
    """The model's text while it streams. It lives in memory only: after a crash the step is asked again."""

    slot: str
    requester: str

    def text(self) -> str: ...


class DeliveryPort(Protocol):
    def wake(self, place: Place) -> None:
        """The outbox holds something for this place."""

    def draft(self, place: Place, draft: Draft | None) -> None:
        """The model began or wrote more; or, with None, it has ended."""

    def taken(self, place: Place, message: Ref) -> None:
        """This message has become a request."""

    def listening_since(self, host: str) -> datetime | None:
        """Since when we have heard this host without a gap."""

    async def download(self, place: Place, file: Attachment, most: int) -> bytes:
        """Raises `Unavailable`."""

    async def earlier(self, place: Place, before: Ref, most: int) -> list[Quote]:
        """Raises `Unavailable`."""
