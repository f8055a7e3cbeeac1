"""The terminal with a person at it: line editing, history, and Markdown that streams above the input line."""

import asyncio
import logging
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, cast

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.patch_stdout import StdoutProxy

from hosts.contract import Accept, Bubble, Markdown, Previews, Traits
from hosts.terminal import markdown
from hosts.terminal.host import TerminalHost
from runtime.protocol import Place, Ref, Sender

log = logging.getLogger(__name__)

_TYPING_SECONDS = 2.0
# These rows are kept free of unfinished text, which cannot be redrawn once it has scrolled away.
_INPUT_ROWS = 4


class PrivateHistory(FileHistory):
    """An input history that only its owner can read. A failure to save it does not lose the typed line."""

    def __init__(self, path: Path, mask: Callable[[str], str]) -> None:
        super().__init__(path)
        self._mask = mask

    def load_history_strings(self) -> Iterable[str]:
        try:
            return super().load_history_strings()
        except OSError as error:
            log.warning("Could not read the input history: %s", error)
            return ()

    def store_string(self, string: str) -> None:
        try:
            os.close(os.open(self.filename, os.O_CREAT | os.O_WRONLY, 0o600))
            os.chmod(self.filename, 0o600)
            super().store_string(self._mask(_encodable(string)))
        except OSError as error:
            log.warning("Could not save the input history: %s", error)


class InteractiveHost(TerminalHost):
    def __init__(
        self,
        user: Sender,
        lines: TextIO,
        screen: TextIO,
        ready: Callable[[], Awaitable[None]],
        history: PrivateHistory,
    ) -> None:
        super().__init__(user, lines, screen, ready)
        self._unfinished: list[str] = []
        self._typing_until = 0.0
        keys = KeyBindings()
        keys.add("c-c")(_clear_or_stop)
        self._session: PromptSession[str] = PromptSession(
            self._prompt,
            history=history,
            key_bindings=keys,
            prompt_continuation="  ",
            input=create_input(lines),
            output=create_output(screen),
        )

    async def listen(self, accept: Accept) -> None:
        self.listening = True
        # The terminal stays in raw mode between lines too, where Ctrl-C would otherwise end the program.
        with self._session.input.raw_mode(), _logs_above_the_input():
            while True:
                try:
                    line = await self._session.prompt_async(handle_sigint=False, set_exception_handler=False)
                except EOFError:
                    break
                if line.strip():
                    await accept(self._message(_encodable(line), scripted=False))
        try:
            await asyncio.wait_for(self._ready(), 0.5)
        except TimeoutError:
            self._write("Finishing first. Ctrl-C ends now.\n")
            await self._ready()

    def traits(self, place: Place) -> Traits:
        return Traits(edit_interval=0.15, typing_interval=_TYPING_SECONDS / 2, previews=Previews(60))

    async def send(self, place: Place, bubble: Bubble, key: str) -> Ref:
        self._unfinished, self._typing_until = [], 0
        async with in_terminal():
            return await super().send(place, bubble, key)

    async def preview(self, place: Place, key: str, bubble: Markdown) -> None:
        self._unfinished = self._shown(bubble).split("\n")
        self._session.app.invalidate()

    async def typing(self, place: Place) -> None:
        self._typing_until = time.monotonic() + _TYPING_SECONDS
        self._session.app.invalidate()
        asyncio.get_running_loop().call_later(_TYPING_SECONDS, self._session.app.invalidate)

    def _shown(self, bubble: Bubble) -> str:
        if isinstance(bubble, Markdown):
            return markdown.render(bubble.text, self._session.output.get_size().columns - 1)
        return super()._shown(bubble)

    def _prompt(self) -> ANSI:
        """Unfinished text is drawn as part of the prompt, so it leaves no trace."""
        room = max(1, self._session.output.get_size().rows - _INPUT_ROWS)
        above = self._unfinished[-room:] or (["…"] if time.monotonic() < self._typing_until else [])
        return ANSI("\n".join([*above, "", "> "]) if above and not self._session.app.is_done else "> ")


def _clear_or_stop(event: KeyPressEvent) -> None:
    if event.current_buffer.text:
        event.current_buffer.reset()
    else:
        event.current_buffer.text = "!stop"
        event.app.exit(result="!stop")


def _encodable(line: str) -> str:
    return line.encode(errors="replace").decode()


@contextmanager
def _logs_above_the_input() -> Iterator[None]:
    handlers = [
        handler
        for handler in logging.getLogger().handlers
        if isinstance(handler, logging.StreamHandler) and handler.stream is sys.stderr and sys.stderr.isatty()
    ]
    with StdoutProxy() as proxy:
        for handler in handlers:
            handler.setStream(cast(TextIO, proxy))
        try:
            yield
        finally:
            for handler in handlers:
                handler.setStream(sys.stderr)
