"""Keeps each day's spending and waits as totals, starting from the records that are left.

It also lets a turn say that its reply was never delivered, and indexes what the console asks about a turn.
"""

from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("turn", sa.Column("undelivered", sa.String(), nullable=False, server_default=""))
    op.create_index("ix_spend_turn_id", "spend", ["turn_id"])
    op.create_index("ix_call_outcome", "call", ["turn_id", "state", "check"])
    _spending()
    _waits()
    _start()


def _spending() -> None:
    counts = ("requests", "unpriced", "estimated")
    tokens = ("input_tokens", "output_tokens", "cached_tokens", "estimated_tokens")
    op.create_table(
        "daily_spend",
        sa.Column("day", sa.Date(), primary_key=True),
        *(sa.Column(name, sa.String(), primary_key=True) for name in ("channel", "person", "model")),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in counts),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in tokens),
        sa.Column("usd", sa.Float(), nullable=False),
    )
    day = "date(at)" if op.get_bind().dialect.name == "sqlite" else "date(at at time zone 'UTC')"
    op.execute(
        f"""insert into daily_spend (day, channel, person, model, {", ".join(counts + tokens)}, usd)
        select {day}, channel, coalesce(person, ''), model,
            count(*), count(*) - count(usd), count(case when estimated then 1 end),
            sum(input_tokens), sum(output_tokens), sum(cached_tokens),
            sum(case when estimated then input_tokens + output_tokens else 0 end), coalesce(sum(usd), 0)
        from spend left join turn on turn.id = turn_id group by 1, 2, 3, 4"""
    )


def _waits() -> None:
    totals = op.create_table(
        "daily_wait",
        sa.Column("day", sa.Date(), primary_key=True),
        sa.Column("seconds", sa.Float(), primary_key=True),
        sa.Column("prompts", sa.Integer(), nullable=False),
        sa.Column("longest", sa.Float(), nullable=False),
    )
    spans = sa.text(
        """select min(copy.delivered_at) as shown, max(closed_at) as closed
        from copy join approval on approval.id = approval_id where due_at is null group by approval_id"""
    ).columns(shown=_TIME, closed=_TIME)
    waits = defaultdict[tuple[date, float], list[float]](list)
    for shown, closed in op.get_bind().execute(spans):
        if shown and closed and shown <= closed:
            waited = (closed - shown).total_seconds()
            waits[_day(closed), float(f"{max(waited, 0.1):.2g}")].append(waited)
    rows: list[dict[str, Any]] = [
        {"day": day, "seconds": about, "prompts": len(each), "longest": max(each)}
        for (day, about), each in waits.items()
    ]
    if rows:
        op.bulk_insert(totals, rows)


def _start() -> None:
    start = op.create_table("totals_start", sa.Column("day", sa.Date(), primary_key=True))
    db = op.get_bind()
    oldest = db.execute(
        sa.text("select id, created_at from turn order by id limit 1").columns(created_at=_TIME)
    )
    if turn := oldest.first():
        last_gap = turn.created_at if turn.id > 1 else None
    else:
        query = "select at from auditentry where event in ('call.proposed', 'turn.started') limit 1"
        last_gap = datetime.now(UTC) if db.execute(sa.text(query)).first() else None
    if last_gap:
        op.bulk_insert(start, [{"day": _day(last_gap) + timedelta(days=1)}])


def _day(at: datetime) -> date:
    return (at.astimezone(UTC) if at.tzinfo else at).date()
