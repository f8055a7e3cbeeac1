"""Stores what the lookups found, gives it to `Access`, audits each change, and tells the admins of faults."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from sqlmodel import select

from runtime.access import LookedUp
from runtime.app_context import AppContext
from runtime.audit import audit_log, chain
from runtime.conversations import admin_notices, turn_queue
from runtime.protocol import Notice
from runtime.rotas.lookup import Answer, sort_out, source_of
from runtime.store.tables import DeactivatedAccount, GroupList
from runtime.store.transactions import Tx
from runtime.util.durations import format_duration

USABLE_FOR = timedelta(minutes=15)
_MOST_SHOWN = 10


def with_stored(tx: Tx, app: AppContext) -> AppContext:
    """Return `app` with the stored lists that are still usable, and with the deactivated accounts."""
    rows = _usable_rows(tx, app)
    looked_up = LookedUp(
        {row.name: row.entries for row in rows}, frozenset(tx.all(select(DeactivatedAccount.account)))
    )
    deadlines = {row.name: row.usable_until for row in rows}
    return replace(app, access=app.access.using(looked_up), group_deadlines=deadlines)


def worth_waiting_for(tx: Tx, app: AppContext) -> set[str]:
    """Return the groups with no usable list, except those whose source is already known to be down."""
    rows = _rows(tx, app)
    return app.settings.groups.keys() - {
        row.name for row in rows if row.usable_until > tx.now or row.reported_down
    }


def _rows(tx: Tx, app: AppContext) -> list[GroupList]:
    rows = ((tx.db.get(GroupList, name), group) for name, group in app.settings.groups.items())
    return [row for row, group in rows if row and row.source == source_of(group)]


def _usable_rows(tx: Tx, app: AppContext) -> list[GroupList]:
    return [row for row in _rows(tx, app) if row.usable_until > tx.now]


def read_stored(tx: Tx) -> None:
    """Put the stored lists in force.

    The context is replaced only if a list has changed, because calls must then be prepared again.
    """
    rows = _usable_rows(tx, tx.app)
    lists, deadlines = {row.name: row.entries for row in rows}, {row.name: row.usable_until for row in rows}
    if lists == (known := tx.app.access.looked_up).groups:
        in_force = tx.app.group_deadlines
        tx.effects.after_commit.append(lambda: in_force.update(deadlines))
    else:
        access = tx.app.access.using(replace(known, groups=lists))
        tx.app, tx.effects.adopted = replace(tx.app, access=access, group_deadlines=deadlines), True


def store(tx: Tx, answers: Sequence[Answer]) -> None:
    for answer in answers:
        group = tx.app.settings.groups.get(answer.group)
        if not group or source_of(group) != answer.source:
            continue  # A reload changed the group while it was being looked up.
        row = tx.db.get(GroupList, answer.group) or tx.add(
            GroupList(name=answer.group, source=answer.source, usable_until=tx.now)
        )
        if not answer.problem:
            _refreshed(tx, row, answer)
        elif row.source != answer.source or row.usable_until <= tx.now:
            _unavailable(tx, row, answer.problem)
    read_stored(tx)


def _refreshed(tx: Tx, row: GroupList, answer: Answer) -> None:
    # The answer may have waited for the database, so its age counts from when it was asked for.
    row.usable_until = tx.now - timedelta(seconds=time.monotonic() - answer.asked_at) + USABLE_FOR
    row.source, row.entries = answer.source, list(answer.entries)
    read_stored(tx)
    if tx.app.is_personal:
        return
    people, unmatched = sort_out(tx.app.access, row.entries, tx.app.hosts)
    if row.reported_down:
        row.reported_down = False
        audit_log.record(tx, "group.recovered", None, group=row.name)
        _tell_admins(
            tx, row, Notice(f"I can look up the group {row.name} again, so its members count again.")
        )
    _audit_members(tx, row, people)
    if unmatched:
        _report_unmatched(tx, row, unmatched)


def _unavailable(tx: Tx, row: GroupList, problem: str) -> None:
    if row.reported_down or tx.app.is_personal:
        return
    row.reported_down = True
    audit_log.record(tx, "group.unavailable", None, group=row.name, why=problem)
    text = (
        f"I cannot look up the group {row.name}, and I have no list of it from the last "
        f"{format_duration(USABLE_FOR)}. Until a lookup works, it gives nobody any rights. "
        "I keep trying, and `sayso doctor` tests it. The cause:"
    )
    _tell_admins(tx, row, Notice(text, problem))
    _audit_members(tx, row, [])


def _audit_members(tx: Tx, row: GroupList, people: list[str]) -> None:
    before, after = set(row.people), set(people)
    if before != after:
        change = {"added": sorted(after - before), "removed": sorted(before - after)}
        audit_log.record(tx, "group.changed", None, group=row.name, members=people, **change)
        row.people = people


def _report_unmatched(tx: Tx, row: GroupList, unmatched: list[str]) -> None:
    """Report each set of entries once, and at most one set an hour, since junk may differ every time."""
    these = f"unmatched:{row.name}:{chain.digest(chr(10).join(unmatched))}"
    this_hour = f"unmatched:{row.name}:{tx.now:%Y%m%d%H}"
    if turn_queue.was_seen(tx, these) or not turn_queue.is_new(tx, this_hour):
        return
    turn_queue.is_new(tx, these)
    shown = unmatched[:_MOST_SHOWN]
    audit_log.record(tx, "group.unmatched", None, group=row.name, entries=shown, count=len(unmatched))
    text = (
        f"The group {row.name} lists someone whom I do not know, so they cannot approve or be notified "
        "through it. Give them a [people] entry with this name or email, and reload:"
    )
    more = [f"and {len(unmatched) - len(shown):,} more"] if len(unmatched) > len(shown) else []
    _tell_admins(tx, row, Notice(text, "\n".join([*shown, *more])))


def _tell_admins(tx: Tx, row: GroupList, notice: Notice) -> None:
    """Use the group's last list, however old, because the admins may be the very group that has failed."""
    known = tx.app.access.looked_up
    access = tx.app.access.using(replace(known, groups={**known.groups, row.name: row.entries}))
    admin_notices.tell(tx, admin_notices.admins(replace(tx.app, access=access)), notice)
