"""What the model used and how long prompts waited, for admins."""

from datetime import date, timedelta
from statistics import median

from pydantic import BaseModel
from sqlmodel import col, func, select

from runtime.service.base import reading
from runtime.service.console.base import ConsoleService
from runtime.store.tables import PromptCopy, Spend
from runtime.store.transactions import Tx
from runtime.turns import spending


class Day(BaseModel):
    day: date
    tokens: int
    usd: float
    prompts: int
    median_wait_seconds: float | None
    longest_wait_seconds: float | None


class UsageService(ConsoleService):
    @reading
    def usage(self, tx: Tx, count: int) -> list[Day]:
        """Return each UTC day's spending, and how long the prompts that closed on that day had waited."""
        self._require_admin(tx)
        first, days = spending.midnight(tx.now) - timedelta(days=count - 1), []
        closed = select(func.min(PromptCopy.delivered_at), func.max(PromptCopy.closed_at))
        closed = closed.where(col(PromptCopy.closed_at) >= first).group_by(col(PromptCopy.approval_id))
        spans = [(shown, ended) for shown, ended in tx.tuples(closed) if shown and ended and shown <= ended]
        sums = select(func.sum(Spend.input_tokens + Spend.output_tokens), func.sum(Spend.usd))
        for start in (first + timedelta(days=number) for number in range(count)):
            end = start + timedelta(days=1)
            ((tokens, usd),) = tx.tuples(sums.where(Spend.at >= start, Spend.at < end))
            waits = [(ended - shown).total_seconds() for shown, ended in spans if start <= ended < end]
            days.append(
                Day(
                    day=start.date(),
                    tokens=tokens or 0,
                    usd=usd or 0,
                    prompts=len(waits),
                    median_wait_seconds=median(waits) if waits else None,
                    longest_wait_seconds=max(waits, default=None),
                )
            )
        return days
