"""Schedules and alerts, which start turns while nobody is asking."""

from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field, SQLModel

from runtime.protocol import Sender
from runtime.store.tables.columns import NEVER_REUSE_IDS, json_column, serial_id


class Schedule(SQLModel, table=True):
    __tablename__ = "schedule"
    __table_args__ = (NEVER_REUSE_IDS,)

    id: int = serial_id()
    host: str
    conversation_id: int = Field(foreign_key="conversation.id", index=True)
    by: Sender = json_column(Sender)
    direct: bool
    cron: str  # This is empty for a schedule that fires once.
    zone: str
    tool: str  # This is set if it makes one call, with `text` as the arguments.
    text: str
    shown: str  # This is what it does, as people wrote it.
    due_at: datetime = Field(index=True)
    is_relative: bool = False  # It was set to fire after a delay, as with "in 2h".
    fault: str = ""  # If it is set, the schedule is disabled, and this says why.


class Incident(SQLModel, table=True):
    """An alert group and its thread."""

    __tablename__ = "incident"
    __table_args__ = (
        Index("ix_incident_group", "hook", "key"),
        Index("ix_incident_opened", "hook", "opened_at"),
        NEVER_REUSE_IDS,
    )

    id: int = serial_id()
    hook: str
    key: str
    conversation_id: int = Field(foreign_key="conversation.id", index=True)
    # These five are from the group's latest alert, with secrets masked.
    title: str = ""
    name: str = ""
    runbook_url: str = ""
    severity: str = ""
    critical: bool = False
    folded: bool = False  # The group is part of a storm, and shares the storm's thread.
    firing: bool = False
    members: list[str] = json_column(list[str], default=[])  # These alerts in the group are firing.
    repeats: int = 0
    titles: list[str] = json_column(list[str], default=[])  # A storm keeps its latest few.
    investigated_at: datetime | None = None
    happened_at: datetime | None = None  # The sender says that it last fired or resolved at this time.
    opened_at: datetime
    seen_at: datetime = Field(index=True)
