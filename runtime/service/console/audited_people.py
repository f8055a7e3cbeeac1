"""Finds people in the audit log, which also knows those who only voted, and those whose turns were pruned."""

import json
from collections.abc import Collection
from contextlib import suppress

from sqlalchemy import ColumnElement, ScalarSelect
from sqlalchemy import select as select_columns
from sqlmodel import col, func, select

from runtime.store.tables import AuditEntry, AuditPerson
from runtime.store.transactions import Tx

_NAME = col(AuditPerson.name)
# This jumps from one name to the next in the index, where DISTINCT would read a row for every entry.
_FIRST = select_columns(func.min(_NAME).label("name")).cte("names", recursive=True)
_NEXT = select_columns(func.min(_NAME)).where(_FIRST.c.name < _NAME).scalar_subquery()
_NAMES = _FIRST.union_all(select_columns(_NEXT).where(_FIRST.c.name.is_not(None)))


def audited_people(tx: Tx, known: Collection[str]) -> set[str]:
    """Return everyone who asked, voted or acted, apart from the `known` people and accounts."""
    folded = {name.casefold() for name in known}
    query = select(_NAMES.c.name, _first_line(_NAMES.c.name)).where(_NAMES.c.name.is_not(None))
    others = (row for row in tx.tuples(query) if row[0].removeprefix("web:") not in folded)
    return {who["person"] for name, line in others if (who := _identity_in(line, name))}


def first_identity(tx: Tx, name: str) -> dict[str, str] | None:
    """Return the `person`, `account` and `name` that the log first gave this person or account."""
    return _identity_in(tx.first(select(_first_line(name.casefold()))), name.casefold())


def _first_line(name: ColumnElement[str] | str) -> ScalarSelect[str]:
    query = select(AuditEntry.line).join(AuditPerson, col(AuditPerson.seq) == AuditEntry.seq)
    return query.where(name == _NAME).order_by(col(AuditPerson.seq)).limit(1).scalar_subquery()


def _identity_in(line: str | None, name: str) -> dict[str, str] | None:
    with suppress(ValueError, TypeError, LookupError):  # `sayso audit verify` names a damaged entry.
        entry = json.loads(line or "{}")
        for who in (entry[key] for key in ("requester", "by", "voter") if key in entry):
            if isinstance(who, dict) and name in (who["person"].casefold(), who["account"].casefold()):
                return who
    return None
