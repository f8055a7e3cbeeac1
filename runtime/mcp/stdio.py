"""Runs a server as a child process. The SDK's own transport would leave it running if the bot were killed."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage  # A transport needs this, and no public module exports it.

from runtime.tools.process.piped import OutputLog, piped

LONGEST_MESSAGE = 16 << 20
UNREAD = types.ErrorData(code=types.CONNECTION_CLOSED, message="it exited before reading the request")
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE")
_GRACE = 1.0  # A server gets this many seconds to exit after its input closes.

Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]


def environment(environ: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    return {"PATH": os.defpath} | {name: environ[name] for name in _INHERITED if name in environ} | dict(own)


def _message(line: bytes) -> types.JSONRPCMessage | None:
    try:
        return types.jsonrpc_message_adapter.validate_python(json.loads(line))
    except (ValueError, RecursionError):
        return None


def _unread(pipe: int) -> list[types.JSONRPCError]:
    """Return an error for each request that a dead server never read. Those certainly did not run."""
    os.set_blocking(pipe, False)
    with suppress(BlockingIOError):
        left = map(_message, os.read(pipe, 1 << 20).split(b"\n"))
        requests = [message for message in left if isinstance(message, types.JSONRPCRequest)]
        return [types.JSONRPCError(jsonrpc="2.0", id=request.id, error=UNREAD) for request in requests]
    return []


@asynccontextmanager
async def spawn(
    command: Sequence[str],
    home: Path,
    env: Mapping[str, str],
    chatter: OutputLog,
    lost: Callable[[str], None],
) -> AsyncIterator[Streams]:
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
    chatter.last = []

    def ended(how: str) -> None:
        chatter.feed(b"", last=True)
        lost(how + (f": {' | '.join(chatter.last)}" if chatter.last else ""))

    async def read() -> None:
        with deliver, suppress(anyio.BrokenResourceError):
            try:
                while line := await pipes.reader.readline():
                    if message := _message(line):
                        await deliver.send(SessionMessage(message))
                    else:
                        chatter.say(line.decode(errors="replace"))
            except ValueError:
                lost(f"it sent a message of over {LONGEST_MESSAGE >> 20} MB")
                return
            for error in _unread(pipes.its_input):
                await deliver.send(SessionMessage(error))

    async def write() -> None:
        async for item in to_send:
            text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
            pipes.writer.write(text.encode() + b"\n")

    with deliver, incoming, outgoing, to_send:
        child = piped(
            command, cwd=home, env=env, errors=chatter.feed, lost=ended, longest_line=LONGEST_MESSAGE
        )
        async with child as pipes:
            pipes.grace, pipes.pumps = _GRACE, [asyncio.create_task(read()), asyncio.create_task(write())]
            yield incoming, outgoing
