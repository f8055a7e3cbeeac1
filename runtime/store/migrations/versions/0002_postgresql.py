"""The lease, and room for many events on PostgreSQL, whose integers are short."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "lease",
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("mark", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("role"),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.alter_column("outgoing", "id", type_=sa.BigInteger())
        op.execute("alter sequence outgoing_id_seq as bigint")
