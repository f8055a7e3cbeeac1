"""Turns bubbles into plain text with entities, which leaves no markup for Telegram to refuse."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from hosts.contract import Bubble, Button, Card, Markdown, Span
from hosts.telegram import markdown
from hosts.telegram.markdown import CODE, LINKABLE, LIVE, Mark, Run, as_code, plain

MAX_UNITS = 4096
MAX_CAPTION_UNITS = 1024
MAX_ENTITIES = 100  # Telegram ignores further entities, which would let names ping again.
MAX_BYTES = 32_768  # This covers the text and the link targets together.
MAX_BUTTON_BYTES = 64

_NOTHING = "…"  # Telegram refuses a blank message.
_URL_OR_LIVE = re.compile(rf"(?P<url>https?://[^\s<>\"]*[^\s<>\".,;:!?)])|{LIVE.pattern}", LIVE.flags)
_WORD = re.compile(r"[^ \n]+")
_ADDRESS = re.compile(r"://|\.[^\W\d]{2}|\d\.\d+\.\d")  # Telegram recognises an address without a scheme.


@dataclass(frozen=True)
class Entity:
    mark: Mark
    offset: int  # The offset and the length count UTF-16 units.
    length: int


@dataclass(frozen=True)
class Rendered:
    text: str
    entities: tuple[Entity, ...]
    buttons: tuple[Button, ...]

    @property
    def fits(self) -> bool:
        whole = self.text + "".join(entity.mark.detail for entity in self.entities)
        return (
            _units(self.text) <= MAX_UNITS
            and len(self.entities) <= MAX_ENTITIES
            and len(whole.encode()) <= MAX_BYTES
            and all(0 < len(button.value.encode()) <= MAX_BUTTON_BYTES for button in self.buttons)
        )


def render(bubble: Bubble) -> Rendered:
    runs = _runs(bubble)
    return Rendered(plain(runs), _entities(runs), bubble.buttons if isinstance(bubble, Card) else ())


def render_draft(bubble: Markdown) -> Rendered:
    """Link previews cannot be turned off for a draft, so it has no links, and addresses are code."""
    runs = _runs(bubble)
    text = plain(runs)
    marks: list[tuple[Mark, ...]] = []
    for run in runs:
        marks += [tuple(mark for mark in run.marks if mark.kind != "text_link")] * len(run.text)
    for word in _WORD.finditer(text):
        if word[0].isalpha():  # Most words are only letters, and those are never an address.
            continue
        seen = "".join(char for char in word[0] if unicodedata.category(char)[0] not in "CMZ")
        if _ADDRESS.search(seen) or LIVE.search(word[0]):
            for at in range(*word.span()):
                if not any(mark.kind == "pre" for mark in marks[at]):
                    marks[at] = as_code(marks[at])
    rendered = Rendered(text, _entities(list(_joined(text, marks))), ())
    return rendered if rendered.fits else Rendered(text, _entities([Run(text, (Mark("pre"),))]), ())


def _runs(bubble: Bubble) -> list[Run]:
    if isinstance(bubble, Card):
        runs = _card(bubble.spans)
    else:
        source = _encodable(bubble.text)
        runs = markdown.runs(source)
        # A lone `#` or `>` may be the whole answer, but a fence is only waiting for its code.
        if _blank(plain(runs)) and not source.lstrip().startswith(("```", "~~~")):
            runs = [Run(source.strip())]
    return [Run(_NOTHING)] if _blank(plain(runs)) else list(_defused(runs))


def render_caption(text: str) -> Rendered:
    """Render a caption as plain text, cut to fit."""
    text = _encodable(text)
    if _units(text) > MAX_CAPTION_UNITS:
        text = text.encode("utf-16-le")[: 2 * MAX_CAPTION_UNITS - 2].decode("utf-16-le", "ignore") + "…"
    rendered = render(Card((Span(text),)))
    return rendered if rendered.fits else render(Card((Span(text, "code"),)))


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _encodable(text: str) -> str:
    """Replace lone surrogates, which JSON can carry but a request cannot encode."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _blank(text: str) -> bool:
    return all(char.isspace() or unicodedata.category(char) in ("Cc", "Cf") for char in text)


def _card(spans: Sequence[Span]) -> list[Run]:
    runs: list[Run] = []
    last = None
    for span in spans:
        if not span.text:
            continue
        if last and "block" in (last.style, span.style):
            ended = last.style != "block" and last.text.endswith("\n")
            begun = span.style != "block" and span.text.startswith("\n")
            runs += [] if ended or begun else [Run("\n")]
        runs.append(Run(_encodable(span.text), _marks(span)))
        last = span
    return runs


def _marks(span: Span) -> tuple[Mark, ...]:
    if span.style == "mention":
        return (Mark("text_link", f"tg://user?id={span.target.partition(':')[2]}"),)
    if span.style == "link":
        return (Mark("text_link", span.target),)
    return {"plain": (), "code": (CODE,), "block": (Mark("pre"),)}[span.style]


def _defused(runs: Sequence[Run]) -> Iterator[Run]:
    """Show pings and commands as code. Telegram reads the joined text, so `@**ana**` would ping too."""
    text = plain(runs)
    marks = [run.marks for run in runs for _ in run.text]
    for found in _URL_OR_LIVE.finditer(text):
        url = found["url"]
        if url and not LIVE.search(url):
            continue
        for at in range(*found.span()):
            kinds = {mark.kind for mark in marks[at]}
            if "pre" in kinds or "code" in kinds or (url and "text_link" in kinds):
                continue
            # Code in the middle of an address such as https://example.com/@ana would break it.
            linked = url and LINKABLE.fullmatch(url)
            marks[at] = (*as_code(marks[at])[:-1], Mark("text_link", url)) if linked else as_code(marks[at])
    return _joined(text, marks)


def _joined(text: str, marks: Sequence[tuple[Mark, ...]]) -> Iterator[Run]:
    end = 0
    for same, stretch in groupby(marks):
        start, end = end, end + len(list(stretch))
        yield Run(text[start:end], same)


def _entities(runs: Sequence[Run]) -> tuple[Entity, ...]:
    """Entities may hold one another but not cross, so a mark that ends closes all that opened inside it."""
    entities: list[Entity] = []
    opened: list[tuple[Mark, int]] = []
    at = 0
    for run in (*runs, Run("")):
        while tuple(mark for mark, _ in opened) != run.marks[: len(opened)]:
            mark, start = opened.pop()
            entities.append(Entity(mark, start, at - start))
        opened += [(mark, at) for mark in run.marks[len(opened) :]]
        at += _units(run.text)
    return tuple(sorted(entities, key=lambda entity: (entity.offset, -entity.length)))
