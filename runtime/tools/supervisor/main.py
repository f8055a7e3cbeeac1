"""Runs one command, and leaves none of its descendants behind.

The bot writes the job to our standard input and keeps that pipe open. One more byte asks for a gentle stop,
and a second asks us to kill at once. If the bot dies, even by SIGKILL, the pipe closes and we stop gently.
"""

from __future__ import annotations

import marshal
import os
import select
import sys
import time

from runtime.tools.supervisor.tree import Tree, send

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import NoReturn

    from runtime.tools.supervisor.job import Job
else:
    import _signal as signal  # This is `signal` without the enums, which are slow to load.

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
_KILL_SECONDS = 3.0  # SIGKILL cannot end another user's process, or one that is stuck on a disk.
_CANNOT_START = 127


class Supervisor:
    def __init__(self, job: Job) -> None:
        self._job, self._confinement = job, job["confinement"]
        self._in_bubblewrap = bool(self._confinement and self._confinement["sandbox"] == "bubblewrap")
        self._tree = Tree(job["linux"])
        self._leader = 0
        self._status: int | None = None
        self._requests = 0  # The bot has asked this many times for a stop.
        self._stopping = False
        self._woken, wake = os.pipe()
        self._watched = [0, self._woken]
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *_STOP_SIGNALS):
            signal.signal(number, lambda *_: None)

    def run(self) -> int:
        try:
            self._start()
            self._watch()
        except OSError as error:
            _say_not_started(self._job, error)
            return _CANNOT_START
        finally:
            if self._leader:
                self._kill_all()
        code = -signal.SIGKILL if self._status is None else os.waitstatus_to_exitcode(self._status)
        return code if code >= 0 else 128 - code

    def _start(self) -> None:
        job, confinement = self._job, self._confinement
        os.set_inheritable(job["reports"], False)
        self._sandbox = self._meter = None
        if job["linux"]:
            from runtime.tools.supervisor import kernel

            kernel.adopt_orphans()
        if confinement and confinement["sandbox"]:
            from runtime.tools.supervisor.confine import Sandbox

            self._sandbox = Sandbox(confinement)
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # The child must not catch and lose one.
        if not (leader := os.fork()):
            self._become_command()
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        self._leader = leader
        try:  # Both processes set the group, so that it exists whichever runs first.
            os.setpgid(leader, leader)
        except OSError:
            pass
        for descriptor in (*(job["stdio"] or ()), *(confinement["descriptors"] if confinement else ())):
            os.close(descriptor)
        if self._sandbox:
            self._sandbox.supervise(leader, self._tree, self._report)
        if confinement and job["linux"]:
            from runtime.tools.supervisor.limits import Meter

            self._meter = Meter(confinement, self._tree)
            if self._sandbox and self._in_bubblewrap:
                while self._reap() and not self._meter.open_mounts() and not self._stopping:
                    self._wait(0.002)
                if not self._stopping:
                    self._sandbox.release()

    def _become_command(self) -> NoReturn:
        job = self._job
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            # Python ignores the first two, and the command would inherit that.
            for number in (signal.SIGPIPE, signal.SIGXFSZ, *_STOP_SIGNALS):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            for target, source in enumerate(job["stdio"] or [os.open(os.devnull, os.O_RDONLY)]):
                os.dup2(source, target)
                os.close(source)
            argv = self._sandbox.enter(job["argv"]) if self._sandbox else job["argv"]
            _execute(argv, job["env"])
        except OSError as error:
            _say_not_started(job, error)
        finally:
            os._exit(_CANNOT_START)

    def _watch(self) -> None:
        """Return when the command has ended, has passed a limit, or has had its time to stop."""
        meter, deadline = self._meter, None
        while True:
            self._reap()
            ended = self._status is not None
            if meter and (limit := meter.exceeded(last=ended)):
                self._report("limit", limit)
                return
            if deadline is None and ended:
                return
            if deadline is None and self._stopping:
                deadline = time.monotonic() + self._job["grace"]
                self._terminate_all()
            if deadline is None:
                self._wait(meter.interval if meter else None)
            elif self._requests > 1 or time.monotonic() >= deadline or not self._any_left():
                return
            else:
                self._wait(0.005)

    def _wait(self, seconds: float | None) -> None:
        ready = select.select(self._watched, [], [], seconds)[0]
        if self._woken in ready and _STOP_SIGNALS.intersection(os.read(self._woken, 512)):
            self._stopping = True
        if 0 in ready:
            self._stopping = True
            if requests := os.read(0, 512):
                self._requests += len(requests)
            else:
                self._watched.remove(0)

    def _terminate_all(self) -> None:
        if not self._job["linux"]:
            send(-self._leader, signal.SIGTERM)
            send(-self._leader, signal.SIGCONT)
            return
        # Everything is paused first. Otherwise a shell could see one command end and start the next.
        paused: list[int] = []
        for _ in range(20):
            if not (more := [pid for pid in self._tree.scan() if pid not in paused]):
                break
            paused += more
            for pid in more:
                send(pid, signal.SIGSTOP)
        if self._in_bubblewrap and self._leader in paused:
            # bubblewrap stays paused, because it would kill the whole sandbox as soon as the shell ended.
            paused.remove(self._leader)
            if len(paused) < 2:  # Only its own first process is there, so the command has not begun.
                self._kill_all()
                return
        for pid in paused:
            _keep_output_open(pid)
            send(pid, signal.SIGTERM)
        for pid in reversed(paused):
            send(pid, signal.SIGCONT)

    def _any_left(self) -> bool:
        if not self._job["linux"]:
            return send(-self._leader, 0)
        if self._in_bubblewrap:
            return any(pid != self._leader for pid in self._tree.scan())
        return self._reap()

    def _kill_all(self) -> None:
        linux, deadline = self._job["linux"], time.monotonic() + _KILL_SECONDS
        group = True
        while time.monotonic() < deadline:
            group = group and send(-self._leader, signal.SIGKILL)
            if not self._reap() and (linux or not group):
                return
            for pid in self._tree.scan() if linux else ():
                send(pid, signal.SIGKILL)
            time.sleep(0.002)
        if self._reap():
            print("\nsayso: a process that the command started could not be ended.", file=sys.stderr)

    def _reap(self) -> bool:
        """Collect the children that have ended, and say whether any are left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._leader:
                    self._status = ended[1]
        except ChildProcessError:
            return False
        return True

    def _report(self, *words: str) -> None:
        try:
            os.write(self._job["reports"], " ".join(words).encode() + b"\n")
        except OSError:  # The bot has died.
            pass


def _execute(argv: list[bytes], env: dict[bytes, bytes]) -> NoReturn:
    """Do what `os.execvpe` does. That imports a module, which a confined process may be unable to read."""
    folders = [b""] if b"/" in argv[0] else env.get(b"PATH", os.defpath.encode()).split(b":")
    errors = []
    for folder in folders:
        try:
            os.execve(os.path.join(folder, argv[0]), argv, env)
        except OSError as error:
            errors.append(error)
    raise min(errors, key=lambda error: isinstance(error, FileNotFoundError | NotADirectoryError))


def _keep_output_open(pid: int) -> None:
    """Hold the pipes that a process writes to, so that SIGPIPE cannot cut its clean-up short.

    In `helm upgrade | tail`, SIGTERM ends `tail` at once, and Helm prints a line before it cleans up.
    """
    for path in (f"/proc/{pid}/fd/1", f"/proc/{pid}/fd/2"):
        try:
            if os.readlink(path).startswith("pipe:"):
                os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            continue


def _say_not_started(job: Job, error: OSError) -> None:
    print(f"Could not start {os.fsdecode(job['argv'][0])}: {error.strerror}.", file=sys.stderr, flush=True)


def main() -> int:
    # The input is unbuffered, so that a request to stop stays in the pipe.
    with open(0, "rb", buffering=0, closefd=False) as source:
        size = int.from_bytes(source.read(4), "big")
        data = b""
        while len(data) < size and (more := source.read(size - len(data))):
            data += more
    return Supervisor(marshal.loads(data)).run()
