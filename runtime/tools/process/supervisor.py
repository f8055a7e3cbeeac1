"""A program that runs one command and leaves none of its descendants behind.

The bot writes the job to our standard input and keeps that pipe open. It closes when the bot stops the call
or dies, even by SIGKILL. This starts once a call, so it imports little, and nothing of sayso's.
"""

import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # the same without the enums, which take a third of this program's start

_PR_SET_CHILD_SUBREAPER = 36
_PATIENCE = 3.0  # for what SIGKILL cannot end: another user's process, or one stuck on a disk


def _adopt_orphans() -> None:
    import ctypes

    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def _children() -> list[int]:
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        if parent == os.getpid():
            children.append(int(name))
    return children


def _kill(target: int) -> bool:
    try:
        os.kill(target, signal.SIGKILL)
    except OSError:
        return False
    return True


def _reap(statuses: dict[int, int]) -> bool:
    """Collect the children that have ended, and say whether any are left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] in statuses:
                statuses[ended[0]] = ended[1]
    except ChildProcessError:
        return False
    return True


def _end_all(leader: int, linux: bool) -> None:
    deadline = time.monotonic() + _PATIENCE
    group = True
    while time.monotonic() < deadline:
        group = group and _kill(-leader)
        if not _reap({}) and (linux or not group):
            return
        # Only our own children, whose ids cannot be reused before we reap them. Theirs then fall to us.
        for child in _children() if linux else ():
            _kill(child)
        time.sleep(0.002)
    if _reap({}):
        print("\nsayso: a process that the command started could not be ended.", file=sys.stderr)


def main() -> int:
    argv, env, descriptors, linux = marshal.load(sys.stdin.buffer)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    stops = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
    for number in (signal.SIGCHLD, *stops):
        signal.signal(number, lambda *_: None)
    os.environb[b"PATH"] = env.get(b"PATH", os.defpath.encode())
    try:
        if linux:
            _adopt_orphans()
        leader = os.posix_spawnp(
            argv[0],
            argv,
            env,
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
            setpgroup=0,
            setsigmask=(),
            setsigdef=(
                signal.SIGPIPE,
                signal.SIGXFSZ,
            ),  # Python ignores these, and children would inherit that
        )
    except OSError as error:
        print(f"Could not start {os.fsdecode(argv[0])}: {error.strerror}.", file=sys.stderr)
        return 127
    statuses = {leader: -1}
    try:
        for descriptor in descriptors:
            os.close(descriptor)
        while _reap(statuses) and statuses[leader] < 0:
            if 0 in select.select([0, woken], [], [])[0] or stops.intersection(os.read(woken, 512)):
                return 128 + signal.SIGKILL
    finally:
        _end_all(leader, linux)
    code = os.waitstatus_to_exitcode(statuses[leader])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main())
