"""Splits text into bubbles that each fit a host and render on their own. No I/O."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, islice

import regex

from hosts.contract import Bubble, Card, Markdown
from hosts.formatting.markdown_cuts import Lead, Page

Fits = Callable[[Bubble], bool]

# The sizes tried are fixed, so a cut does not depend on how much text has come in after it.
_SIZES = (2048, 4096, 8192, 16384, 32768)
_LOOKAHEAD = 512
_SHORT_SPAN = 1000
# At most this many cuts of each kind are checked, because a line of pure markup has no safe one.
_LOOKS = 200
_TRIES = 3  # This many cuts of each kind are tried, because a shorter text sometimes renders longer.

_LINE = re.compile(r"\n")
_SENTENCE = re.compile(r"[.!?…][\"'”’)\]*_`]*[ \t]+|[。！？]+[」』）”*_]*")
_WORD = re.compile(r"[ \t]+|[，、；]")


def extent(text: str) -> int:
    return len(_with_plain_ends(text).rstrip())


def _with_plain_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Splitter:
    """Splits a text as it grows. Raises ValueError if `fits` refuses even one character."""

    def __init__(self, fits: Fits) -> None:
        self._fits = lru_cache(maxsize=64)(fits)
        self._stops: dict[int, int] = {}
        self._start_again()

    def _start_again(self) -> None:
        self._final: list[Markdown] = []
        self._seen = ""  # The cuts of the final bubbles depend only on this text.
        self._lead, self._at = Lead(), 0

    def update(self, text: str, stops: Sequence[int] = ()) -> list[Markdown]:
        """Return the bubbles of the whole text so far.

        A bubble that has a stop, which is an `extent` of the text, ends there at the latest.
        """
        return self.start_of(text, stops, None)[0]

    def start_of(self, text: str, stops: Sequence[int], most: int | None) -> tuple[list[Markdown], str]:
        """Return at most so many of the bubbles of `update`, and the text after them, which is not parsed."""
        text, stopped = _with_plain_ends(text), {n: stop for n, stop in enumerate(stops) if stop}
        if not text.startswith(self._seen) or stopped != self._stops or (most and len(self._final) > most):
            self._stops = stopped
            self._start_again()
        bubbles, lead, at, seen = list(self._final), self._lead, self._at, len(self._seen)
        while at < len(text) and len(bubbles) != most:
            if at < (stop := stopped.get(len(bubbles), 0)) <= len(text):
                bubble, lead, at, horizon = self._cut_short(text[:stop], lead, at)
            else:
                bubble, lead, at, horizon = self._next(text, lead, at)
            bubbles += [Markdown(bubble)] if bubble else []
            seen = max(seen, horizon)
            if seen < len(text):
                self._final, self._lead, self._at, self._seen = list(bubbles), lead, at, text[: seen + 1]
        return bubbles, ("" if lead.dummy else lead.text) + text[at:] if text[at:].strip() else ""

    def _cut_short(self, text: str, lead: Lead, at: int) -> tuple[str, Lead, int, int]:
        """Do what `_next` does, for a text that will continue, perhaps in the middle of a word."""
        if (full := self._next(text, lead, at))[2] < len(text):
            return *full[:3], len(text)
        page = Page(lead, text[at:])

        def fits(cut: int) -> bool:
            return bool(bubble := page.before(cut)) and self._fits(Markdown(bubble))

        cut = _first_fitting(_markdown_cuts(page, len(page.text)), fits, page.start, len(page.text))
        lead, resume = page.after(cut)
        return page.before(cut), lead, at + resume - page.start, len(text)

    def _next(self, text: str, lead: Lead, at: int) -> tuple[str, Lead, int, int]:
        """Return one bubble, the lead and start of the next, and how far into the text we looked."""

        def fits(cut: int) -> bool:
            bubble = page.before(min(cut, len(page.text)), last=cut >= len(page.text))
            return not bubble or self._fits(Markdown(bubble))

        good = 0
        for size in _SIZES:
            horizon = at + size + _LOOKAHEAD
            page = Page(lead, text[at:horizon])
            if not fits(page.start + size):
                break
            if at + size >= len(text):
                return page.before(len(page.text), last=True), Lead(), len(text), horizon
            good = size
        most = _furthest(page.start + good, page.start + size, lambda cut: cut < len(page.text) and fits(cut))
        if lead.text and (most - page.start) * 8 < page.start:
            # A header that fills the bubble cannot be repeated.
            bubble, lead, at, further = self._next(text, Lead(), at)
            return bubble, lead, at, max(horizon, further)
        cut = _first_fitting(_markdown_cuts(page, most), fits, page.start, most)
        lead, resume = page.after(cut)
        return page.before(cut), lead, at + resume - page.start, horizon


def _markdown_cuts(page: Page, most: int) -> Iterator[Iterable[int]]:
    """Yield the kinds of cut from best to worst. Within a kind, the latest cut comes first."""
    room = most - page.start
    inside = bytearray(len(page.text) + 1)
    for start, end in page.wholes():
        if end - start <= room:  # A longer stretch must be cut anyway.
            inside[start + 1 : end] = b"\1" * (end - start - 1)
    characters = _characters(page.text, page.start, most)
    whole = set(characters)

    def late(cuts: list[int]) -> Iterator[int]:
        return (cut for cut in reversed(cuts) if cut > most - room // 2 and cut in whole)

    def sound(cuts: Iterable[int]) -> Iterator[int]:
        return filter(page.is_sound, islice(cuts, _LOOKS))

    breaks = [_ends(pattern, page.text, page.start, most) for pattern in (_LINE, _SENTENCE, _WORD)]
    for cuts in (*page.blocks(), *breaks):
        yield sound(cut for cut in late(cuts) if not inside[cut])
    yield sound(cut for cut in reversed(characters) if not inside[cut])
    yield sound(late(breaks[-1]))
    yield sound(reversed(characters))
    yield reversed(characters)


def split_card(card: Card, fits: Fits) -> list[Card]:
    """Split a card into cards that fit. Raises ValueError if `fits` refuses even one character.

    A short last span and the buttons do not move the earlier cuts. They decide only whether that span shares
    the last card or gets its own.
    """
    text = "".join(span.text for span in card.spans)
    if not text or (len(text) <= _SIZES[-1] and fits(card)):
        return [card]
    edges = [0, *accumulate(len(span.text) for span in card.spans)]

    def piece(start: int, end: int) -> Card:
        spans = (
            replace(span, text=span.text[max(start - edge, 0) : max(end - edge, 0)])
            for span, edge in zip(card.spans, edges, strict=False)
        )
        return Card(tuple(span for span in spans if span.text), card.buttons if end == len(text) else ())

    def fitting(start: int, end: int) -> bool:
        return end - start <= _SIZES[-1] and fits(piece(start, end))

    last = card.spans[-1]
    short = last.style == "plain" and last.text.strip() and len(last.text) <= _SHORT_SPAN
    body = edges[-2] if short and fitting(edges[-2], len(text)) else len(text)
    blocks = [edge for n, span in enumerate(card.spans) if span.style == "block" for edge in edges[n : n + 2]]
    cards, at = [], 0
    while not fitting(at, len(text)):
        start = at
        at = body if fitting(at, body) else _card_cut(text[:body], at, blocks, edges, fitting)
        cards.append(piece(start, at))
    return [*cards, piece(at, len(text))]


def _card_cut(
    text: str, at: int, blocks: list[int], edges: list[int], fitting: Callable[[int, int], bool]
) -> int:
    # Where it can be done, something visible is left for the next card.
    visible = len(text.rstrip())
    end = visible if visible > at + 1 else len(text)

    def fits(cut: int) -> bool:
        return cut < end and fitting(at, cut)

    size = next((size for size in _SIZES if not fits(at + size)), _SIZES[-1])
    most = _furthest(at, at + size, fits)
    room, characters = most - at, _characters(text, at, most)
    whole = set(characters)
    lines = sorted({*_ends(_LINE, text, at, most), *blocks} & whole, reverse=True)
    # An early line end is worth a small card only if the next line then stays whole.
    kinds = [
        [
            cut
            for cut in lines[:1]
            if text[at:cut].strip() and "\n" in f"{text[cut : cut + room + 1]}\n"[: room + 1]
        ]
    ]
    for cuts in (lines, edges, _ends(_WORD, text, at, most)):
        kinds.append(sorted((cut for cut in cuts if cut > most - room // 2 and cut in whole), reverse=True))
    return _first_fitting([*kinds, reversed(characters)], fits, at, most)


def _furthest(good: int, bad: int, fits: Callable[[int], bool]) -> int:
    """Find the furthest cut that fits. Unlike `bisect`, return only `good` or a cut that was tested."""
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if fits(middle) else (good, middle)
    return good


def _first_fitting(kinds: Iterable[Iterable[int]], fits: Callable[[int], bool], start: int, most: int) -> int:
    if most == start:
        raise ValueError("not even one character fits in a bubble")
    return next((cut for cuts in kinds for cut in islice(cuts, _TRIES) if fits(cut)), most)


def _ends(pattern: re.Pattern[str], text: str, start: int, most: int) -> list[int]:
    return [found.end() for found in pattern.finditer(text, start, most + 1) if found.end() <= most]


def _characters(text: str, start: int, most: int) -> list[int]:
    """Return where each visible character ends. A flag or an accented letter counts as one."""
    ends = (start + found.end() for found in regex.finditer(r"\X", text[start : most + 1]))
    return [end for end in ends if end <= most]
