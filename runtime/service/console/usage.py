"""What the model used and how long prompts waited, for admins. It reads only the daily totals."""

from bisect import bisect
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import accumulate
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import select as select_columns
from sqlmodel import col, func, select

from runtime.service.base import reading
from runtime.service.console.base import ConsoleService
from runtime.service.console.names import Named
from runtime.store.tables import DailySpend, DailyWait, TotalsStart
from runtime.store.transactions import Tx

_MOST_SHARES = 100


class Spent(BaseModel):
    requests: int
    tokens: int
    estimated_tokens: int = Field(description="Of `tokens`, those that were estimated for want of a count")
    usd: float
    unpriced: int = Field(description="Requests with no known price, which `usd` leaves out")


class Day(Spent):
    day: date
    prompts: int
    median_wait_seconds: float | None = Field(description="To two significant digits")
    longest_wait_seconds: float | None


class ByChannel(Spent):
    channel: str


class ByPerson(Spent):
    person: str = Field(description="Empty if the turn was pruned before totals were kept")


class ByModel(Spent):
    model: str


class Usage(Named):
    days: list[Day]
    by_channel: list[ByChannel] = Field(description=f"The {_MOST_SHARES} with the most tokens, as below")
    by_person: list[ByPerson]
    by_model: list[ByModel]
    whole_from: date | None = Field(description="If set, earlier days lost records before totals were kept")


_SUMS = [
    func.sum(DailySpend.input_tokens + DailySpend.output_tokens).label("tokens"),
    *(func.sum(getattr(DailySpend, name)).label(name) for name in Spent.model_fields if name != "tokens"),
]
_NOTHING_SPENT = dict.fromkeys(Spent.model_fields, 0)
_NO_WAITS = {"prompts": 0, "median_wait_seconds": None, "longest_wait_seconds": None}


class UsageService(ConsoleService):
    @reading
    def usage(self, tx: Tx, count: int) -> Usage:
        """Return each UTC day's spending, and how long the prompts that closed on that day had waited."""
        self._require_admin(tx)
        days = [tx.now.date() - timedelta(days=back) for back in reversed(range(count))]
        spent, waits = {row["day"]: row for row in _spent(tx, days, "day")}, _waits(tx, days[0])
        return Usage.model_validate(
            {
                "days": [{"day": d, **spent.get(d, _NOTHING_SPENT), **waits.get(d, _NO_WAITS)} for d in days],
                **{f"by_{key}": _spent(tx, days, key) for key in ("channel", "person", "model")},
                "whole_from": tx.first(select(col(TotalsStart.day)).where(TotalsStart.day > days[0])),
            }
        )


def _spent(tx: Tx, days: list[date], key: str) -> list[dict[str, Any]]:
    group = getattr(DailySpend, key)
    query = select_columns(group, *_SUMS).where(col(DailySpend.day).between(days[0], days[-1]))
    query = query.group_by(group).order_by(_SUMS[0].desc(), group).limit(max(_MOST_SHARES, len(days)))
    return [dict(row) for row in tx.run(query).mappings()]


def _waits(tx: Tx, first: date) -> dict[date, dict[str, Any]]:
    day, seconds = col(DailyWait.day), col(DailyWait.seconds)
    totals = select_columns(day, func.sum(DailyWait.prompts), func.max(DailyWait.longest))
    waits = {}
    rows: Sequence[Any] = tx.run(totals.where(day >= first).group_by(day)).all()
    for each, count, longest in rows:
        lengths = select_columns(seconds, col(DailyWait.prompts)).where(day == each).order_by(seconds)
        median = min(_median(tx.run(lengths).all(), count), longest)
        waits[each] = {"prompts": count, "median_wait_seconds": median, "longest_wait_seconds": longest}
    return waits


def _median(counts: Sequence[Sequence[Any]], total: int) -> float:
    """`counts` has each value with the number of times that it occurs, from the smallest."""
    so_far = list(accumulate(count for _, count in counts))
    low, high = (counts[bisect(so_far, middle)][0] for middle in ((total - 1) // 2, total // 2))
    return float(low + high) / 2
