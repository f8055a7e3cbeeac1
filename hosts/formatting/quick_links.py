"""Spares the Markdown parser its slowest case, which is thousands of `[` that are never closed."""

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, link


def with_quick_links(parser: MarkdownIt) -> MarkdownIt:
    parser.inline.ruler.at("link", _link)
    return parser


def _link(state: StateInline, silent: bool) -> bool:
    may_be_link = state.src[state.pos] == "[" and state.src.find("]", state.pos, state.posMax) >= 0
    return may_be_link and link(state, silent)
