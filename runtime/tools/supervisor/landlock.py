"""Restricts this process with Landlock, using all the rights that the kernel's version of it knows."""

import os
import stat
import struct

from runtime.tools.supervisor import kernel

OLDEST_ABI = 2  # Before this, no file could be moved to another folder.
TRUNCATE_ABI, TCP_ABI, SCOPE_ABI, UNIX_ABI, UDP_ABI = 3, 4, 6, 9, 10

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_TRUNCATE, _RESOLVE_UNIX = 1 << 14, 1 << 16
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _RESOLVE_UNIX
_FIRST_RIGHTS = (1 << 14) - 1  # These read, write, create, remove and move.
_RIGHTS = {"list": _READ_DIR, "read": _EXECUTE | _READ_FILE | _READ_DIR | _RESOLVE_UNIX, "write": -1}
_CONNECT_TCP, _SEND_UDP = 1 << 1, 1 << 3
_ABSTRACT_SOCKETS, _SIGNALS = 1, 2
_ASK_VERSION, _PATH_RULE = 1, 1


def abi() -> int:
    """Return the kernel's version of Landlock, or 0 if it has none."""
    try:
        return kernel.call("landlock_create_ruleset", 0, 0, _ASK_VERSION)
    except OSError:
        return 0


def restrict(version: int, grants: list[tuple[str, str]] | None) -> None:
    """Allow only these paths, or any path if `grants` is None, and forbid connecting to anything.

    The supervisor makes the command's connections for it, so the ban only stops what gets past that.
    """
    files = 0
    if grants is not None:
        files = _FIRST_RIGHTS | _TRUNCATE * (version >= TRUNCATE_ABI) | _RESOLVE_UNIX * (version >= UNIX_ABI)
    network = _CONNECT_TCP * (version >= TCP_ABI) | _SEND_UDP * (version >= UDP_ABI)
    scopes = (_ABSTRACT_SOCKETS | _SIGNALS) * (version >= SCOPE_ABI)
    if not (files or network):
        return
    ruleset = kernel.call("landlock_create_ruleset", struct.pack("QQQ", files, network, scopes), 24, 0)
    for path, access in grants or ():
        try:  # No link is followed, because a command may have put one there.
            target = kernel.open_path(kernel.AT_FDCWD, os.fsencode(path), kernel.NO_LINKS)
        except OSError:
            continue
        rights = _RIGHTS[access] & files & (-1 if stat.S_ISDIR(os.fstat(target).st_mode) else _FILE_RIGHTS)
        if rights:
            kernel.call("landlock_add_rule", ruleset, _PATH_RULE, struct.pack("=Qi", rights, target), 0)
        os.close(target)
    kernel.call("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)
