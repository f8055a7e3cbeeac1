"""Errands for workers and, on PostgreSQL, the queue that hands them out."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    texts = ("host", "part", "queue", "action", "args", "shown", "risk", "state", "worker", "report", "tail")
    op.create_table(
        "errand",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("call_id", sa.String(), nullable=False),
        *(sa.Column(name, sa.String(), nullable=False) for name in texts),
        sa.Column("silent", sa.Integer(), nullable=False),
        sa.Column("timeout", sa.Float(), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=False),
        sa.Column("waited", sa.Integer(), nullable=False),
        sa.Column("told", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["call_id"], ["call.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_errand_call_id", "errand", ["call_id"], unique=True)
    if op.get_bind().dialect.name == "postgresql":
        # This is the installed version's schema, so pyproject.toml pins Procrastinate's minor version.
        # To raise that pin, apply its own migrations in a new one of ours.
        from procrastinate.schema import SchemaManager

        op.get_bind().exec_driver_sql(SchemaManager.get_schema(), execution_options={"no_parameters": True})
