"""The audit log, for admins."""

import json
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from sqlmodel import select

from runtime.audit import audit_log, changes, reader
from runtime.audit.reader import Entry, Filter
from runtime.protocol import Sender
from runtime.service.base import reading
from runtime.service.console.base import ConsoleService
from runtime.store.tables import AuditEntry
from runtime.store.transactions import Tx

# No index can find words, so one read looks for them in this many entries, and checks this many closely.
_SEARCHED_AT_ONCE, _CHECKED_AT_ONCE = 10_000, 500
_FILTERED_AT_ONCE = 100_000  # An index serves only one filter, so with several a read covers this many.
# Words are not looked for in hashes, times or the ids of places, where they would match by accident.
_NOT_TEXT = {"hash", "prev", "request_hash", "policy_version", "judged_on", "approved_under", "snapshot"}
_NOT_TEXT |= {"at", "times", "until", "channel", "thread", "in"}
_IDS = {"call", "parent", "plan", "approved_with", "same_as"}  # A word must be the whole of one of these.


@dataclass(frozen=True)
class Search:
    """The entries from number `first` to number `last` that match the filter and hold every word."""

    wanted: Filter
    words: list[str]
    first: int
    last: int


@dataclass(frozen=True)
class Found:
    entries: list[Entry]  # With `changes` in the filter, each is the record of one change.
    rest: Search | None  # This is what is still to be searched.


class AuditService(ConsoleService):
    @reading
    def search(self, tx: Tx, wanted: Filter, person: str | None, text: str, after: int) -> tuple[Search, int]:
        """Return the search and the number of the log's last entry. A date or a channel's id is a filter."""
        self._require_admin(tx)
        if person:
            known = (name for name in tx.app.settings.people if name.casefold() == person.casefold())
            name = next(known, tx.app.access.person(Sender(person, "")))
            wanted = replace(wanted, names={person, name, *tx.app.access.accounts_of(name)})
        head, words = audit_log.head(tx)[0], []
        for word in filter(None, (word.strip('"“”') for word in text.split())):
            if day := _day(word):
                end = day + timedelta(days=1, microseconds=-1)
                wanted = replace(
                    wanted, since=max(day, wanted.since or day), until=min(end, wanted.until or end)
                )
            elif tx.first(select(AuditEntry.seq).filter_by(channel=word).limit(1)):
                if wanted.channel not in (None, word):
                    return Search(wanted, [], 1, 0), head
                wanted = replace(wanted, channel=word)
            else:
                words.append(word.lower())
        # The line is JSON, which spells only these characters as they are.
        fragments = [max(re.findall(r"[a-z0-9_.:/-]*", word), key=len) for word in words]
        wanted = replace(wanted, fragments=list(filter(None, fragments)))
        first, last = (
            (1, head) if after and head - after < _SEARCHED_AT_ONCE else reader.bounds(tx.db, wanted)
        )
        return Search(wanted, words, max(first, after + 1), last), head

    @reading
    def next_part(self, tx: Tx, search: Search, most: int, *, backwards: bool) -> Found:
        """Do a bounded amount of the search. It can find nothing and still leave a rest."""
        self._require_admin(tx)
        first, last = search.first, search.last
        filters = sum(map(bool, (search.wanted.channel, search.wanted.names, search.wanted.changes)))
        span = _SEARCHED_AT_ONCE if search.words else _FILTERED_AT_ONCE if filters > 1 else 0
        if span and backwards:
            first = max(first, last - span + 1)
        elif span:
            last = min(last, first + span - 1)
        asked = _CHECKED_AT_ONCE if search.words else most
        rows = reader.between(tx.db, search.wanted, first, last, asked, backwards)
        kept = list(islice((row for row in rows if _holds(row[1], search.words)), most))
        reached = kept[-1][0] if len(kept) == most else rows[-1][0] if len(rows) == asked else None
        if backwards:
            rest = replace(search, last=(reached or first) - 1)
        else:
            rest = replace(search, first=(reached or last) + 1)
        entries = changes.describe(tx.db, kept) if search.wanted.changes else [json.loads(r[1]) for r in kept]
        return Found(entries, rest if rest.first <= rest.last else None)


def _day(word: str) -> datetime | None:
    with suppress(ValueError):
        if re.fullmatch(r"2\d{3}-\d\d-\d\d", word):
            return datetime.fromisoformat(word).replace(tzinfo=UTC)
    return None


def _holds(line: str, words: list[str]) -> bool:
    if not words:
        return True
    entry = json.loads(line)
    args = entry.pop("args", "")
    with suppress(TypeError, ValueError, RecursionError):
        args = json.loads(args)
    text = "\n".join([*_texts(entry, without=_NOT_TEXT | _IDS), *_texts(args)]).lower()
    return all(word in text or any(word == entry.get(key) for key in _IDS) for word in words)


def _texts(value: Any, without: Container[str] = ()) -> Iterator[str]:
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str(text):
                yield text
            case dict(fields):
                waiting += (each for key, each in fields.items() if key not in without)
            case list(items):
                waiting += items
