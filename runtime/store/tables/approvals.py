"""Prompts, their votes and copies, policy changes made in chat, and freezes."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import Field, SQLModel

from runtime.protocol import Place, Prompt, Quorum, Ref, Sender
from runtime.store.tables.columns import NEVER_REUSE_IDS, json_column, serial_id


@dataclass(frozen=True)
class ApprovalRequirements:
    quorums: tuple[Quorum, ...]
    self_approval: bool
    timeout: timedelta
    routes: tuple[str, ...] = ()
    escalations: tuple[tuple[timedelta, str], ...] = ()  # The soonest comes first.
    veto: bool = False
    notify: tuple[str, ...] = ()
    freeze: str = ""  # If a freeze applies to the call, this describes it.
    unfrozen: "ApprovalRequirements | None" = None  # These apply instead once that freeze is over.

    @property
    def entries(self) -> list[str]:
        """The people, groups and roles that any of the quorums names."""
        return [name for quorum in self.quorums for name in quorum.approvers]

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
    __table_args__ = (NEVER_REUSE_IDS,)

    id: int = serial_id()
    code: str = Field(unique=True)
    call_id: str = Field(foreign_key="call.id", ondelete="CASCADE", index=True)
    live: bool = False  # A running tool waits for this answer, so the prompt cannot outlast the process.
    host: str
    terms: ApprovalRequirements = json_column(ApprovalRequirements)
    prompt: Prompt = json_column(Prompt)
    votes: list[Vote] = json_column(list[Vote], default=[])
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
    account: str = ""  # This is set if the copy was sent to this account's direct chat.
    ref: Ref | None = json_column(Ref | None, default=None)  # This is the prompt's last bubble.
    delivered_at: datetime | None = None
    closed_at: datetime | None = Field(default=None, index=True)
    early: list[Vote] = json_column(
        list[Vote], default=[]
    )  # These came before we knew that it was delivered.


class Grant(SQLModel, table=True):
    """A policy change made in chat: a mode, or a rule."""

    __tablename__ = "grant"
    __table_args__ = (NEVER_REUSE_IDS,)

    id: int = serial_id()
    host: str
    channel: str = Field(index=True)
    thread: str  # Its expiry is announced in this thread.
    mode: str = ""
    effect: str = ""
    tool: str = ""
    match: str | None = None
    digest: str = ""  # This is set if the grant covers one exact call.
    witnesses: list[tuple[str, str]] = json_column(list[tuple[str, str]], default=[])
    approved_under: str = ""  # If approvers agreed to it, this is a digest of the file's requirements then.
    by: Sender = json_column(Sender)
    uses: int = 0
    expires_at: datetime | None = Field(default=None, index=True)


class Freeze(SQLModel, table=True):
    """A time in which every change asks. The row is deleted once its end has been announced."""

    __tablename__ = "change_freeze"  # FREEZE is a keyword in PostgreSQL.
    __table_args__ = (NEVER_REUSE_IDS,)

    id: int = serial_id()
    host: str  # The process that serves this host announces the end.
    scope: str  # This is a label in lower case, "all", or empty for one channel.
    # It was announced in these channels, and they stay covered even if their label changes.
    channels: list[str] = json_column(list[str])
    reason: str
    by: Sender = json_column(Sender)
    ends_at: datetime = Field(index=True)
    is_relative: bool = False  # It was set to last for some time, and not until a time.
