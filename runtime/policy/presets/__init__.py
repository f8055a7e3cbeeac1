"""Matches commands with presets, which list commands that only read. docs/rules.md has their format."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from itertools import chain, product
from typing import NamedTuple

from runtime.policy import flags, shell, spellings
from runtime.settings import Preset, PresetCommand
from runtime.util.user_patterns import IGNORECASE, VERBOSE, is_found, matches_whole


class _Parsed(NamedTuple):
    flags: set[str]
    operands: list[str]
    inner: list[str]  # These are the words of the command that this one runs, if it runs one.


@cache
def names() -> tuple[str, ...]:
    found = (file.name for file in files(__name__).iterdir())
    return tuple(sorted(name.removesuffix(".toml") for name in found if name.endswith(".toml")))


@cache
def shipped(name: str) -> Preset:
    text = files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8")
    return Preset.model_validate(tomllib.loads(text))


@cache
def _shipped_programs(name: str) -> frozenset[str]:
    return frozenset(program for command in shipped(name).command for program in _by_program(command.name))


def covering(words: Sequence[str], among: Sequence[str], own: Mapping[str, Preset]) -> str | None:
    """Return the preset that allows this one command, given as literal words. `own` has the team's."""
    programs = {words[0], spellings.usual(words, spellings.ALIKE)[0]}
    for name in among:
        if name not in own and _shipped_programs(name).isdisjoint(programs):
            continue
        if covers(own.get(name) or shipped(name), words, (own.get(n) or shipped(n) for n in among)):
            return name
    return None


def covers(preset: Preset, words: Sequence[str], others: Iterable[Preset] = ()) -> bool:
    """If the command runs another, as `kubectl exec` does, one of `others` must allow that one wrapped."""
    inner = next((inner for _, inner in _matches(preset, words)), None)
    return inner is not None and (not inner or any(_covers_wrapped(other, inner) for other in others))


def _covers_wrapped(preset: Preset, words: Sequence[str]) -> bool:
    """A container and root have files and variables that the sandbox does not hide, so fewer reads pass."""
    return words[0] in preset.wrapped.split() and any(
        not inner and not _contains(command.never_wrapped, words[1:])
        for command, inner in _matches(preset, words)
    )


def _matches(preset: Preset, words: Sequence[str]) -> Iterator[tuple[PresetCommand, list[str]]]:
    """Yield each of the preset's commands that accepts the words, with the command that it would run."""
    for program, *args in dict.fromkeys((tuple(words), tuple(spellings.usual(words, spellings.ALIKE)))):
        for command in preset.command:
            for subcommands in _by_program(command.name).get(program, ()):
                with suppress(TimeoutError):  # A command that takes too long to check is not covered.
                    parsed = _parse(preset, command, subcommands, args)
                    if parsed and _accepts(preset, command, program, args, parsed):
                        yield command, parsed.inner


def failed_examples(preset: Preset) -> Iterator[tuple[str, int]]:
    """Yield the list and the index of each example that the preset gets wrong."""
    for key, lines in (("allow", preset.allow), ("refuse", preset.refuse)):
        for index, line in enumerate(lines):
            commands = shell.plain(line) or ()
            is_covered = bool(commands) and all(
                all(word.literal for word in command)
                and covers(preset, [word.text for word in command], chain([preset], map(shipped, names())))
                for command in commands
            )
            if is_covered != (key == "allow"):
                yield key, index


@cache
def _by_program(name: str) -> dict[str, list[list[str]]]:
    found: dict[str, list[list[str]]] = {}
    for programs, *words in filter(None, map(str.split, name.splitlines())):
        choices = ((word[1:-1], "") if word.startswith("[") else (word,) for word in words)
        for program, chosen in product(programs.split("|"), product(*choices)):
            found.setdefault(program, []).append(list(filter(None, chosen)))
    return found


def _parse(preset: Preset, command: PresetCommand, subcommands: list[str], args: list[str]) -> _Parsed | None:
    """Return None if a subcommand, a flag or a flag's value is not one of the command's."""
    if any(set(verb.split("|")).isdisjoint(args) for verb in subcommands):  # This is only for speed.
        return None
    verbs, values = list(subcommands), preset.values | command.values
    shared, every = set(preset.flags.split()), {*preset.flags.split(), *command.flags.split()}
    given: set[str] = set()
    operands: list[str] = []
    rest = iter(args)
    for arg in rest:
        if arg == "--" and not verbs:
            if command.wraps:
                return _Parsed(given, operands, list(rest))
            operands += rest
            if any(operand.startswith("-") for operand in operands):  # find would still obey it.
                return None
        elif arg.startswith("-") and arg != "-" and "*" not in every:
            if (found := _flags(arg, rest, shared if verbs else every)) is None:
                return None
            if not all(
                matches_whole(values.get(flag, ".*"), value, VERBOSE) for flag, value in found.items()
            ):
                return None
            given |= set(found)
        elif verbs:
            if arg not in verbs.pop(0).split("|"):
                return None
        elif command.wraps == "flags":
            return _Parsed(given, [], [arg, *rest])
        elif command.wraps == "operand":
            return _Parsed(given, [arg], list(rest))
        else:
            operands.append(arg)
    return None if verbs else _Parsed(given, operands, [])


def _accepts(preset: Preset, command: PresetCommand, program: str, args: list[str], parsed: _Parsed) -> bool:
    if command.wraps and not parsed.inner:  # It would open a shell.
        return False
    if command.needs and parsed.flags.isdisjoint(command.needs.split()):
        return False
    if _contains(preset.never, args) or _contains(command.never, args) or any("\n" in arg for arg in args):
        return False
    every = {*preset.flags.split(), *command.flags.split()}
    if every & {"*", "--*"}:
        listed = {flag.rstrip("=?") for flag in every}
        risky = flags.guarded(program, args) | flags.positions(program, args, preset.never_flags)
        if any(args[at].partition("=")[0] not in listed for at in risky):
            return False
    return matches_whole(command.operands, "".join(word + "\n" for word in parsed.operands), VERBOSE)


def _contains(pattern: str, words: Sequence[str]) -> bool:
    try:
        return bool(pattern) and any(is_found(pattern, word, IGNORECASE | VERBOSE) for word in words)
    except TimeoutError:
        return True  # These patterns only refuse.


def _flags(arg: str, rest: Iterator[str], known: set[str]) -> dict[str, str] | None:
    """Return the flags in one word with their values, or None if one of them is not known."""
    if arg[1:].isdecimal() and "-#" in known:
        return {}
    if arg[-1] not in "=?#*" and arg in known:
        return {arg: ""}
    name, equals, value = arg.partition("=")
    found: dict[str, str] = {}
    if len(name) > 2 and not known.isdisjoint((name + "=", name + "?")):
        attached = bool(equals)
    elif arg.startswith("--"):
        return {name: value} if "--*" in known and name != "--" else None
    else:
        letters = arg[1:]
        while letters and f"-{letters[0]}" in known and letters[0] != "#":
            found[f"-{letters[0]}"], letters = "", letters[1:]
        if not letters:
            return found
        name, value, attached = f"-{letters[0]}", letters[1:], len(letters) > 1
        if known.isdisjoint((name + "=", name + "?")):
            return None
    if name + "=" in known and not attached:
        # If the program thought that this flag took no value, the next word would be a flag unchecked.
        value = next(rest, "-missing")
        if re.match(r"-\D", value):
            return None
    return {**found, name: value}
