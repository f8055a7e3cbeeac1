"""Makes a sandboxed command's connections for it, so that the address that we check is the one dialled.

We create each of the command's sockets and keep a copy, and we connect through that copy. Taking the socket
from the command would be simpler, but Docker forbids `pidfd_getfd`. A copy keeps its socket open, so we drop
it once the socket is connected or listening, or once the command has closed its own.
"""

from __future__ import annotations

import _socket as socket
import errno
import os
import select
import struct

from runtime.tools.supervisor import kernel, seccomp
from runtime.tools.supervisor.request import Request, failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from runtime.tools.supervisor.destinations import Destinations
    from runtime.tools.supervisor.job import Confinement
    from runtime.tools.supervisor.request import Handler
    from runtime.tools.supervisor.tree import Tree

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_PROTOCOLS = {
    socket.SOCK_STREAM: (0, socket.IPPROTO_TCP),
    socket.SOCK_DGRAM: (0, socket.IPPROTO_UDP, socket.IPPROTO_ICMP, socket.IPPROTO_ICMPV6),
}
_HEADER = struct.Struct("PIPNPNi")  # This is `struct msghdr`: the name, the buffers, control data and flags.
_MULTI_HEADER_SIZE, _SENT_LENGTH_AT = 64, 56  # These describe `struct mmsghdr`.
_NAME_LENGTH_AT, _CONTROL_LENGTH_AT = 8, 40
_LONGEST_DATAGRAM, _MOST_BUFFERS = 65535, 1024
_MSG_ZEROCOPY = 0x4000000


class SocketGuard:
    def __init__(
        self,
        confinement: Confinement,
        tree: Tree,
        report: Callable[..., None],
        may_use: Callable[[int], bool],
    ) -> None:
        self._confinement, self._tree, self._report, self._may_use = confinement, tree, report, may_use
        self._copies: dict[str, socket.socket] = {}  # The key is the socket's name in /proc.
        self._unseen: set[str] = set()  # The last sweep found no process that holds these.
        self._resolvers: dict[str, bytes] = {}  # Each of these sockets thinks that it talks to this address.
        self._loaded: Destinations | None = None

    @property
    def _destinations(self) -> Destinations:
        if not self._loaded:  # Most commands never use the network, and this is slow to import.
            from runtime.tools.supervisor.destinations import Destinations

            self._loaded = Destinations(self._confinement, self._tree, self._report)
        return self._loaded

    def handlers(self) -> dict[str, Handler]:
        if seccomp.has_own_network(self._confinement):
            return dict.fromkeys(("connect", "sendto"), self._watch)
        return {
            "socket": self._create,
            "bind": self._bind,
            "connect": self._connect,
            "listen": self._listen,
            **dict.fromkeys(("sendto", "sendmsg", "sendmmsg"), self._send),
            **dict.fromkeys(("recvfrom", "recvmsg"), self._receive),
        }

    def sweep(self) -> None:
        """Drop the copies of closed sockets. It takes two sweeps, since one can miss a socket that moves."""
        if self._copies:
            unseen = set(self._copies) - set(self._tree.open_files().values())
            for name in unseen & self._unseen:
                self._copies.pop(name, None)
                self._resolvers.pop(name, None)
            self._unseen = unseen

    def _watch(self, request: Request) -> None:
        try:
            at = 1 if request.name == "connect" else 4
            address = _read_address(request, request.args[at], request.integer(at + 1))
            if _family(address) in _INTERNET:
                self._destinations.explain_no_network(address, request.pid)
        finally:
            request.let_through()

    def _create(self, request: Request) -> None:
        family, kind, protocol = map(request.integer, range(3))
        if family in _INTERNET and protocol not in _PROTOCOLS.get(kind & 0xF, ()):
            raise failure(errno.EPROTONOSUPPORT)
        copy = socket.socket(family, kind, protocol)
        request.answer_with_descriptor(copy.fileno(), os.O_CLOEXEC if kind & socket.SOCK_CLOEXEC else 0)
        self._copies[f"socket:[{os.fstat(copy.fileno()).st_ino}]"] = copy

    def _bind(self, request: Request) -> None:
        """Free a port that only our copy holds. Programs find a free port by binding and closing it."""
        address = _read_address(request, request.args[1], request.integer(2))
        if _family(address) in _INTERNET and (port := int.from_bytes(address[2:4], "big")):
            holders = {name for name, copy in list(self._copies.items()) if _port_of(copy) == port}
            for name in holders and holders - set(self._tree.open_files().values()):
                self._copies.pop(name, None)
        request.let_through()

    def _listen(self, request: Request) -> int:
        name = request.target_of(request.integer(0))
        if copy := self._copies.get(name):  # If we have none, the socket is listening already.
            if copy.family in _INTERNET and self._confinement["network"] != "host":
                copy.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            copy.listen(request.integer(1))
            del self._copies[name]
        return 0

    def _connect(self, request: Request) -> int | None:
        name = request.target_of(request.integer(0))
        address = _read_address(request, request.args[1], request.integer(2))
        if not (copy := self._copies.get(name)):
            if _family(address) == socket.AF_NETLINK:  # It talks to the kernel without being connected.
                return 0
            raise failure(errno.EISCONN)
        if copy.family in _INTERNET and _family(address) != socket.AF_UNSPEC:
            address = self._checked(name, copy, address, sends=copy.type == socket.SOCK_STREAM)

        def dial(_: Request) -> None:
            try:
                if copy.family == socket.AF_UNIX:
                    self._with_unix_address(request, address, lambda to: _connect(copy, to))
                else:
                    _connect(copy, address)
            except BlockingIOError as error:
                if error.errno != errno.EINPROGRESS:
                    raise
                request.answer(-errno.EINPROGRESS)
                connecting = select.poll()
                connecting.register(copy, select.POLLOUT)
                if connecting.poll()[0][1] & select.POLLERR:
                    return
            else:
                if not request.answer(0):  # The caller will try again, and we need the copy for that.
                    return
            if copy.type != socket.SOCK_DGRAM:
                self._copies.pop(name, None)

        request.handle_in_thread(dial)
        return None

    def _checked(self, name: str, copy: socket.socket, address: bytes, *, sends: bool) -> bytes:
        """Return the address to use in place of this one, or raise an OSError if it is refused."""
        stream = copy.type == socket.SOCK_STREAM
        checked, relayed = self._destinations.check(address, stream=stream, sends=sends)
        if relayed and not stream:
            self._resolvers[name] = address
        else:
            self._resolvers.pop(name, None)
        return checked

    def _with_unix_address(self, request: Request, address: bytes, use: Callable[[bytes], object]) -> None:
        """Call `use` with an address that leads to the same socket from our process, if it is allowed."""
        if _family(address) != socket.AF_UNIX:
            raise failure(errno.EAFNOSUPPORT)
        if not (path := address[2:].partition(b"\0")[0]):
            if not self._destinations.allows_abstract(address[2:]):
                raise failure(errno.ECONNREFUSED)
            use(address)
            return
        target = request.open_path(path)
        try:
            if not self._may_use(target):
                raise failure(errno.EACCES)
            use(address[:2] + b"/proc/self/fd/%d\0" % target)
        finally:
            os.close(target)

    def _send(self, request: Request) -> None:
        args = request.args
        if request.name == "sendto":
            headers, flags = [(args[4], request.integer(5), 0, 0, 0, 0, 0)], request.integer(3)
        else:
            count = min(request.integer(2), _MOST_BUFFERS) if request.name == "sendmmsg" else 1
            raw = request.read(args[1], count * _MULTI_HEADER_SIZE)
            headers = [_HEADER.unpack_from(raw, n * _MULTI_HEADER_SIZE) for n in range(count)]
            flags = request.integer(3 if request.name == "sendmmsg" else 2)
        addresses = [_read_address(request, at, size) if at and size else b"" for at, size, *_ in headers]
        name = request.target_of(request.integer(0))
        copy = self._copies.get(name)
        if not (copy and copy.family in _INTERNET and copy.type == socket.SOCK_DGRAM and any(addresses)):
            for address in addresses:
                if address and _family(address) != socket.AF_NETLINK:
                    self._with_unix_address(request, address, len)
            request.let_through()
            return
        # Only the first message is sent. The caller of `sendmmsg` sees that, and calls again.
        to = addresses[0] and self._checked(name, copy, addresses[0], sends=True)
        buffers = [(args[1], args[2])] if request.name == "sendto" else _buffers(request, headers[0])
        if sum(size for _, size in buffers) > _LONGEST_DATAGRAM:
            raise failure(errno.EMSGSIZE)
        data = b"".join(request.read(at, size) for at, size in buffers)
        control = request.read(headers[0][4], min(headers[0][5], 1024))

        def send(_: Request) -> int:
            sent = _send_datagram(copy, to, data, control, flags)
            if request.name != "sendmmsg":
                return sent
            request.write(args[1] + _SENT_LENGTH_AT, struct.pack("I", sent))
            return 1

        request.handle_in_thread(send)

    def _receive(self, request: Request) -> None:
        """Make an answer from our DNS relay come from the resolver, since clients check its sender."""
        args, name = request.args, request.target_of(request.integer(0))
        copy, sender = self._copies.get(name), self._resolvers.get(name)
        if not (copy and sender):
            request.let_through()
            return

        def receive(_: Request) -> int:
            if request.name == "recvfrom":
                buffers, flags = [(args[1], args[2])], request.integer(3)
                name_at, length_at = args[4], args[5]
            else:
                header = _HEADER.unpack(request.read(args[1], _HEADER.size))
                buffers, flags = _buffers(request, header), request.integer(2)
                name_at, length_at = header[0], args[1] + _NAME_LENGTH_AT
                request.write(args[1] + _CONTROL_LENGTH_AT, bytes(12))  # No control data, and no flags.
            data = rest = copy.recv(min(sum(size for _, size in buffers), _LONGEST_DATAGRAM), flags)
            for at, size in buffers:
                request.write(at, rest[:size])
                rest = rest[size:]
            if name_at:
                request.write(name_at, sender[: struct.unpack("I", request.read(length_at, 4))[0]])
                request.write(length_at, struct.pack("I", len(sender)))
            return len(data)

        request.handle_in_thread(receive)


def _read_address(request: Request, at: int, size: int) -> bytes:
    if not 2 <= size <= 128:
        raise failure(errno.EINVAL)
    return request.read(at, size)


def _family(address: bytes) -> int:
    return int(struct.unpack_from("H", address)[0])


def _port_of(copy: socket.socket) -> int:
    return int(copy.getsockname()[1]) if copy.family in _INTERNET else 0


def _buffers(request: Request, header: tuple[int, ...]) -> list[tuple[int, int]]:
    return list(struct.iter_unpack("PN", request.read(header[2], 16 * min(header[3], _MOST_BUFFERS))))


def _connect(copy: socket.socket, address: bytes) -> None:
    try:
        kernel.call("connect", copy.fileno(), address, len(address))
    except OSError as error:
        if error.errno != errno.EISCONN:  # An earlier try connected, and a signal kept it from hearing so.
            raise


def _send_datagram(copy: socket.socket, to: bytes, data: bytes, control: bytes, flags: int) -> int:
    name_at, data_at, control_at = map(kernel.address_of, (to, data, control))
    buffer = struct.pack("PN", data_at, len(data))
    header = _HEADER.pack(
        name_at if to else 0, len(to), kernel.address_of(buffer), 1, control_at, len(control), 0
    )
    return kernel.call("sendmsg", copy.fileno(), header + bytes(4), flags & ~_MSG_ZEROCOPY)
