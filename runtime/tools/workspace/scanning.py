"""Lists the files under a path, with enough about each to tell later whether it changed."""

import os
import stat
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from pathlib import Path

from runtime.tools import disk
from runtime.tools.contract import Workspace
from runtime.tools.reach import OWN_FOLDER, readable, wholly_readable

MOST_ENTRIES = 10_000
_KERNEL_FOLDERS = (Path("/dev"), Path("/sys"))  # These change all the time, and hold no files.


@dataclass
class Scan:
    """Its names are relative to the path that was scanned, whose own name is empty."""

    entries: dict[str, os.stat_result] = field(default_factory=dict)
    unlisted: set[str] = field(default_factory=set)  # These folders are unreadable or past the limit.

    def covers(self, name: str) -> bool:
        return not (self.unlisted and self.unlisted.intersection(folders_above(name)))


def folders_above(name: str) -> list[str]:
    return ["", *(name[:at] for at, character in enumerate(name) if character == "/")]


def is_in_git(name: str) -> bool:
    """Whether the name is part of a git repository's own data, in a working tree or in a bare repository."""
    return ".git/" in f"{name.casefold()}/"


# These change whenever a file does. We compare ctime, because a command can set mtime back.
signature = attrgetter("st_ino", "st_mode", "st_size", "st_ctime_ns")


def differing(before: Scan, after: Scan) -> set[str]:
    """Return the names that were created, changed or removed, wherever both scans could see."""
    old, new = before.entries, after.entries
    names = old.keys() ^ new.keys()
    names.update(name for name in old.keys() & new.keys() if signature(old[name]) != signature(new[name]))
    return {name for name in names if before.covers(name) and after.covers(name)}


def scan_tree(workspace: Workspace, top: Path) -> Scan:
    """Scan level by level and leave git's data until last, so that the limit cuts off what matters least."""
    seen = Scan()
    try:
        found = disk.info(top)
        if not stat.S_ISDIR(found.st_mode):
            return Scan({"": found})
        with disk.folder(top) as descriptor:
            _scan_folders(workspace, top, descriptor, found, seen)
    except FileNotFoundError:
        pass
    except OSError:
        seen.unlisted.add("")
    return seen


def files_of(workspace: Workspace) -> list[Path]:
    """Return the files in the channel's folder. If it has too many at its top, return only those."""
    seen = scan_tree(workspace, workspace.folder)
    if "" in seen.unlisted:
        with suppress(OSError):
            return [path for path, _ in islice(disk.entries(workspace, workspace.folder), MOST_ENTRIES)]
    return [
        workspace.folder / name for name, found in seen.entries.items() if not stat.S_ISDIR(found.st_mode)
    ]


def scan_file(workspace: Workspace, path: Path) -> Scan:
    """Scan one file in the channel's folder, and the folders that lead to it."""
    name, seen = str(path.relative_to(workspace.folder)), Scan()
    for each in (*folders_above(name)[1:], name):
        with suppress(OSError):
            seen.entries[each] = disk.info(workspace.folder / each)
    return seen


def _scan_folders(workspace: Workspace, top: Path, descriptor: int, own: os.stat_result, seen: Scan) -> None:
    # The channel's folder is scanned whole. A writable path leaves out what has a scan of its own.
    own_scans = () if top == workspace.folder else (workspace.folder, *workspace.write)
    elsewhere = (workspace.folder / OWN_FOLDER, *own_scans, *_KERNEL_FOLDERS)
    skipped = {str(path.relative_to(top)) for path in elsewhere if path.is_relative_to(top)}
    waiting, in_git = deque([("", own, False)]), deque[tuple[str, os.stat_result, bool]]()
    while waiting or in_git:
        folder, expected, all_readable = (waiting or in_git).popleft()
        listed = _list(descriptor, folder, expected, MOST_ENTRIES - len(seen.entries))
        if listed is None:
            seen.unlisted.add(folder)
            continue
        all_readable = all_readable or wholly_readable(workspace, top / folder)
        prefix = folder and f"{folder}/"
        for last_part, found in listed:
            name = prefix + last_part
            if name not in skipped and (all_readable or readable(workspace, top / name)):
                seen.entries[name] = found
                if stat.S_ISDIR(found.st_mode):
                    (in_git if is_in_git(name) else waiting).append((name, found, all_readable))


def _list(
    top: int, folder: str, expected: os.stat_result, most: int
) -> list[tuple[str, os.stat_result]] | None:
    """Return a folder's entries, or None if it cannot be read or has more than `most`."""
    try:
        descriptor = os.open(folder or ".", os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=top)
    except OSError:
        return None
    try:
        # A command may have swapped a folder on the way for a link that leads out of reach.
        if not os.path.samestat(os.fstat(descriptor), expected):
            return None
        with os.scandir(descriptor) as entries:
            names = sorted(entry.name for entry in islice(entries, most + 1))
        if len(names) > most:
            return None
        listed = []
        for name in names:
            try:  # noqa: SIM105 (`suppress` would take a tenth of the scan's time.)
                listed.append((name, os.lstat(name, dir_fd=descriptor)))
            except FileNotFoundError:
                pass
        return listed
    except OSError:
        return None
    finally:
        os.close(descriptor)
