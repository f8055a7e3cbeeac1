"""Applies `workspace.network` to the addresses that a command dials, with facts about this machine."""

from __future__ import annotations

import errno
import socket
import struct
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from itertools import islice, takewhile

from runtime.tools.supervisor import seccomp
from runtime.tools.supervisor.dns_relay import DNS_PORT, DnsRelay, read_config
from runtime.tools.supervisor.request import failure
from runtime.util.network_rules import Address, NetworkRules, endpoint, is_local, normal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from runtime.tools.supervisor.job import Confinement
    from runtime.tools.supervisor.tree import Tree

_MOST_REPORTS = 100
_GET_ROUTE, _NEW_ROUTE, _REQUEST, _DESTINATION = 26, 24, 1, 1
_ROUTES_TO_SELF = (2, 3, 4)  # These are the route types local, broadcast and anycast.
_LISTENING = "0A"


class Destinations:
    def __init__(self, confinement: Confinement, tree: Tree, report: Callable[..., None]) -> None:
        self._rules, self._tree, self._report = NetworkRules(confinement["network"]), tree, report
        self._reported: set[tuple[str, ...]] = set()
        resolver = read_config("/etc/resolv.conf")
        servers = [words[1] for words in resolver if words[0] == "nameserver"] or ["127.0.0.1"]
        self._resolvers = set(filter(None, map(_parsed, servers)))
        self._relay = None
        if seccomp.filters_names(confinement):
            domains = [name for words in resolver if words[0] in ("search", "domain") for name in words[1:]]
            self._relay = DnsRelay(self._rules, domains, lambda name: self._refuse("unlisted", name))
            for first, *names in read_config("/etc/hosts"):
                for name in names:
                    if address := _parsed(first):
                        self._rules.learn(name, address)

    def check(self, raw: bytes, *, stream: bool, sends: bool) -> tuple[bytes, bool]:
        """Return the socket address to dial and whether it is our DNS relay's, or raise an OSError.

        `sends` is false for connecting a UDP socket, which programs also do just to learn a route.
        """
        address, port = _unpack(raw)
        if port == DNS_PORT and address in self._resolvers:
            if self._relay and self._rules.refusal(address, port, own=True):
                return _pack(raw, *self._relay.address_for(address, stream=stream)), True
            return _pack(raw, address, port), False
        why = self._rules.refusal(address, port, own=_is_own(address))
        if why and not (address.is_loopback and self._is_commands(_bound_sockets("self", port, stream))):
            self._refuse(why if sends else "unsure", endpoint(address, port))
            raise failure(errno.EACCES)
        return _pack(raw, address, port), False

    def allows_abstract(self, name: bytes) -> bool:
        """Say whether the command may use a Unix socket that has a name and no file."""
        wanted = name.replace(b"\0", b"@")
        with open("/proc/net/unix", "rb") as table:
            rows = [line.rstrip(b"\n").split(None, 7) for line in table]
        # A connection that is not accepted yet has the listener's name, and 0 for its number.
        found = {row[6].decode() for row in rows if row[7:] == [wanted]} - {"0"}
        return self._rules.everything or self._is_commands(found)

    def explain_no_network(self, raw: bytes, pid: int) -> None:
        """Report an address that cannot be reached from an empty network namespace."""
        address, port = _unpack(raw)
        if not address.is_loopback or (port and not any(_bound_sockets(pid, port, s) for s in (True, False))):
            self._refuse("unlisted", endpoint(address, port))

    def _is_commands(self, numbers: set[str]) -> bool:
        """Say whether there are such sockets and all are the command's own, as its test server's would be."""
        return bool(numbers) and {f"socket:[{n}]" for n in numbers} <= set(self._tree.open_files().values())

    def _refuse(self, why: str, what: str) -> None:
        if (why, what) not in self._reported and len(self._reported) < _MOST_REPORTS:
            self._reported.add((why, what))
            self._report(why, what)


def _parsed(text: str) -> Address | None:
    try:
        return normal(ip_address(text.partition("%")[0]))
    except ValueError:
        return None


def _unpack(raw: bytes) -> tuple[Address, int]:
    (family,), (port,) = struct.unpack_from("H", raw), struct.unpack_from("!H", raw, 2)
    if family not in (socket.AF_INET, socket.AF_INET6):
        raise failure(errno.EAFNOSUPPORT)
    packed = struct.unpack_from("4x4s" if family == socket.AF_INET else "8x16s", raw)[0]
    return normal(ip_address(packed)), port


def _pack(raw: bytes, address: Address, port: int) -> bytes:
    """Return a socket address of the same family as `raw` that leads to this address and port."""
    head = raw[:2] + struct.pack("!H", port)
    if struct.unpack_from("H", raw)[0] == socket.AF_INET:
        return head + address.packed + bytes(8)
    address = address if address.version == 6 else IPv6Address(f"::ffff:{address}")
    return head + raw[4:8] + address.packed + raw[24:28]


def _is_own(address: Address) -> bool:
    """Ask the kernel's routing table whether packets to this address stay on this machine."""
    if is_local(address):
        return True
    family, size = socket.AF_INET if address.version == 4 else socket.AF_INET6, len(address.packed)
    body = struct.pack("BB10xHH", family, 8 * size, 4 + size, _DESTINATION) + address.packed
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as routes:
        routes.send(struct.pack("IHH8x", 16 + len(body), _GET_ROUTE, _REQUEST) + body)
        kind, route_type = struct.unpack_from("4xH17xB", routes.recv(4096))
    return bool(kind == _NEW_ROUTE and route_type in _ROUTES_TO_SELF)


def _bound_sockets(pid: int | str, port: int, stream: bool) -> set[str]:
    """Return the numbers of the sockets that serve a port in a process's network namespace."""
    found = set()
    for name in ("tcp", "tcp6") if stream else ("udp", "udp6"):
        with suppress(FileNotFoundError), open(f"/proc/{pid}/net/{name}") as table:
            rows = map(str.split, islice(table, 1, None))
            for row in takewhile(lambda row: not stream or row[3] == _LISTENING, rows):  # Those come first.
                if row[1].endswith(f":{port:04X}"):
                    found.add(row[9])
    return found
