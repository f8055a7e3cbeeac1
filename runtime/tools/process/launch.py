"""Runs a program under the supervisor, and returns only once all that it started has ended."""

import asyncio
import marshal
import math
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from runtime.tools.supervisor.job import Confinement, Job
from runtime.tools.waiting import to_the_end, wait_for_stop
from runtime.util.large_work import off_loop
from runtime.util.tasks import first_of

LINUX = sys.platform == "linux"  # Other systems have no subreaper and no /proc, only the process group.
_SUPERVISOR = Path(__file__).parents[1] / "supervisor/start.py"
_CHUNK = 1 << 16
_CHUNKS_IN_A_PIPE = 16
_SHORT_OUTPUT = 8000  # This many bytes are masked on the event loop.
_KILL_SECONDS = 10  # The supervisor gets this long to kill everything before it is killed itself.


async def run_process(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: timedelta,
    grace: timedelta,
    feed: Callable[[bytes], object],
    feed_may_use_thread: bool = False,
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
    async with AsyncExitStack() as readers:
        with ExitStack() as writers:
            report = readers.enter_context(pipe_to(reports, writers))
            if feed_may_use_thread:
                output = await readers.enter_async_context(_pipe_to_thread(feed, writers))
            else:
                output = readers.enter_context(pipe_to(feed, writers))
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
        for _ in range(_CHUNKS_IN_A_PIPE):
            if not read():
                break
    finally:
        loop.remove_reader(ours)
        os.close(ours)


@asynccontextmanager
async def _pipe_to_thread(take: Callable[[bytes], object], writers: ExitStack) -> AsyncIterator[int]:
    """Do as `pipe_to` does, but call `take` on another thread once the output is long."""
    loop, wake = asyncio.get_running_loop(), asyncio.Event()
    ours, theirs = os.pipe()
    writers.callback(os.close, theirs)
    os.set_blocking(ours, False)
    chunks_left = math.inf  # This becomes finite when the program has ended.

    async def read() -> None:
        nonlocal chunks_left
        total = 0
        while chunks_left:
            try:
                if not (data := os.read(ours, _CHUNK)):
                    return
            except BlockingIOError:
                if chunks_left < math.inf:
                    return
                loop.add_reader(ours, wake.set)
                await wake.wait()
                loop.remove_reader(ours)
                wake.clear()
                continue
            total, chunks_left = total + len(data), chunks_left - 1
            await off_loop(partial(take, data), if_large=total > _SHORT_OUTPUT)

    reading = asyncio.create_task(read())
    try:
        yield theirs
    finally:
        chunks_left = _CHUNKS_IN_A_PIPE
        wake.set()
        try:
            await to_the_end(reading)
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
