"""Sign-ins, keys, the leader's lease and the audit log."""

from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field, SQLModel

from runtime.protocol import Sender
from runtime.store.tables.columns import json_column


class ConsoleToken(SQLModel, table=True):
    """A sign-in link, or the session that it opened. Only a digest is kept."""

    __tablename__ = "pass"

    digest: str = Field(primary_key=True)
    session: bool
    sender: Sender = json_column(Sender)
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
    __table_args__ = tuple(
        Index(f"ix_auditentry_{name}", name, "seq")
        for name in ("at", "channel", "conversation_id", "about", "is_change")
    )

    seq: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    event: str = Field(index=True)
    hash: str
    line: str  # This is the entry exactly as it is exported.
    # The rest are only for finding entries, and the hash does not cover them.
    at: datetime | None = None
    channel: str | None = None
    conversation_id: int | None = None
    about: str | None = None  # This is a call's id or, if there is no call, "grant:ID" or "turn:ID".
    is_change: bool = False  # A call that may change something has started.


class AuditPerson(SQLModel, table=True):
    """Says that this person or account asked, voted or acted in an audit entry."""

    __tablename__ = "auditperson"

    name: str = Field(primary_key=True)  # This is case-folded.
    seq: int = Field(primary_key=True)
