"""Finds the first admin: whoever sends the bot a code that only the person at the terminal has seen."""

import asyncio
import re
import secrets
import unicodedata
from collections import Counter
from collections.abc import Callable

from hosts.contract import Card, DeliveryError, Host, Span
from runtime.protocol import AccountChanged, Arrival, GroupChanged, HeldBack, Message, Sender
from runtime.util.tasks import cancel

DEADLINE = 600.0
TRIES_EACH, TRIES_IN_ALL = 5, 20
LINGER = 1.0  # Wait this long, because a host acknowledges a message only after `accept` has returned.

_WELCOME = "Code accepted. Finish set-up in the terminal and start me. You will be my admin."


class NotPaired(Exception):
    pass


class LeftWaiting(Exception):
    """Keeps the host from acknowledging a message, so that the platform offers it again."""


class Pairing:
    def __init__(self, host: Host, tell: Callable[[str], None]) -> None:
        self._host, self._tell = host, tell
        self._digits = f"{secrets.randbelow(10**8):08}"
        self.code = f"{self._digits[:4]} {self._digits[4:]}"
        self.dropped = 0  # This many messages for the bot had to be skipped to reach the code.
        self._seen: set[str] = set()
        self._wrong: Counter[str] = Counter()
        self._winner: Message | None = None
        self._over = asyncio.Event()

    async def wait(self) -> Sender:
        """The host must be connected. Raises `NotPaired`."""
        listener = asyncio.create_task(self._host.listen(self._accept))
        listener.add_done_callback(lambda _: self._over.set())
        try:
            try:
                await asyncio.wait_for(self._over.wait(), DEADLINE)
            except TimeoutError:
                raise NotPaired(f"The code did not arrive in {DEADLINE / 60:g} min.") from None
            if listener.done():
                listener.result()
            if not self._winner:
                raise NotPaired("Too many wrong codes arrived, so this one is void.")
            await asyncio.gather(self._confirm(self._winner), asyncio.sleep(LINGER))
            return self._winner.sender
        finally:
            await cancel(listener)

    async def _confirm(self, message: Message) -> None:
        try:
            await self._host.send(message.place, Card((Span(_WELCOME),)), f"init:{message.key}")
        except DeliveryError as error:
            self._tell(f"The code arrived, but the bot could not answer in the chat: {error}.")

    async def _accept(self, arrival: Arrival) -> None:
        if isinstance(arrival, GroupChanged | AccountChanged | HeldBack) or arrival.key in self._seen:
            return
        if self._over.is_set():
            raise LeftWaiting
        message = arrival if isinstance(arrival, Message) else None
        digits = _digits(message.text) if message else ""
        if message and digits and message.direct and not message.forwarded:
            self._attempt(message, digits)
        elif digits == self._digits:
            self._tell("The code counts only if you type it yourself, in a direct chat.")
        elif self._host.name != "telegram":
            raise LeftWaiting
        # Telegram's queue is strictly in order: the code cannot be reached past a message left waiting.
        # Telegram's Start button also arrives as /help.
        elif message and message.to == "bot" and message.text != "/help":
            self.dropped += 1
        self._seen.add(arrival.key)

    def _attempt(self, message: Message, digits: str) -> None:
        account = message.sender.account
        if self._wrong[account] >= TRIES_EACH:
            return
        if secrets.compare_digest(digits, self._digits):
            self._winner = message
        else:
            self._wrong[account] += 1
            more = " That account has no tries left." if self._wrong[account] == TRIES_EACH else ""
            self._tell(f"A wrong code came from {account}.{more}")
        if self._winner or self._wrong.total() >= TRIES_IN_ALL:
            self._over.set()


def _digits(text: str) -> str:
    """Return the digits of a message that is meant as a code, however it is spaced or styled."""
    bare = re.sub(r"[\s`*_.-]", "", unicodedata.normalize("NFKC", text))
    return bare if re.fullmatch(r"[0-9]{6,10}", bare) else ""
