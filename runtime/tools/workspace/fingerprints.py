"""Hashes the files that a command line names, so that an approval lapses if one of them changes.

Naming too many only costs a second prompt, so every word counts as a possible path.
"""

import hashlib
import os
import re
import shlex
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import dropwhile, islice
from pathlib import Path

from tree_sitter import Node

from runtime.policy import syntax
from runtime.tools import disk
from runtime.tools.contract import BadCall, Workspace
from runtime.tools.reach import locate, shown

FILES = 200  # This many files get a digest of their own, and the rest share one.
ENTRIES = 10_000  # At most this many entries of folders and globs are examined.
WORDS = 5_000
NESTED = 10  # This many levels of $(...) are read.
HASHED = 64 << 20  # After this many bytes, a file's size and change time stand for its content.
OTHERS = "(other files)"

_WORDS = {"word", "string", "raw_string", "ansi_c_string", "concatenation", "number"}
LOG = re.compile(r"\.(log|out|err)([.-][\d.-]+)?(\.gz)?$|(^|/)logs?/(.*/)?[^./]+(\.(\d+|txt|jsonl?|gz))*$")
_INTERPRETER = re.compile(r"(.*/)?((ba|da|z|k|fi)?sh|python[\d.]*|perl|ruby|node|php)|source|\.")
_WRAPPER = re.compile(r"(.*/)?(sudo|env|nohup|nice|time|timeout|exec|command)|\w+=.*|[\d.]+[smh]?")
_ONLY_LOOK = {"cd", "du", "grep", "head", "ls", "stat", "tail", "wc"}


@dataclass
class _CommandLine:
    # Each key is a folder and a word. Its value says whether the file is read through `<`.
    names: dict[tuple[Path, str], bool] = field(default_factory=dict)
    programs: set[str] = field(default_factory=set)
    run: set[str] = field(default_factory=set)  # These words name programs or scripts.
    runs_input: bool = False  # In a line such as `cat x | sh`, any file may be code.
    writes: bool = False

    def read(self, text: str, folders: list[Path], depth: int = 0) -> None:
        source, root = self._parse(text)
        # An entry is a node, its parent's type, whether the outer shell is sure to run it, and its depth.
        stack = [(root, "", True, 0)]
        quoted = []
        while stack and len(self.names) < WORDS:
            node, parent, certain, nesting = stack.pop()
            nesting += node.type.endswith("_substitution")
            if nesting > NESTED:
                continue
            children = node.named_children
            if node.type == "command" and (name := node.child_by_field_name("name")):
                program = _literal(name, source)
                words = [_literal(word, source) for word in node.children_by_field_name("argument")]
                if not depth:
                    self.programs.add(program)
                self._note_code([program, *words])
                if program in ("cd", "pushd"):
                    folders = _after_cd(folders, words, certain)
                if program in ("cd", "pushd", "tee"):
                    # The folder is not read, nor is what tee writes; but a substitution in them still runs.
                    children = [c for c in children if c.type not in _WORDS or b"$(" in _text(c, source)]
            elif node.type == "file_redirect" and any(
                ">" in c.type and c.type != "<>" for c in node.children
            ):
                target = node.child_by_field_name("destination")
                children = [child for child in children if child != target]
                self.writes |= bool(
                    target and target.type != "number" and _literal(target, source) != os.devnull
                )
            elif node.type in _WORDS or node.type == "heredoc_body":
                word = _literal(node, source)
                is_input = parent == "file_redirect"
                self.names |= {
                    (folder, name): is_input or self.names.get((folder, name), False)
                    for folder in folders
                    for name in _spellings(word)
                }
                if depth < 2 and re.search(r"[\s;|&<]", word):  # It may be a script, as in bash -c './x now'.
                    quoted.append((word, folders))
                children = [child for child in children if child.type not in _WORDS or child.named_children]
            for at, child in reversed(list(enumerate(children))):
                leads = node.type == "program" or (node.type in ("list", "redirected_statement") and at == 0)
                behind = node.type == "program" and (after := child.next_sibling) and after.type == "&"
                stack.append((child, node.type, certain and leads and not behind, nesting))
        # Quoted text is read last, so that a long one cannot crowd out the command line's own words.
        for word, folders in quoted:
            self.read(word, folders, depth + 1)

    def _parse(self, text: str) -> tuple[bytes, Node]:
        """If the text is too much work to parse, take each word in it for a file that may be run."""
        *piped, rest = text.split("|", syntax.MAX_PIPES)
        source = "|".join([*piped, rest.replace("|", " ")]).encode()
        if root := syntax.parse(source):
            return source, root
        self.runs_input = self.writes = True
        source = " ".join(["sh", *re.findall(r"[\w./*?~+@,:-]+", text)]).encode()
        if root := syntax.parse(source):
            return source, root
        raise BadCall("The command is too complex to check. Write it to a file and run that.")

    def _note_code(self, words: list[str]) -> None:
        plain = list(dropwhile(_WRAPPER.fullmatch, (word for word in words if not word.startswith("-"))))
        interpreted = bool(plain and _INTERPRETER.fullmatch(plain[0]))
        self.run.update(plain[: 2 if interpreted else 1])
        self.runs_input |= interpreted and len(plain) == 1


def _text(node: Node, source: bytes) -> bytes:
    return source[node.start_byte : node.end_byte]


def _literal(node: Node, source: bytes) -> str:
    text = _text(node, source).decode(errors="replace")
    if node.type != "heredoc_body" and len(text) <= 4096:
        with suppress(ValueError):
            text = " ".join(shlex.split(text.removeprefix("$") if text.startswith("$'") else text))
    elif node.type != "heredoc_body":
        text = text[1:-1]
    return re.sub(r"^\$(PWD|\{PWD\}|\(pwd\))(?=/|$)", ".", text)


def _spellings(word: str) -> list[str]:
    """Return the word, and the paths in `--file=x`, `-fx`, `@x`, `a,b` and `file://x`."""
    if len(word) > 4096:
        return []
    value = word.partition("=")[2]
    forms = [word, value, word[2:] if re.match(r"-\w", word) else "", *re.split(r"[=,@]|file://", word)]
    return [form for form in dict.fromkeys(forms) if form]


def _after_cd(folders: list[Path], words: list[str], certain: bool) -> list[Path]:
    """Return every folder that the shell may be in after a `cd`."""
    targets = [word for word in words if not word.startswith("-")][:1]
    moved = [Path(os.path.normpath(folder / target)) for folder in folders for target in targets]
    if certain and moved and all(map(os.path.isdir, moved)):
        return moved
    return list(dict.fromkeys(folders + moved))[:16]


class _Fingerprints:
    def __init__(self, workspace: Workspace, line: _CommandLine) -> None:
        self._workspace, self._line = workspace, line
        self._entries, self._bytes = ENTRIES, HASHED
        self._others = hashlib.sha256()
        self.digests: dict[str, str] = {}

    def collect(self) -> None:
        names = [(folder / word, word, is_input) for (folder, word), is_input in self._line.names.items()]
        # Files named outright come first, so that a large folder cannot crowd them out.
        for path, word, is_input in names:
            self._add(path, is_input=is_input, run=word in self._line.run, named=True)
        walked = set()
        for path, word, is_input in names:
            matches = self._glob(path, len(Path(word).parts)) if re.search(r"[*?[]", word) else []
            for match in matches:
                self._add(match, is_input=is_input, run=word in self._line.run)
            for match in (path, *matches):
                with suppress(BadCall):
                    if (top := locate(self._workspace, str(match))) not in walked:
                        walked.add(top)
                        self._walk(top)

    def _walk(self, top: Path) -> None:
        for path, found in islice(disk.walk(self._workspace, top, skip=(".git",)), self._entries):
            if found:
                self._entries -= 1
                if not stat.S_ISDIR(found.st_mode):
                    self._add(path)

    def _glob(self, pattern: Path, own_parts: int) -> list[Path]:
        """Expand only the last `own_parts` of the pattern, since a folder's name may hold brackets too."""
        split = max(1, len(pattern.parts) - own_parts)
        paths = [Path(*pattern.parts[:split])]
        for part in pattern.parts[split:]:
            if not re.search(r"[*?[]", part):
                paths = [path / part for path in paths]
                continue
            above, paths = paths, []
            for path in above:
                with suppress(BadCall, OSError):
                    real = locate(self._workspace, str(path))
                    for entry, _ in islice(disk.entries(self._workspace, real), self._entries):
                        self._entries -= 1
                        visible = part.startswith(".") or not entry.name.startswith(".")
                        if visible and fnmatchcase(entry.name, part.replace("[^", "[!")):
                            paths.append(path / entry.name)
        return paths

    def _add(self, path: Path, *, is_input: bool = False, run: bool = False, named: bool = False) -> None:
        with suppress(BadCall, OSError):
            real = locate(self._workspace, str(path))
            found = disk.info(real)
            name = shown(self._workspace, real if ".." in path.parts else path)
            if not stat.S_ISREG(found.st_mode) or (name in self.digests and not (is_input or run)):
                return
            line, digest = self._line, hashlib.sha256(os.fsencode(real))
            # A log grows all the time, so a command that names it could never be approved if it were hashed.
            log = LOG.search(shown(self._workspace, real)) and not (run or line.runs_input)
            if log or (line.programs <= _ONLY_LOOK and not line.writes and not (is_input or run)):
                if not named or name in self.digests:
                    return
            else:
                digest.update(self._content(real, found, room=len(self.digests) < FILES))
            if len(self.digests) - (OTHERS in self.digests) < FILES or name in self.digests:
                self.digests[name] = digest.hexdigest()
            else:
                self._others.update(digest.digest())
                self.digests[OTHERS] = self._others.hexdigest()

    def _content(self, path: Path, found: os.stat_result, *, room: bool) -> bytes:
        if room and found.st_size <= self._bytes:
            self._bytes -= found.st_size
            with suppress(OSError), disk.reading(self._workspace, path) as file:
                digest = hashlib.sha256()
                for _ in range(0, found.st_size + 1, 1 << 18):  # A growing file may have no end.
                    digest.update(file.read(1 << 18))
                return digest.digest()
        return f" {found.st_ino} {found.st_size} {found.st_ctime_ns}".encode()


def file_fingerprints(command: str, workspace: Workspace) -> dict[str, str]:
    """Return a digest for each named file. A missing file has none, so creating it is a change too."""
    line = _CommandLine()
    line.read(command, [workspace.folder])
    found = _Fingerprints(workspace, line)
    found.collect()
    return found.digests
