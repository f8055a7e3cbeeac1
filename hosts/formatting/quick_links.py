"""Spares the Markdown parser its slowest case, which is thousands of `[` that are never closed."""

from collections.abc import Callable

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, image, link

_Rule = Callable[[StateInline, bool], bool]


def with_quick_links(parser: MarkdownIt) -> MarkdownIt:
    parser.inline.ruler.at("link", _if_closed("[", link))
    parser.inline.ruler.at("image", _if_closed("![", image))
    return parser


def _if_closed(opener: str, rule: _Rule) -> _Rule:
    def quick(state: StateInline, silent: bool) -> bool:
        text, at = state.src, state.pos
        return text.startswith(opener, at) and text.find("]", at, state.posMax) >= 0 and rule(state, silent)

    return quick
