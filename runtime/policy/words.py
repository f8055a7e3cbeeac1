"""Splits text into bash's words, removes their quoting, and says whether bash would expand them."""

import re
from typing import NamedTuple

_QUOTING = frozenset("\\'\"")
_EXPANDING = frozenset("*?[{~")
_PIECE = re.compile(
    r"""[^ \t\n;&|()<>'"\\$`]++ | '[^']*+' | "(?>(?: [^"\\$`] | \\[^\n] | \$(?=") )*)" | \\[^\n]""",
    re.VERBOSE,
)
# This matches one word with no variable or substitution in it. Use it with re.VERBOSE.
WORD = rf"(?>(?: {_PIECE.pattern} )+)"
_WORDS = re.compile(rf"(?>(?: [ \t]*+ {WORD} )*) [ \t]*+", re.VERBOSE)
_QUOTED = "\0"
_SEQUENCE = re.compile(r"\{[^{}.]++\.\.")  # It starts with a number or a letter, so `{.items..name}` is none.

# Each of these private characters marks text that is not known until the line runs.
ANY_TEXT = "\ue000"  # It stays within its word.
NAME = "\ue001"  # It is the name of a Kubernetes object, or a container's id.
PATHS = "\ue002"  # It is a wildcard or `~`, so its word may become several paths. None starts with a dash.
ANY_WORDS = "\ue003"
MARKS = frozenset((ANY_TEXT, NAME, PATHS, ANY_WORDS))

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(\[.*\])?\+?=", re.DOTALL)


class Word(NamedTuple):
    text: str  # The quoting has been removed.
    bare: str  # This is `text` with NUL in place of each quoted character.

    @property
    def glob(self) -> bool:
        return "*" in self.bare or "?" in self.bare or "]" in self.bare.partition("[")[2][1:]

    @property
    def braces(self) -> bool:
        inside = self.bare.partition("{")[2].rpartition("}")[0]
        # After `..`, even a quoted comma makes bash remove the braces.
        return "," in inside or (".." in inside and ("," in self.text or bool(_SEQUENCE.search(self.bare))))

    @property
    def tilde(self) -> bool:
        return self.bare.startswith("~") or "=~" in self.bare or ":~" in self.bare

    @property
    def literal(self) -> bool:
        return _EXPANDING.isdisjoint(self.bare) or not (self.glob or self.braces or self.tilde)


def quoted(text: str) -> Word:
    return Word(text, _QUOTED * len(text))


def unquote(source: str) -> Word:
    """`source` matches WORD."""
    if _QUOTING.isdisjoint(source):
        return Word(source, source)
    text, bare = [], []
    for piece in _PIECE.findall(source):
        if piece[0] == "\\":
            value = piece[1]
        elif piece[0] == "'":
            value = piece[1:-1]
        elif piece[0] == '"':
            value = re.sub(r'\\([\\"$`])', r"\1", piece[1:-1])
        else:
            value = piece
        text.append(value)
        bare.append(piece if value == piece else _QUOTED * len(value))
    return Word("".join(text), "".join(bare))


def split(source: str) -> tuple[Word, ...] | None:
    """Return None if there is anything but words, such as an operator, a variable or an open quote."""
    if not _WORDS.fullmatch(source):
        return None
    return tuple(unquote(word) for word in re.findall(WORD, source, re.VERBOSE))
