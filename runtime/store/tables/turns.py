"""Turns, their steps and files, and what they cost."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import Index
from sqlmodel import Field, SQLModel

from runtime.model.contract import Response
from runtime.protocol import Attachment, Place, Quote, Ref, Sender
from runtime.secrets import SecretRef
from runtime.store.tables.columns import NEVER_REUSE_IDS, json_column, serial_id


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


@dataclass(frozen=True)
class Retry:
    """Someone asked again about a call whose prompt had expired."""

    call_id: str  # This is the call as it was first proposed.
    code: str
    by: str
    place: Place | None  # They asked from a copy of the prompt here.
    account: str  # That copy was in this account's direct chat.


class Turn(SQLModel, table=True):
    __tablename__ = "turn"
    __table_args__ = (
        Index("ix_turn_queue", "state", "conversation_id"),
        Index("ix_turn_rate", "person", "created_at"),
        NEVER_REUSE_IDS,
    )

    id: int = serial_id()
    conversation_id: int = Field(foreign_key="conversation.id", index=True)
    kind: str
    state: str = TurnState.QUEUED
    sender: Sender = json_column(Sender)
    person: str
    direct: bool
    echo: bool = False
    tool: str = ""
    text: str = ""
    seals: list[SecretRef] = json_column(list[SecretRef], default=[])
    unattended: str = ""  # If it is set, this says why nobody may be watching.
    schedule_id: int | None = None
    incident_id: int = 0  # An alert of this incident started the turn. The incident may have been pruned.
    files: list[Attachment] = json_column(list[Attachment], default=[])  # These are still to be downloaded.
    # The thread before this message is still to be read.
    joins_at: Ref | None = json_column(Ref | None, default=None)
    earlier: list[Quote] = json_column(list[Quote], default=[])
    # These are the platform's ids for the request's messages, which are not quoted to the model again.
    message_ids: list[str] = json_column(list[str], default=[])
    gather_until: datetime | None = None  # More parts of the message may come until then.
    steers_turn: int = 0  # The request was sent during the turn with this id, by that turn's requester.
    steers_step: int = 0  # Once it is merged, it stands just before this step of that turn.
    ref: Ref | None = json_column(Ref | None, default=None)  # This is the message, if it steers.
    asks_about: int = 0  # A side turn answers a question about the prompt with this id.
    shown_in: int = 0  # A turn that runs beside a conversation, as a side turn does, has that one's id here.
    remark: bool = False  # The message may not be a request at all, so the model may say nothing.
    retry: Retry | None = json_column(Retry | None, default=None)
    steps: int = 0
    cut_offs: int = 0
    crashes: int = 0
    worked: float = 0  # These are seconds, not counting waits for people.
    thought: float = 0  # The model took this many of those seconds.
    context: str = ""  # This says in a few words what the model was given.
    # What the model was told when the turn began. The instructions are kept only until it ends.
    instructions: dict[str, str] = json_column(dict[str, str], default={})
    facts: dict[str, str] = json_column(dict[str, str], default={})
    stopped_by: str = ""
    end_reason: str = ""  # This is an `EndReason`, or empty.
    ending: str = ""  # This gives that reason in words, for people and the model.
    undelivered: str = ""  # If one of its messages could never be delivered, this says why.
    created_at: datetime
    began_at: datetime | None = None
    ended_at: datetime | None = Field(default=None, index=True)

    @property
    def speaks_in(self) -> int:
        """The id of the conversation that shows this turn's messages and prompts."""
        return self.shown_in or self.conversation_id


class StoredAttachment(SQLModel, table=True):
    """A file that came with a request. It is kept here, as the workspace is open to the whole channel."""

    __tablename__ = "enclosure"

    id: int = serial_id()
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
    response: Response | None = json_column(Response | None, default=None)
    # These facts had changed when the model was asked.
    facts: dict[str, str] = json_column(dict[str, str], default={})
    seconds: float = 0  # The model took this long.
    ended_at: datetime


class Spend(SQLModel, table=True):
    __tablename__ = "spend"
    __table_args__ = (Index("ix_spend_day", "channel", "at"),)

    id: int = serial_id()
    channel: str
    turn_id: int = Field(index=True)
    at: datetime = Field(index=True)
    model: str
    input_tokens: int
    output_tokens: int
    usd: float | None
    estimated: bool
    cached_tokens: int = 0  # This many of the input tokens were read from the provider's cache.
