"""Finds the files that a command changed, by scanning the channel's folder before and after it."""

import stat
from dataclasses import dataclass, field
from pathlib import Path

from runtime.tools import disk
from runtime.tools.contract import Workspace
from runtime.tools.reach import shown

SCANNED = 10_000
LISTED = 200


@dataclass
class Scan:
    files: dict[Path, tuple[int, ...]] = field(default_factory=dict)
    unread: set[Path] = field(default_factory=set)
    stopped_at: Path | None = None

    def covers(self, path: Path) -> bool:
        reached = self.stopped_at is None or path.parts < self.stopped_at.parts
        return reached and not (self.unread and self.unread.intersection(path.parents))


def scan(workspace: Workspace) -> Scan:
    seen = Scan()
    for count, (path, found) in enumerate(disk.walk(workspace, workspace.folder)):
        if count >= SCANNED:
            seen.stopped_at = path
            break
        if found is None:
            seen.unread.add(path)
        elif not stat.S_ISDIR(found.st_mode):
            # We compare ctime, because a command can set mtime back.
            seen.files[path] = (found.st_ino, found.st_mode, found.st_size, found.st_ctime_ns)
    return seen


def changed(workspace: Workspace, before: Scan) -> list[str]:
    """Return the changed files' names, followed by a remark in brackets if the list is incomplete."""
    after = scan(workspace)
    differing = {path for path, _ in before.files.items() ^ after.files.items()}
    names = [shown(workspace, path) for path in differing if before.covers(path) and after.covers(path)]
    names.sort(key=lambda name: (".git" in name.split("/"), name))
    if len(names) > LISTED:
        names[LISTED:] = [f"(and {len(names) - LISTED:,} more)"]
    if before.stopped_at or after.stopped_at:
        names.append(f"(incomplete: only the first {SCANNED:,} entries of the folder were compared)")
    if before.unread or after.unread:
        names.append("(incomplete: a folder was unreadable or nested too deeply)")
    return names
