"""Adds the indexes that keep a turn's cost apart from the database's size, and what timers need."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"

_LAST_TURNS = """update conversation
set last_turn = coalesce((select max(id) from turn where conversation_id = conversation.id), 0)"""


def upgrade() -> None:
    op.add_column("schedule", sa.Column("fault", sa.String(), nullable=False, server_default=""))
    for table in ("schedule", "change_freeze"):
        op.add_column(
            table, sa.Column("is_relative", sa.Boolean(), nullable=False, server_default=sa.false())
        )
    op.add_column("rename", sa.Column("moved_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("conversation", sa.Column("last_turn", sa.Integer(), nullable=False, server_default="0"))
    op.execute(_LAST_TURNS)
    op.drop_index("ix_call_digest", "call")
    op.create_index("ix_call_same", "call", ["digest", "state", "moved_at"])
    op.create_index("ix_conversation_used", "conversation", ["channel", "last_turn"])
    op.create_index("ix_copy_closed_at", "copy", ["closed_at"])
    op.create_index("ix_spend_at", "spend", ["at"])
    op.create_index("ix_background_job_result_turn", "background_job", ["result_turn"])
    op.create_index("ix_schedule_conversation_id", "schedule", ["conversation_id"])
    files = sa.text("kind = 'Upload'")
    op.create_index(
        "ix_outgoing_files", "outgoing", ["settled_at"], sqlite_where=files, postgresql_where=files
    )
