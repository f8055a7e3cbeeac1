"""Keeps text from making an editor fetch anything: a zero-width space breaks each image and tag."""

import re
from itertools import pairwise

from markdown_it import MarkdownIt

_BREAK = "\u200b"
# Inline code is included, because later text may show that it was not code. `Vec<u8>` is left alone, because
# it cannot fetch anything.
_LIVE = re.compile(
    r"(?<=!)(?=\[)|(?<=<)(?:(?<![\w`]<)(?=[a-z/])|(?=[!?]|style|script|[a-z][\w-]*[\s/]))", re.IGNORECASE
)
_UNDECIDED = re.compile(r"(?:<[\w-]*|(?:```|~~~)[^\r\n]*)\Z")
_OUTLINE = MarkdownIt("commonmark", {"html": False}).disable("inline")


def stable_prefix(text: str) -> str:
    """Return unfinished text without an ending that may still become a tag or open a code fence."""
    last_line = max(text.rfind("\n"), text.rfind("\r")) + 1
    return text[:last_line] + _UNDECIDED.sub("", text[last_line:])


def without_fetches(text: str) -> str:
    return _LIVE.sub(_BREAK, text)


def safe_continuation(sent: str, more: str) -> str:
    """Return `more`, made safe to follow `sent` in one message. Fenced code stays as it is."""
    text = sent + more
    live = [found.start() for found in _LIVE.finditer(text, len(sent))]
    if not (live or "|" in more):
        return more
    starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", text)), len(text)]
    for token in _OUTLINE.parse(text):
        if token.type == "fence" and token.map:
            head, body, end = starts[token.map[0]], starts[token.map[0] + 1], starts[token.map[1]]
            live = [at for at in live if not body <= at < end]
            # Some parsers read a fence's opening line as a table row if it has a `|` in it.
            text = text[:head] + text[head:body].replace("|", "¦") + text[body:]
    return _BREAK.join(text[start:end] for start, end in pairwise([len(sent), *live, len(text)]))


def closing_fence(text: str) -> str:
    """Return the fence, if any, that must follow so that the next message is outside a code block."""
    last = _OUTLINE.parse(f"{text}\n\nnext")[-1]
    return f"\n{last.markup}" if last.type == "fence" else ""
