"""Lets a queued request name the turn that it steers."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("turn", sa.Column("steers_turn", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("turn", sa.Column("steers_step", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("turn", sa.Column("ref", sa.Text(), nullable=False, server_default="null"))
