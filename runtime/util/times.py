"""Reads the times that bound a search of the records."""

from datetime import UTC, datetime, timedelta


def read_time(text: str, *, end_of_day: bool = False) -> datetime:
    """A time with no offset is in UTC. A date alone means that day's start or its end. Raises ValueError."""
    try:
        time = datetime.fromisoformat(text)
        if end_of_day and len(text) <= len("2026-03-01"):
            time += timedelta(days=1, microseconds=-1)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"write {text!r} like 2026-03-01 or 2026-03-01T14:00+01:00") from None
