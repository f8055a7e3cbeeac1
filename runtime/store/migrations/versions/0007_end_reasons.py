"""Adds why a turn ended early as a value, and the identity of the person who closed a prompt."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_REASONS = {
    "it failed": "failed",
    "a prompt timed out or was cancelled": "unanswered",
    "an approval timed out": "stale_approval",
    "no worker started a call in time": "no_worker",
    "what came with it could not be read": "unreadable",
}


def upgrade() -> None:
    op.add_column("turn", sa.Column("end_reason", sa.String(), nullable=False, server_default=""))
    op.add_column("approval", sa.Column("closed_by", sa.String(), nullable=False, server_default=""))
    turn = sa.table("turn", sa.column("ending", sa.Text()), sa.column("end_reason"))
    other = sa.case((turn.c.ending.endswith(" stopped it"), "stopped"), else_="refused")
    reason = sa.case(_REASONS, value=turn.c.ending, else_=other)
    op.execute(sa.update(turn).where(turn.c.ending != "").values(end_reason=reason))
