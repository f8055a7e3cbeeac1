"""Runs a long-lived child process under the supervisor, with pipes to its standard input and output."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from runtime.secrets import Secrets
from runtime.tools.process.launch import run_process
from runtime.tools.process.output import Excerpt
from runtime.tools.supervisor.job import Confinement
from runtime.tools.waiting import to_the_end

log = logging.getLogger(__name__)

_LINES_A_MINUTE, _LINE = 60, 500


class OutputLog:
    """Logs what a process prints, with secrets masked and a limit on the lines in each minute."""

    def __init__(self, who: str, secrets: Secrets) -> None:
        self._who, self._secrets = who, secrets
        self._masked = Excerpt(secrets)
        self._open = ""
        self._since, self._count = time.monotonic(), 0
        self.last: list[str] = []

    def feed(self, data: bytes, *, last: bool = False) -> None:
        *lines, rest = (self._open + self._masked.feed(data, last=last) + "\n" * last).split("\n")
        self._open = rest[:_LINE]
        for line in lines:
            self.say(line)

    def say(self, text: str) -> None:
        line = "".join(c if c.isprintable() else " " for c in self._secrets.mask(text)[:_LINE]).strip()
        if not line:
            return
        self.last = [*self.last[-2:], line]
        if time.monotonic() - self._since > 60:
            self._since, self._count = time.monotonic(), 0
        self._count += 1
        if self._count <= _LINES_A_MINUTE:
            log.info("%s: %s", self._who, line)
        elif self._count == _LINES_A_MINUTE + 1:
            log.info("%s prints too much; the rest of this minute is left out", self._who)


@dataclass
class Pipes:
    reader: asyncio.StreamReader  # It reaches its end only after `lost` has been called.
    writer: asyncio.WriteTransport
    its_input: int  # This is the child's end of the pipe that `writer` writes to.
    grace: float = 0  # The child has this many seconds to exit by itself once its input closes.
    pumps: list["asyncio.Task[None]"] = field(
        default_factory=list
    )  # They are cancelled before the pipes close.


@asynccontextmanager
async def piped(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    errors: Callable[[bytes], object],
    lost: Callable[[str], None],
    longest_line: int,
    stop_grace: timedelta = timedelta(seconds=2),
    confinement: Confinement | None = None,
    reports: Callable[[bytes], object] = len,
    kill: asyncio.Event | None = None,
) -> AsyncIterator[Pipes]:
    """Start the process. When the block is left, it and all that it started have ended."""
    loop = asyncio.get_running_loop()

    async def serve() -> None:
        try:
            code = await run_process(
                command,
                cwd=cwd,
                env=env,
                timeout=timedelta.max,
                feed=errors,
                grace=stop_grace,
                confinement=confinement,
                reports=reports,
                stdio=(its_input, its_output),
                kill=kill,
            )
            lost(f"it exited with code {code}")
        except OSError as error:
            lost(f"it could not be started: {error}")
        finally:
            output_end.close()

    async def stop() -> None:
        writer.close()
        await asyncio.wait([serving], timeout=pipes.grace)
        for task in (serving, *pipes.pumps):
            task.cancel()
        await asyncio.gather(serving, *pipes.pumps, return_exceptions=True)
        if writer.get_write_buffer_size():
            writer.abort()

    async with AsyncExitStack() as stack:
        its_input, our_output = os.pipe()
        stack.callback(os.close, its_input)
        sink = stack.enter_context(open(our_output, "wb", 0))  # noqa: SIM115
        our_input, its_output = os.pipe()
        output_end = stack.enter_context(open(its_output, "wb", 0))  # noqa: SIM115
        source = stack.enter_context(open(our_input, "rb", 0))  # noqa: SIM115
        reader = asyncio.StreamReader(longest_line)
        reading, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), source)
        stack.callback(reading.close)
        writer, _ = await loop.connect_write_pipe(asyncio.Protocol, sink)
        pipes, serving = Pipes(reader, writer, its_input), asyncio.create_task(serve())
        try:
            yield pipes
        finally:
            await to_the_end(stop())
