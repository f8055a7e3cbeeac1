"""Keeps an alert's title, name, runbook and severity, and lets a turn name the alert that started it."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    for name in ("title", "name", "runbook_url", "severity"):
        op.add_column("incident", sa.Column(name, sa.String(), nullable=False, server_default=""))
    op.add_column("incident", sa.Column("critical", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("turn", sa.Column("incident_id", sa.Integer(), nullable=False, server_default="0"))
    op.create_index("ix_incident_opened", "incident", ["hook", "opened_at"])
