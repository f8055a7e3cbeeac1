"""Matches commands with presets, which list commands that only read. docs/rules.md has their format."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from runtime.policy import expansions, flags, spellings
from runtime.policy.expansions import Command
from runtime.policy.words import ANY_TEXT, MARKS, NAME, PATHS
from runtime.settings import Preset, PresetCommand, Subcommands
from runtime.util.user_patterns import IGNORECASE, VERBOSE, is_found, matches_whole

_MOST_WRAPPERS = 2
_UNKNOWN_OPERANDS = {"names": {NAME}, "paths": {PATHS}, "anything": set(MARKS)}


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


def covering(call: Command, among: Sequence[str], own: Mapping[str, Preset]) -> str | None:
    """Return the preset that allows this one command. `own` has the team's presets."""
    programs = {call.words[0], spellings.usual(call.words, spellings.ALIKE)[0]}
    for name in among:
        preset = own.get(name) or shipped(name)
        if preset.by_program.keys().isdisjoint(programs):
            continue
        if covers(preset, call, [own.get(other) or shipped(other) for other in among]):
            return name
    return None


def covers(preset: Preset, call: Command, others: Sequence[Preset] = (), wrappers: int = 0) -> bool:
    """If the command runs another, as `kubectl exec` does, one of `others` must allow that one too.

    `wrappers` counts the commands that run this one. A container, another machine and root have files and
    variables that the sandbox does not hide, so fewer reads pass there.
    """
    if wrappers > _MOST_WRAPPERS or (wrappers and call.words[0] not in preset.wrapped.split()):
        return False
    for command, inner in _matches(preset, call):
        if call.has_input and command.sends_input:
            continue
        if wrappers and _contains(command.never_wrapped, call.words[1:]):
            continue
        if command.wraps == "itself":
            rest = [other for other in others if other is not preset]
            return any(covers(other, call._replace(words=inner), rest, wrappers) for other in rest)
        calls = (Command(words, call.has_input or at > 0) for at, words in enumerate(_run_by(command, inner)))
        return all(any(covers(other, each, others, wrappers + 1) for other in others) for each in calls)
    return False


def _run_by(command: PresetCommand, words: list[str]) -> list[list[str]]:
    """Return the commands of a plain script, or else the one command, if there is one."""
    if command.wraps == "script":
        return expansions.plain_script(" ".join(words)) or [[""]]
    is_shell = len(words) == 3 and words[0] in ("sh", "bash", "/bin/sh", "/bin/bash") and words[1] == "-c"
    return (is_shell and expansions.plain_script(words[2])) or ([words] if words else [])


def _matches(preset: Preset, call: Command) -> Iterator[tuple[PresetCommand, list[str]]]:
    """Yield each of the preset's commands that accepts the call, with the command that it would run."""
    words = call.words
    for program, *args in dict.fromkeys((tuple(words), tuple(spellings.usual(words, spellings.ALIKE)))):
        for command, subcommands in preset.by_program.get(program, ()):
            if subcommands and subcommands[-1].isdisjoint(args):  # This is only for speed.
                continue
            with suppress(TimeoutError):  # A command that takes too long to check is not covered.
                if command.piped_into and not matches_whole(command.piped_into, call.piped_into, VERBOSE):
                    continue
                if command.wraps == "itself":
                    parsed = _without_flags(command, program, args)
                else:
                    parsed = _parse(preset, command, subcommands, args)
                if parsed and _accepts(preset, command, program, args, parsed):
                    yield command, parsed.inner


def failed_examples(preset: Preset) -> Iterator[tuple[str, int]]:
    """Yield the list and the index of each example that the preset gets wrong."""
    others = [preset, *map(shipped, names())]
    for key, lines in (("allow", preset.allow), ("refuse", preset.refuse)):
        for index, line in enumerate(lines):
            calls = expansions.commands_of(line)
            is_covered = bool(calls) and all(covers(preset, call, others) for call in calls)
            if is_covered != (key == "allow"):
                yield key, index


@cache
def _known_flags(*listed: str) -> frozenset[str]:
    return frozenset(" ".join(listed).split())


def _parse(
    preset: Preset, command: PresetCommand, subcommands: Subcommands, args: list[str]
) -> _Parsed | None:
    """Return None if a subcommand, a flag or a flag's value is not one of the command's."""
    verbs, values = list(subcommands), preset.values | command.values
    shared, every = _known_flags(preset.flags), _known_flags(preset.flags, command.flags)
    given: set[str] = set()
    operands: list[str] = []
    rest = iter(args)
    for arg in rest:
        if arg == "--" and not verbs and (command.wraps or "*" not in every):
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
            if not _unknown_values_fit(command, arg, found):
                return None
            given |= set(found)
        elif verbs:
            if arg not in verbs.pop(0):
                return None
        elif command.wraps == "flags":
            return _Parsed(given, [], [arg, *rest])
        elif command.wraps in ("operand", "script"):
            return _Parsed(given, [arg], list(rest))
        else:
            operands.append(arg)
    return None if verbs else _Parsed(given, operands, [])


def _without_flags(command: PresetCommand, program: str, args: list[str]) -> _Parsed | None:
    """Take the command's flags out, where they are surely neither a value nor another program's flags."""
    given: set[str] = set()
    kept: list[str] = []
    at = 0
    usual = spellings.usual([program], spellings.ALIKE)[0]
    while at < len(args) and args[at] != "--":
        if spellings.usual([program, *kept[:3]], spellings.ALIKE)[0] != usual:  # The rest is for a plugin.
            break
        flag, equals, value = args[at].partition("=")
        end = at + (1 if equals else 2)
        value = value if equals else "".join(args[at + 1 : end])
        # If the flag before takes a value, it is left with none or with another flag, and is then refused.
        leaves_no_value = end >= len(args) or re.match(r"-\D", args[end])
        may_be_value = kept and re.fullmatch("-[^=]*", kept[-1]) and not leaves_no_value
        if (
            flag + "=" in _known_flags(command.flags)
            and not may_be_value
            and matches_whole(command.values.get(flag, r"\w[\w.:/@-]*"), value, VERBOSE)
        ):
            given.add(flag)
            at = end
        else:
            kept.append(args[at])
            at += 1
    return _Parsed(given, [], [program, *kept, *args[at:]]) if given else None


def _unknown_values_fit(command: PresetCommand, arg: str, found: dict[str, str]) -> bool:
    """Unknown text may not start a word, because some programs look for a flag in every word."""
    if not MARKS.isdisjoint(arg) and not re.match(r"--[\w-]+=", arg):  # Empty, `-n"$a"` takes the next word.
        return False
    return all(
        MARKS.isdisjoint(value)
        or (
            flag in command.unknown.split()
            and MARKS & set(value) <= {ANY_TEXT, NAME}
            and (not MARKS.isdisjoint(arg) or bool(re.match(rf"\w|{NAME}[^-]*$", value)))
        )
        for flag, value in found.items()
    )


def _accepts(preset: Preset, command: PresetCommand, program: str, args: list[str], parsed: _Parsed) -> bool:
    if command.wraps and not parsed.inner:  # It would open a shell.
        return False
    if command.needs and parsed.flags.isdisjoint(command.needs.split()):
        return False
    if _contains(preset.never, args) or _contains(command.never, args):
        return False
    written = set("".join(parsed.operands))
    if "\n" in written and "operands" in command.model_fields_set:  # It would pass for two operands.
        return False
    if (written & MARKS).difference(*(_UNKNOWN_OPERANDS.get(kind, ()) for kind in command.unknown.split())):
        return False
    every = _known_flags(preset.flags, command.flags)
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


def _flags(arg: str, rest: Iterator[str], known: frozenset[str]) -> dict[str, str] | None:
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
