"""Compares shell commands with patterns. An allow rule matches narrowly, and deny and ask broadly."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from runtime.policy import arguments, flags, shell, spellings, wrappers
from runtime.policy.words import ASSIGNMENT, Word, quoted, split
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
        if _wild(words[0]):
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
    firsts = pattern[0], _usual(pattern)[0], _usual(pattern, spellings.LIKELY)[0]
    return None if _wild(pattern[0]) else frozenset(programs_of(word.text for word in firsts))


def narrow(pattern: Command, words: list[str]) -> bool:
    """Return whether an allow rule with this pattern covers the command, in any spelling that we know."""
    usual_pattern, usual_words = _usual(pattern), spellings.usual(words, spellings.SAME)
    return not _overrides(usual_pattern, usual_words) and (
        _word_for_word(pattern, words)
        or _word_for_word(usual_pattern, usual_words)
        or _in_any_order(usual_pattern, usual_words)
    )


def _usual(pattern: Command, table: dict[tuple[str, ...], list[str]] = spellings.SAME) -> Command:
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


def broad(pattern: Command, command: Command, *, globs: bool = False) -> bool:
    """With `globs`, return whether it could match once the shell has expanded the command's wildcards."""
    usual = _usual(pattern, spellings.LIKELY)
    if sum(word.bare != "*" for word in usual) == 1:  # `podman *` is about that program, and not docker.
        usual = _usual(pattern)
    return _broad(pattern, command, globs) or (usual != pattern and _broad(usual, command, globs))


def _broad(pattern: Command, command: Command, globs: bool) -> bool:
    name = program(command[0].text).lower()  # macOS finds a program whatever its case.
    if "/" in pattern[0].text and _wild(pattern[0]):
        if not _like(pattern[0], command[0].text):
            return False
    elif not fnmatchcase(name, program(_glob(pattern[0])).lower()):
        return False
    args = [word.text for word in command[1:]]
    loose = [word.text for word in command[1:] if globs and word.glob]
    wanted = [part for word in pattern[1:] if word.bare != "*" for part in _flag_and_value(word)]
    if name == "kubectl":
        wanted = [part for word in wanted for part in _kind_and_name(word)]
    if globs and _in_all_namespaces(name, args):
        # The command reaches every namespace, and so the one that the pattern names.
        at = next((at for at, word in enumerate(wanted) if word.text in ("-n", "--namespace")), len(wanted))
        del wanted[at : at + 2]
    for word in wanted:
        if any(_wild(word) or _may_expand(glob, word.text) for glob in loose):
            continue
        if word.text.startswith("-") and len(word.text) > 1:
            found = _has_flag(name, word, args)
        else:
            among = _verbs(args) if name in _VERB_FIRST and word is pattern[1] else args
            found = _has_operand(name, word, among)
        if not found:
            return False
    return True


def may_widen(command: Command) -> bool:
    """Whether `broad` could give another answer for this command with `globs` than without."""
    args = [word.text for word in command[1:]]
    return any(word.glob for word in command[1:]) or _in_all_namespaces(
        program(command[0].text).lower(), args
    )


def _in_all_namespaces(name: str, args: list[str]) -> bool:
    return name in ("kubectl", "helm") and bool(flags.positions(name, args, "-A --all-namespaces"))


def _wild(word: Word) -> bool:
    return "*" in word.bare


def _glob(word: Word) -> str:
    pairs = zip(word.text, word.bare, strict=True)
    return "".join(f"[{char}]" if char in "*?[" and bare != "*" else char for char, bare in pairs)


def _like(word: Word, text: str) -> bool:
    return fnmatchcase(text, _glob(word))


def _may_expand(glob: str, text: str) -> bool:
    # Bash's bracket expressions are richer than fnmatch's.
    return fnmatchcase(text, re.sub(r"\[.*\]", "*", glob))


def _spelled(word: Word) -> bool:
    """Whether the pattern's author wrote this flag's name out."""
    return "*" not in word.bare.partition("=")[0]


def _fits(word: Word, text: str) -> bool:
    if not _wild(word):
        return word.text == text
    if text.startswith("-") and not word.text.startswith("-"):
        return False
    if ".." in re.split("[/=]", text) or len(text.split()) > max(1, len(word.text.split())):
        return False
    # Only a * that ends the word crosses a slash, so `https://*.example.com/*` stays on that domain.
    depth = word.text.count("/")
    parts = text.split("/", depth) if word.bare.endswith("*") else text.split("/")
    return len(parts) == depth + 1 and all(map(fnmatchcase, parts, _glob(word).split("/")))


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


def _has_flag(name: str, flag: Word, args: list[str]) -> bool:
    given = [arg.partition("=")[0] for arg in args if arg.startswith("-")]
    given += [arg.replace("_", "-") for arg in given]  # Kubernetes' tools and gcloud accept either.
    if _wild(flag):
        return any(_like(flag, arg) for arg in given)

    def has(wanted: str) -> bool:
        if wanted.startswith("--"):
            return any(arg == wanted or (len(arg) > 2 and wanted.startswith(arg)) for arg in given)
        return any(wanted[1] in arg for arg in given if not arg.startswith("--"))

    if flag.text.startswith("--"):
        return any(map(has, _synonyms(name, flag.text)))
    if name in ("find", "terraform"):  # Their flags are whole words after one dash.
        return flag.text in given or f"-{flag.text}" in given
    return all(any(map(has, _synonyms(name, f"-{letter}"))) for letter in flag.text[1:])


def _verbs(args: list[str]) -> list[str]:
    """Return every word that may be the first operand, since we do not know which flags take a value."""
    found = []
    for before, arg in zip(["", *args], args, strict=False):
        if arg and not arg.startswith("-"):
            found.append(arg)
            if not before.startswith("-") or "=" in before:
                break
    return found


def _has_operand(name: str, word: Word, args: list[str]) -> bool:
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
        forms, word = {form.lower() for form in forms}, Word(word.text.lower(), word.bare.lower())
    if name == "systemctl":
        forms |= {end for form in forms for end in (form.removesuffix(".service"), form + ".service")}
    if _wild(word):
        return any(_like(word, form) for form in forms)
    return not forms.isdisjoint([*_synonyms(name, word.text), posixpath.normpath(word.text)])
