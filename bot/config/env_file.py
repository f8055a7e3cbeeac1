"""Splits a .env into its entries.

python-dotenv's documented calls skip a bad line and lose the original text, so this module, and no other,
uses its inner parser. `pyproject.toml` bounds the version for that reason.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass

from dotenv.parser import parse_stream


@dataclass(frozen=True)
class Entry:
    name: str | None
    value: str | None
    is_comment: bool  # Blank lines count too.
    line: int
    written: str  # This is the original text, with any blank lines before it.


def env_entries(text: str) -> Iterator[Entry]:
    for found in parse_stream(io.StringIO(text)):
        written = found.original.string
        line = found.original.line + written.removesuffix(written.lstrip()).count("\n")
        yield Entry(found.key, found.value, found.key is None and not found.error, line, written)
