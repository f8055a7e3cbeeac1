"""Describes a file before and after a call, and stores the list of those that the call changed."""

import json
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from runtime.tools import disk
from runtime.tools.contract import Workspace
from runtime.tools.workspace.scanning import signature
from runtime.undo.snapshot_store import SnapshotStore, digest_of

_UNREAD = "unread:"


@dataclass(frozen=True)
class FileState:
    mode: int  # This holds the kind of file and its permissions.
    # This is a file's digest, a link's target, or empty for a folder.
    # A file that was not read has its signature here, so that a later change can still be noticed.
    content: str
    size: int = field(compare=False)
    user: int = field(compare=False)
    group: int = field(compare=False)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def was_read(self) -> bool:
        return self.is_link or not self.content.startswith(_UNREAD)

    @property
    def digest(self) -> str:
        """The digest of a regular file that was read, or else an empty string."""
        return self.content if stat.S_ISREG(self.mode) and self.was_read else ""


@dataclass(frozen=True)
class Change:
    before: FileState | None  # None means that nothing had this name.
    after: FileState | None
    shared: bool = False  # Something else changed the file too, so restoring it would lose that work.


@dataclass(frozen=True)
class ChangeList:
    files: dict[str, Change]
    overlapped: bool = False  # Another call was running in the same folder at the same time.


def read_state(
    workspace: Workspace, path: Path, found: os.stat_result, digest: Callable[[bytes], str] | None = digest_of
) -> FileState:
    """Describe what a scan found at the path. With no `digest` function, a regular file is not read."""
    content = "" if stat.S_ISDIR(found.st_mode) else f"{_UNREAD}{signature(found)}"
    mode = found.st_mode
    with suppress(OSError):
        if stat.S_ISLNK(mode):
            mode = 0  # If the link has gone meanwhile, this state is of no kind that can be restored.
            with disk.folder(path.parent) as parent:
                content, mode = os.readlink(path.name, dir_fd=parent), found.st_mode
        elif digest and stat.S_ISREG(mode) and found.st_size <= workspace.file_bytes:
            with disk.reading(workspace, path) as file:
                data = file.read(found.st_size + 1)
                if signature(os.fstat(file.fileno())) == signature(found):
                    content = digest(data)
    return FileState(mode, content, found.st_size, found.st_uid, found.st_gid)


def save(store: SnapshotStore, changes: ChangeList) -> str:
    """Keep the list, and return its digest. Raises `OSError`."""
    for change in changes.files.values():
        if change.before and change.before.digest:
            store.renew(change.before.digest)
    files = {name: astuple(change) for name, change in changes.files.items()}
    return store.save(json.dumps({"files": files, "overlapped": changes.overlapped}).encode())


def load(store: SnapshotStore, digests: Iterable[str]) -> ChangeList | None:
    """Return what these calls changed together, in order, or None if any list is no longer kept."""
    files: dict[str, Change] = {}
    overlapped = False
    for digest in digests:
        if (content := store.load(digest)) is None:
            return None
        stored = json.loads(content)
        overlapped |= stored["overlapped"]
        for name, (before, after, shared) in stored["files"].items():
            change = Change(before and FileState(*before), after and FileState(*after), shared)
            if earlier := files.get(name):
                edited_between = earlier.after != change.before
                change = replace(
                    change, before=earlier.before, shared=shared or earlier.shared or edited_between
                )
            files[name] = change
    return ChangeList({name: each for name, each in files.items() if each.before != each.after}, overlapped)
