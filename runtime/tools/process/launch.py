"""Runs a program under the supervisor, and returns only once all that it started has ended."""

import asyncio
import marshal
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from runtime.tools.supervisor.job import Confinement, Job
from runtime.tools.waiting import wait_for_stop
from runtime.util.tasks import first_of

LINUX = sys.platform == "linux"  # Other systems have no subreaper and no /proc, only the process group.
_SUPERVISOR = Path(__file__).parents[1] / "supervisor/start.py"
_CHUNK = 1 << 16
_KILL_SECONDS = 10  # The supervisor gets this long to kill everything before it is killed itself.


async def run_process(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: timedelta,
    grace: timedelta,
    feed: Callable[[bytes], object],
    confinement: Confinement | None = None,
    reports: Callable[[bytes], object] = len,
    stdio: tuple[int, int] | None = None,
    kill: asyncio.Event | None = None,
) -> int | None:
    """Return the exit code, or None on a timeout. Raises OSError if the supervisor cannot start.

    `feed` gets standard output and error as they are written, and `reports` gets what the supervisor says
    about limits and refusals. A timeout or a cancellation sends SIGTERM, and SIGKILL after `grace`.
    A second cancellation sends SIGKILL at once, and so does setting `kill` during a stop.
    """
    kill = kill or asyncio.Event()
    with ExitStack() as readers:
        with ExitStack() as writers:
            output, report = (readers.enter_context(pipe_to(take, writers)) for take in (feed, reports))
            supervisor = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _SUPERVISOR),
                cwd=cwd,
                # Some builds of Python cannot start without this.
                env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                stdin=asyncio.subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=(report, *(stdio or ()), *(confinement["descriptors"] if confinement else ())),
                start_new_session=True,
            )
        try:
            job = Job(
                argv=[os.fsencode(word) for word in argv],
                env={os.fsencode(name): os.fsencode(value) for name, value in env.items()},
                linux=LINUX,
                grace=grace.total_seconds(),
                reports=report,
                stdio=stdio,
                confinement=confinement,
            )
            encoded = marshal.dumps(job)  # type: ignore[arg-type]
            assert supervisor.stdin
            supervisor.stdin.write(len(encoded).to_bytes(4, "big") + encoded)
            async with asyncio.timeout(timeout.total_seconds()):
                return await supervisor.wait()
        except TimeoutError:
            return None
        finally:
            await wait_for_stop(_stop(supervisor, grace, kill), kill.set)


@contextmanager
def pipe_to(take: Callable[[bytes], object], writers: ExitStack) -> Iterator[int]:
    """Yield a pipe's writing end, which `writers` closes, and pass what is written to `take`.

    asyncio's own pipes will not do, because it waits for every process that holds one.
    """
    loop = asyncio.get_running_loop()
    ours, theirs = os.pipe()
    writers.callback(os.close, theirs)

    def read() -> bool:
        with suppress(BlockingIOError):
            if data := os.read(ours, _CHUNK):
                take(data)
                return True
            loop.remove_reader(ours)
        return False

    try:
        os.set_blocking(ours, False)
        loop.add_reader(ours, read)
        yield theirs
        for _ in range(16):  # A pipe holds at most this many chunks.
            if not read():
                break
    finally:
        loop.remove_reader(ours)
        os.close(ours)


async def _stop(supervisor: asyncio.subprocess.Process, grace: timedelta, kill: asyncio.Event) -> None:
    assert supervisor.stdin
    if supervisor.returncode is None:
        supervisor.stdin.write(b".")
        await first_of(supervisor.wait(), kill.wait(), asyncio.sleep(grace.total_seconds()))
    if supervisor.returncode is None and kill.is_set():
        supervisor.stdin.write(b".")
    supervisor.stdin.close()
    try:
        await asyncio.wait_for(supervisor.wait(), _KILL_SECONDS)
    except TimeoutError:
        with suppress(ProcessLookupError):
            supervisor.kill()
        await supervisor.wait()
