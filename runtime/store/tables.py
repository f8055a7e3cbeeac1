"""The rows. A change here needs a migration in `migrations/versions`."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import BigInteger, Column, Dialect, Index, Integer, Text, TypeDecorator, UniqueConstraint
from sqlmodel import Field, SQLModel

from runtime.model.contract import Response, Summary
from runtime.protocol import Attachment, Place, Posted, Prompt, Quorum, Quote, Ref, Sender
from runtime.secrets import SecretRef


class AsJson(TypeDecorator[Any]):
    """A typed value kept as JSON text. Replace such a value to change it: a change in place is not seen."""

    impl = Text
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind
        self._adapter = TypeAdapter(kind)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return self._adapter.dump_json(value).decode()

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return self._adapter.validate_json(value)


def _json(kind: Any, **default: Any) -> Any:
    return Field(sa_column=Column(AsJson(kind), nullable=False), **default)


def _serial() -> Any:
    return Field(default=None, primary_key=True)


_LONG_ID: Any = BigInteger().with_variant(Integer(), "sqlite")
# Without this, SQLite gives a pruned row's id to a new one.
_NEVER_REUSE_IDS = {"sqlite_autoincrement": True}


class Inbox(SQLModel, table=True):
    """One row for each arrival, written in the transaction that acts on it."""

    __tablename__ = "inbox"

    key: str = Field(primary_key=True)
    received_at: datetime = Field(index=True)
    body: str = ""  # an alert's, since a folded one is kept nowhere else


OPENING = "opening:"  # stands in for the id of a thread whose first post is still on its way


class Conversation(SQLModel, table=True):
    __tablename__ = "conversation"
    __table_args__ = (UniqueConstraint("channel", "thread", name="uq_conversation_place"), _NEVER_REUSE_IDS)

    id: int = _serial()
    host: str
    channel: str
    thread: str
    joined: bool = False  # follow-ups here are for us
    history_after: int = 0  # the turn at which the history was last cleared
    summaries: dict[str, Summary] = _json(dict[str, Summary], default={})  # Of trimmed history, by model.

    @property
    def place(self) -> Place:
        return Place(self.channel, self.thread)

    @property
    def opening(self) -> bool:
        return self.thread.startswith(OPENING)


class Rename(SQLModel, table=True):
    __tablename__ = "rename"

    old: str = Field(primary_key=True)
    new: str


class TurnKind(StrEnum):
    SAY = "say"  # a request for the model
    TOOL = "tool"  # one call, made by a person
    GRANT = "grant"  # a policy change that needs the channel's approvers
    NEW = "new"  # clear the history


class TurnState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"  # found at start-up with no errand, this means that we crashed during it
    PARKED = "parked"
    DONE = "done"
    DROPPED = "dropped"  # never began


class Turn(SQLModel, table=True):
    __tablename__ = "turn"
    __table_args__ = (
        Index("ix_turn_queue", "state", "conversation_id"),
        Index("ix_turn_rate", "person", "created_at"),
        _NEVER_REUSE_IDS,
    )

    id: int = _serial()
    conversation_id: int = Field(foreign_key="conversation.id", index=True)
    kind: str
    state: str = TurnState.QUEUED
    sender: Sender = _json(Sender)
    person: str
    direct: bool
    echo: bool = False
    tool: str = ""
    text: str = ""
    seals: list[SecretRef] = _json(list[SecretRef], default=[])
    unattended: str = ""  # why nobody may be watching, if so
    schedule_id: int | None = None
    files: list[Attachment] = _json(list[Attachment], default=[])  # still to be downloaded
    joins_at: Ref | None = _json(Ref | None, default=None)  # the thread before this is still to be read
    earlier: list[Quote] = _json(list[Quote], default=[])
    gather_until: datetime | None = None  # more parts of the message may come until then
    steps: int = 0
    cut_offs: int = 0
    crashes: int = 0
    worked: float = 0  # seconds, not counting waits for people
    thought: float = 0  # of those, the model's
    context: str = ""  # what the model was last given, in a few words
    # What the model was told when the turn began. The instructions are kept only until it ends.
    instructions: dict[str, str] = _json(dict[str, str], default={})
    facts: dict[str, str] = _json(dict[str, str], default={})
    stopped_by: str = ""
    ending: str = ""  # why it ended without an answer
    created_at: datetime
    began_at: datetime | None = None
    ended_at: datetime | None = Field(default=None, index=True)


class StoredAttachment(SQLModel, table=True):
    """A file that came with a request. It is kept here, as the workspace is open to the whole channel."""

    __tablename__ = "enclosure"

    id: int = _serial()
    turn_id: int = Field(foreign_key="turn.id", ondelete="CASCADE", index=True)
    name: str
    text: str = ""
    media_type: str = ""  # set for an image
    image: bytes = b""


class Step(SQLModel, table=True):
    __tablename__ = "step"

    turn_id: int = Field(foreign_key="turn.id", ondelete="CASCADE", primary_key=True)
    number: int = Field(primary_key=True)
    text: str
    response: Response | None = _json(Response | None, default=None)
    facts: dict[str, str] = _json(dict[str, str], default={})  # What had changed when the model was asked.
    seconds: float = 0  # that the model took
    ended_at: datetime


class Call(SQLModel, table=True):
    __tablename__ = "call"

    id: str = Field(primary_key=True)
    turn_id: int = Field(foreign_key="turn.id", ondelete="CASCADE", index=True)
    step: int
    position: int
    parent_id: str = ""  # set if another call asked for this one while it ran; they share step and position
    part: int = 0  # its number among those, from 1
    memo: str = ""  # for its tool's next call in this conversation
    provider_id: str
    tool: str
    args: str  # JSON, with secrets masked
    seals: list[SecretRef] = _json(list[SecretRef], default=[])
    digest: str = Field(index=True)  # equal for the same tool and arguments
    state: str = Field(index=True)
    summary: str = ""
    risk: str = "write"
    note: str = ""
    result: str = ""
    slot: str = ""  # of the status that has its line
    output: str = ""  # shown under that line
    unchecked: bool = False  # its action's `verify` is still to run
    check: str = ""  # what that said
    replaced: bool = False  # a fresh call took its place, to be asked about again
    changed: list[str] = _json(list[str], default=[])  # since the call that this one replaces
    witnesses: dict[str, str] = _json(dict[str, str], default={})
    evidence: dict[str, Any] = _json(dict[str, Any], default={})  # repeated in each audit entry
    moved_at: datetime


class WorkerJob(SQLModel, table=True):
    """A part of a call that is with a worker, which sees no other table. See `runtime.workers.contract`."""

    __tablename__ = "errand"

    id: str = Field(default="", primary_key=True)
    call_id: str = Field(foreign_key="call.id", ondelete="CASCADE", index=True, unique=True)
    host: str
    part: str
    queue: str
    action: str
    args: str
    shown: str  # the command line by the bot's config
    risk: str
    timeout: float  # seconds, unless the worker's config has its own
    job_id: int = Field(default=0, sa_type=BigInteger)
    waited: int = 0  # ticks since it was sent
    told: bool = False  # the chat knows that no worker has taken it
    due_at: datetime  # a command that has not started by then expires
    # A worker writes only these.
    state: str = "queued"
    worker: str = ""  # its machine, its process, and a token for this claim
    report: str = ""
    tail: str = ""  # of the output so far
    silent: int = 0  # ticks since the worker's last beat


@dataclass(frozen=True)
class ApprovalRequirements:
    quorums: tuple[Quorum, ...]
    self_approval: bool
    timeout: timedelta
    routes: tuple[str, ...] = ()
    escalations: tuple[tuple[timedelta, str], ...] = ()  # soonest first
    veto: bool = False

    @property
    def guarded(self) -> bool:
        """Whether it matters that two accounts are two people."""
        return not self.self_approval or any(quorum.needed > 1 for quorum in self.quorums)


@dataclass(frozen=True)
class Vote:
    sender: Sender
    place: Place
    choice: int  # 0 for an answer in their own words, which are in `reason`
    ref: Ref | None  # None for a press
    received_at: datetime
    bare: bool = False  # nothing but the conversation says which prompt it is for
    reason: str = ""
    # They were shown the whole call where they answered, so the delivery of its copies does not matter.
    has_read: bool = False


class Approval(SQLModel, table=True):
    __tablename__ = "approval"
    __table_args__ = (_NEVER_REUSE_IDS,)

    id: int = _serial()
    code: str = Field(unique=True)
    call_id: str = Field(foreign_key="call.id", ondelete="CASCADE", index=True)
    live: bool = False  # a running tool waits for this answer, so it cannot outlast the process
    host: str
    terms: ApprovalRequirements = _json(ApprovalRequirements)
    prompt: Prompt = _json(Prompt)
    votes: list[Vote] = _json(list[Vote], default=[])
    escalated: int = 0  # how many of the terms' escalations are done
    delivered_at: datetime | None = None
    deadline: datetime
    due_at: datetime | None = Field(default=None, index=True)  # escalation or deadline; None once closed


class PromptCopy(SQLModel, table=True):
    """A prompt in one conversation."""

    __tablename__ = "copy"

    approval_id: int = Field(foreign_key="approval.id", ondelete="CASCADE", primary_key=True)
    conversation_id: int = Field(foreign_key="conversation.id", primary_key=True, index=True)
    ref: Ref | None = _json(Ref | None, default=None)  # of its last bubble
    delivered_at: datetime | None = None
    closed_at: datetime | None = None
    early: list[Vote] = _json(list[Vote], default=[])  # came before we knew that it had landed


class Grant(SQLModel, table=True):
    """A policy change made in chat: a mode, or a rule."""

    __tablename__ = "grant"
    __table_args__ = (_NEVER_REUSE_IDS,)

    id: int = _serial()
    host: str
    channel: str = Field(index=True)
    thread: str  # where its lapse is announced
    mode: str = ""
    effect: str = ""
    tool: str = ""
    match: str | None = None
    digest: str = ""  # set if it covers one exact call
    witnesses: list[tuple[str, str]] = _json(list[tuple[str, str]], default=[])
    approved_under: str = ""  # if the channel's approvers agreed to it: the file's ceiling at the time
    by: Sender = _json(Sender)
    uses: int = 0
    expires_at: datetime | None = Field(default=None, index=True)


class Outgoing(SQLModel, table=True):
    """The outbox."""

    __tablename__ = "outgoing"
    __table_args__ = (Index("ix_outgoing_queue", "pending", "conversation_id", "id"), _NEVER_REUSE_IDS)

    id: int = Field(default=None, primary_key=True, sa_type=_LONG_ID)
    conversation_id: int = Field(foreign_key="conversation.id")
    turn_id: int | None = Field(default=None, index=True)
    slot: str = Field(index=True)
    kind: str
    event: str
    pending: bool = True
    created_at: datetime = Field(index=True)
    settled_at: datetime | None = None


class Bubble(SQLModel, table=True):
    __tablename__ = "bubble"

    conversation_id: int = Field(foreign_key="conversation.id", primary_key=True)
    slot: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    message: str = Field(index=True)  # the platform's id, to know what a reply quotes
    posted: Posted = _json(Posted)
    written_at: datetime = Field(index=True)


class Memory(SQLModel, table=True):
    __tablename__ = "memory"
    __table_args__ = (_NEVER_REUSE_IDS,)

    id: int = _serial()
    channel: str = Field(index=True)
    text: str
    by: Sender = _json(Sender)


class Schedule(SQLModel, table=True):
    __tablename__ = "schedule"
    __table_args__ = (_NEVER_REUSE_IDS,)

    id: int = _serial()
    host: str
    conversation_id: int = Field(foreign_key="conversation.id")
    by: Sender = _json(Sender)
    direct: bool
    cron: str  # empty for a one-off
    zone: str
    tool: str  # set if it makes one call, with `text` as its arguments
    text: str
    shown: str  # what it does, as people wrote it
    due_at: datetime = Field(index=True)


class Incident(SQLModel, table=True):
    """An alert group and its thread."""

    __tablename__ = "incident"
    __table_args__ = (Index("ix_incident_group", "hook", "key"), _NEVER_REUSE_IDS)

    id: int = _serial()
    hook: str
    key: str
    conversation_id: int = Field(foreign_key="conversation.id", index=True)
    folded: bool = False  # into a storm, whose thread this is
    firing: bool = False
    members: list[str] = _json(list[str], default=[])  # the alerts in it that are firing
    repeats: int = 0
    titles: list[str] = _json(list[str], default=[])  # the latest few
    investigated_at: datetime | None = None
    opened_at: datetime
    seen_at: datetime = Field(index=True)


class Spend(SQLModel, table=True):
    __tablename__ = "spend"
    __table_args__ = (Index("ix_spend_day", "channel", "at"),)

    id: int = _serial()
    channel: str
    turn_id: int
    at: datetime
    model: str
    input_tokens: int
    output_tokens: int
    usd: float | None
    estimated: bool
    cached_tokens: int = 0  # Of the input tokens, those that were read from the provider's cache.


class ConsoleToken(SQLModel, table=True):
    """A sign-in link, or the session that it opened. Only a digest is kept."""

    __tablename__ = "pass"

    digest: str = Field(primary_key=True)
    session: bool
    sender: Sender = _json(Sender)
    expires_at: datetime


class SignIn(SQLModel, table=True):
    """An MCP server's OAuth tokens, or a sign-in under way. See `runtime.mcp.sign_ins`."""

    key: str = Field(primary_key=True)
    value: str  # who began a sign-in, or a record that `runtime.tools.mcp.vault` has encrypted
    expires_at: datetime | None = None


class Lease(SQLModel, table=True):
    """Used on PostgreSQL alone; see `runtime.store.lease`."""

    __tablename__ = "lease"

    role: str = Field(primary_key=True)
    mark: str


class AuditEntry(SQLModel, table=True):
    __tablename__ = "auditentry"

    seq: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    event: str = Field(index=True)
    hash: str
    line: str  # the entry exactly as it is exported
