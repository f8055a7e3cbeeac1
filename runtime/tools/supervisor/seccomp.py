"""Builds the filter that refuses some of a command's system calls and hands others to the supervisor."""

from __future__ import annotations

import ctypes
import errno
import struct

from runtime.tools.supervisor import kernel, landlock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from runtime.tools.supervisor.job import Confinement

    # A rule is a call's name, an action, and perhaps a test: an argument's position, a jump and a value.
    Rule = tuple[str, int] | tuple[str, int, int, str, int]

OWNER_AND_MODE_CALLS = ("chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "lchown", "fchownat")
SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
_ATTRIBUTE_CALLS = (
    *("setxattr", "lsetxattr", "fsetxattr", "setxattrat"),
    *("removexattr", "lremovexattr", "fremovexattr", "removexattrat"),
)
# Without namespaces, these would reach the keyrings and shared memory of the bot's user.
_SHARED_CALLS = (
    *("add_key", "keyctl", "request_key", "shmget", "shmat", "shmctl", "msgget", "msgsnd", "msgrcv"),
    *("msgctl", "semget", "semop", "semtimedop", "semctl"),
)
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000  # An error number is added to `_FAIL`.
_LOAD, _EQUAL, _AT_LEAST, _ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_X32_CALLS = 0x40000000
_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_MSG_FASTOPEN, _PR_SET_DUMPABLE = 0x20000000, 4
_SET_FILTER, _NEW_LISTENER = 1, 8


def has_own_network(confinement: Confinement) -> bool:
    """Say whether the command is in an empty network namespace, where there is nothing to guard."""
    return confinement["sandbox"] == "bubblewrap" and confinement["network"] is False


def filters_names(confinement: Confinement) -> bool:
    network = confinement["network"]
    return network is False or (isinstance(network, tuple) and "*" not in network)


def rules_for(confinement: Confinement) -> list[Rule]:
    if has_own_network(confinement):  # The supervisor only watches, so that it can explain a failure.
        return [("connect", _NOTIFY), ("sendto", _NOTIFY, 5, "is not", 0)]
    rules: list[Rule] = [
        *(("socket", _NOTIFY, 0, "is", family) for family in (_UNIX, _INET, _INET6)),
        ("socket", _FAIL | errno.EAFNOSUPPORT, 0, "is not", _NETLINK),
        # TCP Fast Open and io_uring can connect without calling `connect`.
        *(
            (name, _FAIL | errno.EOPNOTSUPP, position, "has", _MSG_FASTOPEN)
            for name, position in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3))
        ),
        ("io_uring_setup", _FAIL | errno.ENOSYS),
        ("sendto", _NOTIFY, 5, "is not", 0),
        *((name, _NOTIFY) for name in ("bind", "connect", "listen", "sendmsg", "sendmmsg")),
        # This succeeds and does nothing, because the supervisor must be able to read the process's memory.
        ("prctl", _FAIL, 0, "is", _PR_SET_DUMPABLE),
    ]
    if filters_names(confinement):
        rules += [("recvfrom", _NOTIFY, 4, "is not", 0), ("recvmsg", _NOTIFY)]
    if confinement["sandbox"] == "landlock":
        rules += [(name, _NOTIFY) for name in OWNER_AND_MODE_CALLS]
        rules += [(name, _FAIL | errno.EOPNOTSUPP) for name in _ATTRIBUTE_CALLS]
        rules += [(name, _FAIL | errno.ENOSYS) for name in _SHARED_CALLS]
        rules += [("prlimit64", _FAIL | errno.EPERM, 0, "is not", 0)]
        if confinement["landlock_abi"] < landlock.TRUNCATE_ABI:
            rules += [("truncate", _FAIL | errno.EACCES)]
        if confinement["landlock_abi"] < landlock.SCOPE_ABI:
            rules += [(name, _NOTIFY) for name in SIGNAL_CALLS]
            rules += [("pidfd_send_signal", _FAIL | errno.ENOSYS)]
    return rules


def install(rules: list[Rule]) -> int:
    """Filter the calling thread and what it starts. Return the descriptor on which calls are handed over."""
    # An instruction is a code, how far to jump if true, how far if false, and a value.
    program = [
        (_LOAD, 0, 0, 4),
        (_EQUAL, 0, 2, _ARCHITECTURES[kernel.MACHINE]),
        (_LOAD, 0, 0, 0),
        (_AT_LEAST, 0, 1, _X32_CALLS),
        (_RETURN, 0, 0, _FAIL | errno.ENOSYS),  # 32-bit calls have other numbers, so none is allowed.
    ]
    for rule in rules:
        if rule[0] not in kernel.NUMBERS:
            continue
        body = [(_RETURN, 0, 0, rule[1])]
        if len(rule) == 5:
            jump = {"is": (_EQUAL, 0, 1), "is not": (_EQUAL, 1, 0), "has": (_ANY_BIT, 0, 1)}[rule[3]]
            body = [(_LOAD, 0, 0, 16 + 8 * rule[2]), (*jump, rule[4]), *body]
        program += [(_LOAD, 0, 0, 0), (_EQUAL, 0, len(body), kernel.NUMBERS[rule[0]]), *body]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return kernel.call("seccomp", _SET_FILTER, _NEW_LISTENER, header)
