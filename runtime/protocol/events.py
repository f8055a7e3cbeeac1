"""What the runtime gives to hosts to show."""

from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum, StrEnum
from typing import Literal

from runtime.protocol.common import Layer, Place, Sender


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
    SHARED = "shared"  # It did not run, because it waited for the same call of another turn, which succeeded.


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
    error: str = ""  # A failed call has one line of its output here.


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
class Origin:
    """Where a request was made and what for, so that a copy of its prompt can be judged alone."""

    place: Place | None  # This is None for a direct chat, from which nothing is quoted or linked.
    message: str = ""  # A link leads to the message with this id, where threads cannot be linked.
    request: str = ""  # This is the start of the request, or the alert's title.
    last_words: str = ""  # The model wrote these before the call, and nothing has checked them.


@dataclass(frozen=True)
class CallResult:
    """What became of an approved call. It never has more of the output than one line of an error."""

    state: CallState
    note: str = ""
    error: str = ""
    check: str = ""  # This is the verdict of the action's own check.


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
    label: str = ""  # This is the label of the request's channel.
    can_retry: bool = False
    alert_resolved: bool = False
    # The rest are set for each copy, when it is posted.
    origin: Origin | None = None  # Only a copy outside the request's conversation has this.
    mentions: tuple[Sender, ...] = ()
    result: CallResult | None = None


RemarkKind = Literal[
    "counted",
    "already_counted",
    "not_approver",
    "own_request",
    "unlinked_account",
    "not_offered",
    "has_conditions",
    "has_words",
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
