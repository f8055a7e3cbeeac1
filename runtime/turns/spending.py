"""Counts tokens and cost for each channel and UTC day."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

from sqlmodel import col, func, select

from runtime.model.contract import Usage
from runtime.protocol import Failure
from runtime.store.tables import Spend, Turn
from runtime.store.transactions import Tx


@dataclass(frozen=True)
class Total:
    requests: int
    input_tokens: int
    output_tokens: int
    usd: float
    unpriced: int  # These requests have no known price, so `usd` leaves them out.
    estimated: int  # The provider gave no token counts for these requests.
    cached_tokens: int


def record(tx: Tx, turn: Turn, usages: Sequence[Usage]) -> None:
    for usage in usages:
        tx.insert(
            Spend, channel=tx.conversation_of(turn).channel, turn_id=turn.id, at=tx.now, **asdict(usage)
        )
        tx.effects.measured += [("input_tokens", usage.input_tokens), ("output_tokens", usage.output_tokens)]


def midnight(now: datetime) -> datetime:
    return now.replace(hour=0, minute=0, second=0, microsecond=0)


def since(tx: Tx, channel: str, start: datetime) -> Total:
    sums = (func.sum(Spend.input_tokens), func.sum(Spend.output_tokens), func.sum(Spend.usd))
    counts = (func.count().filter(col(Spend.usd).is_(None)), func.count().filter(col(Spend.estimated)))
    query = select(func.count()).add_columns(*sums, *counts, func.sum(Spend.cached_tokens))
    query = query.where(col(Spend.channel) == channel)
    row = tx.run(query.where(col(Spend.at) >= start)).one()
    return Total(*(value or 0 for value in row))


def over_budget(tx: Tx, channel: str) -> Failure | None:
    limits = tx.app.settings.limits
    if not (limits.daily_tokens or limits.daily_usd):
        return None
    today = since(tx, channel, midnight(tx.now))
    if limits.daily_tokens and today.input_tokens + today.output_tokens >= limits.daily_tokens:
        limit = f"limits.daily_tokens is {limits.daily_tokens:,}"
    elif limits.daily_usd and today.usd >= limits.daily_usd:
        limit = f"limits.daily_usd is {limits.daily_usd:g}"
    else:
        return None
    what = f"This channel has used today's budget ({limit})."
    return Failure("runtime", what, "It resets at 00:00 UTC. !sh still works.")
