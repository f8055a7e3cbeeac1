"""Compares shell commands with patterns. An allow rule matches narrowly, and deny and ask broadly."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from runtime.policy import shell, wrappers
from runtime.policy.words import ASSIGNMENT, Word, split
from runtime.policy.wrappers import Command, program

# The first operand of these programs is a subcommand, so `git stash push` is not `git push`.
_VERB_FIRST = {"git", "kubectl", "oc", "helm", "systemctl", "terraform"}
_SYNONYMS = {
    "rm": ["-r -R --recursive", "-f --force"],
    "chmod": ["-R --recursive"],
    "chown": ["-R --recursive"],
    "git": ["-f --force", "-d --delete"],
    "docker": ["-f --force", "-a --all", "-v --volume --volumes"],
    "kubectl": ["-n --namespace", "-A --all-namespaces", "-f --filename", "-l --selector", "-o --output"],
    "helm": ["-n --namespace", "uninstall delete del un"],
    "curl": ["-X --request", "-d --data"],
    "sed": ["-i --in-place"],
}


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


def narrow(pattern: Command, words: list[str]) -> bool:
    fixed = pattern[:-1] if pattern[-1].bare == "*" else pattern
    if len(words) < len(fixed) or (len(words) > len(fixed) and len(fixed) == len(pattern)):
        return False
    if not all(map(_fits, fixed, words)):
        return False
    return all(at < len(fixed) and _spelled(fixed[at]) for at in wrappers.guarded(words))


def broad(pattern: Command, command: Command, *, globs: bool = False) -> bool:
    """With `globs`, return whether it could match once the shell has expanded the command's wildcards."""
    name = program(command[0].text).lower()  # macOS finds a program whatever its case.
    if "/" in pattern[0].text and _wild(pattern[0]):
        if not _like(pattern[0], command[0].text):
            return False
    elif not fnmatchcase(name, program(_glob(pattern[0])).lower()):
        return False
    args = [word.text for word in command[1:]]
    loose = [word.text for word in command[1:] if globs and word.glob]
    wanted = [part for word in pattern[1:] if word.bare != "*" for part in _flag_and_value(word)]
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


def _synonyms(name: str, text: str) -> list[str]:
    return next((group.split() for group in _SYNONYMS.get(name, []) if text in group.split()), [text])


def _has_flag(name: str, flag: Word, args: list[str]) -> bool:
    given = [arg.partition("=")[0] for arg in args if arg.startswith("-")]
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
        if not arg.startswith("-"):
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
    if name in ("kubectl", "oc"):  # A kind may be written as secrets, Secret/db or pods,secrets.v1.
        kinds = {re.split("[./]", kind)[0].lower() for form in forms for kind in form.split(",")}
        forms |= {spelling for kind in kinds for spelling in (kind, kind + "s", kind.removesuffix("s"))}
    if name == "systemctl":
        forms |= {end for form in forms for end in (form.removesuffix(".service"), form + ".service")}
    if _wild(word):
        return any(_like(word, form) for form in forms)
    return not forms.isdisjoint([*_synonyms(name, word.text), posixpath.normpath(word.text)])
