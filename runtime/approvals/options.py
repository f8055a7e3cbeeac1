"""Reads a typed number against a question's options, which may be numbers themselves."""

import re
from collections.abc import Sequence

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_STARTS_WITH_NUMBER = re.compile(r"\W*\d")


def readings(options: Sequence[str], typed: int) -> list[int]:
    """Return the position, counting from 1, of each option that a typed number could mean.

    It can mean the option at that position. It can also mean an option that starts with that number, or
    that holds it anywhere if every option has a number, as in "Use db-2".
    """
    all_have_numbers = all(map(_NUMBER.search, options))
    by_value = [
        position
        for position, option in enumerate(options, 1)
        if str(typed) in _NUMBER.findall(option) and (all_have_numbers or _STARTS_WITH_NUMBER.match(option))
    ]
    if typed in by_value:  # Its position and its value agree.
        return [typed]
    return [*by_value, typed] if 0 < typed <= len(options) else by_value
