"""Answers a sandboxed command's filtered system calls, and closes the gaps that Landlock leaves."""

from __future__ import annotations

import errno
import os
import resource
import select
import time

from runtime.tools.supervisor import kernel, seccomp
from runtime.tools.supervisor.request import Request, failure
from runtime.tools.supervisor.sockets import SocketGuard
from runtime.tools.supervisor.tree import Tree, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable

    from runtime.tools.supervisor.job import Confinement
    from runtime.tools.supervisor.request import Handler
else:
    import _signal as signal

_SWEEP_SECONDS = 0.25
_AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = 0x100, 0x1000


def serve(listener: int, confinement: Confinement, tree: Tree, report: Callable[..., None]) -> None:
    """Run until no process is left that uses the filter."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # The main thread handles them.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    gaps = _LandlockGaps(confinement.get("grants"), tree)
    sockets = SocketGuard(confinement, tree, report, gaps.is_granted)
    handlers: dict[str, Handler] = {
        **sockets.handlers(),
        **dict.fromkeys(seccomp.OWNER_AND_MODE_CALLS, gaps.change_owner_or_mode),
        **dict.fromkeys(seccomp.SIGNAL_CALLS, gaps.send_signal),
    }
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    swept = time.monotonic()
    while True:
        for _, events in waiting.poll(_SWEEP_SECONDS * 1000):
            if not events & select.POLLIN:
                return
            try:
                request = Request(listener)
            except OSError:  # A signal has interrupted the caller.
                continue
            request.handle(handlers[request.name])
        if time.monotonic() - swept >= _SWEEP_SECONDS:
            sockets.sweep()
            swept = time.monotonic()


class _LandlockGaps:
    def __init__(self, grants: list[tuple[str, str]] | None, tree: Tree) -> None:
        self._grants, self._tree = grants, tree

    def is_granted(self, descriptor: int, accesses: tuple[str, ...] = ("read", "write")) -> bool:
        """Say whether the command may use this file. Under bubblewrap, it may use whatever it can find."""
        path = os.readlink(f"/proc/self/fd/{descriptor}") + "/"
        return self._grants is None or any(
            access in accesses and path.startswith(top.rstrip("/") + "/") for top, access in self._grants
        )

    def change_owner_or_mode(self, request: Request) -> None:
        """Make the change for the command, if it may write the file. Landlock does not check these calls."""
        name, args = request.name, request.args
        if name in ("fchmod", "fchown"):
            folder, path, values, flags = request.integer(0), b"", args[1:], _AT_EMPTY_PATH
        elif name.startswith("f"):
            flags = {"fchmodat": 0, "fchmodat2": args[3], "fchownat": args[4]}[name]
            folder, path, values = request.integer(0), request.read(args[1], 4096), args[2:]
        else:
            flags = _AT_SYMLINK_NOFOLLOW * (name == "lchown")
            folder, path, values = kernel.AT_FDCWD, request.read(args[0], 4096), args[1:]
        if not (path := path.partition(b"\0")[0]) and not flags & _AT_EMPTY_PATH:
            raise failure(errno.ENOENT)

        def change(_: Request) -> int:
            target = request.open_path(path, folder, os.O_NOFOLLOW * bool(flags & _AT_SYMLINK_NOFOLLOW))
            try:
                if not self.is_granted(target, ("write",)) or os.fstat(target).st_rdev:
                    raise failure(errno.EPERM)
                if "chown" in name:
                    return kernel.call("fchownat", target, b"", values[0], values[1], _AT_EMPTY_PATH)
                os.chmod(f"/proc/self/fd/{target}", values[0] & 0o7777)
                return 0
            finally:
                os.close(target)

        request.handle_in_thread(change)

    def send_signal(self, request: Request) -> None:
        """Allow a signal only to the command's own processes. Newer kernels check this themselves."""
        target = request.integer(0)
        if target and not (target > 0 and os.path.exists(f"/proc/{request.pid}/task/{target}")):
            if target > 0 and not read(f"/proc/{target}/stat"):
                raise failure(errno.ESRCH)
            ours = self._tree.scan()
            if target not in ours and not any(_group_of(pid) == -target for pid in ours):
                raise failure(errno.EPERM)
        request.let_through()


def _group_of(pid: int) -> int | None:
    try:
        group = os.getpgid(pid)
    except OSError:
        return None
    return None if group == os.getpgrp() else group
