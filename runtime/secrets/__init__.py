"""Keeps credentials out of the chat, the logs, the records and the model.

The bot's own secrets are known by value, and become `[secret]`. Any other is found by its shape, and becomes
`[secret:KIND:ID]`. Masking text that is already masked changes nothing.
"""

import copy
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import re2

from runtime.secrets import in_calls, shapes
from runtime.secrets.own import MASK, OwnSecrets
from runtime.secrets.placeholders import PLACEHOLDER, Key
from runtime.secrets.spans import KEEP_TOGETHER, Span
from runtime.util.large_work import outside_transaction

__all__ = [
    "MASK",
    "MOST_HELD",
    "PLACEHOLDER",
    "Hidden",
    "MissingSecret",
    "SecretRef",
    "Secrets",
    "is_long",
    "replaced",
    "without_links",
]

# This says where a mask stands, and names the secret behind it or holds that secret encrypted.
SecretRef = tuple[int, str]
Finder = Callable[[str], Iterable[Span]]

MOST_HELD = 4 << 20  # A stream waits for at most this many characters of one line or block.
_OVERLAP = 64 << 10
_ENCRYPTED = "encrypted:"
_ANY_MASK = re.compile(rf"{re.escape(MASK)}|{PLACEHOLDER.pattern}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LAST_WORD = re.compile(r"(?<![!-~])[!-~]++\Z")
_HARMLESS_START = re.compile(
    r"[A-Z]?[a-z]{4}[a-z0-9]{1,8}\Z"  # This is a short name, such as "node12".
    r"""|[*_`"'(]*+[A-Z]?[a-z]*+(?:[*_`"'),.:;!?]++\Z)?"""
)


class MissingSecret(Exception):
    """Stored text refers to a secret that is no longer in the config."""


class Hidden(NamedTuple):
    """A secret in a text, and the mask that is shown in its place."""

    start: int
    end: int
    mask: str


class Secrets:
    def __init__(self, named: Mapping[str, str]) -> None:
        self.own = OwnSecrets(named)
        self.key = Key(os.urandom(32))  # A new database keeps this, and any other replaces it at start-up.
        self._patterns: list[Any] = []
        self._allowed: list[Any] = []
        self._more: tuple[Finder, ...] = ()

    def configure(self, patterns: Iterable[str], allow: Iterable[str]) -> None:
        """Apply the `[redact]` table."""
        self._patterns, self._allowed = list(map(re2.compile, patterns)), list(map(re2.compile, allow))

    def rotate(self, newer: "Secrets") -> None:
        """Also mask the secrets of a reloaded config. Old values stay masked, and references to them hold."""
        self.own.rotate(newer.own)

    def learn(self, source: str, values: Iterable[str]) -> None:
        """Also mask these, which were issued while we run. Only a source's latest few are kept."""
        self.own.learn(source, values)

    def also(self, *finders: Finder) -> "Secrets":
        """Return a copy that also masks what these find."""
        wider = copy.copy(self)
        wider._more = (*self._more, *finders)
        return wider

    def mask(self, text: str) -> str:
        return replaced(text, self.find(text))

    def mask_call(self, text: str) -> str:
        """Mask a command or a diff for a prompt. Whatever could change what it does stays readable."""
        return replaced(text, self._search(text, in_call=True))

    def mask_for_digest(self, text: str) -> str:
        """Mask without IDs, so that a digest of the result is the same in every process."""
        return PLACEHOLDER.sub(MASK, self.mask(text))

    def find(self, text: str) -> list[Hidden]:
        """Return the secrets in the text, in order. None overlaps another."""
        return self._search(text)

    def mask_so_far(self, text: str) -> tuple[str, str]:
        """Split unfinished text into what is safe to show, masked, and a tail that must wait for more.

        The tail is the unfinished line, with any lines before it that the next ones may make secret.
        """
        lines = text[: text.rfind("\n", 0, self.own.safe_length(text)) + 1]
        spans, cut = self._spans(lines, whole=False), len(lines)
        own = [Span(start, end, KEEP_TOGETHER) for start, end, _ in self.own.find(text)]
        for start, end, _ in sorted([*spans, *own], reverse=True):
            if start < cut < end:
                cut = text.rfind("\n", 0, start) + 1
        if len(text) - cut > MOST_HELD:
            spans, cut = self._spans(text), len(text) - _OVERLAP
            for start, end, _ in sorted([*spans, *own]):
                if start < cut + 1000 and cut < end:  # The name before a value must stay with it.
                    cut = end
        spans = [span for span in spans if span.end <= cut and span.kind != KEEP_TOGETHER]
        return replaced(text[:cut], self._hide(text[:cut], spans)), text[cut:]

    def mask_draft(self, text: str) -> str:
        """Mask an answer that is still being written. Of its last word, only a harmless start is shown."""
        cut = self.own.safe_length(text)
        if word := _LAST_WORD.search(text, 0, cut):
            harmless = _HARMLESS_START.match(word[0])
            cut = min(cut, word.start() + max(4, harmless.end() if harmless else 0))
        found = self.find(text)
        # A secret that reaches the cut may still grow, and its ID with it.
        cut = min([cut, *(each.start for each in found if each.end > cut or each.end == len(text))])
        if found and found[-1].end == len(text) == self.own.safe_length(text) and found[-1].mask == MASK:
            cut = len(text)
        return replaced(text[:cut], [each for each in found if each.end <= cut])

    def seal(self, text: str) -> tuple[str, list[SecretRef]]:
        """Mask reversibly. The references are stored beside the text, so a typed mask yields no secret."""
        return self._sealed(text, self.find(text))

    def seal_call(self, args: str) -> tuple[str, list[SecretRef]]:
        """Like `seal`, for a call's arguments in JSON. It hides only what `mask_call` would."""
        return self._sealed(args, self._search(args, in_call=True, is_json=True))

    def unseal(self, text: str, seals: Sequence[SecretRef]) -> str:
        """Raises `MissingSecret` if a secret has left the config."""
        found = []
        for at, name in seals:
            if name.startswith(_ENCRYPTED):
                value = self.key.decrypt(name.removeprefix(_ENCRYPTED))
            else:
                value = self.own.value_of(name)
            if value is None:
                raise MissingSecret("It holds a secret that is no longer in the config.")
            found.append(Hidden(at, text.index("]", at) + 1, value))
        return replaced(text, found)

    def _sealed(self, text: str, found: Sequence[Hidden]) -> tuple[str, list[SecretRef]]:
        names = {start: name for start, _, name in self.own.find(text)}
        references, shift = [], 0
        for start, end, mask in found:
            references.append(
                (start + shift, names.get(start) or _ENCRYPTED + self.key.encrypt(text[start:end]))
            )
            shift += len(mask) - (end - start)
        return replaced(text, found), references

    def _search(self, text: str, *, in_call: bool = False, is_json: bool = False) -> list[Hidden]:
        def search() -> list[Hidden]:
            spans = self._spans(text, is_json=is_json)
            return self._hide(text, in_calls.safe_to_hide(text, spans) if in_call else spans)

        known = (self.own.version, self.key, self._patterns, self._allowed, self._more)
        return outside_transaction((text, in_call, is_json, known), search, if_large=is_long(text))

    def _spans(self, text: str, *, is_json: bool = False, whole: bool = True) -> list[Span]:
        """Find secrets by shape. Unless the text is `whole`, also mark the lines that belong together."""
        # Masks and the bot's own secrets are blanked out, so that nothing is found in them a second time.
        view = replaced(text, [Hidden(a, b, "*" * (b - a)) for a, b in self._taken(text)])
        spans = [*shapes.find(view, is_json=is_json), *(span for find in self._more for span in find(view))]
        if self._patterns or self._allowed:
            view = _SURROGATE.sub("\ufffd", view)
            for pattern in self._patterns:
                places = (found.span(found.lastindex or 0) for found in pattern.finditer(view))
                spans += [Span(start, end, "custom") for start, end in places]
        return [
            span
            for span in spans
            if (
                not whole if span.kind == KEEP_TOGETHER else not self._is_allowed(view[span.start : span.end])
            )
        ]

    def _is_allowed(self, value: str) -> bool:
        return any(pattern.search(value) for pattern in self._allowed)

    def _taken(self, text: str) -> list[tuple[int, int]]:
        masks = [Span(*found.span(), MASK) for found in _ANY_MASK.finditer(text)]
        own = [Span(start, end, MASK) for start, end, _ in self.own.find(text)]
        return [(start, end) for start, end, _ in _merged([*masks, *own])]

    def _hide(self, text: str, spans: Iterable[Span]) -> list[Hidden]:
        found = [Hidden(start, end, MASK) for start, end, _ in self.own.find(text)]
        if merged := _merged(spans):
            for start, end, kind in _without(merged, self._taken(text)):
                found.append(Hidden(start, end, self.key.placeholder(kind, text[start:end])))
        return sorted(found)


def is_long(text: str | bytes) -> bool:
    """Whether masking it may take more than a few milliseconds."""
    return len(text) > 8000


def _merged(spans: Iterable[Span]) -> list[Span]:
    """Join the spans that overlap. Of two that are equal, the first gives the kind."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
        elif span.start < span.end:
            merged.append(span)
    return merged


def _without(spans: Sequence[Span], holes: Sequence[tuple[int, int]]) -> Iterator[Span]:
    """Yield the parts of the spans that lie outside the holes. Both are sorted."""
    at = 0
    for start, end, kind in spans:
        while at < len(holes) and holes[at][0] < end:
            if start < holes[at][0]:
                yield Span(start, holes[at][0], kind)
            start = max(start, holes[at][1])
            if start > end:
                break
            at += 1
        if start < end:
            yield Span(start, end, kind)


def replaced(text: str, found: Iterable[Hidden]) -> str:
    """Put each mask in place of its secret."""
    pieces: list[str] = []
    at = 0
    for start, end, mask in found:
        pieces += (text[at:start], mask)
        at = end
    return "".join(pieces) + text[at:]


def without_links(text: str) -> str:
    """Hide the token of a sign-in link, in text that goes on to the model or stays in the records."""
    return re.sub(r"(?<=/login#)[\w-]{43}", MASK, text)
