"""Where Markdown may be cut, and what each side needs in order to render on its own.

What follows a cut starts with a *lead*, which puts the parser back where it was: a dummy line that reopens
the quotes and list items, then the code fence or table header. The dummy line is never shown, and lines in
its list items lose that indentation, so no bullet is repeated and no nested text turns into code.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise

import regex
from markdown_it import MarkdownIt
from markdown_it.token import Token

_LEAVES = ("fence", "code_block", "table_open", "paragraph_open", "heading_open", "hr")
_QUOTE = re.compile(r" *> ?")
_BULLET = re.compile(r" *(?:[-+*]|[0-9]+[.)])(?: {1,4}(?=[^ ])| ?)")
# A span that is still open where the text ends counts too, so that its closing moves no cut.
# Emphasis ends the search at the next opener like its own. Unlike `re`, `regex` lets other threads run.
_INLINE = regex.compile(
    r"\\.|&#?\w+;|<[^\s<>]+>|https?://[!-~]+"
    r"|(?<!`)(`+)(?!`).{1,4000}?(?:(?<!`)\1(?!`)|\Z)"
    r"|!?\[(?:[^\[\]]|\[[^\[\]]*\])*(?:\]\((?:[^()]|\([^()]*\))*(?:\)|\Z)|\Z)"
    r"|(\*{1,3}|~~|(?<!\w)_{1,3})(?![\s*_])(?:(?!\s\2[^\s*_]).){1,4000}?(?:(?<![\s*_])\2(?![*_])|\Z)",
    regex.DOTALL,
)
_FENCE_LIKE = re.compile(r"\s*(?:```|~~~)")
_BLOCK_LIKE = re.compile(r"\s*(?:(?:[-+*]|#{1,6}|[0-9]{1,9}[.)])(?:\s|$)|>|```|~~~|[-=*_|:\s]+$|$)")


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable("table").disable(["inline", "reference"])


@dataclass(frozen=True)
class Lead:
    text: str = ""
    dummy: bool = False  # If set, the first line only reopens quotes and list items.


@dataclass(frozen=True)
class _Box:
    """A quote, or a list item whose content is indented by `width`."""

    first: int
    width: int = 0

    @property
    def margin(self) -> str:
        return " " * self.width or "> "

    @property
    def opener(self) -> str:
        if self.width > 2:
            return f"{'1' * min(self.width - 2, 9)}.".ljust(self.width)
        return "- " if self.width else "> "


@dataclass(frozen=True)
class _Leaf:
    kind: str = ""
    first: int = 0
    end: int = 0  # This is the line after the block or, for a fence, its closing line.
    fence: str = ""
    language: str = ""


class Page:
    """A lead and the text after it. A cut is an offset into `text`, past `start`."""

    def __init__(self, lead: Lead, rest: str) -> None:
        self.text, self.start, self._dummy = lead.text + rest, len(lead.text), lead.dummy
        self._lines = self.text.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._boxes: list[tuple[_Box, ...]] = [()] * len(self._lines)
        self._leaves = [_Leaf()] * len(self._lines)
        # This maps a line to the nesting depth of the outermost block that starts on it.
        self._depths: dict[int, int] = {}
        for token in _parser().parse(self.text + "\n"):
            self._note(token)
        self._shown = [self._show(n, line) for n, line in enumerate(self._lines)]

    def _note(self, token: Token) -> None:
        if not token.map or token.type not in (*_LEAVES, "blockquote_open", "list_item_open"):
            return
        first, end = token.map
        self._depths.setdefault(first, token.level)
        if token.type in _LEAVES:
            last = first + 1 + token.content.count("\n") if token.type == "fence" else end
            leaf = _Leaf(token.type, first, last, token.markup, "".join(token.info.split()[:1])[:40])
            self._leaves[first:end] = [leaf] * (end - first)
            return
        bullet = _BULLET.match(self._inside(first) + " ") if token.type == "list_item_open" else None
        box = _Box(first, bullet.end() if bullet else 0)
        self._boxes[first:end] = [(*boxes, box) for boxes in self._boxes[first:end]]

    def _columns(self, n: int, boxes: tuple[_Box, ...]) -> int:
        """Return how many columns of line `n` the margins of these boxes take."""
        line, column = self._lines[n].expandtabs(4), 0
        for box in boxes:
            if not box.width and (quote := _QUOTE.match(line, column)):
                column = quote.end()
            elif box.width and (box.first == n or not line[column : column + box.width].strip(" ")):
                column += box.width
            else:
                break  # A paragraph may continue without its margins.
        return column

    def _inside(self, n: int) -> str:
        return self._lines[n].expandtabs(4)[self._columns(n, self._boxes[n]) :]

    def _offset(self, n: int, columns: int) -> int:
        line = self._lines[n]
        return next((i for i in range(len(line)) if len(line[:i].expandtabs(4)) >= columns), len(line))

    def _content(self, n: int) -> int:
        """Return where a line's own text starts, after its margins and indentation."""
        inside = self._lines[n][self._offset(n, self._columns(n, self._boxes[n])) :]
        return self._starts[n + 1] - 1 - len(inside.lstrip(" \t"))

    def _line(self, cut: int) -> int:
        return bisect_right(self._starts, cut) - 1

    def _reopened(self, n: int) -> tuple[_Box, ...]:
        return tuple(box for box in self._boxes[n] if self._dummy and box.first == 0)

    def _margin(self, boxes: tuple[_Box, ...]) -> str:
        """Return the margin as it is shown, without the indentation of reopened list items."""
        return "".join(box.margin for box in boxes if not (self._dummy and box.first == 0 and box.width))

    def _show(self, n: int, line: str) -> str:
        reopened, leaf = self._reopened(n), self._leaves[n]
        if any(box.width for box in reopened):
            columns = self._columns(n, reopened)
            if leaf.kind == "fence" and leaf.first < n < leaf.end:  # Code keeps its tabs.
                offset = self._offset(n, columns)
                line = line[:offset].expandtabs(4)[columns:] + line[offset:]
            else:
                line = line.expandtabs(4)[columns:]
            line = self._margin(reopened) + line
        if n and any(box.width for box in self._reopened(n - 1)[len(reopened) :]):
            # The end of a list item also ended the block inside it. The item is not shown, so end that block
            # explicitly.
            above = self._leaves[n - 1]
            closer = f"{self._closer(above)}\n" if above.kind == "fence" and above.end == n else ""
            line = f"{closer}{self._margin(reopened).rstrip()}\n{line}"
        return line

    def _indent(self, leaf: _Leaf) -> str:
        return self._inside(leaf.first).partition(leaf.fence)[0]

    def _closer(self, leaf: _Leaf) -> str:
        return self._margin(self._boxes[leaf.first]) + self._indent(leaf) + leaf.fence

    def before(self, cut: int, *, last: bool = False) -> str:
        """Return the bubble that ends at this cut, or "" if it would show nothing."""
        n = self._line(cut)
        if all(self._is_blank(k, cut) for k in range(self._line(self.start), n + 1)):
            return ""
        lines, part, leaf = self._shown[self._dummy : n], self.text[self._starts[n] : cut], self._leaves[n]
        cuts_code = leaf.kind == "fence" and cut > self._starts[leaf.first] and not last
        if part and not (cuts_code and n == leaf.end):
            lines.append(self._show(n, part))
        if cuts_code:
            lines.append(self._closer(leaf))
        return re.sub(r"\A\s*\n", "", "\n".join(lines)).rstrip()

    def _is_blank(self, n: int, cut: int) -> bool:
        leaf = self._leaves[n]
        if leaf.kind == "fence" and n in (leaf.first, leaf.end):
            return True
        start = self._content(n) if leaf.kind else self._starts[n]
        text = self.text[max(start, self.start) : min(self._starts[n + 1], cut)]
        return not (text if leaf.kind else text.replace(">", "")).strip()

    def after(self, cut: int) -> tuple[Lead, int]:
        """Return the next bubble's lead, and where its text starts."""
        n = self._line(cut)
        leaf, part = self._leaves[n], self.text[self._starts[n] : cut]
        boxes = tuple(box for box in self._boxes[n] if part or box.first < n)
        margin = "".join(box.margin for box in boxes)
        lead = "".join(box.opener for box in boxes) + "#\n" if boxes else ""
        if leaf.kind == "fence" and n == leaf.end:
            cut = min(self._starts[n + 1], len(self.text))
        elif leaf.kind == "fence" and (part or n > leaf.first):
            margin += self._indent(leaf)
            lead += f"{margin}{leaf.fence}{leaf.language}\n{margin if part else ''}"
        elif leaf.kind == "table_open" and n > leaf.first + 1:
            lead += "".join(f"{margin}{self._inside(k)}\n" for k in (leaf.first, leaf.first + 1))
            if part:  # Empty cells keep the rest of the row in its columns.
                cells = re.findall(r"(?<!\\)\|", self.text[self._content(n) + 1 : cut])
                lead += margin + "| " * (len(cells) + 1)
        elif leaf.kind == "code_block":
            lead += f"{margin}    " if part else ""
        elif part or (leaf.kind and n > leaf.first):
            lead += margin
            rest = self.text[max(cut, self._content(n)) :]
            cut = len(self.text) - len(rest.lstrip(" \t"))
            if self.text.startswith(("```", "~~~", ">"), cut):  # No safe cut was found, so escape the marker.
                lead += "\\"
        return Lead(lead, bool(boxes)), cut

    def blocks(self) -> Iterator[list[int]]:
        """Yield the cuts between blocks, outermost first. A heading stays with what follows it."""
        order = sorted(self._depths)
        kept = {n for above, n in pairwise(order) if self._leaves[above].kind != "heading_open"}
        for depth in sorted(set(self._depths.values())):
            yield [self._starts[n] for n in order if n in kept and self._depths[n] <= depth]

    def is_sound(self, cut: int) -> bool:
        """Whether the text on both sides of the cut still parses as it did before."""
        n = self._line(cut)
        leaf, head, tail = (
            self._leaves[n],
            self.text[self._content(n) : cut],
            self.text[cut : self._starts[n + 1]],
        )
        if cut == self._starts[n]:
            if leaf.kind == "fence":
                return n not in (leaf.first + 1, leaf.end)
            if leaf.kind == "table_open":
                return n not in (leaf.first + 1, leaf.first + 2)
            underline = leaf.kind == "heading_open"
            return (
                n == leaf.first
                or leaf.kind == "code_block"
                or not (underline or _FENCE_LIKE.match(self._inside(n)))
            )
        if not head or not tail.strip():
            return False
        if leaf.kind == "fence":
            closes = any(
                side.strip().startswith(leaf.fence) and not side.strip().strip(leaf.fence)
                for side in (head, tail)
            )
            return leaf.first < n < leaf.end and not closes
        if leaf.kind == "table_open":
            return n > leaf.first + 1 and all(side.strip("| \t\n") for side in (head, tail))
        if leaf.kind == "heading_open" and head.rstrip().endswith("#"):
            return False  # The `#` would be read as the heading's closing mark.
        return leaf.kind == "code_block" or not (_BLOCK_LIKE.match(tail) or _BLOCK_LIKE.fullmatch(head))

    def wholes(self) -> Iterator[tuple[int, int]]:
        """Yield stretches that should stay whole: code lines, table rows, links, inline code and emphasis."""
        for n, leaf in enumerate(self._leaves):
            start, end = self._starts[n], self._starts[n + 1]
            if leaf.kind in ("fence", "code_block", "table_open", "heading_open"):
                yield start, end
            if leaf.kind == "table_open" or (
                leaf.kind in ("paragraph_open", "heading_open") and n == leaf.first
            ):
                end = end if leaf.kind == "table_open" else self._starts[leaf.end]
                yield from (
                    found.span()
                    for found in _INLINE.finditer(self.text, self._content(n), end)
                    if self._is_span(found)
                )

    def _is_span(self, found: "regex.Match[str]") -> bool:
        """Whether the match is real markup. An opener that its paragraph never closes is plain text."""
        return found.end() < found.endpos or found.endpos >= len(self.text)
