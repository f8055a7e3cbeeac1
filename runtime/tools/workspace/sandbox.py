"""Works out what a workspace's commands can see, and tells the supervisor how to confine them to that."""

import asyncio
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Literal

from runtime.tools import disk
from runtime.tools.contract import Workspace
from runtime.tools.process import launch
from runtime.tools.reach import closed_to_others, nearest
from runtime.tools.supervisor import kernel, landlock
from runtime.tools.supervisor.job import Confinement

HOME = "/dev/shm/home"  # This is HOME under bubblewrap, in a place that no listed path covers.

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store"),
    *("/var/lib/ca-certificates", "/var/lib/dpkg", "/var/lib/rpm"),
    *("/sys/block", "/sys/bus", "/sys/class", "/sys/dev", "/sys/devices"),
)
# These folders are searched, this many levels down, for files that not everyone may read.
_SEARCHED = {Path("/etc"): 8, Path("/usr/local/etc"): 8, Path("/opt"): 2}

Mount = Literal["system", "read", "write", "link", "tmpfs", "proc", "dev", "hide"]
_FRESH: dict[Path, Mount] = {
    Path("/proc"): "proc",
    Path("/dev"): "dev",
    Path("/dev/shm"): "tmpfs",
    Path("/tmp"): "tmpfs",
    Path("/run"): "tmpfs",
    Path("/var/tmp"): "tmpfs",
}
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_OLDEST_KERNEL = (5, 14)  # From this version on, the supervisor can hand a socket to a command.


def probe(workspace: Workspace) -> str:
    """Return why this workspace's sandbox does not work here, or an empty string if it does."""
    if not launch.LINUX:
        return "it needs Linux"
    if workspace.sandbox == "landlock" and landlock.abi() < landlock.OLDEST_ABI:
        return "this kernel does not offer it"
    if workspace.network != "host":
        version = tuple(int(part) for part in os.uname().release.replace("-", ".").split(".")[:2])
        if "seccomp" not in kernel.NUMBERS or version < _OLDEST_KERNEL:
            return 'it needs Linux 5.14 on x86-64 or 64-bit Arm, unless workspace.network is "host"'
    try:
        code, said = try_script(workspace, ":")
    except OSError as error:
        return error.strerror or str(error)
    return "" if code == 0 else said.strip() or f"a trial command failed with {code}"


def try_script(workspace: Workspace, script: str) -> tuple[int | None, str]:
    """Return the exit code and output of a short script, run in a new folder with no listed paths."""
    output = bytearray()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sayso-probe-"))).resolve()
        bare = replace(workspace, folder=folder, read=(), write=(), hidden=(), refusal="")
        confinement, env = prepare(bare, stack)
        running = launch.run_process(
            ["bash", "--norc", "-c", script],
            cwd=folder,
            env=env,
            timeout=timedelta(seconds=20),
            grace=timedelta(0),
            feed=output.extend,
            confinement=confinement,
        )
        # The caller may be inside an event loop, which cannot run another.
        code = stack.enter_context(ThreadPoolExecutor(1)).submit(asyncio.run, running).result()
    return code, output.decode(errors="replace")


def prepare(
    workspace: Workspace, stack: ExitStack, home: Path | None = None
) -> tuple[Confinement, dict[str, str]]:
    """Return how to confine a command, and its environment. `stack` cleans up.

    HOME is empty at each call, so that no dotfile carries over, unless `home` names a lasting folder.
    """
    if workspace.refusal:
        raise OSError(0, workspace.refusal.rstrip("."))
    disk.make_folder(workspace.folder)
    confinement = Confinement(
        sandbox=workspace.sandbox,
        network=workspace.network,
        limits=workspace.limits,
        scratch=[],
        descriptors=[],
        landlock_abi=landlock.abi() if workspace.sandbox else 0,
    )
    if workspace.sandbox == "bubblewrap":
        _add_bubblewrap(confinement, workspace, stack, home)
        return confinement, _with_home(workspace, HOME, lasting=bool(home))
    temporary = tempfile.TemporaryDirectory(prefix="sayso-", ignore_cleanup_errors=True)
    scratch = Path(stack.enter_context(temporary)).resolve()
    confinement["scratch"].append(str(scratch))
    for name in ("home", "tmp"):
        (scratch / name).mkdir()
    home_path = str(home or scratch / "home")
    env = _with_home(workspace, home_path, lasting=bool(home))
    if workspace.sandbox == "landlock":
        mounts = _plan(workspace)
        own = [(path, "write") for path in (str(scratch), home_path, *_DEVICES)]
        confinement["grants"] = [*_landlock_grants(mounts), ("/proc", "read"), *own]
        # A shell can find a program in a closed folder, and would then fail to run it.
        granted = [path for path, kind in mounts.items() if kind in ("system", "read", "write")]
        folders = [name for name in env["PATH"].split(":") if nearest(Path(os.path.realpath(name)), granted)]
        env |= {"PATH": ":".join(folders) or os.defpath, "TMPDIR": str(scratch / "tmp")}
    return confinement, env


def _with_home(workspace: Workspace, path: str, *, lasting: bool) -> dict[str, str]:
    """Return the environment. If `workspace.env` lists HOME, that replaces only a HOME that does not last."""
    return {**workspace.env, "HOME": path if lasting else workspace.env.get("HOME", path)}


def _add_bubblewrap(
    confinement: Confinement, workspace: Workspace, stack: ExitStack, home: Path | None
) -> None:
    program = shutil.which("bwrap", path=workspace.env.get("PATH"))
    if not program:
        raise OSError(0, "it is not installed")
    argv = [program, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    argv += [] if workspace.network is False else ["--share-net"]

    def bind(flag: str, source: Path, target: Path | str) -> list[str]:
        # We pass a descriptor, so that a link swapped in for the path cannot bring in something else.
        confinement["descriptors"].append(descriptor := _open(source))
        stack.callback(os.close, descriptor)
        return [flag, str(descriptor), str(target)]

    mounts = _plan(workspace)
    read_only = ["--remount-ro", "/dev"] + ([] if Path("/") in mounts else ["--remount-ro", "/"])
    for path in sorted(mounts, key=lambda path: path.parts):
        match kind := mounts[path]:
            case "read" | "write":
                argv += bind("--bind-fd" if kind == "write" else "--ro-bind-fd", path, path)
            case "system":
                argv += ["--ro-bind", str(path), str(path)]
            case "link":
                argv += ["--symlink", os.readlink(path), str(path)]
            case "hide" if path.is_dir():
                argv += ["--tmpfs", str(path)]
                read_only += ["--remount-ro", str(path)]
            case "hide":  # The mount allows no devices, so this cannot even be opened.
                argv += ["--ro-bind", os.devnull, str(path)]
            case "tmpfs":
                # It is larger than the limit, so that the supervisor sees the limit passed and can name it.
                argv += ["--size", str(workspace.limits["scratch"] * 5 // 4), "--tmpfs", str(path)]
                confinement["scratch"].append(str(path))
            case _:
                argv += [f"--{kind}", str(path)]
    argv += bind("--bind-fd", home, HOME) if home else ["--dir", HOME]
    confinement["wrapper"] = [*argv, *read_only, "--chdir", str(workspace.folder)]


def _landlock_grants(mounts: dict[Path, Mount]) -> Iterator[tuple[str, str]]:
    """Yield the grants that give the access of these mounts.

    A grant covers everything below it. So where something inside a folder must get less, the folder can
    only be listed, and its other entries are granted one by one.
    """
    closed = ("hide", "tmpfs", "dev", "proc")
    lesser = {"read": closed, "write": (*closed, "read")}
    split = {
        access: {parent for path, kind in mounts.items() if kind in kinds for parent in path.parents}
        for access, kinds in lesser.items()
    }

    def grants(path: Path, access: str) -> Iterator[tuple[str, str]]:
        if path not in split[access]:
            yield str(path), access
            return
        yield str(path), "list"
        with suppress(OSError):
            for name in os.listdir(path):
                if (entry := path / name) not in mounts:
                    yield from grants(entry, access)

    for path, kind in mounts.items():
        if kind in ("system", "read", "write"):
            yield from grants(path, "write" if kind == "write" else "read")


def _open(path: Path) -> int:
    with disk.folder(path.parent) as parent:
        source = os.open(path.name or ".", disk.PASS_THROUGH, dir_fd=parent)
    if stat.S_ISLNK(os.fstat(source).st_mode):
        os.close(source)
        raise OSError(0, f"{path} has become a link")
    return source


def _plan(workspace: Workspace) -> dict[Path, Mount]:
    """Return how each path appears to a command. The nearest entry above a file decides."""
    mounts = dict(_FRESH)

    def seen_as(path: Path) -> Mount | None:
        top = nearest(path, mounts)
        return mounts[top] if top else None

    granted: dict[Path, Mount] = dict.fromkeys(workspace.read, "read")
    granted |= dict.fromkeys((*workspace.write, workspace.folder), "write")
    for path in workspace.skills:
        # Only what exists can be made read-only, and a command must not create a skills' path itself.
        around_it = nearest(path.parent, granted)
        if around_it and granted[around_it] == "write" and not os.path.lexists(path):
            _create_empty(path)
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


def _create_empty(path: Path) -> None:
    with disk.folder(path.parent, create=True) as parent, suppress(FileExistsError):
        if path.suffix == ".md":
            os.mknod(path.name, 0o644, dir_fd=parent)
        else:
            os.mkdir(path.name, dir_fd=parent)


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
