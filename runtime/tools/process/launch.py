"""Runs a program under the supervisor, and returns only once all that it started has ended."""

import asyncio
import marshal
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from runtime.tools.waiting import to_the_end

LINUX = sys.platform == "linux"  # elsewhere there is no subreaper and no /proc, only the process group
_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_CHUNK = 1 << 16


async def run_process(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: timedelta,
    feed: Callable[[bytes], object],
    descriptors: Sequence[int] = (),
) -> int | None:
    """The exit code, or None on a timeout. `feed` gets standard output and error, as they were written."""
    encoded = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
    job = marshal.dumps(([os.fsencode(word) for word in argv], encoded, list(descriptors), LINUX))
    loop = asyncio.get_running_loop()
    # Our own pipe, because asyncio would wait for everyone who holds one of its pipes.
    ours, theirs = os.pipe()

    def read() -> bool:
        with suppress(BlockingIOError):
            if data := os.read(ours, _CHUNK):
                feed(data)
                return True
            loop.remove_reader(ours)
        return False

    try:
        try:
            supervisor = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _SUPERVISOR),
                cwd=cwd,
                # Some builds of Python cannot start without this.
                env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                stdin=asyncio.subprocess.PIPE,
                stdout=theirs,
                stderr=theirs,
                pass_fds=descriptors,
                start_new_session=True,
            )
        finally:
            os.close(theirs)
        try:
            os.set_blocking(ours, False)
            loop.add_reader(ours, read)
            assert supervisor.stdin
            supervisor.stdin.write(job)
            async with asyncio.timeout(timeout.total_seconds()):
                code = await supervisor.wait()
        except TimeoutError:
            code = None
        finally:
            await to_the_end(_stop(supervisor))
        for _ in range(16):  # a pipe holds at most this much
            if not read():
                break
        return code
    finally:
        loop.remove_reader(ours)
        os.close(ours)


async def _stop(supervisor: asyncio.subprocess.Process) -> None:
    assert supervisor.stdin
    supervisor.stdin.close()
    try:
        await asyncio.wait_for(supervisor.wait(), 10)
    except TimeoutError:
        with suppress(ProcessLookupError):
            supervisor.kill()
        await supervisor.wait()
