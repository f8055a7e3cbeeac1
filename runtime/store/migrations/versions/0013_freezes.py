"""Adds freezes, side questions and quiet threads."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("conversation", sa.Column("follow", sa.String(), nullable=False, server_default=""))
    op.add_column("turn", sa.Column("asks_about", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("turn", sa.Column("shown_in", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("turn", sa.Column("remark", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_table(
        "change_freeze",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("scope", sa.String(), nullable=False),
        sa.Column("channels", sa.Text(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("ends_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_change_freeze_ends_at", "change_freeze", ["ends_at"])
