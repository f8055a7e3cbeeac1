"""Makes the Linux system calls that Python has no function for."""

import ctypes
import os
import struct

MACHINE = os.uname().machine
# Each call has its number on x86-64, and then on 64-bit Arm, where some do not exist.
_NUMBERS = {
    "add_key": (248, 217), "bind": (49, 200), "capset": (126, 91), "chmod": (90, None), "chown": (92, None),
    "connect": (42, 203), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "fchown": (93, 55), "fchownat": (260, 54), "fremovexattr": (199, 16), "fsetxattr": (190, 7),
    "io_uring_setup": (425, 425), "ioctl": (16, 29), "keyctl": (250, 219), "kill": (62, 129),
    "landlock_add_rule": (445, 445), "landlock_create_ruleset": (444, 444),
    "landlock_restrict_self": (446, 446), "lchown": (94, None), "listen": (50, 201),
    "lremovexattr": (198, 15), "lsetxattr": (189, 6), "msgctl": (71, 187), "msgget": (68, 186),
    "msgrcv": (70, 188), "msgsnd": (69, 189), "openat2": (437, 437), "pidfd_send_signal": (424, 424),
    "prctl": (157, 167), "prlimit64": (302, 261), "recvfrom": (45, 207), "recvmsg": (47, 212),
    "removexattr": (197, 14), "removexattrat": (466, 466), "request_key": (249, 218),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240), "seccomp": (317, 277),
    "semctl": (66, 191), "semget": (64, 190), "semop": (65, 193), "semtimedop": (220, 192),
    "sendmmsg": (307, 269), "sendmsg": (46, 211), "sendto": (44, 206), "setxattr": (188, 5),
    "setxattrat": (463, 463), "shmat": (30, 196), "shmctl": (31, 195), "shmget": (29, 194),
    "socket": (41, 198), "tgkill": (234, 131), "tkill": (200, 130), "truncate": (76, 45),
}  # fmt: skip
_COLUMN = {"x86_64": 0, "aarch64": 1}.get(MACHINE)
NUMBERS = {name: n for name, row in _NUMBERS.items() if _COLUMN is not None and (n := row[_COLUMN])}

AT_FDCWD = -100
NO_MAGIC_LINKS, NO_LINKS, IN_ROOT = 0x02, 0x04, 0x10  # These are the RESOLVE_ flags of openat2.
_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_CAPABILITY_VERSION = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def call(name: str, *args: "int | bytes | ctypes.Array[ctypes.c_char]") -> int:
    if name not in NUMBERS:
        raise OSError(0, f"sayso does not know the system calls of {MACHINE}")
    words = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in (NUMBERS[name], *args)]
    return _checked(_libc.syscall(*words))


def adopt_orphans() -> None:
    _checked(_libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def forbid_new_privileges() -> None:
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def drop_capabilities() -> None:
    """Give up root's powers in the calling thread."""
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))


def open_path(folder: int, path: bytes, resolve: int, flags: int = 0) -> int:
    """Return a descriptor that names a file without opening it for reading or writing."""
    how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC | flags, 0, resolve)
    return call("openat2", folder, path, how, len(how))


def address_of(data: bytes) -> int:
    """Return where these bytes are in memory. The caller must keep them alive while it uses the address."""
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0
