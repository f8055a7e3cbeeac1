from datetime import timedelta

import pytest

from runtime.util.durations import format_duration


@pytest.mark.parametrize(
    ("seconds", "exact", "rounded"),
    [
        (-3, "0 s", "0 s"),
        (0.4, "0.4 s", "0 s"),
        (90, "1 min 30 s", "1 min 30 s"),
        (599, "9 min 59 s", "10 min"),
        (3600, "1 h", "1 h"),
        (95_400, "1 d 2 h 30 min", "1 d 2 h"),
    ],
)
def test_a_duration_is_exact_unless_it_is_a_countdown(seconds, exact, rounded):
    assert format_duration(timedelta(seconds=seconds)) == exact
    assert format_duration(timedelta(seconds=seconds), rounded=True) == rounded
