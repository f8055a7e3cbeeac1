"""Runs the regular expressions that people write. One that backtracks must not hold up the process."""

from functools import lru_cache

import regex

SECONDS = 0.1
VERBOSE, IGNORECASE = regex.VERBOSE, regex.IGNORECASE


def matches_whole(pattern: str, text: str, flags: int = 0) -> bool:
    """Raises `TimeoutError`."""
    return _compiled(pattern, flags).fullmatch(text, timeout=SECONDS) is not None


def is_found(pattern: str, text: str, flags: int = 0) -> bool:
    """Raises `TimeoutError`."""
    return _compiled(pattern, flags).search(text, timeout=SECONDS) is not None


@lru_cache(4096)
def _compiled(pattern: str, flags: int) -> "regex.Pattern[str]":
    return regex.compile(pattern, flags)
