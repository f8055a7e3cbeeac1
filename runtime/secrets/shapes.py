"""Finds everything in a text that is shaped like a credential."""

import re
from collections.abc import Iterator
from functools import lru_cache

from runtime.secrets import assignments, blocks, neighbours, tokens
from runtime.secrets.spans import KEEP_TOGETHER, Span, compile_linear

_SHORT = 2000  # This is in bytes.
_COLOUR = re.compile(rb"\x1b\[[\d;]{0,30}m")
_LINE_WITH_ESCAPES = compile_linear(r"[^\n]*\\[nt][^\n]*")
# The secret access key may be printed on the line after its id.
_OPEN_AWS_PAIR = compile_linear(r"(?:AKIA|ASIA)[A-Z0-9]{16}\s+(?:[A-Za-z0-9+/]{40}\s+)?\z")


def find(text: str, *, is_json: bool = False) -> Iterator[Span]:
    """Yield spans in no order. They may overlap. With `is_json`, each string is also read as a text."""
    # A line also starts after a byte order mark, and after NUL, as in an archive or the output of `env -0`.
    view = text.replace("\ufeff", "\n").replace("\0", "\n").encode("ascii", "replace")
    if b"\x1b" in view:
        view = _COLOUR.sub(lambda found: b" " * len(found[0]), view)
    yield from _find_in_short(view) if len(view) <= _SHORT else _find(view)
    if found := _OPEN_AWS_PAIR.search(view, max(0, len(view) - 100)):
        yield Span(found.start(), len(view) + 1, KEEP_TOGETHER)
    if is_json:
        yield from _in_strings(view, 0)
    elif b"\\" in view:
        for found in _LINE_WITH_ESCAPES.finditer(view):
            yield from _in_strings(found[0], found.start())


@lru_cache(maxsize=128)
def _find_in_short(view: bytes) -> tuple[Span, ...]:
    """Each turn masks the same instructions and field names, and its own answer several times."""
    return tuple(_find(view))


def _find(view: bytes) -> Iterator[Span]:
    yield from tokens.find(view)
    yield from blocks.find(view)
    yield from assignments.find(view)
    yield from neighbours.find(view)


def _in_strings(line: bytes, offset: int) -> Iterator[Span]:
    """Search the strings of a line of JSON as if their escapes were undone. Every offset stays the same."""
    view = line.replace(b"\\\\", b"\1\1").replace(b'\\"', b"\2\2").replace(b'"', b"\n")
    for escape, plain in ((b"\\n", b"\r\n"), (b"\\r", b"\r\r"), (b"\\t", b"  "), (b"\1\1", b"\\\\")):
        view = view.replace(escape, plain)
    for start, end, kind in _find(view.replace(b"\2\2", b'\\"')):
        if kind != KEEP_TOGETHER:
            yield Span(offset + start, offset + end, kind)
