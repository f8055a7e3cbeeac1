"""Limits the size and the silences of a provider's response, before the SDK reads it.

Consecutive text events are also joined, because the SDKs spend much CPU time on each event. For a Chat
Completions stream of 100 tokens a second on loopback, joining halves the client's CPU time or better.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2
from pydantic_core import from_json

from runtime.model.chat_repairs import ChatRepairs
from runtime.model.faults import Endless
from runtime.util.tasks import cancel

HOLD = 0.2  # Text is held for at most this many seconds. The first text and all other events pass at once.
_MOST_BYTES = 64 * 2**20  # The SDKs buffer a line of any length. A streamed token takes about 250 bytes.
_END = b"\n\n"


class Silence:
    """A deadline that every byte from the provider pushes back. A thinking model sends only pings."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._timeout: asyncio.Timeout | None = None

    @asynccontextmanager
    async def deadline(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.seconds) as self._timeout:
                yield
        finally:
            self._timeout = None

    def heard(self) -> None:
        if self._timeout and not self._timeout.expired():
            now = asyncio.get_running_loop().time()
            # The deadline goes a little further than it must, so that most bytes need no new timer.
            if (self._timeout.when() or 0) < now + self.seconds:
                self._timeout.reschedule(now + self.seconds * 1.01)


_silence: ContextVar[Silence | None] = ContextVar("silence", default=None)


@contextmanager
def watch_silence(seconds: float) -> Iterator[Silence]:
    """Responses that begin within this block report to the `Silence` that it gives."""
    token = _silence.set(silence := Silence(seconds))
    try:
        yield silence
    finally:
        _silence.reset(token)


@dataclass
class _Text:
    """An event that holds nothing but more text for `part`, at `holder[key]`."""

    head: bytes
    event: dict[str, Any]
    holder: dict[str, Any]
    key: str
    part: object

    def __bytes__(self) -> bytes:
        return b"%sdata: %s" % (self.head, json.dumps(self.event).encode()) + _END


def _text_in(raw: bytes) -> _Text | None:
    head, _, data = raw.partition(b"data:")
    try:
        event = from_json(data)  # It takes a third of the time of `json.loads`.
    except ValueError:
        return None
    if head and not (head.startswith(b"event:") and head.find(b"\n") == len(head) - 1):
        return None
    match event:
        case {"choices": [{"delta": {"content": str()} as delta} as choice]}:
            said = {key for each in (delta, choice) for key, value in each.items() if value}
            if said <= {"content", "role", "delta"} and not (event.get("usage") or event.get("error")):
                return _Text(head, event, delta, "content", None)
        case {"type": "content_block_delta", "index": part, "delta": {"type": "text_delta", "text": str()}}:
            return _Text(head, event, event["delta"], "text", part)
        case {"type": "response.output_text.delta", "item_id": item, "delta": str()}:
            return _Text(head, event, event, "delta", (item, event.get("content_index")))
    return None


class Joiner:
    """Joins consecutive text events, and passes every other event on at once and unchanged."""

    def __init__(self, emit: Callable[[bytes], None]) -> None:
        self._emit = emit
        self._held: _Text | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._quiet_until, self._midway = 0.0, False

    def feed(self, chunk: bytes) -> None:
        *whole, rest = chunk.split(_END)
        for raw in whole:
            if text := None if self._midway else _text_in(raw):
                self._hold(text)
            else:
                self._pass(raw + _END)
            self._midway = False
        if rest:
            self._pass(rest)
            self._midway = True

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        if held := self._held:
            self._emit(bytes(held))
            if held.holder[held.key].strip():
                self._quiet_until = time.monotonic() + HOLD
        self._held = self._timer = None

    def _pass(self, data: bytes) -> None:
        self.flush()
        self._emit(data)

    def _hold(self, text: _Text) -> None:
        if (held := self._held) and (held.head, held.key, held.part) == (text.head, text.key, text.part):
            held.holder[held.key] += text.holder[text.key]
            return
        self.flush()
        self._held = text
        if (wait := self._quiet_until - time.monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(wait, self.flush)
        else:
            self.flush()


class _Stream(httpx2.AsyncByteStream):
    def __init__(self, source: httpx2.AsyncByteStream, plain: bool) -> None:
        self._source, self._plain = source, plain
        self._ready: asyncio.Queue[bytes] = asyncio.Queue()
        self._reading = asyncio.create_task(self._read())

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while data := await self._ready.get():
            yield data
        await self._reading

    async def aclose(self) -> None:
        await cancel(self._reading)
        if not self._reading.cancelled():
            self._reading.exception()  # Reading the error keeps asyncio from logging it.
        await self._source.aclose()

    async def _read(self) -> None:
        joiner, repairs, silence, seen = Joiner(self._ready.put_nowait), ChatRepairs(), _silence.get(), 0
        try:
            async for chunk in self._source:
                if (seen := seen + len(chunk)) > _MOST_BYTES:
                    raise Endless
                if silence:
                    silence.heard()
                if self._plain:
                    joiner.feed(repairs.feed(chunk))
                elif chunk:
                    self._ready.put_nowait(chunk)
        finally:
            joiner.feed(repairs.rest())
            joiner.flush()
            self._ready.put_nowait(b"")


async def shape(response: httpx2.Response) -> None:
    """Wrap a response's body in these limits. The HTTP client calls this for every response."""
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Stream(response.stream, plain="content-encoding" not in response.headers)
