"""Reads shell patterns, and compares them narrowly with commands, as an allow rule needs."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from runtime.policy import arguments, flags, shell, spellings, wrappers
from runtime.policy.words import ASSIGNMENT, Word, quoted, split
from runtime.policy.wrappers import Command, program


@lru_cache(4096)
def parse(text: str, *, allow: bool) -> Command:
    """Raises ValueError for a pattern that could not do what its author meant."""
    words = split(text.strip())
    if not words:
        raise ValueError(
            "a shell pattern is the words of one command, with every quote closed and no unquoted "
            "| & ; < > ( ) $ ` or line break. Write one rule for each command in a line"
        )
    if ASSIGNMENT.match(words[0].text) or words[0].text.startswith("-"):
        raise ValueError("a shell pattern starts with a program, not a variable or a flag")
    for word in words:
        if word.braces or word.bare.startswith("#") or Word(word.text, word.bare.replace("*", "")).glob:
            raise ValueError(f"* is the only wildcard in a shell pattern. Put {word.text} in single quotes")
        if allow and word.tilde:
            raise ValueError("a line with an unquoted ~ is never allowed by a pattern. Write the full path")
    if allow and [word.bare for word in words] != ["*"]:
        if is_wild(words[0]):
            raise ValueError("an allow pattern names its program in full, with a space before any *")
        if not shell.plain(text):
            raise ValueError(f"{words[0].text} is shell syntax, which a pattern never allows")
    return words


def may_be_about(text: str, programs: Collection[str]) -> bool:
    """A quick test that rules out most patterns. `programs` are from `programs_of`. Raises ValueError."""
    named = _programs_named(text)
    return named is None or not named.isdisjoint(programs)


def programs_of(words: Iterable[str]) -> set[str]:
    return {program(word).lower() for word in words}


@lru_cache(4096)
def _programs_named(text: str) -> frozenset[str] | None:
    """Return the pattern's program in each of its spellings, or None if it has a wildcard."""
    pattern = parse(text, allow=False)
    firsts = pattern[0], usual_form(pattern)[0], usual_form(pattern, spellings.LIKELY)[0]
    return None if is_wild(pattern[0]) else frozenset(programs_of(word.text for word in firsts))


def narrow(pattern: Command, words: list[str]) -> bool:
    """Return whether an allow rule with this pattern covers the command, in any spelling that we know."""
    usual_pattern, usual_words = usual_form(pattern), spellings.usual(words, spellings.SAME)
    return not _overrides(usual_pattern, usual_words) and (
        _word_for_word(pattern, words)
        or _word_for_word(usual_pattern, usual_words)
        or _in_any_order(usual_pattern, usual_words)
    )


def usual_form(pattern: Command, table: dict[tuple[str, ...], list[str]] = spellings.SAME) -> Command:
    count, start = spellings.usual_start([word.text for word in pattern], table)
    return (*map(quoted, start), *pattern[count:])


def _overrides(pattern: Command, words: list[str]) -> bool:
    """Return whether the command repeats a flag that the pattern sets, since the last one would win."""
    name, args = words[0], words[1:]
    if pattern[0].text != name or not arguments.is_known(name):
        return False
    written = [word.text for word in pattern[1:]]
    # The words after `--` are another program's, unless `--` may itself be a flag's value.
    if "--" in args[1:] and not re.fullmatch(r"-(?!it$|ti$)[^=]*", args[args.index("--", 1) - 1]):
        args = args[: args.index("--", 1)]
    for flag in written:
        if re.match(r"--?\w", flag):
            same = arguments.spellings_of(name, flag.partition("=")[0] if flag[1] == "-" else flag[:2])
            rivals = " ".join([*same, "-A --all-namespaces" if "--namespace" in same else ""])
            if len(flags.positions(name, args, rivals)) > len(flags.positions(name, written, rivals)):
                return True
    return False


def _in_any_order(pattern: Command, words: list[str]) -> bool:
    name, is_open = words[0], pattern[-1].bare == "*"
    if pattern[0].text != name:
        return False
    wanted, given = arguments.parse(name, pattern[1:]), arguments.parse(name, [quoted(w) for w in words[1:]])
    if not (wanted and given):
        return False
    fixed = [word for word in wanted.operands if not (is_open and word is pattern[-1])]
    if given.certain is not None and given.certain < len(fixed):
        return False
    others = list(given.flags)
    for flag, value in wanted.flags:
        found = next((other for other in others if other[0] == flag), None)
        if not found or not (_fits(value, found[1].text) if value and found[1] else value is found[1]):
            return False
        others.remove(found)
    if others and (not is_open or flags.guarded(name, [flag for flag, _ in others])):
        return False
    return any(
        (len(operands) == len(fixed) or (is_open and len(operands) > len(fixed)))
        and all(map(_fits, fixed, operands))
        for operands in spellings.of_operands(name, [word.text for word in given.operands])
    )


def _word_for_word(pattern: Command, words: list[str]) -> bool:
    fixed = pattern[:-1] if pattern[-1].bare == "*" else pattern
    if len(words) < len(fixed) or (len(words) > len(fixed) and len(fixed) == len(pattern)):
        return False
    if not all(map(_fits, fixed, words)):
        return False
    return all(at < len(fixed) and _spelled(fixed[at]) for at in wrappers.guarded(words))


def may_widen(command: Command) -> bool:
    """Whether `broad` could give another answer for this command with `globs` than without."""
    args = [word.text for word in command[1:]]
    return any(word.glob for word in command[1:]) or _in_all_namespaces(
        program(command[0].text).lower(), args
    )


def _in_all_namespaces(name: str, args: list[str]) -> bool:
    return name in ("kubectl", "helm") and bool(flags.positions(name, args, "-A --all-namespaces"))


def is_wild(word: Word) -> bool:
    return "*" in word.bare


@lru_cache(4096)
def as_glob(word: Word) -> str:
    pairs = zip(word.text, word.bare, strict=True)
    return "".join(f"[{char}]" if char in "*?[" and bare != "*" else char for char, bare in pairs)


def _spelled(word: Word) -> bool:
    """Whether the pattern's author wrote this flag's name out."""
    return "*" not in word.bare.partition("=")[0]


def _fits(word: Word, text: str) -> bool:
    if not is_wild(word):
        return word.text == text
    if text.startswith("-") and not word.text.startswith("-"):
        return False
    if ".." in re.split("[/=]", text) or len(text.split()) > max(1, len(word.text.split())):
        return False
    # Only a * that ends the word crosses a slash, so `https://*.example.com/*` stays on that domain.
    depth = word.text.count("/")
    parts = text.split("/", depth) if word.bare.endswith("*") else text.split("/")
    return len(parts) == depth + 1 and all(map(fnmatchcase, parts, as_glob(word).split("/")))
