"""Compares shell patterns broadly with a line's commands, as a deny or an ask rule needs."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import takewhile

from runtime.policy import arguments, flags, spellings
from runtime.policy.commands import as_glob, is_wild, usual_form
from runtime.policy.words import Word, quoted
from runtime.policy.wrappers import Command, program

# The first operand of these programs is a subcommand, so `git stash push` is not `git push`.
_VERB_FIRST = {"git", "kubectl", "helm", "systemctl", "terraform"}
# These programs accept their subcommands in any case.
_ANY_CASE = {"az", "redis-cli", "mysqladmin"}
_SYNONYMS = {
    "rm": ["-r -R --recursive", "-f --force"],
    "chmod": ["-R --recursive"],
    "chown": ["-R --recursive"],
    "git": ["-f --force", "-d --delete"],
    "docker": ["-f --force", "-a --all", "-v --volume --volumes", "rm remove"],
    "kubectl": ["exec rsh", "cp rsync"],
    "systemctl": ["restart try-restart condrestart reload-or-restart try-reload-or-restart force-reload"],
    "ceph": ["rm delete"],
    "rbd": ["rm remove"],
    "helm": ["uninstall delete del un", "list ls", "history hist"],
    "curl": ["-X --request", "-d --data"],
    "sed": ["-i --in-place"],
}
_LONGEST_GLOB = 1000  # A longer word with a wildcard is taken to match anything.


class Line:
    """A line's commands, each of which is analysed once, however many patterns there are."""

    def __init__(self, commands: Iterable[Command]) -> None:
        self._by_program: dict[str, list[_Arguments]] = defaultdict(list)
        for first, *args in commands:
            name = program(first.text).lower()  # macOS finds a program whatever its case.
            self._by_program[name].append(_Arguments(name, args, first.text))
        self._pooled = {name: _Pooled(name, each) for name, each in self._by_program.items() if each[1:]}

    def matches(self, pattern: Command, *, globs: bool = False) -> bool:
        """With `globs`, return whether it could match once the shell has expanded the line's wildcards."""
        return any(self._matches(form, globs) for form in _pattern_forms(pattern))

    def _matches(self, pattern: Command, globs: bool) -> bool:
        first, glob = pattern[0], as_glob(pattern[0])
        by_path = "/" in first.text and is_wild(first)
        for name in fnmatch.filter(self._by_program, "*" if by_path else program(glob).lower()):
            wanted = _wanted(name, pattern)
            if name in self._pooled and not self._pooled[name].has_all(wanted, pattern, globs):
                continue
            for args in self._by_program[name]:
                if (not by_path or fnmatch.fnmatchcase(args.path, glob)) and args.has_all(
                    wanted, pattern, globs
                ):
                    return True
        return False


class _Arguments:
    def __init__(self, name: str, words: Sequence[Word], path: str = "") -> None:
        self._name, self.words, self.path = name, words, path
        self._texts = [word.text for word in words]
        self._expands_to: dict[str, bool] = {}

    def has_all(self, wanted: list[Word], pattern: Command, globs: bool) -> bool:
        if globs and self.in_all_namespaces:
            # The command reaches every namespace, and so the one that the pattern names.
            at = next(
                (at for at, word in enumerate(wanted) if word.text in ("-n", "--namespace")), len(wanted)
            )
            wanted = wanted[:at] + wanted[at + 2 :]
        return all(
            self._has(word, word is pattern[1])
            or (globs and self._may_expand(word) and not (word is pattern[1] and self._lacks_verb(word)))
            for word in wanted
        )

    def _lacks_verb(self, word: Word) -> bool:
        """No wildcard can change a subcommand that comes before it."""
        before = [each.text for each in takewhile(lambda each: not each.glob, self.words)]
        is_settled = _verbs([*before, "next"]) == _verbs(before)
        return is_settled and self._name in _VERB_FIRST and not word.text.startswith("-")

    @cached_property
    def in_all_namespaces(self) -> bool:
        name = self._name
        return name in ("kubectl", "helm") and bool(flags.positions(name, self._texts, "-A --all-namespaces"))

    @cached_property
    def _globs(self) -> set[str]:
        return {_simple_glob(word.text) for word in self.words if word.glob}

    @cached_property
    def _flags(self) -> set[str]:
        given = {arg.partition("=")[0] for arg in self._texts if arg.startswith("-")}
        return given | {arg.replace("_", "-") for arg in given}  # Kubernetes' tools and gcloud accept either.

    @cached_property
    def _letters(self) -> set[str]:
        return {letter for flag in self._flags if not flag.startswith("--") for letter in flag}

    @cached_property
    def _operands(self) -> set[str]:
        return _forms(self._name, self._texts)

    @cached_property
    def verbs(self) -> set[str]:
        return _forms(self._name, _verbs(self._texts))

    def _may_expand(self, word: Word) -> bool:
        if is_wild(word) or not self._globs:
            return bool(self._globs)
        if word.text not in self._expands_to:
            self._expands_to[word.text] = any(fnmatch.fnmatchcase(word.text, glob) for glob in self._globs)
        return self._expands_to[word.text]

    def _has(self, word: Word, is_first: bool) -> bool:
        if word.text.startswith("-") and len(word.text) > 1:
            return self._has_flag(word)
        forms = self.verbs if is_first and self._name in _VERB_FIRST else self._operands
        if self._name in _ANY_CASE:
            word = Word(word.text.lower(), word.bare.lower())
        if is_wild(word):
            return bool(fnmatch.filter(forms, as_glob(word)))
        return not forms.isdisjoint([*_synonyms(self._name, word.text), posixpath.normpath(word.text)])

    def _has_flag(self, flag: Word) -> bool:
        if is_wild(flag):
            return bool(fnmatch.filter(self._flags, as_glob(flag)))

        def has(wanted: str) -> bool:
            if wanted.startswith("--"):  # A long flag may be shortened.
                return not self._flags.isdisjoint([wanted, *(wanted[:end] for end in range(3, len(wanted)))])
            return wanted[1] in self._letters

        if flag.text.startswith("--"):
            return any(map(has, _synonyms(self._name, flag.text)))
        if self._name in ("find", "terraform"):  # Their flags are whole words after one dash.
            return flag.text in self._flags or f"-{flag.text}" in self._flags
        return all(any(map(has, _synonyms(self._name, f"-{letter}"))) for letter in flag.text[1:])


class _Pooled(_Arguments):
    """The arguments of all of one program's commands. What they lack together, each of them lacks."""

    def __init__(self, name: str, commands: Sequence[_Arguments]) -> None:
        super().__init__(name, list({word for each in commands for word in each.words}))
        self._commands = commands

    @cached_property
    def in_all_namespaces(self) -> bool:
        return any(each.in_all_namespaces for each in self._commands)

    def _lacks_verb(self, word: Word) -> bool:
        return False  # The pooled words have no order.

    @cached_property
    def verbs(self) -> set[str]:
        return {verb for each in self._commands for verb in each.verbs}


@lru_cache(4096)
def _pattern_forms(pattern: Command) -> list[Command]:
    usual = usual_form(pattern, spellings.LIKELY)
    if sum(word.bare != "*" for word in usual) == 1:  # `podman *` is about that program, and not docker.
        usual = usual_form(pattern)
    return [pattern] if usual == pattern else [pattern, usual]


@lru_cache(4096)
def _wanted(name: str, pattern: Command) -> list[Word]:
    wanted = [part for word in pattern[1:] if word.bare != "*" for part in _flag_and_value(word)]
    return [part for word in wanted for part in _kind_and_name(word)] if name == "kubectl" else wanted


def _simple_glob(glob: str) -> str:
    # Bash's bracket expressions are richer than fnmatch's.
    return "*" if len(glob) > _LONGEST_GLOB else re.sub(r"\[.*\]", "*", glob)


def _flag_and_value(word: Word) -> Sequence[Word]:
    at = word.text.find("=")
    if not word.text.startswith("-") or at < 0:
        return [word]
    return [Word(word.text[:at], word.bare[:at]), Word(word.text[at + 1 :], word.bare[at + 1 :])]


def _kind_and_name(word: Word) -> Sequence[Word]:
    """Split `deploy/api` in two, so that it also matches `deployment api`."""
    kind, slash, _ = word.text.partition("/")
    if not slash or not re.fullmatch(r"[A-Za-z][\w.]*/[^/]+", word.text):
        return [word]
    name = Word(word.text[len(kind) + 1 :], word.bare[len(kind) + 1 :])
    short = quoted(kind.partition(".")[0])  # The API group may be left out.
    return [short] if name.bare == "*" else [short, name]


@lru_cache(1024)
def _synonyms(name: str, text: str) -> list[str]:
    groups = (group.split() for group in _SYNONYMS.get(name, []))
    return next((group for group in groups if text in group), arguments.spellings_of(name, text))


def _verbs(args: list[str]) -> list[str]:
    """Return every word that may be the first operand, since we do not know which flags take a value."""
    found = []
    for before, arg in zip(["", *args], args, strict=False):
        if arg and not arg.startswith("-"):
            found.append(arg)
            if not before.startswith("-") or "=" in before:
                break
    return found


def _forms(name: str, args: list[str]) -> set[str]:
    """Return every spelling of every operand that the arguments may hold."""
    forms = set(args)
    for arg in args:
        if arg.startswith("-"):
            forms |= {arg.partition("=")[2], "" if arg.startswith("--") else arg[2:]} - {""}
    forms |= {posixpath.normpath(re.sub("^/+", "/", form)) for form in forms if form}
    if name in ("kubectl", "helm"):  # The namespace may end a cluster of flags, as in `-itnprod`.
        forms |= {found[1] for arg in args if (found := re.fullmatch(r"-[^-nolLcf]+n=?(.+)", arg))}
    if name == "kubectl":  # A kind may be written as secrets, Secret/db or pods,secrets.v1.
        kinds = {re.split("[./]", kind)[0].lower() for form in forms for kind in form.split(",")}
        forms |= {form.partition("/")[2] for form in forms if re.fullmatch(r"[\w.]+/[^/]+", form)}
        forms |= {spelling for kind in kinds for spelling in spellings.likely_kind_names(kind)}
    if name == "gcloud":
        forms |= {form.replace("_", "-") for form in forms}
    if name in _ANY_CASE:
        forms = {form.lower() for form in forms}
    if name == "systemctl":
        forms |= {end for form in forms for end in (form.removesuffix(".service"), form + ".service")}
    return forms
