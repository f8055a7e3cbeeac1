from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from runtime.service.commands.typed_times import read_end

ZONE = "Europe/Berlin"
NOW = datetime(2026, 12, 30, 9, 0, tzinfo=UTC)  # It is Wednesday, 10:00 in Berlin.


def read(typed, now=NOW):
    word, text = typed.split(" ", 1)
    end, rest = read_end(word, text, ZONE, now)
    return f"{end.astimezone(ZoneInfo(ZONE)):%m-%d %H:%M}", rest


@pytest.mark.parametrize(
    ("end", "forms"),
    [
        ("12-30 10:45", ["for 45 min", "For 45m", "for 45 Minutes,", "for 0.75h", "for 45\xa0mins -"]),
        (
            "12-30 11:30",
            ["for 1h30m", "for 1 hour and 30 minutes", "for 1,5 h", "until 11:30", "until 11.30"],
        ),
        ("12-30 11:00", ["for an hour", "until 11am", "until today at 11 a.m.", "until 10:00 UTC"]),
        ("01-06 10:00", ["for a week", "for 7 days:", "until Wednesday 10:00"]),
        ("12-31 09:00", ["until 9:00", "until tomorrow 9am", "until 9 AM tomorrow", "until Thurs. 09:00"]),
        ("12-31 00:00", ["until midnight", "until tonight midnight", "until 24:00", "until 12am"]),
        ("12-30 12:00", ["until noon", "until 12pm"]),
        (
            "01-04 09:00",
            [
                "until Monday 09:00",
                "until mon, 9am",
                "until 09:00 on Monday",
                "until 2027-01-04 09:00",
                "until 2027-01-04T08:00:00Z",
                "until 2027-01-04 03:00-05:00",
                "until 4 Jan 09:00",
                "until January 4th at 9am",
                "until Monday 2027-01-04 09:00 (Europe/Berlin)",
                "until Monday 08:00 europe/london",
                "until Monday 10:00 UTC+2",
            ],
        ),
    ],
)
def test_times_as_people_type_them(end, forms):
    for form in forms:
        for reason in ("year end", "3 day migration", "a day off for CI/CD", "Monday's release", "zone work"):
            if not (reason[0] == "3" and "week" in form):
                assert read(f"{form} {reason}") == (end, reason), form


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("for the weekend", "length of time"),
        ("for 2 months", "length of time"),
        ("for 0h x", "length of time"),
        ("for 1h30 x", "length of time"),
        ("for an hour and a half", "length of time"),
        ("until Monday evening release", "no time of day"),
        ("until Monday EOD", "no time of day"),
        ("until Monday at nine", "no time of day"),
        ("until Monday next week", "which day"),
        ("until Monday 9 x", "no time of day"),
        ("until next Monday 09:00", "cannot read"),
        ("until 01/04/2027 09:00", "cannot read"),
        ("until 04.01.2027 09:00", "cannot read"),
        ("until 04.01. 09:00", "cannot read"),
        ("until 09:00 next Monday", "cannot read"),
        ("until 25:00", "not a time of day"),
        ("until 13pm", "not a time of day"),
        ("until 2027-02-30 09:00", "not a date"),
        ("until Tuesday 2027-01-04 09:00", "not Tuesday"),
        ("until today 09:00", "has passed"),
        ("until Monday 09:00 CST x", "more than one time zone"),
        ("until Monday 09:00 Europe/Berlni x", "no time zone"),
    ],
)
def test_a_time_in_doubt_is_refused_with_its_cause(typed, cause):
    with pytest.raises(ValueError, match=cause):
        read(typed)


def test_a_day_with_no_time_ends_as_its_work_begins():
    for form in (
        "until Monday",
        "until mon morning,",
        "until 2027-01-04",
        "until 4 Jan",
        "until Monday Europe/Paris",
    ):
        assert read(f"{form} end of year") == ("01-04 09:00", "end of year")
    assert read("until Monday morning 07:00 x") == ("01-04 07:00", "x")
    assert read("until tomorrow x") == ("12-31 09:00", "x")
    assert read("until tonight x") == ("12-31 00:00", "x")
    assert read("until Wednesday x", NOW.replace(hour=5)) == ("01-06 09:00", "x")


def test_a_repeated_hour_ends_at_its_second_reading():
    end, _ = read_end("until", "2027-10-31 02:30", ZONE, NOW)
    assert end == datetime(2027, 10, 31, 1, 30, tzinfo=UTC)
