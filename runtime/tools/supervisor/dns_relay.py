"""Passes on a command's DNS queries for listed names only, and notes the addresses that they get.

This is how a name or a wildcard in `workspace.network` comes to allow an address. It also keeps a command
from sending data out inside the names that it looks up.
"""

from __future__ import annotations

import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from ipaddress import ip_address

from runtime.util.network_rules import Address, NetworkRules, is_name

DNS_PORT = 53
_HEADER_SIZE, _A, _AAAA = 12, 1, 28
_NO_SUCH_NAME = b"\x81\x83\0\1" + bytes(6)  # These are the flags and counts of an answer with no records.
_TIMEOUT = 5
_BAD_MESSAGE = (OSError, ValueError, IndexError, struct.error)


def read_config(path: str) -> list[list[str]]:
    """Return the words of each line that has at least two, without comments."""
    with suppress(OSError), open(path, errors="replace") as file:
        return [words for line in file if len(words := line.partition("#")[0].split()) > 1]
    return []


class DnsRelay:
    def __init__(self, rules: NetworkRules, search_domains: list[str], refuse: Callable[[str], None]) -> None:
        self._rules, self._refuse = rules, refuse
        self._suffixes = [f".{domain.strip('.').lower()}" for domain in search_domains]
        self._ports: dict[tuple[Address, bool], int] = {}
        self._room = threading.Semaphore(64)  # This many queries can be in progress.

    def address_for(self, resolver: Address, *, stream: bool) -> tuple[Address, int]:
        """Return the loopback address and port that stand in for a resolver."""
        loopback = "127.0.0.1" if resolver.version == 4 else "::1"
        if (resolver, stream) not in self._ports:
            server = _socket_for(resolver, stream)
            server.bind((loopback, 0))
            if stream:
                server.listen()
            self._ports[resolver, stream] = server.getsockname()[1]
            threading.Thread(target=self._serve, args=(server, resolver)).start()
        return ip_address(loopback), self._ports[resolver, stream]

    def _serve(self, server: socket.socket, resolver: Address) -> None:
        def over_udp(query: bytes, client: object) -> None:
            server.sendto(self._answer(query, resolver, stream=False), client)  # type: ignore[call-overload]

        def over_tcp(connection: socket.socket, _: object) -> None:
            with connection:
                connection.settimeout(_TIMEOUT)
                while query := _receive(connection):
                    _send(connection, self._answer(query, resolver, stream=True))

        def run(work: Callable[..., None], args: tuple[object, object]) -> None:
            with suppress(*_BAD_MESSAGE):
                work(*args)
            self._room.release()

        while self._room.acquire():
            stream = server.type == socket.SOCK_STREAM
            job = (over_tcp, server.accept()) if stream else (over_udp, server.recvfrom(4096))
            threading.Thread(target=run, args=job).start()

    def _answer(self, query: bytes, resolver: Address, *, stream: bool) -> bytes:
        name, end = _read_name(query, _HEADER_SIZE)
        question = query[_HEADER_SIZE : end + 4]
        # A client also tries the name that it was given with each search domain added.
        names = [name, *(name.removesuffix(suffix) for suffix in self._suffixes)]
        if not (listed := [each for each in names if self._rules.lists_name(each)]):
            if is_name(name) and not name.endswith(".arpa"):
                self._refuse(min(names, key=len))
            return query[:2] + _NO_SUCH_NAME + question
        with _socket_for(resolver, stream) as upstream:
            upstream.settimeout(_TIMEOUT)
            upstream.connect((str(resolver), DNS_PORT))
            _send(upstream, query[:4] + b"\0\1" + bytes(6) + question)  # Nothing but the question goes out.
            answer = _receive(upstream)
        for address in _addresses(answer):
            for each in listed:
                self._rules.learn(each, address)
        return answer


def _socket_for(address: Address, stream: bool) -> socket.socket:
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    return socket.socket(family, socket.SOCK_STREAM if stream else socket.SOCK_DGRAM)


def _send(peer: socket.socket, message: bytes) -> None:
    peer.sendall(struct.pack("!H", len(message)) + message if peer.type == socket.SOCK_STREAM else message)


def _receive(peer: socket.socket) -> bytes:
    if peer.type != socket.SOCK_STREAM:
        return peer.recv(65535)

    def exactly(size: int) -> bytes:
        data = b""
        while len(data) < size and (more := peer.recv(size - len(data))):
            data += more
        return data

    return exactly(int.from_bytes(exactly(2), "big"))


def _read_name(message: bytes, at: int) -> tuple[str, int]:
    """Return a name and where it ends. A name that points to another, or has a dot in a label, is empty."""
    labels = []
    while size := message[at]:
        if size >= 0xC0:
            return "", at + 2
        labels.append(message[at + 1 : at + 1 + size].decode("latin-1").lower())
        at += 1 + size
    return "" if "." in "".join(labels) else ".".join(labels), at + 1


def _addresses(answer: bytes) -> Iterator[Address]:
    at = _read_name(answer, _HEADER_SIZE)[1] + 4
    with suppress(*_BAD_MESSAGE):  # An answer that is too long for UDP may be cut anywhere.
        for _ in range(struct.unpack_from("!6xH", answer)[0]):
            at = _read_name(answer, at)[1] + 10
            kind, size = struct.unpack_from("!H6xH", answer, at - 10)
            if kind in (_A, _AAAA):
                yield ip_address(answer[at : at + size])
            at += size
