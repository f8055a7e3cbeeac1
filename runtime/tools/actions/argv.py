"""Checks where the placeholders in an action's argument list stand, and fills them with values."""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence

from runtime.tools.contract import BadCall

NAME = "[A-Za-z_][A-Za-z0-9_]*"
# This matches Go's {{end}} and {{else}}, an escaped {{name}}, or a {name} that is not a shell's ${name}.
_BRACES = re.compile(r"\{\{(?:end|else)\}\}|\{\{(NAME)\}\}|(?<!\$)\{(NAME)\}".replace("NAME", NAME))
_WRAPPERS = {"sudo", "doas", "env", "nohup", "nice", "time", "timeout", "exec", "xargs", "stdbuf", "setsid"}
_JOINERS = {"ssh", "watch"}  # These programs join their arguments into a command line for a shell.
# Each entry is a program, its flags that introduce script text, and its other flags that take a value.
_INTERPRETERS = [
    (r"(ba|da|a|z|k|c|tc|fi)?sh", r"-[A-Za-z]*c[A-Za-z]*|--command", r"[-+][A-Za-z]*[oO]|--rcfile"),
    (r"(python|pypy)[\d.]*", r"-[A-Za-z]*?c.*", r"-[WX]"),
    (r"perl|ruby|lua|Rscript|osascript", r"-[A-Za-z0-9]*?[eE].*", r"-[Ir]"),
    (r"node|nodejs|bun|deno", r"-[ep]+|--eval|--print|eval", r"-r|--require|--import"),
    (r"php[\d.]*", r"-r.*", r"-[cd]"),
    (r"pwsh|powershell", r"(?i)-c(ommand)?", r"(?i)-ExecutionPolicy"),
    (r"[gmn]?awk", r"-e|--source", r"-[vF]"),
    (r"sed", r"-[A-Za-z]*e|--expression", r"-l"),
]
# For these programs, the flag introduces script text wherever it stands.
_CLIENTS = {
    **dict.fromkeys(("su", "runuser", "flock", "psql"), r"-[a-z]*c|--command"),
    **dict.fromkeys(("mysql", "mariadb"), r"-[A-Za-z]*e|--execute"),
    "env": r"-S|--split-string",
}


def placeholders(word: str, declared: Collection[str]) -> list[re.Match[str]]:
    """Find a word's placeholders. JSONPath's `{end}` and curl's `%{name}` count only if declared."""
    return [
        found
        for found in _BRACES.finditer(word)
        if found[2]
        and (found[2] in declared or not (found[2] == "end" or word.endswith("%", 0, found.start())))
    ]


def fill(argv: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """Put the values in, in one pass. Raises `BadCall` for a value that would act as a flag or as code."""
    filled = []
    for at, word in enumerate(argv):
        used = {found.start(): found[2] for found in placeholders(word, values)}

        def replace(found: re.Match[str], used: Mapping[int, str] = used) -> str:
            if found.start() in used:
                return values[found[2]]
            return found[0][1:-1] if found[1] else found[0]

        filled.append(text := _BRACES.sub(replace, word))
        if 0 in used and text.startswith("-"):
            raise BadCall(f"'{used[0]}' would start an argument with -, which would be read as a flag.")
        if joiner := next((name for name in map(os.path.basename, argv[:at]) if name in _JOINERS), None):
            for name in used.values():
                if shlex.quote(values[name]) != values[name]:
                    raise BadCall(
                        f"'{name}' goes through {joiner} to a shell, so it must be one word of letters, "
                        "digits and @%+=:,./_-"
                    )
    return filled


def problems(argv: Sequence[str], declared: Collection[str]) -> Iterator[tuple[int, str]]:
    """Yield the position of each placeholder that could never be safe, and how to fix it."""
    code, texts = programs(argv), script_texts(argv)
    for at, word in enumerate(argv):
        for found in placeholders(word, declared):
            name = found[2]
            if name not in declared:
                yield (
                    at,
                    f"{{{name}}} is not declared; add params.{name}, or write {{{{{name}}}}} for that text",
                )
            elif at in texts:
                example = f'["sh", "-c", \'echo "$1"\', "sh", "{{{name}}}"]'
                yield (
                    at,
                    f"{{{name}}} is inside a script, where it would run; pass it as an argument: {example}",
                )
            elif at in code:
                yield at, f"{{{name}}} would choose the program; name the program, and pass it as an argument"
            elif re.fullmatch(r"-|--[\w-]*", word[: found.start()]):
                yield at, f'{{{name}}} would choose a flag; name the flag, as in "--flag={{{name}}}"'


def programs(argv: Sequence[str]) -> list[int]:
    """Return the positions of the program, of those that it wraps, and of an interpreter's script."""
    found = [0]
    while (name := os.path.basename(argv[found[-1]])) in _WRAPPERS:
        rest = [
            at
            for at in range(found[-1] + 1, len(argv))
            if not re.match(rf"-|{NAME}=", argv[at]) and not re.fullmatch(r"-[ugnskCI]|--user", argv[at - 1])
        ][name == "timeout" :]
        if not rest:
            return found
        found.append(rest[0])
    return found + _script(argv, found[-1])[1]


def script_texts(argv: Sequence[str]) -> set[int]:
    """Return the positions of words that are read as code, also after a prefix such as `docker exec`."""
    found: set[int] = set()
    code = programs(argv)
    for at, word in enumerate(argv):
        name = os.path.basename(word)
        texts, operand = _script(argv, at)
        found.update(texts)
        if name.endswith(("awk", "sed")) and at in code and "-f" not in argv:
            found.update(operand)
        for later in range(at + 1, len(argv)) if name in _CLIENTS else ():
            flag, equals, _ = argv[later].partition("=")
            if re.fullmatch(_CLIENTS[name], flag):
                found.add(later if equals else later + 1)
            if name == "env" and not flag.startswith("-"):
                break
    return found & set(range(len(argv)))


def _script(argv: Sequence[str], program: int) -> tuple[list[int], list[int]]:
    """Return the positions of an interpreter's script text and, if it has none, of its first operand."""
    name = os.path.basename(argv[program])
    kind = next((kind for kind in _INTERPRETERS if re.fullmatch(kind[0], name)), None)
    if kind is None:
        return [], []
    _, inline, valued = kind
    texts: list[int] = []
    expected = False
    words = iter(range(program + 1, len(argv)))
    for at in words:
        flag = argv[at].partition("=")[0]
        if re.fullmatch(inline, flag):
            texts.append(at)
            expected = bool(re.fullmatch(r"-*\w+", argv[at]))  # If not, the flag holds the text.
        elif re.fullmatch(valued, argv[at]):
            next(words, None)
        elif not flag.startswith("-"):
            if not expected:
                return texts, [] if texts else [at]
            if name in ("pwsh", "powershell"):  # Everything after the flag is script text.
                return [*texts, at, *words], []
            texts.append(at)
            expected = False
    return texts, []
