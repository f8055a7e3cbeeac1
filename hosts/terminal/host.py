"""The plain terminal host, which reads lines and prints whole bubbles."""

import asyncio
import re
import textwrap
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from secrets import token_hex
from typing import TextIO

from hosts.contract import Accept, Bubble, ChatGone, Host, Markdown
from hosts.delivery.refs import Refs
from runtime.protocol import Message, Place, Ref, Sender

PLACE = Place("terminal:local")
# A terminal would act on these characters and not show them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_BUBBLE_CHARS = 20_000


class TerminalHost(Host):
    name = "terminal"
    listening = False

    def __init__(
        self, user: Sender, lines: TextIO, screen: TextIO, ready: Callable[[], Awaitable[None]]
    ) -> None:
        """`ready` returns once the bot is idle or asking."""
        self._user, self._lines, self._screen, self._ready = user, lines, screen, ready
        self._refs = Refs()

    async def listen(self, accept: Accept) -> None:
        """Read until the input ends. A person may type at any time, but piped lines wait for the bot."""
        typed, self.listening = self._lines.isatty(), True
        while line := await self._read():
            if not line.strip():
                continue
            if not typed:
                await self._ready()
                if self._screen.isatty():
                    self._write(f"> {line.strip()}")
            await accept(self._message(line, scripted=not typed))
        await self._ready()

    async def close(self) -> None:
        self.listening = False

    def fits(self, bubble: Bubble) -> bool:
        return len(_render(bubble)) <= _BUBBLE_CHARS

    async def send(self, place: Place, bubble: Bubble, key: str) -> Ref:
        try:
            print(self._shown(bubble) + "\n", file=self._screen, flush=True)
        except OSError as error:
            raise ChatGone(f"the terminal is closed ({error.strerror})") from None
        return self._refs.next()

    def _message(self, line: str, *, scripted: bool) -> Message:
        key, text = f"terminal:{token_hex(12)}", line.strip()
        ref = self._refs.next()
        return Message(
            key, PLACE, self._user, text, ref, True, "bot", scripted=scripted, may_steer=not scripted
        )

    def _shown(self, bubble: Bubble) -> str:
        return visible(_render(bubble) + "\n").removesuffix("\n")

    def _write(self, text: str) -> None:
        print(visible(text), file=self._screen, flush=True)

    async def _read(self) -> str:
        # The thread is a daemon, because a blocked read must not keep the process from ending.
        line: Future[str] = Future()
        line.set_running_or_notify_cancel()

        def read() -> None:
            try:
                line.set_result(self._lines.readline())
            except (OSError, ValueError):
                line.set_result("")

        threading.Thread(target=read, daemon=True).start()
        return await asyncio.wrap_future(line)


def visible(text: str) -> str:
    return _CONTROLS.sub(lambda found: f"<U+{ord(found[0]):04X}>", text.replace("\r\n", "\n"))


def _render(bubble: Bubble) -> str:
    if isinstance(bubble, Markdown):
        return bubble.text.strip("\n")
    parts = (
        f"\n{textwrap.indent(span.text, '    ')}\n" if span.style == "block" else span.text
        for span in bubble.spans
    )
    return "".join(parts).strip("\n")
