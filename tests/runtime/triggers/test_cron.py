from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.triggers.cron import next_firing, parse_when

FRIDAY = datetime(2027, 1, 1, 12, tzinfo=UTC)


def firings(cron, count, zone="UTC", after=FRIDAY):
    times = []
    for _ in range(count):
        times.append(after := next_firing(cron, zone, after))
    return times


@pytest.mark.parametrize(
    ("field", "days"),
    [
        ("1-5", "Mon Tue Wed Thu Fri"),
        ("0", "Sun"),
        ("7", "Sun"),
        ("5-7", "Fri Sat Sun"),
        ("0-2", "Sun Mon Tue"),
        ("*/2", "Sun Tue Thu Sat"),
        ("MON,wed", "Mon Wed"),
        ("sat-sun", "Sat Sun"),
        ("fri-sun", "Fri Sat Sun"),
        ("5-0", "Fri Sat Sun"),
        ("wed,5-0/2", "Wed Fri Sun"),
        ("sun-sun", "Sun"),
        ("0-0", "Sun"),
        ("1/2", "Mon Wed Fri"),
    ],
)
def test_weekdays_are_numbered_as_in_cron(field, days):
    assert {f"{time:%a}" for time in firings(f"0 9 * * {field}", 8)} == set(days.split())


def test_a_date_and_a_weekday_are_alternatives():
    assert [time.day for time in firings("0 9 6 * 1", 3)] == [4, 6, 11]


def test_month_names_take_a_step_and_a_rare_date_is_found():
    assert [time.month for time in firings("0 0 1 apr-dec/3 *", 4)] == [4, 7, 10, 4]
    assert firings("0 9 27 12 */7", 1)[0].year == 2037


def test_a_clock_change_neither_repeats_nor_loses_a_run():
    spring, autumn = datetime(2027, 3, 27, tzinfo=UTC), datetime(2027, 10, 30, tzinfo=UTC)
    assert [f"{t:%d %H:%M}" for t in firings("30 2 * * *", 3, "Europe/Berlin", spring)] == [
        "27 01:30",
        "28 01:00",
        "29 00:30",
    ]
    assert [f"{t:%d %H:%M}" for t in firings("30 2 * * *", 3, "Europe/Berlin", autumn)] == [
        "30 00:30",
        "31 00:30",
        "01 01:30",
    ]


@pytest.mark.parametrize(("cron", "minutes"), [("*/15 * * * *", 15), ("30 * * * *", 60), ("@hourly", 60)])
@pytest.mark.parametrize(
    "night", [datetime(2027, 3, 27, 23, tzinfo=UTC), datetime(2027, 10, 30, 23, tzinfo=UTC)]
)
def test_a_wildcard_keeps_its_pace_through_a_clock_change(cron, minutes, night):
    times = firings(cron, 16, "Europe/Berlin", night)
    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(minutes=minutes)}


def test_a_fixed_time_does_not_fire_again_when_asked_within_the_repeated_hour():
    second_ten_past_two = datetime(2027, 10, 31, 1, 10, tzinfo=UTC)
    assert f"{next_firing('30 2 * * *', 'Europe/Berlin', second_ten_past_two):%d %H:%M}" == "01 01:30"


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("@hourly", "2027-01-01 13", "2027-01-01 14"),
        ("@daily", "2027-01-02 00", "2027-01-03 00"),
        ("@Midnight Asia/Tokyo", "2027-01-01 15", "2027-01-02 15"),
        ("@weekly", "2027-01-03 00", "2027-01-10 00"),
        ("@monthly", "2027-02-01 00", "2027-03-01 00"),
        ("@yearly", "2028-01-01 00", "2029-01-01 00"),
        ("@annually", "2028-01-01 00", "2029-01-01 00"),
        ("0 9 last * *", "2027-01-31 09", "2027-02-28 09"),
        ("０ ９ * * *", "2027-01-02 09", "2027-01-03 09"),
    ],
)
def test_shorthands_and_other_spellings(text, first, second):
    when = parse_when(text, "UTC", FRIDAY)
    times = [when.first, next_firing(when.cron, when.zone, when.first)]
    assert [f"{time:%Y-%m-%d %H:%M}" for time in times] == [f"{first}:00", f"{second}:00"]


@given(st.integers(0, 10**8), st.sampled_from(["* * * * *", "*/7 1-3 * * *", "0 0 29 2 *"]))
def test_the_next_firing_is_always_later(seconds, cron):
    after = FRIDAY + timedelta(seconds=seconds)
    assert next_firing(cron, "America/New_York", after) > after


@pytest.mark.parametrize(
    "text",
    [
        "in 2h",
        "2027-01-01 14:00",
        "2027-01-01T15:00 europe/berlin",
        "2027-01-01 09:00-05:00",
        "2027-01-01 06:00 US/Pacific",
    ],
)
def test_one_time_in_its_forms(text):
    assert parse_when(text, "UTC", FRIDAY).first == FRIDAY + timedelta(hours=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tomorrow", "no time of day"),
        ("2027-02-01", "no time of day"),
        ("2020-01-01 09:00", "has passed"),
        ("9999-12-31 23:30+00:00 Asia/Tokyo", "cannot read"),
        ("61 * * * *", "cannot read"),
        ("0 9 * * 8", "bad day-of-week"),
        ("0 9 30 2 *", "bad day-of-month"),
        ("0 9 */31 2 1#2", "never comes"),
        ("@reboot", "shorthands are @hourly"),
        ("@daily 09:00", "shorthands are"),
        ("0 9 * * * Mars/Olympus", "no time zone"),
        ("2027-10-31 02:30 Europe/Berlin", "clocks change"),
    ],
)
def test_a_time_in_doubt_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_when(text, "UTC", FRIDAY)
