"""What the finders of secrets share: their result, and the patterns that they search with.

Finders work on a copy of the text that has one ASCII byte for each character, so its offsets are the text's.
They search with RE2, which takes linear time. They use `re` only to read on from a place that RE2 found.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import re2


class Span(NamedTuple):
    start: int
    end: int
    kind: str


# A span of this kind hides nothing. It marks lines that must be read together, so a stream is not cut inside
# it. If it ends past the end of the text, the lines that are still to come may belong to it.
KEEP_TOGETHER = ""


def compile_linear(pattern: str) -> Any:
    """Compile a pattern for bytes with RE2."""
    return re2.compile(pattern.encode(), linear_options())


def linear_options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.log_errors = False
    return options


def lines_after(text: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and the text, without trailing space, of each line after the one that holds `at`."""
    start = text.find(b"\n", at) + 1
    while 0 < start < len(text):
        end = text.find(b"\n", start) + 1 or len(text)
        yield start, text[start:end].rstrip()
        start = end


def indent_of(line: bytes) -> int:
    """Return the column of a line's first word. The marks of a list item or a diff count as indentation."""
    return len(line) - len(line.lstrip(b" \t+-"))
