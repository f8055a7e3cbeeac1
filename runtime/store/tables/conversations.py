"""Conversations, what arrives in them, and what waits to be shown in them."""

from datetime import datetime

from sqlalchemy import Index, UniqueConstraint, text
from sqlmodel import Field, SQLModel

from runtime.model.contract import Summary
from runtime.protocol import Place, Posted, Sender
from runtime.store.tables.columns import LONG_ID, NEVER_REUSE_IDS, json_column, serial_id


class Inbox(SQLModel, table=True):
    """One row for each arrival, written in the transaction that acts on it."""

    __tablename__ = "inbox"

    key: str = Field(primary_key=True)
    received_at: datetime = Field(index=True)
    body: str = ""  # A group's first alert is kept here if it is folded into a storm, and so gets no turn.


OPENING = "opening:"  # This stands in for the id of a thread whose first post is not delivered yet.


class Conversation(SQLModel, table=True):
    __tablename__ = "conversation"
    __table_args__ = (
        UniqueConstraint("channel", "thread", name="uq_conversation_place"),
        Index("ix_conversation_used", "channel", "last_turn"),
        NEVER_REUSE_IDS,
    )

    id: int = serial_id()
    host: str
    channel: str
    thread: str
    joined: bool = False  # Follow-up messages here are meant for the bot.
    follow: str = ""  # `!mute` and `!unmute` set this, in place of the channel's `follow`.
    history_after: int = 0  # This is the turn at which the history was last cleared.
    last_turn: int = 0  # This is the id of its latest turn, which may have been pruned.
    # These summarise trimmed history, by model.
    summaries: dict[str, Summary] = json_column(dict[str, Summary], default={})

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
    moved_at: datetime | None = None  # This is set until the bubbles from before then are deleted.


IS_FILE = text("kind = 'Upload'")  # A query must spell it like this to use the index.


class Outgoing(SQLModel, table=True):
    """One event in the outbox."""

    __tablename__ = "outgoing"
    __table_args__ = (
        Index("ix_outgoing_queue", "pending", "conversation_id", "id"),
        Index("ix_outgoing_conversation", "conversation_id", "pending", "id"),
        # Its migration makes it partial on PostgreSQL too. Saying so here would import that whole dialect.
        Index("ix_outgoing_files", "settled_at", sqlite_where=IS_FILE),
        NEVER_REUSE_IDS,
    )

    id: int = Field(default=None, primary_key=True, sa_type=LONG_ID)
    conversation_id: int = Field(foreign_key="conversation.id")
    turn_id: int | None = Field(default=None, index=True)
    slot: str = Field(index=True)
    kind: str
    event: str
    pending: bool = True
    created_at: datetime = Field(index=True)
    settled_at: datetime | None = None


class FilePart(SQLModel, table=True):
    """A piece of a large file in the outbox."""

    __tablename__ = "file_part"

    slot: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    written_at: datetime
    data: bytes


class Bubble(SQLModel, table=True):
    __tablename__ = "bubble"

    conversation_id: int = Field(foreign_key="conversation.id", primary_key=True)
    slot: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    message: str = Field(index=True)  # The platform's id tells us what a reply quotes.
    posted: Posted = json_column(Posted)
    written_at: datetime = Field(index=True)


class Memory(SQLModel, table=True):
    __tablename__ = "memory"
    __table_args__ = (NEVER_REUSE_IDS,)

    id: int = serial_id()
    channel: str = Field(index=True)
    text: str
    by: Sender = json_column(Sender)
