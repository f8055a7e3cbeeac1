"""Compares a file tool's path with a pattern. An allow rule matches narrowly, and deny and ask broadly."""

import re
import unicodedata
from fnmatch import fnmatchcase
from pathlib import PurePosixPath


def parse(text: str) -> PurePosixPath:
    """Raises ValueError for a pattern that could not do what its author meant."""
    text = text.strip()
    pattern = PurePosixPath("**" if text == "*" else text + "**" if text.endswith("/") else text)
    if text.startswith(("~", "$")) or ".." in pattern.parts:
        raise ValueError("a path pattern is absolute or starts at the workspace, with no ~, variable or ..")
    if re.search(r"\{.*,.*\}", text):
        raise ValueError("a path pattern has no {a,b} lists. Write one rule for each")
    return pattern


def narrow(pattern: PurePosixPath, paths: tuple[str, ...]) -> bool:
    alike = [path for path in map(PurePosixPath, paths) if path.is_absolute() == pattern.is_absolute()]
    return any(_fits(pattern.parts, path.parts) for path in alike)


def broad(pattern: PurePosixPath, names: tuple[str, ...]) -> bool:
    glob = _fold(str(pattern))
    # What is inside a folder stands for the folder too, and `**/` may be no folder at all.
    globs = {glob, re.sub(r"(/\*+)+$", "", glob) or "/"}
    globs |= {each.replace("/**/", "/") for each in globs}
    if not pattern.is_absolute():
        globs = {"*/" + each.removeprefix("**/") for each in globs}
        # The folders above the workspace are not part of a name within it.
        inside = [name for name in names if not name.startswith("/")]
        outside = [n for n in names if not any(each == "." or n.endswith("/" + each) for each in inside)]
        names = tuple("/" + name for name in inside + outside)
    return any(fnmatchcase(_fold(name), g + below) for name in names for g in globs for below in ("", "/*"))


def _fold(text: str) -> str:
    """Some file systems ignore case and how an accent is encoded."""
    return unicodedata.normalize("NFC", text).casefold()


def _fits(globs: tuple[str, ...], parts: tuple[str, ...]) -> bool:
    reached = {0}
    for glob in globs:
        if glob == "**":
            for at, part in enumerate(parts):
                if at in reached and not part.startswith("."):
                    reached.add(at + 1)
        else:
            reached = {at + 1 for at in reached if at < len(parts) and _fits_name(glob, parts[at])}
    return len(parts) in reached


def _fits_name(glob: str, name: str) -> bool:
    # As in a shell, a wildcard skips dot files, which is where other programs keep their settings.
    return fnmatchcase(name, glob) and (glob.startswith(".") or not name.startswith("."))
