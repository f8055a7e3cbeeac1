"""Reads a line of bash twice: strictly, for what may be allowed, and widely, for what may be denied.

tree-sitter gives the structure. It is an editor's grammar: it puts some word boundaries where bash
does not, and misses some commands without an error. So words are cut by `words`, and only syntax on a
short list counts as understood.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from tree_sitter import Node

from runtime.policy import syntax
from runtime.policy.words import ASSIGNMENT, WORD, Word, quoted, split, unquote

MAX_CHARS = 16_000
_MOST_REREAD = 10 * MAX_CHARS  # A command's words hold the text of every command that is nested in them.
TOO_DEEP = "too deeply nested"

_TOKEN = re.compile(
    rf"""[ \t]++ | \#[^\n]*+
    | (?: [12]?>&[12] | (?: [12&]?>>? | < ) [ \t]*+ /dev/null ) (?= [ \t\n;&|] | \Z )  # These write no file.
    | [12&]?>>? [ \t]*+ (?P<output> {WORD} ) (?= [ \t\n;&|] )
    | (?P<join> && | \|\| | \|&? )
    | (?P<end> [;\n] | &(?!>) )
    | (?P<word> {WORD} ) (?! (?<= [\d}}] ) [<>] )  # Before a redirect, it would name a descriptor.
    """,
    re.VERBOSE,
)
_KEYWORD = re.compile(
    r"!|\{|\}|\[\[|\]\]|case|coproc|do|done|elif|else|esac|fi|for|function|if|in|select|then|time|until|while"
)
_PLAIN_NODES = {
    *("program", "list", "pipeline", "command", "command_name", "comment"),
    *("word", "number", "string", "string_content", "raw_string", "concatenation"),
    *("redirected_statement", "file_redirect", "file_descriptor"),
}
_CLEAR_NODES = _PLAIN_NODES | {
    *("subshell", "compound_statement", "negated_command", "function_definition"),
    *("if_statement", "elif_clause", "else_clause", "while_statement", "do_group"),
    *("test_command", "test_operator", "unary_expression", "binary_expression"),
    *("heredoc_redirect", "heredoc_start", "heredoc_body", "heredoc_end", "herestring_redirect"),
    *("variable_assignment", "variable_name"),
}
_REREAD_NODES = {
    "command",
    "declaration_command",
    "unset_command",
    "expansion",
    "test_command",
    "file_redirect",
}
_CAUSES = {
    "command_substitution": "a substitution",
    "process_substitution": "a substitution",
    "simple_expansion": "a variable",
    "expansion": "a variable",
    "for_statement": "a loop variable",
}
_UNREAD = "syntax that rules do not read"
# Any other variable may choose what runs, as PATH, BASH_ENV, LD_PRELOAD and GIT_SSH_COMMAND do.
HARMLESS_VARIABLE = re.compile(r"(LANG|LC_[A-Z]+|TZ|NO_COLOR|COLUMNS)=")


@dataclass
class Reading:
    commands: list[tuple[Word, ...]] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)  # These parts of the line must be read as lines too.
    hidden: list[str] = field(default_factory=list)  # Each is a reason why more may run than `commands`.


def plain(line: str) -> tuple[tuple[Word, ...], ...] | None:
    """Return the line's commands, if it is only words, separators and harmless redirects."""
    found = plain_with_outputs(line)
    return found[0] if found and not found[1] else None


@lru_cache(8)  # Judging a line reads it several times.
def plain_with_outputs(line: str) -> tuple[tuple[tuple[Word, ...], ...], list[str]] | None:
    """Do as `plain` does, but accept redirects into files too, and return their names as well."""
    if _too_long(line) or "\0" in line:
        return None
    commands: list[tuple[Word, ...]] = []
    outputs: list[str] = []
    words: list[Word] = []
    at, joined = 0, False
    source = line + "\n"
    while at < len(source):
        if not (token := _TOKEN.match(source, at)):
            return None
        at = token.end()
        if token["word"]:
            words.append(unquote(token["word"]))
        elif token["output"]:
            if not (words and (output := unquote(token["output"])).literal) or output.bare.startswith("#"):
                return None
            outputs.append(output.text)
        elif token["join"] or token["end"]:
            if words:
                commands.append(tuple(words))
                words, joined = [], bool(token["join"])
            elif token[0] != "\n":
                return None
    if joined or not commands:
        return None
    if any(ASSIGNMENT.match(first.text) or _KEYWORD.fullmatch(first.text) for first, *_ in commands):
        return None
    root = _parse(line)
    if root is None or root.has_error:
        return None
    kinds = [node.type for node in _walk(root)]
    agreed = _PLAIN_NODES.issuperset(kinds) and kinds.count("command") == len(commands)
    return (tuple(commands), outputs) if agreed else None


def read(line: str) -> Reading:
    """Find every command that we can, however deeply nested, and say whether there may be others."""
    if commands := plain(line):
        return Reading(list(commands))
    reading = Reading()
    if "\\\n" in line:
        reading.hidden.append("a continued line")
        line = line.replace("\\\n", "")
    if re.search(r"\}[<>]", line):  # The grammar takes `{name}>file` for a word.
        reading.hidden.append("it sets a variable")
    root = _parse(line)
    if root is None or root.has_error or "\0" in line:
        reading.hidden.append("too long to read" if _too_long(line) else "it does not parse")
        reading.commands += _guess(line)
    if root is None:
        return reading
    after_redirects: dict[int, list[Node]] = {}
    room = _MOST_REREAD
    for node in _walk(root):
        room -= node.end_byte - node.start_byte if node.type in _REREAD_NODES else 0
        if room < 0:
            reading.hidden.append(TOO_DEEP)
            reading.commands += _guess(line)
            break
        if cause := _cause(node, line):
            reading.hidden.append(cause)
        if _misread(node, line):
            reading.hidden.append(_UNREAD)
            reading.commands += _guess(_text(node, line))
        if node.type == "redirected_statement":
            # In `a | b > f c`, the word `c` is filed under the redirect, and belongs to `b`.
            last = node.child_by_field_name("body")
            while last and last.type in ("list", "pipeline", "negated_command"):
                last = last.named_children[-1]
            if last:
                after_redirects[last.id] = _redirect_words(node)
        elif node.type == "command":
            named = node.children_by_field_name("name") + node.children_by_field_name("argument")
            if any(len(r.children_by_field_name("destination")) > 1 for r in _redirects(node)):
                reading.hidden.append(_UNREAD)
            _add(reading, named + after_redirects.get(node.id, []) + _redirect_words(node), line)
        elif node.type in ("declaration_command", "unset_command"):
            _add(reading, node.children, line)
        elif node.type == "expansion" or (node.type == "heredoc_body" and _expands(node, line)):
            reading.scripts += _text(node, line).split("`")[1::2]
    return reading


def _too_long(line: str) -> bool:
    return len(line) > MAX_CHARS or line.count("|") > syntax.MAX_PIPES


def _parse(line: str) -> Node | None:
    if _too_long(line):
        return None
    # To bash these are all letters. The grammar takes some for spaces, and this keeps offsets in characters.
    masked = re.sub(r"[^\t\n -~]", "x", line)
    masked = re.sub(r"\\.", lambda escape: "xx" if escape[0][1] in " \t" else escape[0], masked)
    return syntax.parse(masked.encode())


def _walk(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(node.named_children)


def _text(node: Node, line: str) -> str:
    return line[node.start_byte : node.end_byte]


def _cause(node: Node, line: str) -> str | None:
    if node.type not in _CLEAR_NODES:
        return _CAUSES.get(node.type, _UNREAD)
    text = _text(node, line)
    if node.type == "variable_assignment" and not HARMLESS_VARIABLE.match(text):
        return "it sets a variable"
    if node.type == "compound_statement" and text.startswith("(("):
        return "arithmetic"
    # A test evaluates array subscripts, even quoted ones.
    evaluated = node.type == "test_command" or (node.type == "heredoc_body" and _expands(node, line))
    if evaluated and ("$" in text or "`" in text):
        return "a substitution"
    if node.type == "heredoc_redirect" and node.child_by_field_name("argument"):
        return _UNREAD
    return None


def _misread(node: Node, line: str) -> bool:
    """Whether the grammar ends this somewhere else than bash does, which can hide a command."""
    if node.type == "test_command":
        return not line.startswith("[[", node.start_byte) and bool(re.search(r"[;&|\n]", _text(node, line)))
    if node.type == "heredoc_redirect":
        start = re.compile(r"""<<(-?) *(['"]?)(\w+)\2(?=[ \n])""").search(line, node.start_byte)
        if not start or line.find("<<", node.start_byte) != start.start():
            return True
        indent = r"\t*" if start[1] else ""
        end = re.compile(rf"\n{indent}{start[3]}(?=\n|\Z)").search(line, start.end())
        return not end or end.end() != node.end_byte
    if node.type == "comment":
        return line[node.start_byte - 1 : node.start_byte] not in " \t\n;&|("
    if node.type == "word":
        return "\n" in _text(node, line)
    if node.type in ("command", "redirected_statement", "file_redirect", "herestring_redirect"):
        return any("\n" in line[a.end_byte : b.start_byte] for a, b in pairwise(node.children))
    return False


def _expands(body: Node, line: str) -> bool:
    siblings = body.parent.children if body.parent else []
    return not any(n.type == "heredoc_start" and _text(n, line)[:1] in "'\"\\" for n in siblings)


def _redirects(node: Node) -> list[Node]:
    return node.children_by_field_name("redirect")


def _redirect_words(node: Node) -> list[Node]:
    """Return the arguments that follow a redirect, and then the files, which count as arguments too."""
    each = [redirect.children_by_field_name("destination") for redirect in _redirects(node)]
    return [word for words in each for word in words[1:]] + [words[0] for words in each if words]


def _add(reading: Reading, nodes: list[Node], line: str) -> None:
    spans: list[tuple[int, int]] = []
    for node in nodes:
        touches = spans and spans[-1][1] == node.start_byte
        spans.append((spans.pop()[0] if touches else node.start_byte, node.end_byte))
    words: list[Word] = []
    for start, end in spans:
        if (found := split(line[start:end])) is None:
            reading.hidden.append("a variable or substitution" if "$" in line[start:end] else _UNREAD)
            found = (quoted(re.sub(r"""\$?['"]|\\""", "", line[start:end])),)
        words += found
    if words:
        reading.commands.append(tuple(words))


def _guess(line: str) -> list[tuple[Word, ...]]:
    """Bash runs the lines before a syntax error, so a line that does not parse is still searched."""
    parts = re.split(r"[;&|()`\n]", re.sub(r"""['"\\]""", "", line))
    return [tuple(map(quoted, part.split())) for part in dict.fromkeys(parts) if part.split()]
