"""Markdown to runs of marked text, in the few styles that Telegram has. No I/O.

CommonMark drops some of what it is given: HTML, link definitions, a row's surplus cells, and the
characters in `__init__` or `/var/*/log/*/x` that it takes for emphasis. Here they all stay text.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import takewhile, zip_longest
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from hosts.formatting.quick_links import with_quick_links


class Mark(NamedTuple):
    kind: str  # This is Telegram's entity type.
    detail: str = ""  # This is a link's URL or a block's language.


class Run(NamedTuple):
    text: str
    marks: tuple[Mark, ...] = ()  # The outermost mark comes first.


BOLD, CODE, QUOTE = Mark("bold"), Mark("code"), Mark("blockquote")
_STYLES = {"strong": BOLD, "em": Mark("italic"), "s": Mark("strikethrough")}

# Telegram refuses a whole message for one link that it cannot parse, such as http://localhost.
LINKABLE = re.compile(r"https?://[a-z0-9-]+(\.[a-z0-9-]+)+(:[1-9]\d{0,3})?([/?#]\S*)?", re.I | re.A)
# Telegram makes these active even in plain text: a name pings, and a command or a tg:// link acts at one tap.
# It deletes a few invisible characters before it looks for them.
_DELETED = r"[\r\u2028-\u202e\u030a\u0333\u033f]*"
LIVE = re.compile(
    rf"(?<!\w)@{_DELETED}\w+|(?<![\w/<>])/{_DELETED}\w+(?![\w/<>])(@\w+)?|tg://\S*", re.I | re.A
)
_REST_OF_URL = re.compile(r"://(?:(?!\*\*)[^\s<>`\[\]\\])*(?<![*_~.,;:!?)])")
_MAX_NESTING = 40
_GRID_WIDTH = 48  # A wider code block wraps on a phone, which scrambles the columns.


def runs(source: str) -> list[Run]:
    tokens = _parser().parse(source)
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        # The parser drops anything that is nested deeper.
        return [Run(source)]
    return _join(_blocks(iter(tokens), 0), "\n\n")


def as_code(marks: tuple[Mark, ...]) -> tuple[Mark, ...]:
    """Return the marks for showing a run as code. Telegram allows code only inside a quote."""
    return (QUOTE, CODE) if QUOTE in marks else (CODE,)


def plain(line: Sequence[Run]) -> str:
    return "".join(run.text for run in line)


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": _MAX_NESTING})
    # Autolinks would take the brackets off <host:port>. Underlined headings flicker as a list streams in.
    parser.enable(["table", "strikethrough"]).disable(["autolink", "reference", "lheading"])
    parser.block.ruler.at("table", _whole_table, {"alt": ["paragraph"]})
    parser.inline.ruler.after("text", "url", _bare_url)
    return with_quick_links(parser)


def _bare_url(state: StateInline, silent: bool) -> bool:
    """Read the rest of a URL as plain text, so that nothing in it is taken for markup."""
    found = _REST_OF_URL.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def _whole_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a table as usual, but keep surplus cells in a row's last cell, as when it holds `ps | grep`."""
    first = len(state.tokens)
    matched = table(state, start, end, silent)
    tokens = iter(state.tokens[first:])
    for token in tokens:
        if token.type == "tr_open" and token.map:
            cells = [inner for inner in _inside(token, tokens) if inner.type == "inline"]
            row = state.getLines(token.map[0], token.map[0] + 1, state.blkIndent, False)
            written = re.split(r"(?<!\\)\|", row.strip().removeprefix("|"))
            surplus = "|".join(written[len(cells) - 1 :]).replace("\\|", "|")
            cells[-1].content = surplus.removesuffix("|").strip()
    return matched


def _inside(opening: Token, tokens: Iterator[Token]) -> Iterator[Token]:
    """Consume tokens up to and including the one that closes `opening`."""
    return takewhile(lambda token: token.level > opening.level, tokens)


def _join(parts: Sequence[Sequence[Run]], between: str) -> list[Run]:
    return [run for part in parts for run in (Run(between), *part)][1:]


def _within(mark: Mark, line: Sequence[Run]) -> list[Run]:
    """Add a mark to each run that can take it. Quotes do not nest, and a style cannot hold code."""
    return [
        run
        if mark in run.marks or (CODE in run.marks and mark != QUOTE)
        else Run(run.text, (mark, *run.marks))
        for run in line
    ]


def _blocks(tokens: Iterator[Token], depth: int) -> list[list[Run]]:
    blocks = []
    for token in tokens:
        inner = _inside(token, tokens)
        match token.type:
            case "inline":
                blocks.append(_inline(token))
            case "heading_open":
                blocks.append(_within(BOLD, _join(_blocks(inner, depth), "")))
            case "blockquote_open":
                blocks.append(_within(QUOTE, _join(_blocks(inner, depth), "\n\n")))
            case "bullet_list_open" | "ordered_list_open":
                blocks.append(_join(_blocks(inner, depth + 1), "\n"))
            case "list_item_open":
                bullet = token.info + token.markup if token.info else "•"
                blocks.append(_item("    " * (depth - 1) + bullet, _join(_blocks(inner, depth), "\n")))
            case "fence" | "code_block":
                blocks.append(_code(token))
            case "table_open":
                blocks.append(_table(inner))
            case "hr":
                blocks.append([Run("———")])
    return [block for block in blocks if plain(block)]


def _item(bullet: str, body: list[Run]) -> list[Run]:
    own_lines = body and any(mark.kind in ("pre", "blockquote") for mark in body[0].marks)
    return [Run(bullet + ("\n" if own_lines else " ")), *body]


def _code(token: Token) -> list[Run]:
    info, code = token.info.strip(), token.content.removesuffix("\n")
    language = found[0] if (found := re.match(r"[\w+#.-]{1,32}(?!\S)", info, re.A)) else ""
    block = [Run(code, (Mark("pre", language),))] if code.strip() else []
    return block if info == language else [Run(info + "\n"), *block]


def _table(tokens: Iterator[Token]) -> list[Run]:
    """Write one line for each row, aligned in a code block if the table is narrow and has no links."""
    rows = [
        [_inline(cell) for cell in _inside(token, tokens) if cell.type == "inline"]
        for token in tokens
        if token.type == "tr_open"
    ]
    texts = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip_longest(*texts, fillvalue="")]
    grid = "\n".join(
        " | ".join(
            text + " " * (width - _width(text)) for text, width in zip(row, widths, strict=False)
        ).rstrip()
        for row in texts
    )
    marks = {mark.kind for row in rows for cell in row for run in cell for mark in run.marks}
    if sum(widths) + 3 * (len(widths) - 1) <= _GRID_WIDTH and "text_link" not in marks and "://" not in grid:
        return [Run(grid, (Mark("pre"),))]
    header, *body = (_join(row, " | ") for row in rows)
    return _join([_within(BOLD, header), *body], "\n")


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _inline(parent: Token) -> list[Run]:
    line: list[Run] = []
    opened: list[tuple[Token, int]] = []
    # Thousands of nested `*` are valid Markdown, so this keeps a stack and does not recurse.
    for token in parent.children or ():
        if token.nesting == 1:
            opened.append((token, len(line)))
        elif token.nesting == -1:
            opening, start = opened.pop()
            body = line[start:]
            if opening.type == "link_open":
                line[start:] = _link(opening, body)
            elif _is_literal(opening.markup, line[start - 1].text if start else "", plain(body)):
                line[start:] = [Run(opening.markup), *body, Run(opening.markup)]
            else:
                line[start:] = _within(_STYLES[opening.tag], body)
        elif token.type == "image":
            line += _link(token, [Run(token.content)])
        elif token.type in ("softbreak", "hardbreak"):
            line.append(Run("\n"))
        elif token.content:
            line.append(Run(token.content, (CODE,) if token.type == "code_inline" else ()))
    return line


def _is_literal(markup: str, before: str, body: str) -> bool:
    """Whether the marker is more likely part of a name, a multiplication or a glob than emphasis."""
    if markup == "__":
        return body.isidentifier()
    return len(markup) == 1 and bool(re.match(r"[A-Za-z0-9/.=]", before[-1:]))


def _link(token: Token, label: list[Run]) -> list[Run]:
    url, text = str(token.attrs.get("href") or token.attrs.get("src", "")), plain(label)
    title = [Run(f" ({token.attrs['title']})")] if token.attrs.get("title") else []
    nested = any(mark.kind == "text_link" for run in label for mark in run.marks)
    if LINKABLE.fullmatch(url) and text.strip() and not nested and not LIVE.search(text):
        link = Mark("text_link", url)
        return [Run(run.text, (link, *(m for m in run.marks if m != CODE))) for run in label] + title
    shown = _parser().normalizeLinkText(url)
    if not url or text in (url, shown):
        return label + title
    return [*label, Run(f" ({url})" if text.strip() else url), *title]
