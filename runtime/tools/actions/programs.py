"""Finds the files that an action runs or names. It is not sandboxed, so no tool may write its code."""

import hashlib
import os
import re
import shlex
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from runtime.settings import Settings
from runtime.tools import disk
from runtime.tools.actions import argv
from runtime.tools.contract import Workspace
from runtime.tools.reach import nearest, steps_to
from runtime.tools.workspace.fingerprints import LOG, file_fingerprints
from runtime.tools.workspace.workspaces import FOLDER_NAME

_HASHED = 1 << 20  # For a file with more bytes, its size and change time stand for its content.
_SCRIPT = re.compile(r"[^{}]*(\.(sh|bash|zsh|py|pl|rb|[cm]?js|ts|php|lua|ps1|awk|mk)|Makefile)")
_LOADS_FROM_FOLDER = re.compile(r"python[\d.]*|node|npm|npx|make|just|rake|uv")


def spellings(words: Sequence[str]) -> list[str]:
    """Return all that may be a path: each word, and the parts of `--file=x`, `@x` and a script's text."""
    parts = (part for word in words for part in (word, *re.split(r"[\s=,@;|&<>()'\"]+", word)))
    return [part for part in dict.fromkeys(parts) if part]


def code_paths(words: Sequence[str], config_folder: Path, search: str) -> list[Path]:
    """Return the program, the scripts that it is given, and `config_folder` if it loads code from there."""
    found = []
    programs, texts = argv.programs(words), argv.script_texts(words)
    for word in (words[at] for at in programs if at not in texts):
        installed = None if "/" in word else shutil.which(word, path=search)
        found.append(config_folder / (installed or word))
        found += [config_folder] if _LOADS_FROM_FOLDER.fullmatch(os.path.basename(word)) else []
    for word in spellings(words[1:]):
        path = config_folder / word
        if _SCRIPT.fullmatch(word) or (os.path.isfile(path) and os.access(path, os.X_OK)):
            found.append(path)
    return sorted(dict.fromkeys(found), key=lambda path: path == config_folder)


def named_files(
    words: Sequence[str], config_folder: Path, search: str, workspace: Workspace
) -> dict[str, str]:
    """Hash the files that the arguments name. A folder counts only if this channel's tools can write it."""
    code = [path for path in code_paths(words, config_folder, search) if path != config_folder]
    digests: dict[str, str] = {}
    for path in dict.fromkeys([*code, *(config_folder / word for word in spellings(words[1:]))]):
        with suppress(OSError):
            real = Path(os.path.realpath(path))
            found = real.stat()
            name = os.fsencode(
                path.relative_to(config_folder) if path.is_relative_to(config_folder) else path
            )
            if stat.S_ISDIR(found.st_mode) and nearest(real, (workspace.folder, *workspace.write)):
                inside = file_fingerprints(shlex.quote(os.fsencode(real).decode(errors="replace")), workspace)
                digests |= {str(workspace.folder / file): digest for file, digest in inside.items()}
            # The bot's own files hold secrets, and closing the database's would drop SQLite's locks.
            elif stat.S_ISREG(found.st_mode) and real not in workspace.hidden:
                grows = path not in code and LOG.search(os.fsdecode(name))
                digest = hashlib.sha256(os.fsencode(real) + (b"" if grows else _content(real, found)))
                digests[name.decode(errors="backslashreplace")] = digest.hexdigest()
    return digests


def _content(path: Path, found: os.stat_result) -> bytes:
    if found.st_size <= _HASHED and found.st_nlink == 1:
        with suppress(OSError), disk.folder(path.parent) as parent:
            # It may have become a pipe or a link since we looked.
            flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
            with open(os.open(path.name, flags, dir_fd=parent), "rb") as file:
                return b"\0" + (file.read(found.st_size) or b"")
    return f" {found.st_ino} {found.st_size} {found.st_ctime_ns}".encode()


def writable_by(path: Path, settings: Settings) -> tuple[str, ...] | None:
    """Return the setting that lets some channel's tools replace this path, or a link on the way to it."""
    tables = {("channels", name, "workspace"): table.workspace for name, table in settings.channels.items()}
    grants: list[tuple[tuple[str, ...], Path]] = [
        ((*key, "path"), table.path) for key, table in tables.items() if "path" in table.model_fields_set
    ]
    for key, table in [(("workspace",), settings.workspace), *tables.items()]:
        grants += [((*key, "write"), top) for top in table.write]
    root = os.path.realpath(settings.workspace.path)
    for step in steps_to(path):
        if step.is_relative_to(root) and FOLDER_NAME.fullmatch("".join(step.relative_to(root).parts[:1])):
            return ("workspace", "path")
        for place, top in grants:
            if step.is_relative_to(os.path.realpath(top)):
                return place
    return None
