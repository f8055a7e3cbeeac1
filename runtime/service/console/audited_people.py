"""Finds people in the audit log, which also knows those who only voted, and those whose turns were pruned."""

import json
from collections.abc import Collection
from contextlib import suppress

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
    names = tx.all(select(_NAMES.c.name).where(_NAMES.c.name.is_not(None)))
    others = (name for name in names if name.removeprefix("web:") not in folded)
    return {who["person"] for name in others if (who := first_identity(tx, name))}


def first_identity(tx: Tx, name: str) -> dict[str, str] | None:
    """Return the `person`, `account` and `name` that the log first gave this person or account."""
    name = name.casefold()
    first = select(func.min(AuditPerson.seq)).filter_by(name=name).scalar_subquery()
    with suppress(ValueError, TypeError, LookupError):  # `sayso audit verify` names a damaged entry.
        entry = json.loads(tx.first(select(AuditEntry.line).filter_by(seq=first)) or "{}")
        for who in (entry[key] for key in ("requester", "by", "voter") if key in entry):
            if isinstance(who, dict) and name in (who["person"].casefold(), who["account"].casefold()):
                return who
    return None
