"""Checks the schema's version and the audit chain, in either kind of database, for `sayso doctor`."""

from collections.abc import Iterator
from itertools import chain as joined

from runtime.audit import chain
from runtime.protocol import Finding
from runtime.store.database import revisions
from runtime.store.location import Location
from runtime.util.text import counted


def schema(where: Location, version: str | None, current: str, back_up: str) -> Finding:
    """`current` describes a database that is up to date, and `back_up` says how to take a backup."""
    known = revisions()
    if version == known[0]:
        return Finding("ok", f"The database {where} is {current}.")
    if version and version not in known:
        return Finding("fault", f"The database {where} was written by a newer sayso.", "Upgrade sayso.")
    behind = counted(known.index(version) if version else len(known), "migration")
    fix = f"Back it up with {back_up}, then start the bot, which brings it up to date."
    return Finding("warning", f"The database {where} is {behind} behind.", fix)


def audit_chain(lines: Iterator[str]) -> Finding:
    if (first := next(lines, None)) is None:
        return Finding("ok", "The audit log is empty so far.")
    try:
        verified = chain.verify(joined([first], lines))
    except chain.Broken as error:
        fix = (
            "Keep a copy of the database, compare it with a backup or an export, and find who could write it."
        )
        return Finding("fault", f"The audit chain is broken: {error}.", fix)
    return Finding("ok", f"The audit chain verifies, up to entry {verified.seq:,}.")
