"""The kinds of row that have a deadline, and what is done when it comes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, true
from sqlmodel import and_, col, func, select

from runtime.approvals import freezes, grants, prompts
from runtime.background import jobs
from runtime.maintenance import bad_rows
from runtime.protocol import DeliveryPort
from runtime.store.tables import Approval, BackgroundJob, Freeze, Grant, Schedule
from runtime.store.transactions import Tx
from runtime.triggers import schedules

_PAGE = 100


@dataclass(frozen=True)
class Timer:
    table: Any
    due_at: Any  # This is the column that holds the deadline.
    is_ours: Callable[[Tx], ColumnElement[bool]]
    # These take a row's id. The row may have changed, or gone, since it was found to be due.
    act: Callable[[Tx, int], None]
    set_aside: bad_rows.Remedies
    pause: float = 0  # When many rows are due, this many seconds lie between two of them.

    def due(self, tx: Tx, after: int) -> list[int]:
        """Return the ids of some rows that are due, in order. Ask to be woken for the next that is not."""
        ours = self.is_ours(tx)
        if not after and (soonest := tx.one(select(func.min(self.due_at)).where(ours, self.due_at > tx.now))):
            tx.effects.due.append(soonest)
        # The sum keeps the database from reading the whole table in the order of its ids.
        number = self.table.id + 0
        due = select(self.table.id).where(ours, self.due_at <= tx.now, number > after)
        return tx.all(due.order_by(number).limit(_PAGE))


def _served(host: str) -> Callable[[Tx], ColumnElement[bool]]:
    return lambda tx: col(host).in_(tx.app.hosts)


def of_prompts(delivery_port: DeliveryPort) -> Timer:
    def act(tx: Tx, approval: int) -> None:
        prompts.come_due(tx, approval, delivery_port.listening_since)

    return Timer(Approval, Approval.due_at, _served(Approval.host), act, bad_rows.PROMPT)


def of_schedules(lookups: dict[int, schedules.Lookup]) -> Timer:
    """`lookups` must have an answer for a schedule before it is acted on."""
    return Timer(
        Schedule,
        Schedule.due_at,
        lambda tx: and_(col(Schedule.host).in_(tx.app.hosts), col(Schedule.fault) == ""),
        lambda tx, number: schedules.come_due(tx, number, lookups.get(number, "failed")),
        bad_rows.SCHEDULE,
        pause=0.25,  # Each run posts a few messages, and all chats share the platform's rate limit.
    )


GRANTS = Timer(Grant, Grant.expires_at, _served(Grant.host), grants.lapse, bad_rows.GRANT)
FREEZES = Timer(Freeze, Freeze.ends_at, lambda tx: true(), freezes.come_due, bad_rows.FREEZE)
WATCHES = Timer(
    BackgroundJob,
    BackgroundJob.due_at,
    lambda tx: col(BackgroundJob.ended_at).is_(None),
    jobs.come_due,
    bad_rows.JOB,
)
