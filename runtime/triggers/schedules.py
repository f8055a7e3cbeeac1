"""Stores and fires schedules. One transaction fires a schedule and sets its next time, so it fires once."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from sqlmodel import col, func, select

from runtime.audit import audit_log
from runtime.conversations import outbox, turn_queue
from runtime.protocol import DeliveryPort, Membership, Notice, Sender, Unavailable
from runtime.store.continuity import last_restore
from runtime.store.tables import Conversation, Schedule, Turn, TurnKind
from runtime.store.transactions import Tx
from runtime.tools.contract import BadCall
from runtime.triggers.cron import next_firing, parse_when

log = logging.getLogger(__name__)
Lookup = Membership | Literal["failed"] | None

MOST_CHARS = 2000
_LOOKUP_SECONDS = 10
_MOST = 20
_CATCH_UP = timedelta(hours=1)
_LONG_OUTAGE = timedelta(minutes=10)  # A rollback of the whole machine would look like one.


def of(tx: Tx, channel: str) -> Sequence[Schedule]:
    query = select(Schedule).join(Conversation).filter_by(channel=channel)
    return tx.all(query.order_by(col(Schedule.id)))


def add(
    tx: Tx, where: Conversation, by: Sender, direct: bool, when: str, shown: str, tool: str, text: str
) -> Schedule:
    if len(of(tx, where.channel)) >= _MOST:
        raise BadCall(f"This channel already has {_MOST} schedules. Remove one with !schedule remove ID.")
    if len(shown) > MOST_CHARS or tx.app.secrets.mask(shown + text) != shown + text:
        raise BadCall(f"A schedule holds at most {MOST_CHARS:,} characters, and no secrets.")
    try:
        time = parse_when(when, tx.app.settings.schedules.timezone, tx.now)
    except ValueError as error:
        raise BadCall(str(error)) from None
    schedule = Schedule(
        host=where.host,
        conversation_id=where.id,
        by=by,
        direct=direct,
        cron=time.cron,
        zone=time.zone,
        tool=tool,
        text=text,
        shown=shown,
        due_at=time.first,
    )
    _audit(tx, "schedule.added", tx.add(schedule), by)
    tx.effects.due.append(schedule.due_at)
    return schedule


def remove(tx: Tx, channel: str, number: int, by: Sender) -> bool:
    schedule = next((schedule for schedule in of(tx, channel) if schedule.id == number), None)
    if schedule:
        _audit(tx, "schedule.removed", schedule, by)
        tx.db.delete(schedule)
    return schedule is not None


def due_accounts(tx: Tx) -> set[str]:
    """Return the accounts whose schedules are due, and ask to be woken for the next one that is not."""
    ours = col(Schedule.host).in_(tx.app.hosts)
    if soonest := tx.one(select(func.min(Schedule.due_at)).where(ours, Schedule.due_at > tx.now)):
        tx.effects.due.append(soonest)
    return {_account(schedule.by) for schedule in _due(tx)}


async def look_up(delivery_port: DeliveryPort, accounts: set[str]) -> dict[str, Lookup]:
    """Ask the platforms about these accounts, because a person may have left since making a schedule."""

    async def one(account: str) -> tuple[str, Lookup]:
        try:
            return account, await asyncio.wait_for(delivery_port.membership(account), _LOOKUP_SECONDS)
        except (Unavailable, TimeoutError) as error:
            log.warning("Could not look up %s for a schedule: %s", account, str(error) or "no answer in time")
            return account, "failed"

    return dict(await asyncio.gather(*map(one, accounts)))


def _due(tx: Tx) -> list[Schedule]:
    return tx.all(select(Schedule).where(Schedule.due_at <= tx.now, col(Schedule.host).in_(tx.app.hosts)))


def _account(sender: Sender) -> str:
    """Someone who signed in to the console from a chat app is looked up there."""
    return sender.person if ":" in sender.person else sender.account


def come_due(tx: Tx, lookups: Mapping[str, Lookup]) -> None:
    for schedule in _due(tx):
        if _account(schedule.by) not in lookups:
            continue  # It came due during the lookups, so another sweep follows.
        where = tx.db.get_one(Conversation, schedule.conversation_id)
        found = lookups[_account(schedule.by)]
        if found in ("full", "guest"):
            schedule.by = replace(schedule.by, insider=found == "full")
        access = tx.app.access
        admitted = access.admits(schedule.by, where.channel)
        # While a group cannot be looked up, its members' schedules are skipped, but not lost.
        in_doubt = bool(access.unknown_groups(["admins", *access.members(where.channel)]))
        if found == "deactivated" or not (admitted or in_doubt):
            why = "'s account is deactivated" if found == "deactivated" else " is no longer a member here"
            text = f"Schedule {schedule.id} is removed: {schedule.by.name}{why}."
            outbox.post(tx, where, Notice(text, schedule.shown))
            remove(tx, where.channel, schedule.id, schedule.by)
            continue
        # Without the platform's word, only someone whom the config admits in another way may go on.
        confirmed = (admitted and found != "failed") or access.admits(
            replace(schedule.by, insider=False), where.channel
        )
        _fire(tx, schedule, where, confirmed)
        if following := _after(schedule, tx.now):
            schedule.due_at = following
            tx.effects.due.append(following)
        else:
            tx.db.delete(schedule)


def _after(schedule: Schedule, time: datetime) -> datetime | None:
    try:
        return next_firing(schedule.cron, schedule.zone, time) if schedule.cron else None
    except ValueError:
        return None  # One unreadable schedule must not hold up every other deadline.


def _fire(tx: Tx, schedule: Schedule, where: Conversation, confirmed: bool) -> None:
    name, cutoff = f"Schedule {schedule.id}, by {schedule.by.name}", tx.now - _CATCH_UP
    latest = schedule.due_at if schedule.due_at >= cutoff else _after(schedule, cutoff)
    if not latest or latest > tx.now:
        text = f"{name}, was missed at {_local(schedule, schedule.due_at)} while I was down, and has not run:"
    elif not confirmed:
        text = f"{name}, has not run this time, because I could not check that they are still a member:"
    elif (restored := last_restore(tx.db.connection())) and latest <= restored:
        text = f"{name}, is skipped, as it may have run after the backup that my database was restored from:"
    elif tx.first(select(Turn.id).filter_by(ended_at=None, schedule_id=schedule.id)):
        text = f"{name}, is skipped, as its last run has not ended:"
    else:
        text, kind = f"{name}:", TurnKind.TOOL if schedule.tool else TurnKind.SAY
        long_overdue = latest < tx.app.started_at - _LONG_OUTAGE
        more = {
            "direct": schedule.direct,
            "schedule_id": schedule.id,
            "unattended": turn_queue.MAY_HAVE_RUN if long_overdue else "a schedule started this.",
        }
        turn_queue.enqueue(tx, where, schedule.by, kind, schedule.text, schedule.tool, **more)
        _audit(tx, "schedule.fired", schedule, schedule.by)
    outbox.post(tx, where, Notice(text, schedule.shown))


def describe(schedule: Schedule) -> str:
    when = f'"{schedule.cron}", next' if schedule.cron else "once, at"
    return (
        f"{schedule.id}: {when} {_local(schedule, schedule.due_at)}, as {schedule.by.name}: {schedule.shown}"
    )


def _local(schedule: Schedule, time: datetime) -> str:
    return f"{time.astimezone(ZoneInfo(schedule.zone)):%a %Y-%m-%d %H:%M} {schedule.zone}"


def _audit(tx: Tx, event: str, schedule: Schedule, by: Sender) -> None:
    channel = tx.db.get_one(Conversation, schedule.conversation_id).channel
    audit_log.record(
        tx, event, channel, by=audit_log.identity(tx, by), schedule=schedule.id, text=describe(schedule)
    )
