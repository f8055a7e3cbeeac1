"""Calls that are parts of another, and what a tool keeps from one call to the next."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("call", sa.Column("parent_id", sa.String(), nullable=False, server_default=""))
    op.add_column("call", sa.Column("part", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("call", sa.Column("memo", sa.String(), nullable=False, server_default=""))
