"""Works out when a schedule fires, from a cron line or a single time. This module does no I/O."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from runtime.util.durations import parse_duration

# This is part of the `schedule` tool's definition. If it changes, calls that are waiting ask again.
FORMS = (
    'Write cron ("0 9 * * 1-5"), a time ("2027-01-31 09:00") or "in 2h". '
    "A zone such as Europe/Berlin may follow."
)
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class When:
    cron: str  # This is empty for a schedule that fires once.
    zone: str
    first: datetime
    is_relative: bool = False  # It was given as a delay.


def parse_when(text: str, default_zone: str, now: datetime) -> When:
    """Read a time as a person or the model wrote it. Raises ValueError."""
    words, zone = text.split(), default_zone
    if words and (named := zone_named(words[-1])):
        zone, words = named, words[:-1]
    elif words and re.fullmatch(r"[A-Za-z]+/[A-Za-z]\S*", words[-1]):
        raise ValueError(f"{words[-1]} is no time zone that I know. Write it like Europe/Berlin.")
    is_shorthand = " ".join(words).lower() in _SHORTHANDS
    if words and words[0].startswith("@") and not is_shorthand:
        raise ValueError(f"I cannot read that time. Cron's shorthands are {', '.join(_SHORTHANDS)}.")
    try:
        if is_shorthand or len(words) == 5:
            return When(" ".join(words), zone, next_firing(" ".join(words), zone, now))
        first = (
            now + parse_duration(words[1]) if words[:1] == ["in"] and len(words) == 2 else _time(words, zone)
        )
        first.astimezone(ZoneInfo(zone))  # This raises if the date is out of range in that zone.
    except (ValueError, OverflowError) as error:
        raise ValueError(f"I cannot read that time: {error}. {FORMS}") from None
    if first <= now:
        raise ValueError(
            f"That time has passed. It is now {now.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M} in {zone}."
        )
    return When("", zone, first, words[0] == "in")


def zone_named(word: str) -> str | None:
    return _zones().get(word.lower())


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _time(words: list[str], zone: str) -> datetime:
    if ":" not in "".join(words):
        raise ValueError("it has no time of day")
    time = datetime.fromisoformat(" ".join(words))
    if not time.tzinfo:
        time = time.replace(tzinfo=ZoneInfo(zone))
        if time.utcoffset() != time.replace(fold=1).utcoffset():
            raise ValueError("the clocks change then, so add an offset such as +01:00")
    return time.astimezone(UTC)


def next_firing(cron: str, zone: str, after: datetime) -> datetime:
    """Clock changes are handled as in Debian's cron. Raises ValueError."""
    try:
        for time in CronSim(_for_cronsim(cron), after.astimezone(ZoneInfo(zone))):
            # In a repeated hour, cronsim offers a fixed time's first occurrence even if that has passed.
            if time.astimezone(UTC) > after:
                return time.astimezone(UTC)
    except CronSimError as error:
        raise ValueError(str(error).lower()) from None
    raise ValueError("it never comes")


def _for_cronsim(cron: str) -> str:
    """Rewrites the forms that we accept and that cronsim refuses or reads differently."""
    cron = _SHORTHANDS.get(cron.lower(), cron.lower())
    cron = re.sub(r"\d+", lambda digits: str(int(digits[0])), cron)  # Some keyboards type full-width digits.
    minute, hour, day, month, weekday = cron.split()
    day = re.sub(r"last[^,]*", "L", day)
    weekday = re.sub(r"\b(?!0|sun)(\w+)-(0|sun)\b", r"\1-7", weekday)  # A range may end on Sunday.
    weekday = re.sub(r"(^|,)(\w+)/", r"\1\2-6/", weekday)  # `1/2` stops at Saturday.
    return f"{minute} {hour} {day} {month} {weekday}"
