"""The bubblewrap command line for a workspace."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal

from runtime.tools import disk
from runtime.tools.contract import Workspace
from runtime.tools.reach import closed_to_others, nearest

HOME = "/dev/shm/home"  # in the one place that no configured path can cover

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store"),
    *("/var/lib/ca-certificates", "/var/lib/dpkg", "/var/lib/rpm"),
    *("/sys/block", "/sys/bus", "/sys/class", "/sys/dev", "/sys/devices"),
)
# Where to look for files that not everyone may read, and how many levels down.
_SEARCHED = {Path("/etc"): 8, Path("/usr/local/etc"): 8, Path("/opt"): 2}

Mount = Literal["system", "read", "write", "link", "tmpfs", "proc", "dev", "hide"]
_FRESH: dict[Path, Mount] = {
    Path("/proc"): "proc",
    Path("/dev"): "dev",
    Path("/tmp"): "tmpfs",
    Path("/run"): "tmpfs",
    Path("/var/tmp"): "tmpfs",
}


def probe(workspace: Workspace) -> str:
    """Why the sandbox does not work here, or nothing if it does."""
    try:
        with ExitStack() as stack:
            argv, descriptors = wrap(workspace, stack)
            done = subprocess.run(
                [*argv, "bash", "--norc", "-c", ":"],
                env=workspace.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                pass_fds=descriptors,
                timeout=20,
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        return getattr(error, "strerror", None) or "bubblewrap did not answer"
    said = done.stderr.decode(errors="replace").strip()
    return (said or f"bubblewrap exited with {done.returncode}") if done.returncode else ""


def wrap(workspace: Workspace, stack: ExitStack, home: Path | None = None) -> tuple[list[str], list[int]]:
    """What goes before a command, and the descriptors that it needs. `stack` closes those.

    HOME is empty at each call, unless `home` names a folder to put there.
    """
    program = shutil.which("bwrap", path=workspace.env.get("PATH"))
    if not program:
        raise OSError(0, "bubblewrap is not installed")
    argv = [program, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    argv += ["--share-net"] if workspace.network else []
    descriptors: list[int] = []
    mounts = _plan(workspace)
    read_only = [] if Path("/") in mounts else ["--remount-ro", "/"]
    for path in sorted(mounts, key=lambda path: path.parts):
        match kind := mounts[path]:
            case "read" | "write":
                # By descriptor, so that a link swapped in for the path cannot bring in something else.
                descriptors.append(source := _open(path))
                stack.callback(os.close, source)
                argv += ["--bind-fd" if kind == "write" else "--ro-bind-fd", str(source), str(path)]
            case "system":
                argv += ["--ro-bind", str(path), str(path)]
            case "link":
                argv += ["--symlink", os.readlink(path), str(path)]
            case "hide" if path.is_dir():
                argv += ["--tmpfs", str(path)]
                read_only += ["--remount-ro", str(path)]
            case "hide":
                argv += ["--ro-bind", os.devnull, str(path)]  # devices are off there, so it cannot be opened
            case _:
                argv += [f"--{kind}", str(path)]
    argv += ["--dir", HOME]
    if home:
        descriptors.append(source := _open(home))
        stack.callback(os.close, source)
        argv += ["--bind-fd", str(source), HOME]
    return [*argv, *read_only, "--chdir", str(workspace.folder), "--"], descriptors


def _open(path: Path) -> int:
    with disk.folder(path.parent) as parent:
        source = os.open(path.name or ".", disk.PASS_THROUGH, dir_fd=parent)
    if stat.S_ISLNK(os.fstat(source).st_mode):
        os.close(source)
        raise OSError(0, f"{path} has become a link")
    return source


def _plan(workspace: Workspace) -> dict[Path, Mount]:
    mounts = dict(_FRESH)

    def seen_as(path: Path) -> Mount | None:
        top = nearest(path, mounts)
        return mounts[top] if top else None

    granted: dict[Path, Mount] = dict.fromkeys(workspace.read, "read")
    granted |= dict.fromkeys((*workspace.write, workspace.folder), "write")
    for path, kind in granted.items():
        # The host's /proc would show the bot's environment, and HOME needs a /dev of our own.
        if os.path.lexists(path) and path.parts[1:2] != ("proc",) and path != Path("/dev"):
            mounts[path] = kind

    # resolv.conf is often a link into /run, and sockets are often named by way of /var/run.
    for path in map(Path, (*_SYSTEM, os.path.realpath("/etc/resolv.conf"), "/var/run")):
        if os.path.exists(path) and seen_as(path) in (None, "tmpfs"):
            if path.is_symlink():
                mounts[path] = "link"
            elif path != Path("/var/run"):
                mounts[path] = "system"

    for top, depth in _SEARCHED.items():
        for path in _closed(top, depth):
            # Naming it, or a folder on the way to it, in `read` or `write` opens it.
            grant = nearest(path, granted)
            if not (grant and top in grant.parents) and seen_as(path) in ("system", "read", "write"):
                mounts[path] = "hide"

    for path in sorted(workspace.hidden, key=lambda path: path.parts):
        if (around := seen_as(path)) in ("system", "read", "write"):
            # Only what exists can be covered, and a command must not create the bot's .env or see a late
            # -wal. mknod opens nothing: closing a file of the database would drop SQLite's locks on it.
            with suppress(OSError), disk.folder(path.parent, create=around == "write") as parent:
                os.mknod(path.name, 0o600, dir_fd=parent)
            if around == "write" or os.path.lexists(path):
                mounts[path] = "hide"

    # A mount point cannot be renamed. Otherwise moving a folder would carry a file out from under its cover.
    for path in list(mounts):
        for parent_folder in path.parents:
            if seen_as(parent_folder) == "write":
                mounts[parent_folder] = "write"
    return mounts


def _closed(top: Path, depth: int) -> Iterator[Path]:
    with suppress(OSError), os.scandir(top) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_symlink():
                    continue
                if closed_to_others(entry.stat()):
                    yield Path(entry.path)
                elif depth > 1 and entry.is_dir():
                    yield from _closed(Path(entry.path), depth - 1)
