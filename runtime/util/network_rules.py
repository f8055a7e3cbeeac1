"""Decides which addresses `workspace.network` allows. It does no I/O, and the supervisor imports it."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address
Target = str | IPv4Network | IPv6Network  # A string is a host's name, or a wildcard such as "*.internal".

_METADATA = [
    ip_network(text)
    for text in (
        "169.254.0.0/16",  # Most clouds use link-local addresses, also for containers' credentials.
        "fe80::/10",
        "fd00:ec2::/32",  # AWS
        "fd20:ce::254",  # Google Cloud
        "168.63.129.16",  # Azure
        "100.100.100.200",  # Alibaba Cloud
        "192.0.0.192",  # Oracle Cloud
        "fd00:c1::a9fe:a9fe",  # Oracle Cloud
        "fd00:42::42",  # Scaleway
        "fd00:a9fe:a9fe::1",  # Akamai
    )
]
_NAT64 = ip_network("64:ff9b::/96")
_NAME_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-_")


def normal(address: Address) -> Address:
    """Return the address that a connection really goes to."""
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    if address.is_unspecified:
        return ip_address("127.0.0.1" if address.version == 4 else "::1")
    return address


def is_metadata(address: Address) -> bool:
    address = IPv4Address(address.packed[-4:]) if address in _NAT64 else normal(address)
    return any(address in network for network in _METADATA)


def is_local(address: Address) -> bool:
    """Say whether this address leads to the sender on any machine. Multicast is looped back too."""
    return (address := normal(address)).is_loopback or address.is_multicast


def is_name(text: str) -> bool:
    labels = text.split(".")
    return all(label and set(label) <= _NAME_CHARACTERS for label in labels) and not labels[-1].isdigit()


def endpoint(address: Address, port: int) -> str:
    return f"{address}:{port}" if address.version == 4 else f"[{address}]:{port}"


def parse_entry(entry: str) -> tuple[Target, int | None]:
    """Return a list entry's target and its port, if it has one. Raises ValueError with the fix."""
    host, port = entry.strip().lower(), None
    if "]:" in host or host.count(":") == 1:
        host, _, digits = host.rpartition(":")
        port = int(digits) if digits.isascii() and digits.isdigit() else 0
    if port is None or 0 < port < 65536:
        if host == "*" or is_name(host.removeprefix("*.").removesuffix(".")):
            return host.removesuffix("."), port
        try:
            network = ip_network(host.removeprefix("[").removesuffix("]"))
            return ip_network(normal(network[0])) if network.num_addresses == 1 else network, port
        except ValueError:
            pass
    raise ValueError(
        f"{entry!r} is not a host, an address or a range; write it like "
        '"api.example.com", "*.internal", "10.0.0.0/8", "127.0.0.1:9090" or "[::1]:9090"'
    )


class NetworkRules:
    def __init__(self, setting: bool | str | Sequence[str]) -> None:
        self.everything = setting == "host"
        entries = ["*"] * bool(setting) if isinstance(setting, bool | str) else setting
        self._entries = [parse_entry(entry) for entry in entries]
        for target, port in list(self._entries):
            if target == "localhost":
                self._entries += [(ip_network("127.0.0.1"), port), (ip_network("::1"), port)]
        self._learnt: set[tuple[Address, int | None]] = set()

    def lists_name(self, name: str) -> bool:
        return bool(self._ports_of(name))

    def learn(self, name: str, address: Address) -> None:
        """Note that a name resolved to this address, which is then allowed if the name is listed."""
        self._learnt.update((normal(address), port) for port in self._ports_of(name.lower()))

    def refusal(self, address: Address, port: int, *, own: bool) -> str:
        """Return "metadata", "own" or "unlisted", or an empty string if the connection is allowed.

        A metadata address or one of this machine's must be listed itself. A name or a wide range that
        happens to lead to one does not allow it.
        """
        if self.everything:
            return ""
        address = normal(address)
        special = "metadata" if is_metadata(address) else "own" if own or is_local(address) else ""
        for target in (target for target, only in self._entries if only in (None, port)):
            if isinstance(target, str):
                if target == "*" and not special:
                    return ""
            elif address in target and (not special or target.num_addresses == 1 or target.is_loopback):
                return ""
        return special or ("" if {(address, None), (address, port)} & self._learnt else "unlisted")

    def _ports_of(self, name: str) -> list[int | None]:
        return [
            port
            for target, port in self._entries
            if isinstance(target, str)
            and is_name(name)
            and (name == target or (target.startswith("*") and name.endswith(target[1:])))
        ]
