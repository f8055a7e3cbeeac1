"""The model's Markdown as lines for a terminal. The only escapes in them are our own colours and styles."""

from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment, Segments
from rich.syntax import Syntax
from rich.table import Table
from rich.theme import Theme

from hosts.terminal.host import visible

_MAX_NESTING = 12  # Deeper indents would leave no room for the text.
_THEME = Theme({"markdown.code": "cyan"})  # rich's default style has a black background.


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Draw code without a frame or margin, so that it can be copied."""
        code = str(self.text).rstrip()
        lines = Syntax(code, self.lexer_name, theme="ansi_dark").highlight(code)
        lines.rstrip()
        lines.no_wrap, lines.overflow = False, "fold"
        yield lines


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"  # By default rich would cut a long cell short.
            yield table


class _Markdown(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }


def render(text: str, width: int) -> str:
    text = visible(text)
    # rich's own parser would drop <placeholders>, link definitions and the addresses of images.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    tokens = parser.disable(["image", "reference", "autolink", "lheading", "entity"]).parse(text)
    if any(token.level > _MAX_NESTING for token in tokens):
        return text
    for token in tokens:
        for child in token.children or ():
            _keep_literal(child)
    # Without hyperlinks, a link's address is printed beside its label.
    document = _Markdown("", hyperlinks=False)
    document.parsed = tokens
    console = Console(width=width, force_terminal=True, color_system="standard", theme=_THEME)
    with console.capture() as captured:
        for line in console.render_lines(document, pad=False):
            while line and not line[-1].text.strip():
                line.pop()
            line[-1:] = [Segment(last.text.rstrip(), last.style) for last in line[-1:]]
            # Control characters are spelled out again, because the parser decodes escapes in a link's
            # address.
            shown = [Segment(visible(part.text), part.style) for part in line]
            console.print(Segments([*shown, Segment.line()]), crop=False)
    return captured.get().strip("\n") or text.strip()


def _keep_literal(token: Token) -> None:
    if token.type == "softbreak":
        token.type = "hardbreak"
    elif token.markup == "__":  # This is more likely a name such as __init__ than bold text.
        token.type, token.tag, token.nesting, token.content = "text", "", 0, "__"
