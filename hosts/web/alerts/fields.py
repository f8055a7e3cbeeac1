"""Reads fields from a sender's JSON, in which any field may be missing or have any type."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import AwareDatetime, TypeAdapter

_CRITICAL = re.compile(r"crit(ical)?|fatal|emerg(ency)?|disaster|page|(p|sev)[ _-]?[01]")
_RESOLVED = ("resolved", "ok", "recovered", "recovery", "closed", "cleared")
_TIME = TypeAdapter[datetime](AwareDatetime)


@dataclass(frozen=True)
class Reading:
    """What one sender's payload says. The fields mean what they do in `Alert`."""

    key: Any  # This is any JSON value that stays the same for one problem. None means that it is no problem.
    title: str
    resolved: bool = False
    update: str = ""
    severity: str = ""
    critical: bool = False  # This is for a sender that says so in another way than by a usual severity.
    name: str = ""
    runbook_url: str = ""
    members: tuple[str, ...] = ()
    next_step: str = ""
    happened_at: datetime | None = None
    delivery_header: str = ""  # If the sender has one, this header is the same in each retry.
    delivery_id: str = ""  # So is this id from the body.


def at(data: Any, path: str) -> Any:
    """Follow a path such as `alerts.0.labels.team`, or return None. A name may itself hold dots."""
    if isinstance(data, dict) and path in data:
        return data[path]
    first, _, rest = path.partition(".")
    if isinstance(data, dict):
        inner = data.get(first)
    elif isinstance(data, list) and first.isdecimal() and int(first) < len(data):
        inner = data[int(first)]
    else:
        return None
    return at(inner, rest) if rest else inner


def text(data: Any, *paths: str) -> str:
    """Return the first of these fields that holds a word, a number, true or false."""
    for path in paths:
        value = at(data, path)
        if isinstance(value, str | int | float) and (found := str(value).strip()):
            return found.lower() if isinstance(value, bool) else found
    return ""


def latest_time(data: Any, *paths: str) -> datetime | None:
    """Return the latest of these fields that holds a Unix time, or a date and time with its zone."""
    times = []
    for path in paths:
        with suppress(ValueError, OverflowError):
            times.append(_TIME.validate_python(text(data, path)).astimezone(UTC))
    return max(times, default=None)


def table(data: Any, path: str) -> dict[str, Any]:
    return value if isinstance(value := at(data, path), dict) else {}


def joined(*parts: str) -> str:
    return ": ".join(dict.fromkeys(filter(None, parts)))


def is_critical(severity: str) -> bool:
    return bool(_CRITICAL.fullmatch(severity.casefold()))


def is_resolved(state: str) -> bool:
    return state.casefold() in _RESOLVED


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
