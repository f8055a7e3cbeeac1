"""Splits text into the words that a search compares, so that every database finds the same things.

The history index stores these words. A change to how they are made needs a migration that rebuilds it.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

# This joins two words that touch, as in `deploy/api`. Neither database takes it for a separator.
JOINER = "·"
_LONGEST_WORD = 64
# These scripts have no spaces between words, so each character counts as a word: Thai and Lao, Myanmar,
# Khmer, kana, Han and Hangul.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # Python does not count these scripts' vowel signs as letters.
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[{_INDIC}])+")
_NAME = re.compile(rf"[^\W_][\w{_UNSPACED}{_INDIC}./:@-]*")
# These are accents, the optional vowels of Hebrew and Arabic, and invisible characters.
_ACCENTS = re.compile("[\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u00ad\u200b-\u200f\u2060\ufeff]")
_CAMEL_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ENGLISH_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ed|es|s|e)\Z")
_DOUBLED_END = re.compile(r"(?<=[a-z]{2}([a-z]))\1\Z")
_FILLER = re.compile(
    r"(?i)[a-z]|an|and|are|at|be|did|do|does|for|from|how|in|is|it|not|of|on|or|so|that|the|this|to|was|we"
    r"|what|when|who|why|with"
)


@dataclass(frozen=True)
class Term:
    """One word or name of a query. A text has it if it has all the words of any one spelling."""

    typed: str
    spellings: tuple[tuple[str, ...], ...]

    def is_in(self, words: set[str]) -> bool:
        return any(words.issuperset(spelling) for spelling in self.spellings)

    def pieces(self) -> list["Term"]:
        """Split `deploy/api` into its words, and text without spaces into pairs of characters."""
        words = _WORD.findall(self.typed)
        pairs = [left + right for left, right in pairwise(words) if len(left + right) == 2]
        return terms_of(" ".join([word for word in words if len(word) > 1] + pairs))


def words_of(text: str) -> set[str]:
    """Return each word, each part of a name such as `KubePodCrashLooping`, and each pair that touches."""
    found: set[str] = set()
    for name in set(_NAME.findall(_without_accents(text))):
        words = _WORD.findall(name)
        stems = list(map(_stem, words))
        found.update(stems, _pairs(stems))
        if not name.islower():
            found.update(*map(_camel_parts, words))
    return found


def terms_of(query: str) -> list[Term]:
    """Read a query. Nothing in it is an operator."""
    terms = []
    for name in dict.fromkeys(_NAME.findall(_without_accents(query))):
        first, *more = words = _WORD.findall(name)
        spellings = [tuple(_pairs(map(_stem, words)))] if more else [(_stem(first),), _camel_parts(first)]
        terms.append(Term(name, tuple(filter(None, spellings))))
    return terms


def loosened(terms: list[Term]) -> list[Term]:
    """Return what is worth finding alone: the terms and their pieces, less the commonest English words."""
    pieces = [piece for term in terms for piece in term.pieces()]
    return [term for term in dict.fromkeys([*terms, *pieces]) if not _FILLER.fullmatch(term.typed)]


def _without_accents(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


def _stem(word: str) -> str:
    return _short_stem(word[:_LONGEST_WORD])


@lru_cache(maxsize=4096)
def _short_stem(word: str) -> str:
    """Make "stop", "Stopped" and "stops" the same word."""
    return _DOUBLED_END.sub("", _ENGLISH_ENDING.sub("", word.casefold()))


def _pairs(stems: Iterable[str]) -> Iterator[str]:
    return map(JOINER.join, pairwise(stems))


def _camel_parts(word: str) -> tuple[str, ...]:
    if word.islower() or not (word.isascii() and word.isalpha()):
        return ()
    parts = _CAMEL_PART.findall(word)
    return tuple(map(_stem, parts)) if len(parts) > 1 else ()
