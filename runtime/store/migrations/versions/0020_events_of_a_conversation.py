"""Indexes events by their conversation, which the database checks whenever an alert's thread opens."""

from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.create_index("ix_outgoing_conversation", "outgoing", ["conversation_id", "pending", "id"])
