"""Compares a tool's arguments with a pattern of `key=value` pairs, where each value is a glob."""

import shlex
from collections.abc import Mapping
from fnmatch import fnmatchcase


def parse(text: str) -> dict[str, str]:
    """Raises ValueError for a pattern that could not do what its author meant."""
    try:
        words = shlex.split(text)
    except ValueError:
        raise ValueError("a quote is not closed, or a backslash ends the pattern") from None
    pattern: dict[str, str] = {}
    for word in words[:-1] if words[-1:] == ["*"] else words:
        key, equals, value = word.partition("=")
        if not key or not equals or "*" in key:
            raise ValueError(f"this tool's pattern is key=value pairs, and {word!r} is not one")
        if key in pattern:
            raise ValueError(f"{key} is given twice, and a call has one value. Write one rule for each")
        pattern[key] = value
    return pattern


def narrow(pattern: Mapping[str, str], pairs: Mapping[str, str]) -> bool:
    return all(key in pairs and _fits(glob, pairs[key]) for key, glob in pattern.items())


def broad(pattern: Mapping[str, str], pairs: Mapping[str, str]) -> bool:
    return narrow(pattern, pairs) or all(
        key in pairs and fnmatchcase(pairs[key].strip().casefold(), glob.casefold())
        for key, glob in pattern.items()
    )


def _fits(glob: str, value: str) -> bool:
    # A value may be a path, and `docs/*` does not mean `docs/../secrets`.
    return value == glob or (fnmatchcase(value, glob) and (glob == "*" or ".." not in value.split("/")))
