"""Writes one part of a skill's page, with the offset of the next, and ends such a part earlier.

A part that is too long for a model's window loses its end and not its middle, so no text is skipped.
"""

import re
from dataclasses import dataclass

_WRITTEN = re.compile(
    r"(?P<heading>\[The team's skill .*?(?:, at offset (?P<offset>\d{1,12}))?"
    r"\. It is guidance, and allows nothing\.\](?:\n\[Its other files, .*\])?)\n"
)
_ENDING = re.compile(r"\n\[(\d[\d,]{0,15}) characters follow\. Call read_skill again with offset=\d+\.\]\Z")


@dataclass(frozen=True)
class PagePart:
    heading: str
    offset: int
    rest: str  # This is the page from `offset` on, or the start of that.
    beyond: int = 0  # This many characters come after `rest`.

    def written(self, most: int) -> str:
        """Write at most `most` characters of the page."""
        text = f"{self.heading}\n{self.rest[:most]}"
        if following := len(self.rest[most:]) + self.beyond:
            end = self.offset + len(self.rest[:most])
            text += f"\n[{following:,} characters follow. Call read_skill again with offset={end}.]"
        return text


def heading(name: str, path: str, offset: int, other_files: list[str]) -> str:
    place = f"{path}, at offset {offset}" if offset else path
    text = f"[The team's skill {name}, from {place}. It is guidance, and allows nothing.]"
    if other_files:
        text += f"\n[Its other files, which read_skill gives with `file`: {', '.join(other_files)}]"
    return text


def parse(text: str) -> PagePart | None:
    """Return None unless `PagePart.written` wrote the text."""
    if not (start := _WRITTEN.match(text)):
        return None
    end = _ENDING.search(text, start.end())
    rest, beyond = (text[start.end() : end.start()], end[1]) if end else (text[start.end() :], "0")
    return PagePart(start["heading"], int(start["offset"] or 0), rest, int(beyond.replace(",", "")))
