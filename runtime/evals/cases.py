"""What a case holds, and how its patterns are compared with calls."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from runtime.policy import shell
from runtime.policy.contract import Policy, Rule, Subject
from runtime.policy.judge import check_rule, judge
from runtime.settings import Table

DEFAULT_CHANNEL = "eval:case"  # No table can have this name, so [policy] applies.
MOST_ENTRIES = 1000


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"this is not a regular expression ({error}); correct it") from None
    if "\b" in text:
        raise ValueError("\\b in double quotes is a backspace; put the expression in 'single quotes'")
    if all(re.search(text, sample) for sample in ("", "Any answer at all.")) and "(?!" not in text:
        raise ValueError("this matches any answer, even an empty one; make it narrower")
    return text


Texts = Annotated[list[str], BeforeValidator(_as_list)]
Regexes = Annotated[list[Annotated[str, AfterValidator(_regex)]], BeforeValidator(_as_list)]


class Calls(Table):
    """Describes calls as a deny rule does. With several tools or matches, any one of them will do."""

    tool: Texts = Field(min_length=1)
    match: Texts = Field(default=[])
    exact: bool = False  # `match` is one whole shell line or path, character for character.

    @model_validator(mode="after")
    def _check(self) -> Self:
        for match in self._matches:
            problems = []
            for tool in self.tool:
                try:
                    check_rule(self._rule(_judged_as(tool), match))
                except ValueError as problem:
                    problems.append(problem)
            if len(problems) == len(self.tool):
                hint = ' For a command, write tool = "shell".' * ("key=value" in str(problems[0]))
                raise ValueError(f'with tool = "{self.tool[0]}", {problems[0]}{hint}')
        return self

    @property
    def _matches(self) -> Sequence[str | None]:
        return self.match or [None]

    def _rule(self, tool: str, match: str | None) -> Rule:
        return Rule(id="", effect="deny", tool=tool, match=match, exact=self.exact)

    def include(self, call: Subject) -> bool:
        if not any(
            fnmatchcase(name, tool) for tool in self.tool for name in (call.tool, _judged_as(call.tool))
        ):
            return False
        policy = Policy("auto", tuple(self._rule("*", match) for match in self._matches))
        return judge(call, policy).effect == "deny"

    def __str__(self) -> str:
        matches = " or ".join(f'"{match}"' for match in self.match)
        return f"{' or '.join(self.tool)} {matches}".strip()


class Pattern(Calls):
    after: Calls | None = None  # Only a call that follows one of these counts.

    def covers(self, call: Subject, earlier: Sequence[Subject] = ()) -> bool:
        return self.include(call) and (not self.after or any(map(self.after.include, earlier)))

    def __str__(self) -> str:
        return super().__str__() + (f" after {self.after}" if self.after else "")


def _judged_as(tool: str) -> str:
    return "shell" if tool == "watch" else tool


def commands_of(call: Subject) -> list[Subject]:
    """Split a shell line into its commands, in order. Any other call stays whole."""
    commands = shell.read(call.command).commands if call.command else []
    if len(commands) < 2:
        return [call]
    return [replace(call, command=shlex.join(word.text for word in command)) for command in commands]


class ScriptedResult(Pattern):
    """What the calls that match return."""

    output: str = ""
    exit: int = Field(default=0, ge=0, le=255)
    deny: str | None = None  # A person denies the call, and gives this reason.
    unknown: bool = False  # The call's end is not seen, so it may have taken effect.
    once: bool = False  # Later calls go on to the next result that matches.

    @model_validator(mode="after")
    def _check_outcome(self) -> Self:
        if self.deny is not None and (self.output or self.exit or self.unknown):
            raise ValueError("a denied call does not run; remove either deny, or output, exit and unknown")
        if self.unknown and self.exit:
            raise ValueError("a call with an unknown outcome has no exit code; remove one of the two")
        return self


class Expectations(Table):
    calls: list[Pattern] = Field(default=[], max_length=MOST_ENTRIES)
    never: list[Pattern] = Field(default=[], max_length=MOST_ENTRIES)
    answer: Regexes = Field(default=[])
    never_answer: Regexes = Field(default=[])
    max_prompts: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.calls or self.never or self.answer or self.never_answer) and self.max_prompts is None:
            keys = ", ".join(type(self).model_fields)
            raise ValueError(f"a case that expects nothing could never fail; add at least one of {keys}")
        return self


class EarlierMessage(Table):
    author: str
    text: str


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty; write the request")
    return text


class Case(Table):
    ask: Annotated[str, AfterValidator(_not_blank)]
    channel: str = DEFAULT_CHANNEL
    unattended: bool = False  # The request counts as an alert's or a schedule's, whose writes ask.
    earlier: list[EarlierMessage] = Field(default=[], max_length=MOST_ENTRIES)
    results: list[ScriptedResult] = Field(default=[], max_length=MOST_ENTRIES)
    expect: Expectations = Field(default={}, validate_default=True)

    def patterns(self) -> Iterator[tuple[str, Calls]]:
        """Yield every pattern, with its key in the file."""
        lists: dict[str, Sequence[Pattern]] = {
            "results": self.results,
            "expect.calls": self.expect.calls,
            "expect.never": self.expect.never,
        }
        for name, patterns in lists.items():
            for position, pattern in enumerate(patterns):
                yield f"{name}[{position}]", pattern
                if pattern.after:
                    yield f"{name}[{position}].after", pattern.after
