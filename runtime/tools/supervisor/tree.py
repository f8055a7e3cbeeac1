"""Finds the supervisor's descendants in /proc. Orphans are among them, because it is a subreaper."""

import _thread
import os

_PAGE = os.sysconf("SC_PAGE_SIZE")


def send(target: int, number: int) -> bool:
    """Send a signal, and say whether there was a process to take it."""
    try:
        os.kill(target, number)
    except OSError:
        return False
    return True


def read(path: str) -> bytes:
    """Return a small file of /proc, or nothing if its process has gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(8192)
    except OSError:
        return b""


class Tree:
    def __init__(self, linux: bool) -> None:
        """Create this before the first child, since every process that exists now counts as another's."""
        # Other processes are remembered while they live, so that a scan reads only ours and new ones.
        self._others = {0} | (_other_pids() if linux else set())
        self._lock = _thread.allocate_lock()

    def scan(self) -> dict[int, tuple[int, int]]:
        """Return the threads and resident bytes of each living descendant, with parents before children."""
        with self._lock:
            present = _other_pids()
            self._others &= present | {0}
            children: dict[int, list[int]] = {}
            living = {}
            for pid in present - self._others:
                if fields := read(f"/proc/{pid}/stat").rpartition(b")")[2].split():
                    children.setdefault(int(fields[1]), []).append(pid)
                    # A process whose first thread has ended looks dead, though its other threads run.
                    if fields[0] != b"Z" or int(fields[17]) > 1:
                        living[pid] = int(fields[17]), int(fields[21]) * _PAGE
            ours = _descendants([os.getpid()], children)
            self._others.update(_descendants(list(self._others), children))
            return {pid: living[pid] for pid in ours if pid in living}

    def open_files(self) -> dict[str, str]:
        """Return what each descriptor of each descendant leads to, by its path in /proc."""
        found = {}
        for pid in self.scan():
            try:
                names = os.listdir(f"/proc/{pid}/fd")
            except OSError:
                continue
            for path in (f"/proc/{pid}/fd/{name}" for name in names):
                try:
                    found[path] = os.readlink(path)
                except OSError:
                    continue
        return found


def _other_pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()} - {os.getpid()}


def _descendants(parents: list[int], children: dict[int, list[int]]) -> list[int]:
    found = list(parents)
    for pid in found:
        found += children.pop(pid, ())
    return found[len(parents) :]
