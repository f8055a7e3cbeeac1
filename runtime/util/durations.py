"""Durations as people write them: 90s, 10m, 2h, 1d."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
LONGEST = timedelta(days=3650)


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    found = isinstance(value, str) and re.fullmatch(r"\s*([0-9]{1,8}(?:\.[0-9]+)?)\s*([smhd])\s*", value)
    if not found:
        raise ValueError(f'{value!r} is not a duration; write it like "90s", "10m", "2h" or "1d"')
    duration = timedelta(seconds=float(found[1]) * _SECONDS[found[2]])
    if not timedelta(0) < duration <= LONGEST:
        raise ValueError(f"{value!r} must be more than zero and at most {LONGEST.days}d")
    return duration


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]


def format_duration(duration: timedelta, *, rounded: bool = False) -> str:
    """Write a duration for people, such as "1 h 30 min".

    `rounded` suits a countdown: it keeps two units, and drops the seconds from five minutes up.
    """
    seconds = max(0, duration.total_seconds())
    if rounded:
        seconds = round(seconds / 60) * 60 if seconds >= 300 else round(seconds)
    parts = []
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        count, seconds = divmod(seconds, size)
        parts += [f"{count:g} {unit}"] if count else []
    parts += [f"{seconds:g} s"] if seconds or not parts else []
    return " ".join(parts[:2] if rounded else parts)
