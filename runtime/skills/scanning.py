"""Finds the skills under one configured path, and names each file that it cannot use."""

import os
import re
import stat
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from runtime.secrets import Secrets
from runtime.skills import pages
from runtime.tools import disk
from runtime.tools.contract import Workspace
from runtime.tools.reach import nearest
from runtime.util.text import decode_text, storable

MOST_ENTRIES = 20_000  # This many files and folders are looked at under each path.
MARKDOWN = (".md", ".markdown")
SKILL_FILE = "skill.md"
FOLDER_PAGES = (SKILL_FILE, "readme.md", "index.md", "_index.md")  # These are named after their folder.
_START_BYTES = 32_000
_NAME_CHARS = 100
_SKIPPED = re.compile(r"\.(?!agents\Z|claude\Z).*|~\$.*|node_modules|__MACOSX|__pycache__", re.DOTALL)
_OTHER_DOCUMENTS = (".txt", ".rst", ".adoc", ".mdx", ".doc", ".docx", ".pdf", ".rtf")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: Path  # This is its page, by the name under which it was found.
    root: Path  # This is the configured path. No file outside it is read.

    @property
    def is_folder(self) -> bool:
        return self.path.name.lower() == SKILL_FILE and self.path != self.root


@dataclass
class Scan:
    skills: list[Skill] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The key is a file's path, inode, size and time of change. The next scan reads only files that differ.
    parsed: dict[tuple[Path, int, int, int], pages.Page] = field(default_factory=dict)


def real_path(path: Path, root: Path, closed: tuple[Path, ...]) -> Path:
    """Follow links. Raises `OSError` if they lead out of `root`, or into one of the `closed` paths."""
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root):
        raise OSError(0, "It leads outside the skills' path")
    if nearest(real, (*closed, root)) != root:
        raise OSError(0, "It is the bot's own, or in a channel's folder")
    return real


def as_text(data: bytes) -> str:
    if "\0" in (text := decode_text(data)):
        raise OSError(0, "It is not UTF-8 text, nor UTF-16 with a byte order mark")
    return re.sub("\r\n?", "\n", text)


class Scanner:
    def __init__(self, root: Path, closed: tuple[Path, ...], workspace: Workspace, secrets: Secrets) -> None:
        self._root, self._closed, self._workspace, self._secrets = root, closed, workspace, secrets
        self._scan, self._before = Scan(), Scan()

    def scan(self) -> Scan:
        self._before, self._scan = self._scan, Scan()
        waiting, seen = deque([(self._root, False)]), set[Path]()
        for _ in range(MOST_ENTRIES):
            if not waiting:
                break
            path, in_skill = waiting.popleft()
            try:
                waiting += self._visit(path, in_skill, seen)
            except OSError as error:
                self._warn(path, f"is left out: {error.strerror}")
        if waiting:
            self._warn(
                self._root, f"has over {MOST_ENTRIES:,} files and folders, so the deepest are left out"
            )
        elif not (self._scan.skills or self._scan.warnings):
            self._warn(self._root, "has no SKILL.md and no Markdown file")
        return self._scan

    def _visit(self, path: Path, in_skill: bool, seen: set[Path]) -> list[tuple[Path, bool]]:
        """Take a page, or return a folder's entries. Other pages in a skill's folder belong to that skill."""
        name, info = path.name.lower(), path.lstat()
        if stat.S_ISLNK(info.st_mode):
            info = real_path(path, self._root, self._closed).stat()
        if path in self._closed:
            return []
        if stat.S_ISDIR(info.st_mode):
            if (real := real_path(path, self._root, self._closed)) in seen:
                return []
            seen.add(real)
            names = [each for each in disk.names(real) if not _SKIPPED.fullmatch(each)]
            in_skill = in_skill or SKILL_FILE in map(str.lower, names)
            return [(path / each, in_skill) for each in names]
        if name == SKILL_FILE or (name.endswith(MARKDOWN) and not in_skill):
            self._take(path, info)
        elif path == self._root or (name.endswith(_OTHER_DOCUMENTS) and not in_skill):
            self._warn(path, "is left out: Only Markdown files whose names end in .md are read")
        return []

    def _take(self, path: Path, info: os.stat_result) -> None:
        key, is_agent_skill = (
            (path, info.st_ino, info.st_size, info.st_ctime_ns),
            path.name.lower() == SKILL_FILE,
        )
        page = self._scan.parsed[key] = self._before.parsed.get(key) or self._parse(path, is_agent_skill)
        if page.is_empty:
            raise OSError(0, "It has no text")
        name = path.parent.name if path.name.lower() in FOLDER_PAGES else path.stem
        name = " ".join(storable((is_agent_skill and page.name) or name).split())[:_NAME_CHARS]
        self._scan.skills.append(Skill(name, page.description, path, self._root))
        if page.problem:
            self._warn(path, f"is loaded, but {page.problem}")

    def _parse(self, path: Path, is_agent_skill: bool) -> pages.Page:
        with disk.reading(self._workspace, real_path(path, self._root, self._closed)) as file:
            start = as_text(file.read(_START_BYTES))
        # Masking comes first, because a secret that was cut short would no longer be recognised.
        page = pages.parse(self._secrets.mask_for_digest(start), is_agent_skill)
        if "\ufffd" in start[:-1]:
            problem = "some of its characters cannot be read. Save it as UTF-8"
            return pages.Page(page.name, page.description, page.is_empty, problem)
        return page

    def _warn(self, path: Path, what: str) -> None:
        self._scan.warnings.append(storable(f"{path} {what}."))
