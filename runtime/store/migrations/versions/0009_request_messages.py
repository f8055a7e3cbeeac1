"""Adds the ids of the chat messages that made each turn."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("turn", sa.Column("message_ids", sa.Text(), nullable=False, server_default="[]"))
