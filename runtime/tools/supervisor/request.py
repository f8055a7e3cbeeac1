"""Receives and answers one system call that the filter has handed to the supervisor."""

from __future__ import annotations

import _thread
import ctypes
import errno
import os
import struct
from io import FileIO

from runtime.tools.supervisor import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    # A handler returns the call's result, or None if it has answered or will. An OSError fails the call.
    Handler = Callable[["Request"], int | None]

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_CONTINUE, _ADD_AND_ANSWER = 1, 2
_NAMES = {number: name for name, number in kernel.NUMBERS.items()}


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Request:
    def __init__(self, listener: int) -> None:
        buffer = ctypes.create_string_buffer(80)
        kernel.call("ioctl", listener, _RECEIVE, buffer)
        self._listener = listener
        self._id, self.pid, _, number, _, _, *args = struct.unpack("QIIiIQ6Q", buffer.raw)
        self.name = _NAMES[number]
        self.args: list[int] = args

    def integer(self, position: int) -> int:
        """Return an argument that is a C `int`."""
        return ctypes.c_int(self.args[position]).value

    def handle(self, handler: Handler) -> None:
        try:
            if (result := handler(self)) is not None:
                self.answer(result)
        except OSError as error:
            self._send(0, -(error.errno or errno.EIO), 0)
        except (ValueError, OverflowError, struct.error):
            self._send(0, -errno.EINVAL, 0)

    def handle_in_thread(self, handler: Handler) -> None:
        """Run a handler that may block. It has no more privileges than the command has."""

        def run() -> None:
            kernel.drop_capabilities()
            self.handle(handler)

        try:
            _thread.start_new_thread(run, ())
        except RuntimeError:
            raise failure(errno.EAGAIN) from None

    def answer(self, result: int) -> bool:
        """Return False if the caller no longer waits, because a signal interrupted it."""
        return self._send(result, 0, 0)

    def let_through(self) -> None:
        """Let the kernel run the call. It reads the caller's memory again, which may have changed."""
        self._send(0, 0, _CONTINUE)

    def answer_with_descriptor(self, descriptor: int, flags: int) -> None:
        addition = struct.pack("QIIII", self._id, _ADD_AND_ANSWER, descriptor, 0, flags)
        kernel.call("ioctl", self._listener, _ADD_DESCRIPTOR, addition)

    def _send(self, result: int, error: int, flags: int) -> bool:
        try:
            kernel.call("ioctl", self._listener, _SEND, struct.pack("QqiI", self._id, result, error, flags))
        except OSError:
            return False
        return True

    def read(self, address: int, size: int) -> bytes:
        with self._memory() as memory:
            return os.pread(memory.fileno(), size, address)

    def write(self, address: int, data: bytes) -> None:
        with self._memory() as memory:
            os.pwrite(memory.fileno(), data, address)

    def _memory(self) -> FileIO:
        memory = FileIO(f"/proc/{self.pid}/mem", "r+")
        # While the call still waits, its process id cannot have passed to another process.
        kernel.call("ioctl", self._listener, _IS_VALID, struct.pack("Q", self._id))
        return memory

    def target_of(self, descriptor: int) -> str:
        """Return what one of the caller's descriptors leads to, such as "socket:[1234]"."""
        try:
            return os.readlink(f"/proc/{self.pid}/fd/{descriptor}")
        except FileNotFoundError:
            raise failure(errno.EBADF) from None

    def open_path(self, path: bytes, folder: int = kernel.AT_FDCWD, flags: int = 0) -> int:
        """Find a file as the caller would, and return a descriptor that only names it."""
        own = f"/proc/{self.pid}"
        start = f"{own}/cwd" if folder == kernel.AT_FDCWD else f"{own}/fd/{folder}"
        if path.startswith(b"/proc/self/fd/"):  # Libraries name an open file or folder this way.
            number, _, path = path.removeprefix(b"/proc/self/fd/").partition(b"/")
            start = f"{own}/fd/{int(number)}"
        if not path:
            return os.open(start, os.O_PATH)
        if not path.startswith(b"/"):
            path = os.path.join(os.readlink(os.fsencode(start)), path)
        root = os.open(f"{own}/root", os.O_PATH)
        try:
            return kernel.open_path(root, path, kernel.IN_ROOT | kernel.NO_MAGIC_LINKS, flags)
        finally:
            os.close(root)
