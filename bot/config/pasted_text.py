"""Finds what a copy from a web page or a word processor leaves in a pattern, which then never matches."""

import re
import unicodedata

_IN_STRAIGHT_QUOTES = re.compile(r"""'[^']*'|"[^"]*\"""")
_PUNCTUATION = "‐‑‒–—―−－“”„‘’…＊"


def pasted_fault(tool: str, match: str) -> str:
    """Say what is wrong with the pattern, or return "" if nothing is."""
    is_path = tool.endswith("_file")  # A file's name may well hold a dash or an apostrophe.
    for char in match if is_path else _IN_STRAIGHT_QUOTES.sub("", match):
        if (not char.isascii() and not char.isprintable()) or (char in _PUNCTUATION and not is_path):
            name = f"U+{ord(char):04X} {unicodedata.name(char, '').lower()}".rstrip()
            meant = "write * in its place" if is_path else "put it inside straight quotes"
            return (
                f"it holds {name}, so it would miss the calls that it seems to match; "
                f"retype it or, to mean that very character, {meant}"
            )
    return ""
