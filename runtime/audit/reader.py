"""Finds audit entries by their indexed fields. Each function reads a page at a time, and writes nothing."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Engine
from sqlmodel import Session, col, func, select

from runtime.store.tables import AuditEntry, AuditPerson

Entry = dict[str, Any]
Row = tuple[int, str]  # This is an entry's number and its line.

_PAGE = 500
_SPAN = 2000  # `of_events` looks at this many entries at a time.
_SEQ = col(AuditEntry.seq)


@dataclass(frozen=True)
class Filter:
    """An entry must meet every condition that is set."""

    since: datetime | None = None
    until: datetime | None = None
    channel: str | None = None
    names: Collection[str] | None = None  # One of these names or accounts asked, voted or acted.
    changes: bool = False  # Keep only the start of each call that may change something.
    fragments: Collection[str] = ()  # The line holds each of these ASCII texts, in either case.


def newest(db: Session, wanted: Filter, before: int | None, most: int) -> list[Row]:
    """Return the latest entries that match and whose number is below `before`, newest first."""
    first, last = bounds(db, wanted)
    return between(db, wanted, first, min(last, before - 1) if before else last, most, backwards=True)


def pages(engine: Engine, wanted: Filter) -> Iterator[list[Row]]:
    """Yield the entries that match, oldest first. No transaction is open while the caller has a page."""
    with Session(engine) as db:
        first, last = bounds(db, wanted)
    while True:
        with Session(engine) as db:
            rows = between(db, wanted, first, last, _PAGE)
        if not rows:
            return
        first = rows[-1][0] + 1
        yield rows


def of_events(engine: Engine, events: Collection[str], wanted: Filter) -> Iterator[Entry]:
    """Yield the entries of these events, oldest first. Only the filter's times and channel apply."""
    with Session(engine) as db:
        first, last = bounds(db, wanted)
    query = select(AuditEntry.line).where(col(AuditEntry.event).in_(events), *_conditions(wanted))
    # With a limit in place of a span, the database may sort all that is left to find each page.
    for start in range(first, last + 1, _SPAN):
        with Session(engine) as db:
            lines = db.exec(query.where(_SEQ.between(start, start + _SPAN - 1)).order_by(_SEQ)).all()
        yield from map(json.loads, lines)


def about(db: Session, subjects: Collection[str], events: Collection[str]) -> list[Entry]:
    """Return the entries of these events, oldest first. Each subject is a value of `AuditEntry.about`."""
    query = select(AuditEntry.event, AuditEntry.line).where(col(AuditEntry.about).in_(subjects))
    # The event is tested here, because SQLite would prefer its index, which narrows the search far less.
    return [json.loads(line) for event, line in db.exec(query.order_by(_SEQ)) if event in events]


def bounds(db: Session, wanted: Filter) -> tuple[int, int]:
    """Return the numbers of the first and the last entry that can match."""
    times = _conditions(Filter(wanted.since, wanted.until))
    if wanted.until:
        first, last = db.exec(select(func.min(_SEQ), func.max(_SEQ)).where(*times)).one()
        return first or 1, last or 0
    last = db.exec(select(func.max(_SEQ))).one() or 0
    # Adding 0 makes the database use the index of times, where it might read every earlier entry.
    first = db.exec(select(func.min(_SEQ + 0)).where(*times)).one() if times else 1
    return (first, last) if first else (1, 0)


def _conditions(wanted: Filter) -> list[Any]:
    at = col(AuditEntry.at)
    return [
        *([at >= wanted.since] if wanted.since else []),
        *([at <= wanted.until] if wanted.until else []),
        *([AuditEntry.channel == wanted.channel] if wanted.channel else []),
        *([col(AuditEntry.is_change) == wanted.changes] if wanted.changes else []),
        *(col(AuditEntry.line).icontains(text, autoescape=True) for text in wanted.fragments),
    ]


def between(
    db: Session, wanted: Filter, first: int, last: int, most: int, backwards: bool = False
) -> list[Row]:
    """Return the entries that match, among those with numbers from `first` to `last`."""
    query = select(AuditEntry.seq, AuditEntry.line).where(*_conditions(wanted)).limit(most)
    if wanted.names is None:
        seq, queries = _SEQ, [query]
    else:  # Each name has a query of its own, so that its index gives the entries in order.
        seq = col(AuditPerson.seq)
        query = query.join(AuditPerson, seq == _SEQ)
        queries = [query.where(AuditPerson.name == name.casefold()) for name in wanted.names]
    order = seq.desc() if backwards else seq.asc()
    found = {
        number: line
        for each in queries
        for number, line in db.exec(each.where(seq.between(first, last)).order_by(order))
    }
    return sorted(found.items(), reverse=backwards)[:most]
