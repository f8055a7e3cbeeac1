"""Counts tokens and cost for each channel and UTC day."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from datetime import datetime

from sqlalchemy import select
from sqlmodel import col, func

from runtime.model.contract import Usage
from runtime.protocol import Failure
from runtime.store import daily_totals
from runtime.store.tables import DailySpend, Spend, Turn
from runtime.store.transactions import Tx, param
from runtime.util.text import how_to_raise


@dataclass(frozen=True)
class Total:
    requests: int
    input_tokens: int
    output_tokens: int
    usd: float
    unpriced: int  # These requests have no known price, so `usd` leaves them out.
    estimated: int  # The provider gave no token counts for these requests.
    cached_tokens: int


# PostgreSQL would give the sum of big integers as a decimal.
_SUMS = (func.sum(each).cast(each.type) for each in (getattr(DailySpend, f.name) for f in fields(Total)))
_SINCE = select(*_SUMS).where(
    col(DailySpend.channel) == param("channel"), col(DailySpend.day) >= param("day")
)


def record(tx: Tx, turn: Turn, usages: Sequence[Usage]) -> None:
    channel = tx.conversation_of(turn).channel
    for usage in usages:
        tx.insert(Spend, channel=channel, turn_id=turn.id, at=tx.now, **asdict(usage))
        daily_totals.add_spend(tx, channel, turn.person, usage)
        tx.effects.measured += [("input_tokens", usage.input_tokens), ("output_tokens", usage.output_tokens)]


def midnight(now: datetime) -> datetime:
    return now.replace(hour=0, minute=0, second=0, microsecond=0)


def since(tx: Tx, channel: str, start: datetime) -> Total:
    """`start` is a midnight."""
    row = tx.run(_SINCE, channel=channel, day=start.date()).one()
    return Total(*(value or 0 for value in row))


def over_budget(tx: Tx, channel: str) -> Failure | None:
    limits = tx.app.settings.limits
    if not (limits.daily_tokens or limits.daily_usd):
        return None
    today = since(tx, channel, midnight(tx.now))
    if limits.daily_tokens and today.input_tokens + today.output_tokens >= limits.daily_tokens:
        key, limit = "daily_tokens", f"{limits.daily_tokens:,} tokens"
    elif limits.daily_usd and today.usd >= limits.daily_usd:
        key, limit = "daily_usd", f"${limits.daily_usd:g}"
    else:
        return None
    what = f"This channel has used today's budget of {limit}."
    return Failure("runtime", what, f"It resets at 00:00 UTC. !sh still works. {how_to_raise(key)}")
