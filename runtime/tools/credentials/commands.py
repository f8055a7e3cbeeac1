"""Finds the credential files that a shell line would read, so that the call asks first.

A program can also open a file that the line does not show. `runtime.tools.credentials.values` covers that.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from runtime.policy import expansions, wrappers
from runtime.policy.words import Word
from runtime.tools.contract import Workspace
from runtime.tools.credentials.files import has_credential_name, is_credential_file, read_start
from runtime.tools.reach import closed_to_others, nearest, readable, shown

ENTRIES = 100_000  # This many entries of folders are looked at for one line.
_OPENED = 500  # This many files are opened, to recognise a credential file that has an unusual name.
TOO_MANY = "more files than I can check"

_SHOW_NO_CONTENT = {
    *("ls", "tree", "stat", "du", "file", "wc", "test", "[", "find", "readlink", "realpath", "basename"),
    *("dirname", "echo", "printf", "cd", "pushd", "mkdir", "touch", "chmod", "chown", "rm", "shred", "tee"),
}
_COPY_FOLDERS = {"diff", "tar", "zip", "7z", "cp", "rsync", "scp"}
_READ_ELSEWHERE = {"ssh", "scp", "kubectl", "oc", "docker", "podman"}
_PRINTERS = {"cat", "head", "tail", "grep", "sed", "awk", "base64", "strings", "cp", "scp"}
# A program that is given a credential with one of these flags uses it, and does not print it.
_USE_FLAGS = {
    **dict.fromkeys(("kubectl", "oc", "helm", "flux"), ("--kubeconfig",)),
    **dict.fromkeys(("ssh", "scp", "sftp"), ("-i",)),
    **dict.fromkeys(("terraform", "tofu"), ("-var-file", "-state")),
    "curl": ("--key", "--cert", "--netrc-file"),
}
_USE_VARIABLES = re.compile(r"\b(?:KUBECONFIG|\w+_CREDENTIALS(?:_FILE)?)=\S+(?= +[a-z])")
_FILTER_FLAGS = ("--exclude", "--exclude-dir", "--include")
_PATH_LIKE = re.compile(r"[\w./*?~+-]+")
_MAY_HIDE_ONE = re.compile(r"[^.]+|.*\.(?:ya?ml|conf|json|pem)")
_SYSTEM = tuple(map(Path, ("/etc", "/opt", "/usr")))

_GIT_PRINTS = {"show", "diff", "grep", "blame", "annotate", "cat-file", "archive", "format-patch"}
_GIT_PATCH = re.compile(r"-[a-z]*[puv]|-[UL].*|--(?:patch.*|unified.*|word-diff.*|cc|verbose)")
_GIT_NAMES_ONLY = re.compile(r"-s|--(?:(?:short|num)?stat.*|name-only|name-status|no-patch|quiet)")


class _TooMany(Exception):
    pass


def files_read(line: str, workspace: Workspace) -> tuple[str, ...]:
    known = {**workspace.env, "PWD": str(workspace.folder)}
    # A name can be put together from the line's own variables.
    expanded = expansions.commands_of(line) if "$" in line or "`" in line else []
    line = re.sub(r"\$(?:(\w+)|\{(\w+)\})", lambda found: known.get(found[1] or found[2], found[0]), line)
    search = _Search(workspace)
    try:
        search.read(line)
        if expanded:
            search.read("\n".join(shlex.join(command.words) for command in expanded))
    except _TooMany:
        search.found[TOO_MANY] = None
    return tuple(search.found)


class _Search:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._folders = workspace, [workspace.folder]
        self._entries, self._opened = ENTRIES, _OPENED
        self._checked: set[Path] = set()
        self.found: dict[str, None] = {}

    def read(self, line: str) -> None:
        seen = wrappers.see(line)
        commands = [(wrappers.program(command[0].text), command[1:]) for command in seen.commands]
        programs = {program for program, _ in commands}
        words = {word.text for command in seen.commands for word in command}
        # Names that one command lists may be read by another, as in `find . | xargs cat`.
        passes_names = bool(
            words & {"xargs", "parallel", "-exec", "-execdir"} or re.search(r"\$\(|`|\bread\b", line)
        )
        for program, args in commands:
            texts = [word.text for word in args]
            if program in ("cd", "pushd"):
                self._enter([text for text in texts if not text.startswith("-")][:1])
            elif program == "git":
                self._git(args)
            elif passes_names and program == "find":
                self._find(texts)
            elif passes_names and program == "ls" and re.search(r"(?:^| )-\w*[aA]", " ".join(texts)):
                self._walk([word for word in args if not word.text.startswith("-")])
            elif (
                program in ("kubectl", "oc")
                and "config" in texts
                and "view" in texts
                and {"--raw", "--flatten"} & {*texts}
            ):
                self.found["the kubeconfig"] = None
            elif (passes_names or program not in _SHOW_NO_CONTENT) and not _only_wraps(
                program, texts, programs
            ):
                self._command(program, args)
        if seen.hidden:  # A loop, a variable or a substitution holds words that are in no command.
            known = words | {word.rpartition("=")[2] for word in words}
            for text in dict.fromkeys(_PATH_LIKE.findall(_USE_VARIABLES.sub("", line))):
                if text not in known:
                    self._check_all(self._expand(Word(text, text)))

    def _enter(self, names: Sequence[str]) -> None:
        self._folders = [*self._folders, *(folder / name for folder in self._folders for name in names)][:16]

    def _command(self, program: str, args: Sequence[Word]) -> None:
        texts, skipped = [word.text for word in args], (*_USE_FLAGS.get(program, ()), *_FILTER_FLAGS)
        kept = [
            word
            for before, word in zip(["", *texts], args, strict=False)
            if before not in skipped and word.text.partition("=")[0] not in skipped
        ]
        elsewhere = program in _READ_ELSEWHERE and bool(_PRINTERS & {program, *" ".join(texts).split()})
        for word in kept:
            self._check_all(self._expand(word))
            for text in _PATH_LIKE.findall(re.sub(r"^-\w(?=[./])", "", word.text))[
                :200
            ]:  # As in open(".env").
                if elsewhere and has_credential_name(text):
                    self.found[text] = None
                elif text != word.text:
                    self._check_all(self._expand(Word(text, "")))
        operands = [word for word in kept if not word.text.startswith("-")]
        flags = " ".join(text for text in texts if text.startswith("-"))
        if program in _COPY_FOLDERS:
            self._walk(operands[:-1] if program in ("cp", "rsync", "scp") else operands, or_here=False)
        elif program in ("rg", "ag", "ack"):
            dotfiles = program == "ack" or bool(re.search(r"--hidden|--i?glob|(?:^| )-\w*[u.g]", flags))
            self._walk(_searched(operands, flags), dotfiles=dotfiles)
        elif program.endswith("grep") and (
            program == "rgrep" or re.search(r"(?:^| )-\w*[rRd]|--(?:rec|der|dir)", flags)
        ):
            only, without, not_in = (
                _values(texts, f"--{name}") for name in ("include", "exclude", "exclude-dir")
            )
            self._walk(_searched(operands, flags), only=only, without=without, not_in=not_in)

    def _find(self, texts: Sequence[str]) -> None:
        tops = [Word(text, text) for text in texts[:4] if not text.startswith("-")]
        narrowed = not {"-o", "-or", "!", "-not"} & {*texts}
        self._walk(tops, only=_values(texts, "-name") if narrowed else ())

    def _git(self, args: Sequence[Word]) -> None:
        texts = [word.text for word in args]
        self._enter(_values(texts, "-C"))
        after = [b for a, b in zip(["", *texts], texts, strict=False) if a not in ("-C", "-c")]
        verb, *operands = [text for text in after if not text.startswith("-")] or [""]
        patch = verb in ("log", "stash", "reflog", "status", "whatchanged", "diff-tree", "show", "diff")
        if verb in ("mv", "hash-object"):
            self._command("git", args)
        if not (patch and any(map(_GIT_PATCH.fullmatch, texts))) and (
            verb not in _GIT_PRINTS or (patch and any(map(_GIT_NAMES_ONLY.fullmatch, texts)))
        ):
            return
        named = [text.rpartition(":")[2] for text in [*operands, *(t for t in texts if t.startswith("-L"))]]
        self.found |= dict.fromkeys(filter(has_credential_name, named))
        for word in args:
            self._check_all(self._expand(word))
        if {"--no-index", "--untracked"} & {*texts}:
            self._walk([word for word in args if word.text in operands])
        # With paths, git prints only those. Without, it may print any file that it tracks.
        paths = texts[texts.index("--") + 1 :] if "--" in texts else []
        paths += [
            text
            for text in operands[verb == "grep" :]
            if any(os.path.lexists(f / text) for f in self._folders)
        ]
        if verb == "show" and operands and all(":" in text for text in operands):
            return
        for name in self._tracked():
            if not paths or any(_in_pathspec(name, path) for path in paths):
                self.found[name] = None

    def _tracked(self) -> Iterator[str]:
        """Read the names from the index. Running git here would obey the repository's config, unconfined."""
        for folder in self._folders:
            indexes = (top / ".git/index" for top in (folder, *folder.parents))
            if index := next(filter(os.path.isfile, indexes), None):
                for entry in re.findall(
                    rb"(?<![ -~])[ -~]++(?=\0)", read_start(self._workspace, index, 8 << 20)
                ):
                    name = entry[entry[0] == len(entry) - 1 :].decode()  # Its length stands before a name.
                    if has_credential_name(name):
                        yield name

    def _expand(self, word: Word) -> Iterator[Path]:
        """Yield the existing paths that a word may name, in any folder that the shell may be in."""
        for text in _without_braces(word.text) if word.braces else [word.text]:
            if not text or len(text) > 4096:
                continue
            paths = [Path("/")] if text.startswith("/") else self._folders
            for part in filter(None, text.split("/")):
                if word.glob and re.search(r"[*?[]", part):
                    pattern = re.sub(r"\[.*\]", "?", part)
                    paths = [
                        Path(entry.path)
                        for path in paths
                        for entry in self._list(path)
                        if fnmatchcase(entry.name, pattern) and (part[0] == "." or entry.name[0] != ".")
                    ]
                else:
                    paths = [path / part for path in paths]
            yield from filter(os.path.exists, paths)

    def _list(self, folder: Path | str) -> list[os.DirEntry[str]]:
        entries = []
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in listing:
                self._entries -= 1
                if self._entries < 0:
                    raise _TooMany
                entries.append(entry)
        return entries

    def _walk(
        self,
        words: Sequence[Word],
        *,
        or_here: bool = True,
        dotfiles: bool = True,
        only: Sequence[str] = (),
        without: Sequence[str] = (),
        not_in: Sequence[str] = (),
    ) -> None:
        """Check all under the folders that the words name, or under the current one if they name nothing."""
        tops = [path for word in words for path in self._expand(word)]
        if not tops and or_here and not any("/" in word.text for word in words):
            tops = self._folders
        waiting, done = list(map(str, tops)), set()
        while waiting:
            real = _followed(folder := waiting.pop())
            if real is None or real in done or real in ("/proc", "/sys", "/dev"):
                continue
            done.add(real)
            for entry in self._list(folder):
                if entry.name.startswith(".") and not dotfiles:
                    continue
                if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                    waiting += [] if entry.name == ".git" or _fits(entry.name, not_in) else [entry.path]
                elif (not only or _fits(entry.name, only)) and not _fits(entry.name, without):
                    may_open = self._opened > 0 and _MAY_HIDE_ONE.fullmatch(entry.name)
                    if may_open or entry.is_symlink() or has_credential_name(entry.path):
                        self._check_all([Path(entry.path)])

    def _check_all(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path in self._checked:
                continue
            self._checked.add(path)
            self._opened -= 1
            worth_a_look = self._opened >= 0 or path.is_symlink() or has_credential_name(path)
            if not (worth_a_look and _followed(path)):
                continue
            if self._in_reach(path) and is_credential_file(self._workspace, path):
                self.found[shown(self._workspace, Path(os.path.normpath(path)))] = None

    def _in_reach(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        if not self._workspace.sandboxed or readable(self._workspace, real):
            return True
        with suppress(OSError):
            is_system = nearest(real, _SYSTEM) and not nearest(real, self._workspace.hidden)
            return bool(is_system) and not closed_to_others(real.stat())
        return False


def _only_wraps(program: str, texts: Sequence[str], programs: set[str]) -> bool:
    """Whether this only runs another of the line's commands, as `timeout 5 ls .env` does."""
    inner = not programs.isdisjoint(texts)
    return inner and program in ("sudo", "timeout", "env", "nice", "nohup", "time", "command", "watch")


def _searched(operands: Sequence[Word], flags: str) -> Sequence[Word]:
    """Leave out a search's pattern, which is its first operand unless a flag holds it."""
    return operands if re.search(r"(?:^| )-[ef]\S|--(?:regexp|file)=", flags) else operands[1:]


def _values(texts: Sequence[str], flag: str) -> list[str]:
    attached = [text.removeprefix(f"{flag}=") for text in texts if text.startswith(f"{flag}=")]
    given = [*attached, *(value for before, value in pairwise(texts) if before == flag)]
    return [each for value in given for each in _without_braces(value)]


def _without_braces(text: str) -> list[str]:
    texts = [text]
    for _ in range(4):
        found = [(each, re.search(r"\{([^{}]*)\}", each)) for each in texts]
        texts = [
            each[: at.start()] + option + each[at.end() :] if at else each
            for each, at in found
            for option in (at[1].split(",") if at else [""])
        ][:100]
    return texts


def _fits(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _in_pathspec(name: str, path: str) -> bool:
    """The line may run below the repository's top, so a path may match at any depth."""
    path = os.path.normpath(path)
    return path.startswith((":", "/", "..")) or path == "." or _fits(f"/{name}", [f"*/{path}", f"*/{path}/*"])


def _followed(path: str | Path) -> str | None:
    """Return None for a link that may not be read, such as /proc/1/cwd. No command can follow it either."""
    try:
        return os.path.realpath(path)
    except OSError:
        return None
