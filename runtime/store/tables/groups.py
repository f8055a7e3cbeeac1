"""What other services have said about people. See `runtime.rotas`."""

from datetime import datetime

from sqlmodel import Field, SQLModel

from runtime.store.tables.columns import json_column


class GroupList(SQLModel, table=True):
    """The latest list of one [groups] table."""

    __tablename__ = "grouplist"

    name: str = Field(primary_key=True)
    source: str  # This is a digest of the settings that say where the list comes from.
    entries: list[str] = json_column(list[str], default=[])  # These are as the source gave them.
    usable_until: datetime
    people: list[str] = json_column(list[str], default=[])  # The audit log last named these members.
    reported_down: bool = False  # The admins have been told that it cannot be looked up.


class DeactivatedAccount(SQLModel, table=True):
    __tablename__ = "deactivatedaccount"

    account: str = Field(primary_key=True)
