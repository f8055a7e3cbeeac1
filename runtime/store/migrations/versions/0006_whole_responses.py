"""Each model response whole, what the model was told, summaries of trimmed history, and cached tokens."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_BATCH = 500
_step = sa.table("step", *map(sa.column, ("turn_id", "number", "thinking", "response")))


def upgrade() -> None:
    for table, column, default in (
        ("step", "response", "null"),
        ("step", "facts", "{}"),
        ("turn", "instructions", "{}"),
        ("turn", "facts", "{}"),
        ("conversation", "summaries", "{}"),
    ):
        op.add_column(table, sa.Column(column, sa.Text(), nullable=False, server_default=default))
    op.add_column("spend", sa.Column("cached_tokens", sa.Integer(), nullable=False, server_default="0"))
    _move_thinking()
    op.drop_column("step", "thinking")


def _move_thinking() -> None:
    """A step's thinking becomes a response that has only those parts. Its text and calls have rows."""
    db, key = op.get_bind(), sa.tuple_(_step.c.turn_id, _step.c.number)
    query = sa.select(_step).where(_step.c.thinking != "").order_by(*key.clauses).limit(_BATCH)
    last = (0, 0)
    while rows := db.execute(query.where(key > sa.tuple_(*map(sa.literal, last)))).all():
        for row in rows:
            model, parts = json.loads(row.thinking)
            size = sum(len(part.get("content", "")) for part in parts) // 3
            response = {"model": model, "body": json.dumps({"parts": parts}), "thinking_tokens": size}
            here = (_step.c.turn_id == row.turn_id, _step.c.number == row.number)
            db.execute(sa.update(_step).where(*here).values(response=json.dumps(response)))
        last = (rows[-1].turn_id, rows[-1].number)
