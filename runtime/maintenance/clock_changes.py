"""When the clock is set back, moves each running timer with it, so that the time left stays the same.

A time that a person named, such as the end of a freeze `until Monday 09:00`, stays where it is.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, inspect
from sqlmodel import and_, col, select, update

from runtime.audit import audit_log
from runtime.conversations import turn_queue
from runtime.conversations.prompt_copies import IS_OPEN
from runtime.protocol import CallState
from runtime.store.clock_watch import LEAST_JUMP
from runtime.store.tables import (
    Approval,
    BackgroundJob,
    Call,
    ConsoleToken,
    Freeze,
    Grant,
    GroupList,
    Incident,
    PromptCopy,
    Schedule,
    SignIn,
    Turn,
    WorkerJob,
)
from runtime.store.transactions import Tx
from runtime.triggers.cron import next_firing

log = logging.getLogger(__name__)


def check_at_start(tx: Tx) -> None:
    """While no process ran, only the audit log's latest entry can show that the clock was set back."""
    if (last := audit_log.last_written_at(tx)) and last - tx.now >= LEAST_JUMP:
        _move_timers(tx, last - tx.now)


def set_back(tx: Tx, by: timedelta) -> None:
    _move_timers(tx, by)
    deadlines = {name: at - by for name, at in tx.app.group_deadlines.items()}
    tx.app = replace(tx.app, started_at=tx.app.started_at - by, group_deadlines=deadlines)


def _move_timers(tx: Tx, by: timedelta) -> None:
    log.warning("The clock was set back by %.0f s. Running timers keep the time left", by.total_seconds())
    audit_log.record(tx, "clock.set_back", None, seconds=round(by.total_seconds()))

    def ours(host: str, *more: Any) -> ColumnElement[bool]:
        return and_(col(host).in_(tx.app.hosts), *more)

    def move(where: ColumnElement[bool], *columns: Any) -> None:
        _rewrite(tx, where, columns, lambda row, at: at - by)

    is_open = ours(Approval.host, IS_OPEN)
    move(is_open, Approval.due_at, Approval.deadline, Approval.delivered_at)
    move(col(PromptCopy.approval_id).in_(select(Approval.id).where(is_open)), PromptCopy.delivered_at)
    move(ours(Grant.host), Grant.expires_at)
    move(ours(Freeze.host, Freeze.is_relative), Freeze.ends_at)
    move(ours(Schedule.host, Schedule.is_relative), Schedule.due_at)
    move(ours(WorkerJob.host), WorkerJob.due_at)
    served = turn_queue.is_served(tx)
    move(and_(turn_queue.LIVE, served, col(Turn.gather_until).is_not(None)), Turn.gather_until)
    of_our_turn = select(Turn.id).where(Turn.id == Call.turn_id, served).exists()
    move(and_(col(Call.state).in_([CallState.CLEARED, CallState.STARTED]), of_our_turn), Call.moved_at)
    of_our_call = select(Call.id).where(Call.id == BackgroundJob.call_id, of_our_turn).exists()
    times = BackgroundJob.due_at, BackgroundJob.deadline, BackgroundJob.started_at, BackgroundJob.shown_at
    move(and_(col(BackgroundJob.ended_at).is_(None), of_our_call), *times)
    if not tx.app.is_personal:
        move(col(Incident.seen_at) > tx.now, Incident.seen_at, Incident.opened_at, Incident.investigated_at)
        for column in (GroupList.usable_until, ConsoleToken.expires_at, SignIn.expires_at):
            move(col(column) > tx.now, column)

    def following(row: Any, at: datetime) -> datetime:
        """No run comes sooner than it would have, so a time of day that has just fired is not repeated."""
        return min(at, next_firing(row.cron, row.zone, at - by - timedelta(seconds=1)))

    repeats = ours(Schedule.host, Schedule.cron != "")
    _rewrite(tx, repeats, [Schedule.due_at], following, Schedule.cron, Schedule.zone)
    tx.effects.due.append(tx.now)


def _rewrite(
    tx: Tx, where: ColumnElement[bool], columns: Any, new: Callable[[Any, datetime], datetime], *also: Any
) -> None:
    table = columns[0].class_
    key = inspect(table).primary_key
    for found in tx.run(select(*key).where(where)).all():
        this = [part == value for part, value in zip(key, found, strict=True)]
        try:
            row = tx.run(select(*columns, *also).where(*this)).one()
            times = {column.key: at and new(row, at) for column, at in zip(columns, row, strict=False)}
        except (ValueError, TypeError, KeyError, OverflowError):
            continue  # A row that cannot be read is set aside when it comes due.
        tx.run(update(table).where(*this).values(times))
