"""Works out the commands of a line that has variables, substitutions, loops, `if`, globs, `watch` or `xargs`.

Only presets judge the result. Text that is not known until the line runs becomes one of the marks in `words`,
and a preset must say where it accepts them. Any syntax that is not read here makes the line ask.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import chain, product
from typing import NamedTuple

from runtime.policy import known_values, shell, word_forms
from runtime.policy.known_values import Value
from runtime.policy.word_forms import MOST_CHARS, Part, Unread
from runtime.policy.words import ANY_TEXT, ANY_WORDS, MARKS, NAME, PATHS, WORD, quoted, unquote

_MOST_STEPS = 2_000
_MOST_COMMANDS = 100
_DEEPEST = 4

_SPACE = r"(?>(?:[ \t]|\\\n(?=[ \t])|(?<=[ \t])\\\n)*)"
_WORD_ENDS = r"(?=[ \t\n;&|)]|\Z)"
_DO = rf"[;\n][ \t\n]*do{_WORD_ENDS}"
_NO_FILE = rf"(?:[12]?>&[12]|(?:[12&]?>>?|<)[ \t]*/dev/null){_WORD_ENDS}"
_UNQUOTED = r"""[^ \t\n;&|()<>'"\\$`]+|'[^']*'|\\[^\n]|\$(?=[ \t\n;&|)]|\Z)"""
_IN_QUOTES = r"""(?:[^"\\$`]|\\[^\n]|\$(?="))+"""
# Bash obeys some variables, and so do programs if the variable is exported already. These names are neither.
_NOUN = "PODS?|NODES?|NS|NAMESPACES?|NAMES?|IDS?|RUN|JOB|APP|SERVICE|DEPLOYMENT|CONTAINER|PVC?|START|END"
_NOUNS = rf"({_NOUN})(_({_NOUN}))*"
_OWN_VARIABLE = re.compile(rf"(?!.*proxy|npm_|histchars|auto_resume)[a-z][a-z\d_]*|{_NOUNS}")
# With nothing left to run, only a variable that bash evaluates as it is set can do harm.
_EVALUATED = re.compile(r"BASH.*|HIST.*|COMP.*|S?RANDOM|SECONDS|OPT.*|LINENO|MAIL.*|E?UID|PPID|EPOCH.*|_")
_WATCH_FLAGS = re.compile(r"watch\0(?:(?:-n\0?|--interval[\0=])\d+(?:\.\d+)?\0|-[dt]\0)*")
_PAUSE = re.compile(r"sleep [1-9]\d*[sm]?")
_XARGS_FLAGS = re.compile(r"xargs\0(?:-r\0|--no-run-if-empty\0|-[nLP]\0?\d+\0)*")
_XARGS_REPLACING = re.compile(r"xargs\0(?:-r\0)?-I\0?(\{\}|%)\0")
# These leave their input alone. Any other command in a `while read` loop could take half of a line.
_IGNORES_INPUT = re.compile(
    r"""(?! .*\0 (-[a-z]*i | --stdin | rsh\0) )
    ( (kubectl|oc)\0 (-.* | get | describe | logs | top | events | rollout | exec | wait | auth | adm)
    | echo | printf | sleep | test | \[ ) \0.*""",
    re.DOTALL | re.VERBOSE,
)


class Command(NamedTuple):
    words: list[str]
    has_input: bool = True  # Something may be piped into it.
    piped_into: str = ""  # This is the rest of its pipeline, if all of its output surely goes there.


def commands_of(line: str) -> list[Command]:
    """Return every form that each of the line's commands can take, or none if that cannot be worked out."""
    return _read(line).commands


def runners_of(line: str) -> list[list[str]]:
    """Return the words of each `watch` and `xargs`, of which `commands_of` gives only what they run."""
    return _read(line).runners


def with_wildcards(words: list[str]) -> str:
    """Return the command as a line, with `*` for each word that is not known until it runs."""
    return " ".join(
        shlex.quote(word) if MARKS.isdisjoint(word) and known_values.NUMBER not in word else "*"
        for word in words
    )


def is_as_written(commands: list[list[str]]) -> bool:
    """Whether `commands_of` can only repeat these literal commands, so that it need not be called."""
    return len(commands) == 1 and commands[0][0] not in ("watch", "unset", "export")


def plain_script(script: str) -> list[list[str]]:
    """Return the commands of a script that any sh reads alike, or none. Shells differ on `&>` and `|&`."""
    is_portable = MARKS.isdisjoint(script) and "&" not in script.replace(" && ", "").replace(" 2>&1", "")
    commands = (is_portable and shell.plain(script)) or ()
    try:
        forms = [[word_forms.of([(word, False)]) for word in command] for command in commands]
    except Unread:
        return []
    is_certain = all(len(word) == 1 for command in forms for word in command)
    return [[text for word in command for text in word[0]] for command in forms] if is_certain else []


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


@dataclass
class _Found:
    commands: list[Command] = field(default_factory=list)
    runners: list[list[str]] = field(default_factory=list)
    steps: int = 0
    size: int = 0  # A loop can repeat a long script, which presets would then read each time.
    redirects: int = 0  # Each can move the output, or mix in an error message that quotes any argument.


@lru_cache(8)  # Judging a line asks about it several times.
def _read(line: str) -> _Found:
    if len(line) > MOST_CHARS or not MARKS.isdisjoint(line) or "\0" in line:
        return _Found()
    found = _Found()
    try:
        _Reader(line, {}, found, 0).statements(r"\Z")
    except Unread:
        return _Found()
    return found


@dataclass
class _Reader:
    text: str
    variables: dict[str, Value]
    found: _Found
    depth: int
    at: int = 0
    has_input: bool = False  # Something may be piped into the command that is being read.
    shares_input: bool = False  # That command has the input from which a loop reads its variables.

    def take(self, pattern: str) -> re.Match[str] | None:
        if match := _compiled(pattern).match(self.text, self.at):
            self.at = match.end()
        return match

    def need(self, pattern: str) -> re.Match[str]:
        if not (match := self.take(pattern)):
            raise Unread
        return match

    def nested(self, text: str | None = None, **more: Value) -> "_Reader":
        """What the new reader assigns is forgotten afterwards, so a later use of it is not understood."""
        if self.depth == _DEEPEST:
            raise Unread
        source, at = (self.text, self.at) if text is None else (text, 0)
        return replace(self, text=source, variables=self.variables | more, depth=self.depth + 1, at=at)

    def statements(self, end: str) -> Value:
        """Read up to and past `end`, and return what the statements print."""
        printed: list[Value] = []
        comment = "" if self.depth else r"|#[^\n]*"
        while self.take(rf"(?>(?:[ \t\n]{comment})*)") and not self.take(end):
            printed.append(self.assignment() or self.pipeline())
            while self.take(rf"{_SPACE}(?:&&|\|\|)(?:[ \t\n]|\\\n)*"):
                printed.append(self.pipeline())
            self.need(rf"{_SPACE}(?:;|\n|(?=\))|\Z{comment})")
        if not printed:
            raise Unread
        return printed[0] if len(printed) == 1 else known_values.UNKNOWN

    def assignment(self) -> Value | None:
        if not self.depth and self.take(r"unset(?: +\w+)+\s*\Z"):  # Nothing is left for it to affect.
            self.found.commands.append(Command(["true"], has_input=False))
            return known_values.UNKNOWN
        if not (match := self.take(r"(export +)?([A-Za-z_]\w*)=")):
            return None
        name, parts = match[2], list(self.parts())
        is_last = not self.depth and re.fullmatch(r"(?:[ \t]+#.*)?\s*", self.text[self.at :])
        if not is_last or _EVALUATED.fullmatch(name):
            self.check_new(name)
            if match[1] and not re.fullmatch(_NOUNS, name):  # Many tools are scripts with lower-case names.
                raise Unread
        if len(parts) == 1 and isinstance(only := parts[0][0], Value):
            self.variables[name] = only
        else:
            word = word_forms.joined(parts)
            is_known = word.literal and "~" not in word.bare and MARKS.isdisjoint(word.text)
            self.variables[name] = Value(word.text) if is_known else known_values.UNKNOWN
        return known_values.UNKNOWN

    def check_new(self, name: str) -> None:
        """A variable is set only once, so its value does not depend on which commands ran."""
        if name in self.variables or not _OWN_VARIABLE.fullmatch(name):
            raise Unread

    def block(self, end: str, **more: Value) -> None:
        body = self.nested(None, **more)
        body.statements(end)
        self.at = body.at

    def for_loop(self) -> bool:
        if not (match := self.take(r"for +(\w+) +in(?= )")):
            return False
        self.check_new(match[1])
        items = dict.fromkeys(chain.from_iterable(self.forms()))
        has_quotes = '"' in self.text[match.end() : self.at]  # A quoted list would be one item.
        start = self.need(_DO).end()
        if not items:
            raise Unread
        for item in items:
            is_known = {ANY_TEXT, ANY_WORDS, PATHS}.isdisjoint(item) and not (has_quotes and NAME in item)
            self.at = start
            self.block(f"done{_WORD_ENDS}", **{match[1]: Value(item) if is_known else known_values.UNKNOWN})
        return True

    def read_loop(self, piped: Value) -> bool:
        if not (match := self.take(rf"while +read(?: +-r)?((?: +[A-Za-z]\w*)+) *{_DO}")):
            return False
        names = match[1].split()
        for name in names:
            self.check_new(name)
        self.shares_input = True
        self.block(f"done{_WORD_ENDS}", **dict(zip(names, piped.fields(len(names)), strict=True)))
        return True

    def compound(self) -> bool:
        if self.take(r"\{(?=[ \n])"):
            self.block(rf"\}}{_WORD_ENDS}")
        elif self.take(r"\((?!\()"):
            self.block(r"\)")
        elif self.take(rf"while +(?:true|:) *{_DO}"):
            self.repetition()
        elif self.take(r"if +(?:! +)?"):
            self.condition()
        else:
            return False
        return True

    def repetition(self) -> None:
        """A loop that never ends is judged as `watch` is, and so it must pause."""
        start = len(self.found.commands)
        self.block(f"done{_WORD_ENDS}")
        if not any(_PAUSE.fullmatch(" ".join(each.words)) for each in self.found.commands[start:]):
            raise Unread
        self.found.commands.append(Command(["watch"], self.has_input))

    def condition(self) -> None:
        while True:
            self.block(f"then{_WORD_ENDS}")
            self.block(f"(?=(?:elif|else|fi){_WORD_ENDS})")
            if not self.take(r"elif +(?:! +)?"):
                break
        if self.take(f"else{_WORD_ENDS}"):
            self.block(f"(?=fi{_WORD_ENDS})")
        self.need(f"fi{_WORD_ENDS}")

    def pipeline(self) -> Value:
        redirects, inherited = self.found.redirects, (self.has_input, self.shares_input)
        stages: list[list[list[str]]] = []
        inputs: dict[int, tuple[bool, Value]] = {}

        def printed() -> Value:
            is_known = stages and self.found.redirects == redirects
            return known_values.printed_by(stages) if is_known else known_values.UNKNOWN

        while not stages or self.take(rf"{_SPACE}\|(?!\|)"):
            if len(stages) > _MOST_COMMANDS:
                raise Unread
            self.found.redirects += bool(stages and self.take("&"))
            self.take(r"(?:[ \t\n]|\\\n)*")
            self.has_input = inherited[0] or stages[-1:] not in ([], [[["echo"]]])
            self.shares_input = inherited[1] and not stages
            if self.for_loop() or (stages and self.read_loop(printed())) or self.compound():
                stages.append([[ANY_WORDS]])
                continue
            before, forms = len(self.found.commands), self.forms()
            if self.shares_input and not all(_IGNORES_INPUT.fullmatch("\0".join([*f, ""])) for f in forms):
                raise Unread
            has_substitution = len(self.found.commands) > before  # It could take a part of the input.
            inputs[len(stages)] = (self.has_input, known_values.UNKNOWN if has_substitution else printed())
            stages.append(forms)
        self.has_input, self.shares_input = inherited
        for at, (has_input, piped) in inputs.items():
            rest = _as_text(stages[at + 1 :]) if self.found.redirects == redirects else ""
            for words in stages[at]:
                self.add(Command(words, has_input, rest), piped)
        return printed()

    def add(self, command: Command, piped: Value) -> None:
        words = command.words
        self.found.size += len(" ".join(words))
        if not words or len(self.found.commands) > _MOST_COMMANDS or self.found.size > shell.MAX_CHARS:
            raise Unread
        if flags := _WATCH_FLAGS.match("\0".join(words)):  # It joins its other words and gives them to sh.
            rest = words[flags[0].count("\0") :]
            if rest[0].startswith("-") or not (inner := plain_script(" ".join(rest))):
                raise Unread
            self.found.commands.append(Command(["watch"], command.has_input))
        elif (
            piped.is_list and len(piped.columns) == 1 and (flags := _XARGS_REPLACING.match("\0".join(words)))
        ):
            rest = words[flags[0].count("\0") :]
            if not all(piped.is_known_after(part) for word in rest for part in word.split(flags[1])[:-1]):
                raise Unread
            inner = [[word.replace(flags[1], piped.text) for word in rest]]
        elif piped.is_list and (flags := _XARGS_FLAGS.match("\0".join(words))):
            inner = [words[flags[0].count("\0") :] + more for more in word_forms.of([(piped, False)])]
        else:
            self.found.commands.append(command)
            return
        self.found.runners.append(words)
        for each in inner:
            self.add(Command(each), known_values.UNKNOWN)

    def forms(self) -> list[list[str]]:
        """Read words up to an operator, and return each list of words that they can become."""
        forms: list[list[str]] = [[]]
        while self.take(_SPACE) and not self.take(r"(?=[#;|)\n]|&&|\Z)"):
            if redirect := self.take(_NO_FILE):
                self.found.redirects += redirect[0] != "2>/dev/null"
                continue
            is_input = self.take(r"<<<[ \t]*(?!#)(?![ \t])")
            parts = list(self.parts())
            self.need(_WORD_ENDS)
            if not parts:
                raise Unread
            if is_input:
                self.has_input = True
                self.found.redirects += 1
                continue
            forms = [start + rest for start, rest in product(forms, word_forms.of(parts))]
            if len(forms) > _MOST_COMMANDS:
                raise Unread
        return forms

    def parts(self) -> Iterator[Part]:
        """Yield the parts of one word."""
        start, in_quotes = self.at, False
        while True:
            self.found.steps += 1
            if self.found.steps > _MOST_STEPS:
                raise Unread
            if self.at == start and (match := self.take(f"(?x:{WORD}){_WORD_ENDS}")):
                yield unquote(match[0]), False
            elif self.take('""' if not in_quotes else "(?!)"):
                yield quoted(""), True
            elif self.take('"'):
                in_quotes = not in_quotes
            elif match := self.take(_IN_QUOTES if in_quotes else _UNQUOTED):
                yield unquote(f'"{match[0]}"' if in_quotes else match[0]), in_quotes
            elif value := self.expansion():
                yield value, in_quotes
            elif in_quotes:
                raise Unread
            else:
                return

    def expansion(self) -> Value | None:
        if self.take(r"\$\((?!\()"):
            inner = self.nested()
            value, self.at = inner.statements(r"\)"), inner.at
            return value
        if match := self.take(r"`([^`\\]*)`"):
            return self.nested(match[1]).statements(r"\Z")
        if match := self.take(r"\$(\w+)(?![^\0-\x7f]|\\\n)|\$\{(\w+)\}"):
            if (name := match[1] or match[2]) not in self.variables:  # It may hold a secret.
                raise Unread
            return self.variables[name]
        return None


def _as_text(stages: list[list[list[str]]]) -> str:
    """Return the pipeline as it would be typed, or nothing if a part of it is not certain."""
    text = " | ".join(shlex.join(forms[0]) for forms in stages)
    return text if MARKS.isdisjoint(text) and all(len(forms) == 1 for forms in stages) else ""
