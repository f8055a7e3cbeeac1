"""The database's tables. A change here needs a migration in `migrations/versions`."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import BigInteger, Column, Dialect, Index, Integer, Text, TypeDecorator, UniqueConstraint
from sqlmodel import Field, SQLModel
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from runtime.model.contract import Response, Summary
from runtime.protocol import Attachment, Place, Posted, Prompt, Quorum, Quote, Ref, Sender
from runtime.secrets import SecretRef
from runtime.settings import Effect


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
    body: str = ""  # An alert's body is kept here, because an alert in a storm is stored nowhere else.


OPENING = "opening:"  # This stands in for the id of a thread whose first post is not delivered yet.


class Conversation(SQLModel, table=True):
    __tablename__ = "conversation"
    __table_args__ = (UniqueConstraint("channel", "thread", name="uq_conversation_place"), _NEVER_REUSE_IDS)

    id: int = _serial()
    host: str
    channel: str
    thread: str
    joined: bool = False  # Follow-up messages here are meant for the bot.
    history_after: int = 0  # This is the turn at which the history was last cleared.
    # These summarise trimmed history, by model.
    summaries: dict[str, Summary] = _json(dict[str, Summary], default={})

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
    SAY = "say"  # The turn is a request for the model.
    TOOL = "tool"  # The turn is one call that a person made.
    GRANT = "grant"  # The turn is a policy change that needs the channel's approvers.
    NEW = "new"  # The turn clears the history.


class TurnState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"  # At start-up, this means that we crashed during it, unless a worker has its call.
    PARKED = "parked"
    DONE = "done"
    DROPPED = "dropped"  # The turn never began.
    MERGED = "merged"  # The request was given to the model as part of the turn that it steers.


class EndReason(StrEnum):
    """Why a turn ended without an answer."""

    STOPPED = "stopped"
    FAILED = "failed"
    UNANSWERED = "unanswered"  # A prompt timed out or was cancelled.
    STALE_APPROVAL = "stale_approval"  # An approved call could not start in time.
    NO_WORKER = "no_worker"
    UNREADABLE = "unreadable"  # The request had only files, and none could be read.
    REFUSED = "refused"  # The message came in parts that could not be joined.
    RESTORED = "restored"  # It was unfinished in a backup that was restored.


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
    unattended: str = ""  # If it is set, this says why nobody may be watching.
    schedule_id: int | None = None
    files: list[Attachment] = _json(list[Attachment], default=[])  # These are still to be downloaded.
    # The thread before this message is still to be read.
    joins_at: Ref | None = _json(Ref | None, default=None)
    earlier: list[Quote] = _json(list[Quote], default=[])
    # These are the platform's ids for the request's messages, which are not quoted to the model again.
    message_ids: list[str] = _json(list[str], default=[])
    gather_until: datetime | None = None  # More parts of the message may come until then.
    steers_turn: int = 0  # The request was sent during the turn with this id, by that turn's requester.
    steers_step: int = 0  # Once it is merged, it stands just before this step of that turn.
    ref: Ref | None = _json(Ref | None, default=None)  # This is the message, if it steers.
    steps: int = 0
    cut_offs: int = 0
    crashes: int = 0
    worked: float = 0  # These are seconds, not counting waits for people.
    thought: float = 0  # The model took this many of those seconds.
    context: str = ""  # This says in a few words what the model was given.
    # What the model was told when the turn began. The instructions are kept only until it ends.
    instructions: dict[str, str] = _json(dict[str, str], default={})
    facts: dict[str, str] = _json(dict[str, str], default={})
    stopped_by: str = ""
    end_reason: str = ""  # This is an `EndReason`, or empty.
    ending: str = ""  # This gives that reason in words, for people and the model.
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
    media_type: str = ""  # This is set only for an image.
    image: bytes = b""


class Step(SQLModel, table=True):
    __tablename__ = "step"

    turn_id: int = Field(foreign_key="turn.id", ondelete="CASCADE", primary_key=True)
    number: int = Field(primary_key=True)
    text: str
    response: Response | None = _json(Response | None, default=None)
    # These facts had changed when the model was asked.
    facts: dict[str, str] = _json(dict[str, str], default={})
    seconds: float = 0  # The model took this long.
    ended_at: datetime


class RecordedVerdict(TypedDict):
    effect: Effect
    why: str
    rules: list[str]


class Evidence(TypedDict, total=False):
    """What is known about a call. The keys are fields of its audit entries, so they must not change."""

    times: dict[str, str]  # This says when the call reached each state.
    written_as_text: bool
    parent: str  # A subcall has the id of the call that asked for it.
    via: str  # A subcall has the name of that call's tool.
    plan: str  # A plan, and each of its steps and undos, has the plan's id.
    plan_step: int  # This is the step's number, counting from 1. An undo has the number of its step.
    plan_label: str  # This names the step or undo for people, as in "step 2 of 6".
    undo: bool
    interrupted: bool  # The call only reads, and it counts as failed because we did not see it end.
    approved_with: str  # The prompt of the call with this id, such as the step's plan, approved this one.
    subject: str  # An exact rule for this call would match this text.
    verdict: RecordedVerdict
    policy_version: str
    code: str  # This is the prompt's code.
    terms: dict[str, Any]  # These are the prompt's requirements.
    shown: str  # This is the prompt as it was first delivered.
    votes: list[dict[str, str]]
    cleared_by: list[str] | str  # These are the approvers' accounts, or "silence" after a veto window.
    queue: str  # This is set once the call has been offered to workers.
    worker: str
    job: int  # A call that became a job has its id, and so does each run of a watch.
    files_changed: list[str]
    snapshot: str  # The snapshot store keeps the call's changes to files under this digest.
    undoes_turn: int  # A call that `!undo` made has the id of the turn that it takes back.
    undoes_steps: list[str]  # If that call is a plan, it runs the undos of these steps, as "plan id:number".
    grant: int  # A policy change has the id of the grant that it made.


class Call(SQLModel, table=True):
    __tablename__ = "call"

    id: str = Field(primary_key=True)
    turn_id: int = Field(foreign_key="turn.id", ondelete="CASCADE", index=True)
    step: int
    position: int
    parent_id: str = ""  # A subcall names the call that asked for it, and shares its step and position.
    part: int = 0  # A subcall has its number here, counting from 1.
    memo: str = ""  # The tool saved this for its next call in this conversation.
    job_id: int = 0  # If it is set, the call belongs to this job, and its turn goes on without it.
    provider_id: str
    tool: str
    args: str  # This is JSON, with secrets masked.
    seals: list[SecretRef] = _json(list[SecretRef], default=[])
    digest: str = Field(index=True)  # This is equal for the same tool and arguments.
    state: str = Field(index=True)
    summary: str = ""
    risk: str = "write"
    note: str = ""
    result: str = ""
    slot: str = ""  # The status message in this slot has the call's line.
    output: str = ""  # This is shown under that line.
    unchecked: bool = False  # The action's `verify` command is still to run.
    check: str = ""  # This is the verdict of that command.
    replaced: bool = False  # A fresh call took its place, to be asked about again.
    # These things changed since the call that this one replaces was approved.
    changed: list[str] = _json(list[str], default=[])
    witnesses: dict[str, str] = _json(dict[str, str], default={})
    evidence: Evidence = _json(Evidence, default={})  # Each audit entry of the call repeats this.
    moved_at: datetime


class BackgroundJob(SQLModel, table=True):
    """A call that goes on after its turn: a command, or a watch that repeats one."""

    __tablename__ = "background_job"
    __table_args__ = (_NEVER_REUSE_IDS,)

    id: int = _serial()
    call_id: str = Field(foreign_key="call.id", ondelete="CASCADE", index=True)
    every: float = 0  # A watch pauses for this many seconds between runs. Any other job has 0.
    runs: int = 0
    output: str = ""  # This is the end of the latest output.
    stopped_by: str = ""
    result_turn: int = 0  # This turn gives the model the result.
    started_at: datetime
    shown_at: datetime  # The job's message was last updated then.
    deadline: datetime
    due_at: datetime | None = None  # A watch's next run is due then.
    ended_at: datetime | None = Field(default=None, index=True)

    @property
    def pause(self) -> timedelta:
        return timedelta(seconds=self.every)


class WorkerJob(SQLModel, table=True):
    """One phase of a call that is with a worker, which sees no other table.

    See `runtime.workers.contract`.
    """

    __tablename__ = "errand"

    id: str = Field(default="", primary_key=True)
    call_id: str = Field(foreign_key="call.id", ondelete="CASCADE", index=True, unique=True)
    host: str
    part: str
    queue: str
    action: str
    args: str
    shown: str  # This is the command line according to the bot's config.
    risk: str
    timeout: float  # This is in seconds. The worker's config may have its own.
    job_id: int = Field(default=0, sa_type=BigInteger)
    waited: int = 0  # This counts the monitor's ticks since the job was sent.
    told: bool = False  # The chat has been told that no worker has taken it.
    due_at: datetime  # A command that has not started by then expires.
    # A worker writes only these.
    state: str = "queued"
    worker: str = ""  # This names the machine, the process, and a token for this claim.
    report: str = ""
    tail: str = ""  # This is the end of the output so far.
    silent: int = 0  # This counts the monitor's ticks since the worker's last heartbeat.


@dataclass(frozen=True)
class ApprovalRequirements:
    quorums: tuple[Quorum, ...]
    self_approval: bool
    timeout: timedelta
    routes: tuple[str, ...] = ()
    escalations: tuple[tuple[timedelta, str], ...] = ()  # The soonest comes first.
    veto: bool = False

    @property
    def guarded(self) -> bool:
        """Whether it matters that two accounts are two people."""
        return not self.self_approval or any(quorum.needed > 1 for quorum in self.quorums)


@dataclass(frozen=True)
class Vote:
    sender: Sender
    place: Place
    choice: int  # This is 0 for an answer in their own words, which are in `reason`.
    ref: Ref | None  # This is None for a button press.
    received_at: datetime
    bare: bool = False  # Only the conversation says which prompt it is for.
    reason: str = ""
    # They were shown the whole call where they answered, so the delivery of its copies does not matter.
    has_read: bool = False
    names_code: bool = False  # They gave the prompt's code with the number.


class Approval(SQLModel, table=True):
    __tablename__ = "approval"
    __table_args__ = (_NEVER_REUSE_IDS,)

    id: int = _serial()
    code: str = Field(unique=True)
    call_id: str = Field(foreign_key="call.id", ondelete="CASCADE", index=True)
    live: bool = False  # A running tool waits for this answer, so the prompt cannot outlast the process.
    host: str
    terms: ApprovalRequirements = _json(ApprovalRequirements)
    prompt: Prompt = _json(Prompt)
    votes: list[Vote] = _json(list[Vote], default=[])
    closed_by: str = ""  # This person's answer closed it. The prompt itself has only their display name.
    escalated: int = 0  # This many of the escalations are done.
    delivered_at: datetime | None = None
    deadline: datetime
    # This is the next escalation or the deadline, and None once the prompt is closed.
    due_at: datetime | None = Field(default=None, index=True)


class PromptCopy(SQLModel, table=True):
    """A prompt in one conversation."""

    __tablename__ = "copy"

    approval_id: int = Field(foreign_key="approval.id", ondelete="CASCADE", primary_key=True)
    conversation_id: int = Field(foreign_key="conversation.id", primary_key=True, index=True)
    ref: Ref | None = _json(Ref | None, default=None)  # This is the prompt's last bubble.
    delivered_at: datetime | None = None
    closed_at: datetime | None = None
    early: list[Vote] = _json(list[Vote], default=[])  # These came before we knew that it was delivered.


class Grant(SQLModel, table=True):
    """A policy change made in chat: a mode, or a rule."""

    __tablename__ = "grant"
    __table_args__ = (_NEVER_REUSE_IDS,)

    id: int = _serial()
    host: str
    channel: str = Field(index=True)
    thread: str  # Its expiry is announced in this thread.
    mode: str = ""
    effect: str = ""
    tool: str = ""
    match: str | None = None
    digest: str = ""  # This is set if the grant covers one exact call.
    witnesses: list[tuple[str, str]] = _json(list[tuple[str, str]], default=[])
    approved_under: str = ""  # If approvers agreed to it, this is a digest of the file's requirements then.
    by: Sender = _json(Sender)
    uses: int = 0
    expires_at: datetime | None = Field(default=None, index=True)


class Outgoing(SQLModel, table=True):
    """One event in the outbox."""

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
    message: str = Field(index=True)  # The platform's id tells us what a reply quotes.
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
    cron: str  # This is empty for a schedule that fires once.
    zone: str
    tool: str  # This is set if it makes one call, with `text` as the arguments.
    text: str
    shown: str  # This is what it does, as people wrote it.
    due_at: datetime = Field(index=True)


class Incident(SQLModel, table=True):
    """An alert group and its thread."""

    __tablename__ = "incident"
    __table_args__ = (Index("ix_incident_group", "hook", "key"), _NEVER_REUSE_IDS)

    id: int = _serial()
    hook: str
    key: str
    conversation_id: int = Field(foreign_key="conversation.id", index=True)
    folded: bool = False  # The group is part of a storm, and shares the storm's thread.
    firing: bool = False
    members: list[str] = _json(list[str], default=[])  # These alerts in the group are firing.
    repeats: int = 0
    titles: list[str] = _json(list[str], default=[])  # Only the latest few are kept.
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
    cached_tokens: int = 0  # This many of the input tokens were read from the provider's cache.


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
    value: str  # This is who began a sign-in, or a record that `runtime.mcp.vault` has encrypted.
    expires_at: datetime | None = None


class MaskingKey(SQLModel, table=True):
    """Its one row holds the key that `runtime.secrets.placeholders` derives IDs from."""

    __tablename__ = "maskingkey"

    id: int = Field(primary_key=True)
    value: str


class Lease(SQLModel, table=True):
    """Says which process leads (`runtime.store.lease`), and on which storage (`runtime.store.continuity`)."""

    __tablename__ = "lease"

    role: str = Field(primary_key=True)
    mark: str


class AuditEntry(SQLModel, table=True):
    __tablename__ = "auditentry"

    seq: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    event: str = Field(index=True)
    hash: str
    line: str  # This is the entry exactly as it is exported.
