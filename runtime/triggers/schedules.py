"""Stores and fires schedules. One transaction fires a schedule and sets its next time, so it fires once."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from sqlmodel import delete, select, update

from runtime.audit import audit_log
from runtime.conversations import outbox, turn_queue
from runtime.protocol import DeliveryPort, Membership, Notice, Sender, Unavailable
from runtime.store.continuity import last_restore
from runtime.store.tables import Conversation, Schedule, Turn, TurnKind
from runtime.store.transactions import Tx, in_channel
from runtime.tools.contract import BadCall
from runtime.triggers.cron import next_firing, parse_when

log = logging.getLogger(__name__)
Lookup = Membership | Literal["failed"] | None

MOST_CHARS = 2000
_LOOKUP_SECONDS = 10
_MOST = 20
_UNREADABLE = "its record cannot be read"
_CATCH_UP = timedelta(hours=1)
_LONG_OUTAGE = timedelta(minutes=10)  # A rollback of the whole machine would look like one.


def listed(tx: Tx, channel: str) -> dict[int, str]:
    """Describe the channel's schedules, by id. One that cannot be read is listed too."""
    query = select(Schedule.id).where(in_channel(Schedule.conversation_id, channel))
    return {
        number: describe(schedule) if (schedule := _readable(tx, number)) else f"{number}: {_UNREADABLE}"
        for number in sorted(tx.all(query))
    }


def _readable(tx: Tx, number: int) -> Schedule | None:
    try:
        return tx.db.get(Schedule, number)
    except (ValueError, TypeError):
        return None


def add(
    tx: Tx, where: Conversation, by: Sender, direct: bool, when: str, shown: str, tool: str, text: str
) -> Schedule:
    if len(listed(tx, where.channel)) >= _MOST:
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
        is_relative=time.is_relative,
    )
    _audit(tx, "schedule.added", tx.add(schedule), by)
    tx.effects.due.append(schedule.due_at)
    return schedule


def remove(tx: Tx, channel: str, number: int, by: Sender) -> bool:
    if text := listed(tx, channel).get(number):
        audit_log.record(
            tx, "schedule.removed", channel, by=audit_log.identity(tx, by), schedule=number, text=text
        )
        tx.db.exec(delete(Schedule).filter_by(id=number))
    return bool(text)


def disable(tx: Tx, number: int, why: str = _UNREADABLE) -> None:
    """Keep the schedule from firing, and say so. This works on a row that cannot be read."""
    tx.run(update(Schedule).filter_by(id=number).values(fault=why))
    where = tx.one(select(Conversation).join(Schedule).where(Schedule.id == number))
    audit_log.record(tx, "schedule.disabled", where.channel, schedule=number, why=why)
    text = f"Schedule {number} has not run, and is disabled, because {why}."
    text += f" To remove it: !schedule remove {number}"
    outbox.post(tx, where, Notice(text, tx.one(select(Schedule.shown).filter_by(id=number))))


def accounts_of(tx: Tx, numbers: Sequence[int]) -> dict[int, str]:
    """Return the account to look up for each of these schedules."""
    return {number: _account(found.by) for number in numbers if (found := _readable(tx, number))}


async def look_up(delivery_port: DeliveryPort, accounts: set[str]) -> dict[str, Lookup]:
    """Ask the platforms about these accounts, because a person may have left since making a schedule."""

    async def one(account: str) -> tuple[str, Lookup]:
        try:
            return account, await asyncio.wait_for(delivery_port.membership(account), _LOOKUP_SECONDS)
        except (Unavailable, TimeoutError) as error:
            log.warning("Could not look up %s for a schedule: %s", account, str(error) or "no answer in time")
            return account, "failed"

    return dict(await asyncio.gather(*map(one, accounts)))


def _account(sender: Sender) -> str:
    """Someone who signed in to the console from a chat app is looked up there."""
    return sender.person if ":" in sender.person else sender.account


def come_due(tx: Tx, number: int, found: Lookup) -> None:
    """`found` is what the platform said of the account that made the schedule."""
    schedule = tx.db.get(Schedule, number)
    if not schedule or schedule.due_at > tx.now:
        return None
    if not _zone_of(schedule):
        return disable(tx, number, f"this machine no longer knows the time zone {schedule.zone}")
    where = tx.db.get_one(Conversation, schedule.conversation_id)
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
        return None
    # Without the platform's word, only someone whom the config admits in another way may go on.
    confirmed = (admitted and found != "failed") or access.admits(
        replace(schedule.by, insider=False), where.channel
    )
    _fire(tx, schedule, where, confirmed)
    if following := _after(schedule, tx.now):
        schedule.due_at = following
        return tx.effects.due.append(following)
    return tx.db.delete(schedule)


def _after(schedule: Schedule, time: datetime) -> datetime | None:
    return next_firing(schedule.cron, schedule.zone, time) if schedule.cron else None


def _zone_of(schedule: Schedule) -> ZoneInfo | None:
    try:
        return ZoneInfo(schedule.zone)
    except (KeyError, ValueError, OSError):
        return None


def _fire(tx: Tx, schedule: Schedule, where: Conversation, confirmed: bool) -> None:
    name, cutoff = f"Schedule {schedule.id}, by {schedule.by.name}", tx.now - _CATCH_UP
    latest = schedule.due_at if schedule.due_at >= cutoff else _after(schedule, cutoff)
    if not latest or latest > tx.now:
        text = f"{name}, was missed at {_local(schedule, schedule.due_at)} while I was down, and has not run:"
    elif not confirmed:
        text = f"{name}, has not run this time, because I could not check that they are still a member:"
    elif (restored := last_restore(tx.db.connection())) and latest <= restored <= tx.now:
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
    if schedule.fault:
        return f"{schedule.id}: disabled, because {schedule.fault}: {schedule.shown}"
    when = f'"{schedule.cron}", next' if schedule.cron else "once, at"
    return (
        f"{schedule.id}: {when} {_local(schedule, schedule.due_at)}, as {schedule.by.name}: {schedule.shown}"
    )


def _local(schedule: Schedule, time: datetime) -> str:
    zone = _zone_of(schedule) or UTC
    return f"{time.astimezone(zone):%a %Y-%m-%d %H:%M} {zone}"


def _audit(tx: Tx, event: str, schedule: Schedule, by: Sender) -> None:
    channel = tx.db.get_one(Conversation, schedule.conversation_id).channel
    audit_log.record(
        tx, event, channel, by=audit_log.identity(tx, by), schedule=schedule.id, text=describe(schedule)
    )
