"""Measures a command's memory, processes and scratch space against its limits.

The kernel's own limits do not fit. A cgroup needs privileges, the limit on processes ignores root, and the
limits on memory count what one process reserves, which keeps Java and Node from starting.
"""

from __future__ import annotations

import os
import time

from runtime.tools.supervisor.tree import Tree, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from runtime.tools.supervisor.job import Confinement

_THREADS_PER_PROCESS = 16  # This many threads count as one process.
_FILE_COST = 1024  # An empty file takes about this many bytes.
_BUSY_INTERVAL, _IDLE_INTERVAL = 0.02, 0.1


class Meter:
    def __init__(self, confinement: Confinement, tree: Tree) -> None:
        self._limits, self._folders, self._tree = confinement["limits"], confinement["scratch"], tree
        self._in_bubblewrap = confinement["sandbox"] == "bubblewrap"
        self._mounts: list[int] = []
        self._usage: object = None
        self._due = self._files_due = self._shares_due = 0.0
        self._file_bytes = 0
        self.interval = _BUSY_INTERVAL

    def open_mounts(self) -> bool:
        """Open bubblewrap's scratch mounts, so that they can be measured even after the command ends.

        Return False while bubblewrap is still building the sandbox.
        """
        for pid in self._tree.scan():
            try:
                if os.stat(f"/proc/{pid}/root/dev").st_dev != os.stat("/dev").st_dev:
                    self._mounts = [os.open(f"/proc/{pid}/root{path}", os.O_PATH) for path in self._folders]
                    return True
            except OSError:
                continue
        return False

    def exceeded(self, *, last: bool) -> str:
        """Return the name of a limit that the command has passed, or an empty string."""
        if time.monotonic() < self._due and not last:
            return ""
        processes = self._tree.scan()
        count = len(processes) - 2 * self._in_bubblewrap  # bubblewrap has two processes of its own.
        threads = sum(threads for threads, _ in processes.values())
        resident = sum(size for _, size in processes.values())
        scratch = self._scratch(last)
        usage = count, resident, scratch
        self.interval = _IDLE_INTERVAL if usage == self._usage else _BUSY_INTERVAL
        self._usage, self._due = usage, time.monotonic() + _BUSY_INTERVAL / 2
        if max(count, threads // _THREADS_PER_PROCESS) > self._limits["processes"]:
            return "processes"
        if scratch > self._limits["scratch"]:
            return "scratch"
        # Resident sizes are quick to read, but count shared pages many times. Shares are exact and slow.
        if resident > self._limits["memory"] and (began := time.monotonic()) >= self._shares_due:
            if sum(_share(pid, size) for pid, (_, size) in processes.items()) > self._limits["memory"]:
                return "memory"
            self._shares_due = _after_a_rest(began, 3)
        return ""

    def _scratch(self, last: bool) -> int:
        if (began := time.monotonic()) >= self._files_due or last:
            folders = [] if self._in_bubblewrap else self._folders
            self._file_bytes = sum(map(_folder_size, folders)) + self._nameless_size(folders)
            self._files_due = _after_a_rest(began, 20)
        return self._file_bytes + sum(
            (mount.f_blocks - mount.f_bfree) * mount.f_frsize + (mount.f_files - mount.f_ffree) * _FILE_COST
            for mount in map(os.fstatvfs, self._mounts)
        )

    def _nameless_size(self, folders: list[str]) -> int:
        """Return the size of the open files that are in memory, or were deleted from these folders."""
        sizes = {}
        for path, target in self._tree.open_files().items():
            if target.endswith(" (deleted)") and target.startswith(("/memfd:", *folders)):
                try:
                    found = os.stat(path)
                except OSError:
                    continue
                sizes[found.st_dev, found.st_ino] = found.st_blocks * 512
        return sum(sizes.values())


def _after_a_rest(began: float, factor: int) -> float:
    """Return when a slow measurement is next due, so that it takes a small share of one core."""
    return began + min(factor * (time.monotonic() - began), 2)


def _share(pid: int, resident: int) -> int:
    """Return a process's share of the memory that no file backs, or `resident` if that cannot be read."""
    lines = [line.split() for line in read(f"/proc/{pid}/smaps_rollup").splitlines()]
    sizes = [int(words[1]) << 10 for words in lines if words[0] in (b"Pss_Anon:", b"Pss_Shmem:")]
    if sizes:
        return sum(sizes)
    return resident if read(f"/proc/{pid}/statm")[:2] not in (b"", b"0 ") else 0  # It may have just ended.


def _folder_size(top: str) -> int:
    size, folders = 0, [top]
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    size += entry.stat(follow_symlinks=False).st_blocks * 512 + _FILE_COST
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        except OSError:
            continue
    return size
