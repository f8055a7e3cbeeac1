"""The sender's time for a group's latest alert, by which a late delivery is recognised."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.add_column("incident", sa.Column("happened_at", sa.DateTime(timezone=True), nullable=True))
