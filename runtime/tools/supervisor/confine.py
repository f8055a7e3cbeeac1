"""Puts the command into its sandbox. `enter` runs in the forked child, and the rest in the supervisor."""

from __future__ import annotations

import _socket
import _thread
import os
import struct

from runtime.tools.supervisor import kernel, landlock, seccomp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from runtime.tools.supervisor.job import Confinement
    from runtime.tools.supervisor.tree import Tree


class Sandbox:
    def __init__(self, confinement: Confinement) -> None:
        self._confinement = confinement
        self._in_bubblewrap = confinement["sandbox"] == "bubblewrap"
        self._filtered = not (self._in_bubblewrap and confinement["network"] == "host")
        self._ours, self._theirs = _socket.socketpair()
        self._blocked, self._release = os.pipe()

    def enter(self, argv: list[bytes]) -> list[bytes]:
        """Confine this process, and return the command line to execute."""
        confinement = self._confinement
        self._ours.close()
        try:  # If the machine runs out of memory, the kernel should end the command and not the bot.
            with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
                file.write(b"1000")
        except OSError:
            pass
        if self._filtered:
            kernel.forbid_new_privileges()
            if not self._in_bubblewrap:
                landlock.restrict(confinement["landlock_abi"], confinement["grants"])
                kernel.drop_capabilities()
            elif not seccomp.has_own_network(confinement):
                landlock.restrict(confinement["landlock_abi"], None)
            self._install_filter()
        if not self._in_bubblewrap:
            return argv
        os.set_inheritable(self._blocked, True)
        return [*map(os.fsencode, confinement["wrapper"]), b"--block-fd", b"%d" % self._blocked, b"--", *argv]

    def _install_filter(self) -> None:
        # The filter holds up `sendmsg` until the supervisor has its descriptor. So that descriptor is sent
        # by a thread that starts before the filter does.
        listener: list[int] = []
        installed = _thread.allocate_lock()
        installed.acquire()

        def hand_over() -> None:
            installed.acquire()
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", *listener))
            self._theirs.sendmsg([b"."], [rights])

        _thread.start_new_thread(hand_over, ())
        try:
            listener.append(seccomp.install(seccomp.rules_for(self._confinement)))
        except OSError as error:
            raise OSError(0, f"the kernel refused a seccomp filter ({error.strerror})") from None
        installed.release()
        if not os.read(self._theirs.fileno(), 1):
            raise OSError(0, "the supervisor has gone")

    def supervise(self, child: int, tree: Tree, report: Callable[..., None]) -> None:
        """Start answering the system calls that the child's filter hands over."""
        self._theirs.close()
        if not self._filtered or not (rights := self._ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]):
            return
        try:
            os.close(os.open(f"/proc/{child}/mem", os.O_RDWR))
        except OSError:
            raise OSError(0, "the supervisor may not read its memory (kernel.yama.ptrace_scope)") from None
        self._ours.send(b".")
        (listener,) = struct.unpack("i", rights[0][2])

        def serve() -> None:
            try:
                from runtime.tools.supervisor import guard

                guard.serve(listener, self._confinement, tree, report)
            finally:
                os.close(listener)  # The command's filtered calls then fail, and do not hang.

        _thread.start_new_thread(serve, ())

    def release(self) -> None:
        """Let bubblewrap start the command."""
        os.write(self._release, b".")
