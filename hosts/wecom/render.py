"""Bubbles as WeCom's Markdown. No I/O."""

import re
from itertools import groupby

from markdown_it import MarkdownIt

from hosts.contract import Bubble, Markdown, Span

MOST_BYTES = 20_480

# WeCom's dialect is not specified. A zero-width space breaks a token in any.
_BREAK = "\u200b"
# This matches pings, images, and tags that hide or fetch. They are broken in code too, because WeCom may
# disagree about what is code.
_LIVE = re.compile(
    r"(?:<|&lt;)(?=\\?@|/?(?:think|img)\b)|!(?=\[(?:[^\]\n]{0,200}\]\(|[^\]\n]{201}))", re.IGNORECASE
)
_PROSE = re.compile(
    r"(?P<keep>\\.|(?<!`)(?P<ticks>`+)(?!`)[^\n]+?(?<!`)(?P=ticks)(?!`)|<https?://[^\s<>]+>)"
    r"|<(?=[A-Za-z/!?])"
)
# These are broken even in inline code, because an earlier backtick or a table's `|` can end the code early.
_FETCHES = re.compile(r"!(?=\[)|<(?=[a-z][\w-]*(?:[\s/]|$)|style|script)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*\[\]<~|$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_OPENS_BLOCK = re.compile(r"^(?=[ \t#>+=-]|\d+[.)](?:\s|$))", re.MULTILINE)
_OUTLINE = MarkdownIt("js-default").disable("inline")


def render(bubble: Bubble) -> str:
    text = _defused(bubble.text) if isinstance(bubble, Markdown) else _card(bubble.spans)
    return _LIVE.sub(rf"\g<0>{_BREAK}", text).encode(errors="replace").decode()


def fits(bubble: Bubble) -> bool:
    return 0 < len(render(bubble).encode()) <= MOST_BYTES


def _defused(text: str) -> str:
    """Outside code, keep tags as text and turn images into links."""
    blocks = (token for token in _OUTLINE.parse(text) if token.type in ("fence", "code_block"))
    code = {n for token in blocks for n in range(*token.map or [0])}
    return "\n".join(
        line if n in code else _prose(line) for n, line in enumerate(re.split(r"\r\n?|\n", text))
    )


def _prose(line: str) -> str:
    line = _FETCHES.sub(rf"\g<0>{_BREAK}", line)
    return _PROSE.sub(lambda found: found["keep"] or found[0] + _BREAK, line)


def _card(spans: tuple[Span, ...]) -> str:
    parts = []
    for is_block, run in groupby((span for span in spans if span.text), lambda span: span.style == "block"):
        if is_block:
            parts += [f"{_ticks(span.text, 3)}\n{span.text}\n{_ticks(span.text, 3)}" for span in run]
        elif lines := "".join(map(_inline, run)).strip("\n"):
            parts.append(_OPENS_BLOCK.sub(_BREAK, lines).replace("\n", "  \n"))
    return "\n".join(parts)


def _inline(span: Span) -> str:
    if span.style == "link":
        return f"[{span.text}]({span.target})"
    if span.style != "code" or "\n" in span.text:
        return _MARKUP.sub(r"\\\g<0>", span.text)
    ticks = _ticks(span.text, 1)
    pad = " " if span.text.strip(" ") and span.text != span.text.strip("` ") else ""
    # Three backticks at the start of a line might open a block.
    return f"{_BREAK * (len(ticks) > 2)}{ticks}{pad}{span.text}{pad}{ticks}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
