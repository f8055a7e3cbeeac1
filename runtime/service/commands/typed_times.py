"""Reads "for 45 min" or "until Monday 9am" from the start of a text. This module does no I/O."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from runtime.triggers.cron import zone_named
from runtime.util.durations import LONGEST, parse_duration

_UNITS = {
    "weeks": "weeks?|wks?|w",
    "days": "days?|d",
    "hours": "hours?|hrs?|h",
    "minutes": "minutes?|mins?|m",
    "seconds": "seconds?|secs?|s",
}
_UNIT = "|".join(f"(?P<{name}>{words})" for name, words in _UNITS.items())
_AMOUNT = re.compile(
    r"\s*(?:and\s+)?(?:(?P<number>\d{1,6}(?:[.,]\d{1,2})?)\s*|(?:an?|one)\s+)"
    rf"(?:{_UNIT})(?![^\W\d]|['’-]\w)",
    re.IGNORECASE,
)
_WEEKDAYS = (
    "mon(?:day)?",
    "tue(?:s|sday)?",
    "wed(?:nesday)?",
    "thu(?:rs?|rsday)?",
    "fri(?:day)?",
    "sat(?:urday)?",
    "sun(?:day)?",
)
_MONTHS = [name.lower() for name in calendar.month_name[1:]]
_MONTH = "|".join(["sept", *_MONTHS, *(name[:3] for name in _MONTHS)])
_ORDINAL, _YEAR = r"(?:st|nd|rd|th|\.)?", r"(?:,?\s+(?P<year>20\d\d)\b)?"
_GAP = r"[\s,]*(?:(?:at|on|this)\s+)?"
_CLOCK = (
    r"(?P<hour>\d{1,2})(?:[:.h](?P<minute>\d\d)(?::00)?|(?=\s*[ap]\.?m\b))\s*(?:(?P<half>[ap])\.?m\b\.?)?"
)
# Each part of a time can come once, in any order. A pattern's position here decides between two readings.
_PARTS = [
    (kind, re.compile(_GAP + pattern, re.IGNORECASE))
    for kind, pattern in (
        ("date", r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?:T(?=\d)|\b)"),
        ("date", rf"(?P<day>\d\d?){_ORDINAL}\s*(?P<month>{_MONTH})\b\.?{_YEAR}"),
        ("date", rf"(?P<month>{_MONTH})\.?\s*(?P<day>\d\d?){_ORDINAL}(?![\w:]){_YEAR}"),
        ("weekday", rf"(?P<word>today|tonight|tomorrow|{'|'.join(_WEEKDAYS)})(?![\w'’-])\.?"),
        ("clock", r"(?P<word>noon|midnight)\b"),
        ("morning", r"morning\b"),
        ("clock", rf"{_CLOCK}(?![\d/]|\.\d|\.\s+\d+:)"),
    )
]
_OFFSET = re.compile(
    r"\s*\(?(?:(?:UTC|GMT)?([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?|UTC|GMT|Z)(?![\w+-])\)?", re.IGNORECASE
)
_REGIONS = "Africa|America|Antarctica|Asia|Atlantic|Australia|Canada|Etc|Europe|Indian|Pacific|US"
_ZONE_NAME = re.compile(rf"\s*\(?((?:{_REGIONS})/[\w/+-]+)\)?", re.IGNORECASE)
# Several of these stand for more than one zone, and people write the winter form in summer too.
_ZONE_ABBREVIATION = re.compile(
    r"\s*([ECMP][SD]?T|[CEW]ES?T|[BIJK]ST|A[ECW][SD]T|SGT|HKT|MSK)\b", re.IGNORECASE
)
_NEXT_DAY = re.compile(
    rf"{_GAP}(?:next (?:week|{'|'.join(_WEEKDAYS)})\b|\d\d?[./]\d\d?[./]\d)", re.IGNORECASE
)
# After a day, these begin a time that we cannot read. Taking them as the reason could end a freeze early.
_UNREAD_CLOCK = re.compile(
    r"[\s,]*(?:\d|(?:at|around|by|in the|late|afternoon|evening|night|lunch(?:time)?|eo[bd]|cob|inclusive"
    r"|(?:end|close) of (?:the )?(?:day|business|play))\b)",
    re.IGNORECASE,
)
_MORNING = timedelta(hours=9)
_EXAMPLES = "Write it like: until Monday 09:00, until 2027-01-04 09:00, or for 3d."


def read_end(word: str, text: str, zone: str, now: datetime) -> tuple[datetime, str]:
    """Return the time that follows `word` ("for" or "until"), and the rest of the text. Raises ValueError."""
    end, at = _after_duration(text, now) if word.lower() == "for" else _moment(text, ZoneInfo(zone), now)
    return end.astimezone(UTC), text[at:].lstrip(" \t\n\xa0,.:;-–—")


def read_duration(text: str) -> timedelta:
    """Read a text that is only a length of time, such as "45m" or "1 h 30 min". Raises ValueError."""
    start, at = datetime(2000, 1, 1, tzinfo=UTC), 0
    with suppress(ValueError):
        end, at = _after_duration(text, start)
    if at and not text[at:].strip() and end - start <= LONGEST:
        return end - start
    return parse_duration(text)


def _after_duration(text: str, now: datetime) -> tuple[datetime, int]:
    total, at, left = timedelta(), 0, list(_UNITS)
    # Each unit must be smaller than the last, so that "for 2h 3 day migration" keeps its reason whole.
    while (found := _AMOUNT.match(text, at)) and found.lastgroup in left and (found["number"] or not at):
        total += timedelta(**{found.lastgroup: float((found["number"] or "1").replace(",", "."))})
        at, left = found.end(), left[left.index(found.lastgroup) + 1 :]
    if not total or re.match(r"\d|\s+and a half", text[at:]):
        raise ValueError(
            "I cannot read that length of time. Write it like: for 45 min, for 1h30m, or for 3d."
        )
    return now + min(total, timedelta(days=36500)), at


def _moment(text: str, zone: tzinfo, now: datetime) -> tuple[datetime, int]:
    parts: dict[str, re.Match[str]] = {}
    at = 0
    while part := next(
        ((kind, found) for kind, form in _PARTS if kind not in parts and (found := form.match(text, at))),
        None,
    ):
        parts[part[0]], at = part[1], part[1].end()
    if not parts:
        raise ValueError(f"I cannot read that time. {_EXAMPLES}")
    if "clock" not in parts and _UNREAD_CLOCK.match(text, at):
        raise ValueError(f"That has no time of day that I can read. {_EXAMPLES}")
    zone, at = _zone(text, at, zone)
    if _NEXT_DAY.match(text, at):
        raise ValueError(f"I cannot read which day that is. {_EXAMPLES}")
    clock, local_now = _time_of_day(parts), now.astimezone(zone)
    for day in _days(parts, local_now.date()):
        wall = datetime.combine(day, time(), zone) + clock
        # Where the clocks change, a time can have two readings. The later one ends nothing early.
        if (end := max(wall.astimezone(UTC), wall.replace(fold=1).astimezone(UTC))) > now:
            return end, at
    raise ValueError(f"That time has passed. It is now {local_now:%A %Y-%m-%d %H:%M} ({zone}).")


def _zone(text: str, at: int, usual: tzinfo) -> tuple[tzinfo, int]:
    if found := _OFFSET.match(text, at):
        offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset), found.end()
    if found := _ZONE_NAME.match(text, at):
        if not (name := zone_named(found[1])):
            raise ValueError(f"{found[1][:60]} is no time zone that I know. Write it like Europe/Berlin.")
        return ZoneInfo(name), found.end()
    if found := _ZONE_ABBREVIATION.match(text, at):
        advice = f"Leave it out to mean {usual}, or name the zone like Europe/Berlin."
        raise ValueError(f"{found[1]} can mean more than one time zone. {advice}")
    return usual, at


def _time_of_day(parts: dict[str, re.Match[str]]) -> timedelta:
    """With no time given, today means its end, and another day means the start of its working hours."""
    if "clock" in parts:
        return _since_midnight(parts["clock"])
    is_today = "weekday" in parts and parts["weekday"]["word"].lower() in ("today", "tonight")
    return timedelta(hours=24) if is_today and "morning" not in parts else _MORNING


def _since_midnight(found: re.Match[str]) -> timedelta:
    if word := found.groupdict().get("word"):
        return timedelta(hours=12 if word.lower() == "noon" else 24)
    hour, minute, half = int(found["hour"]), int(found["minute"] or 0), found["half"]
    if minute > 59 or not (1 <= hour <= 12 if half else hour * 60 + minute <= 24 * 60):
        raise ValueError(f"{found[0].strip()} is not a time of day. {_EXAMPLES}")
    return timedelta(hours=hour % 12 + 12 * (half.lower() == "p") if half else hour, minutes=minute)


def _days(parts: dict[str, re.Match[str]], today: date) -> list[date]:
    """Return the days that could be meant, the earliest first."""
    days = _dates(parts["date"], today) if "date" in parts else [today + timedelta(n) for n in range(8)]
    if "weekday" not in parts:
        return days
    word = parts["weekday"]["word"].lower()
    if word in ("today", "tonight", "tomorrow"):
        days = [day for day in days if (day - today).days == (word == "tomorrow")]
    else:
        days = [day for day in days if re.fullmatch(_WEEKDAYS[day.weekday()], word)]
        if not parts.keys() & {"clock", "date"}:  # Said on a Monday, "until Monday" means the next one.
            days = days[-1:]
    if not days:
        raise ValueError(f"That date is not {word.capitalize()}. Give only the one that you mean.")
    return days


def _dates(found: re.Match[str], today: date) -> list[date]:
    month = found["month"].lower()
    number = int(month) if month.isdigit() else [name[:3] for name in _MONTHS].index(month[:3]) + 1
    is_next_year = (number, int(found["day"])) < (today.month, today.day)
    try:
        return [date(min(int(found["year"] or today.year + is_next_year), 9000), number, int(found["day"]))]
    except ValueError:
        raise ValueError(f"{found[0].strip()} is not a date. {_EXAMPLES}") from None
