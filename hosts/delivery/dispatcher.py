"""Implements `DeliveryPort`, with one sender for each conversation that has something to show."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from hosts.contract import DeliveryError, Host, Limit
from hosts.delivery.conversation_sender import ConversationSender
from hosts.delivery.pacing import Pacer, Pauses
from hosts.formatting import wording
from runtime.protocol import Attachment, Draft, Failure, Membership, Outbox, Place, Quote, Ref, Unavailable

_CHECK_EVERY = 0.25  # Whether each host is listening is checked this often, in seconds.
# A longer gap between checks means that this process was frozen, and so was not listening.
_LONGEST_GAP = 5.0
_WARN_EVERY = 60.0
_STOP_KEPT = timedelta(minutes=1)  # A stopped turn posts what it had written within this time.
_PRIVATE_NOTES = Limit("private notes", 20, 60)  # Any more than this are dropped.
_NO_STORE = Failure(
    "runtime",
    "I cannot write to my database, so I have not taken that message yet.",
    "An admin should check the disk and the log. If it stays unanswered after that, send it again.",
)
_STOPPED_WITHOUT_STORE = Failure(
    "runtime",
    "I cannot write to my database, but I am stopping that work anyway, unless a worker has it.",
    "Once the database is back, I will record the stop, tell any worker, and say what may have taken effect.",
)


class Delivery:
    outbox: Outbox  # This is set after the runtime is built, because the runtime needs this object first.

    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = {host.name: host for host in hosts}
        self._pacers = {host.name: Pacer() for host in hosts}
        self._senders: dict[Place, ConversationSender] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._since: dict[str, datetime | None] = {}
        self._checked_at = 0.0
        self._warned = Pauses()
        self._stopped_at: dict[Place, datetime] = {}  # The oldest comes first.
        self._closed = False
        self._held: dict[str, set[Place]] = {}  # These places have messages, but their host never connected.

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def hold(self, host: str) -> None:
        """Ask nothing of this host until `release`. Its messages stay in the outbox."""
        self._held[host] = set()

    def release(self, host: str) -> None:
        for place in self._held.pop(host, ()):
            self.wake(place)

    def trouble(self, place: Place) -> str:
        """Say why this place's messages are not going out, if that is known."""
        if place.host in self._held:
            return f"{place.host} is not connected"
        return sender.trouble if (sender := self._senders.get(place)) else ""

    def wake(self, place: Place) -> None:
        if place.host in self._held:
            self._held[place.host].add(place)
        elif sender := self._sender_for(place):
            sender.wake()

    def draft(self, place: Place, draft: Draft | None) -> None:
        if sender := self._sender_for(place):
            sender.draft(draft)

    def taken(self, place: Place, message: Ref) -> None:
        if not self._closed and not self._pacers[place.host].delay(place.channel, ()):
            self._spawn(self._acknowledge(place, message))

    def cut_short(self, place: Place, at: datetime) -> None:
        self._stopped_at.pop(place, None)
        self._stopped_at[place] = at
        while at - self._stopped_at[oldest := next(iter(self._stopped_at))] > _STOP_KEPT:
            del self._stopped_at[oldest]
        for each, sender in self._senders.items():
            if each == place or (each.is_replies and place == Place(each.channel)):
                sender.flood_guard.stop(at)

    def listening_since(self, host: str) -> datetime | None:
        return self._since.get(host) if time.time() - self._checked_at < _LONGEST_GAP else None

    async def download(self, place: Place, file: Attachment, most: int) -> bytes:
        return await self._connected(place.host).download(file, most)

    async def earlier(self, place: Place, before: Ref, most: int) -> list[Quote]:
        return await self._connected(place.host).earlier(place, before, most)

    async def membership(self, account: str) -> Membership | None:
        name = account.partition(":")[0]
        return await self._connected(name).membership(account) if name in self._hosts else None

    async def group_members(self, group: str) -> list[str]:
        return await self._hosts[group.partition(":")[0]].group_members(group)

    def tell_privately(self, place: Place, account: str, text: str) -> None:
        pacer = self._pacers[place.host]
        if not (self._closed or pacer.delay(place.channel, [_PRIVATE_NOTES])):
            pacer.spend([_PRIVATE_NOTES])
            self._spawn(self._tell_privately(place, account, text))

    async def watch(self) -> None:
        while True:
            for name, host in self._hosts.items():
                now = datetime.now(UTC)  # It is the earlier time if the clock has been set back.
                self._since[name] = min(self.listening_since(name) or now, now) if host.listening else None
            self._checked_at = time.time()
            await asyncio.sleep(_CHECK_EVERY)

    def not_stored(self, place: Place, *, tell: bool) -> None:
        """Warn that an arrival could not be stored.

        This bypasses the outbox, which is in the same database.
        """
        self._since[place.host] = None
        if tell and not self._warned.left(place):
            self._warned.start(place, _WARN_EVERY)
            self._spawn(self._warn(place, _NO_STORE, "not-stored"))

    def stop_not_stored(self, place: Place) -> None:
        if not self._closed:
            self._spawn(self._warn(place, _STOPPED_WITHOUT_STORE, "stop-not-stored"))

    async def close(self, grace: float) -> None:
        """Flush for at most `grace` seconds. The rest stays in the outbox."""
        with suppress(TimeoutError):
            async with asyncio.timeout(grace):
                while self._tasks:
                    await asyncio.wait(self._tasks)
        self._closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _connected(self, host: str) -> Host:
        if host in self._held:
            raise Unavailable(f"{host} is not connected")
        return self._hosts[host]

    def _sender_for(self, place: Place) -> ConversationSender | None:
        if place.host in self._held:
            return None
        if place not in self._senders and place.host in self._hosts and not self._closed:
            self._senders[place] = ConversationSender(
                self._hosts[place.host], place, self.outbox, self._pacers[place.host], self._hosts
            )
            if (at := self._stopped_at.get(place)) and abs(datetime.now(UTC) - at) <= _STOP_KEPT:
                self._senders[place].flood_guard.stop(at)
            self._spawn(self._run(place))
        return self._senders.get(place)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run(self, place: Place) -> None:
        try:
            await self._senders[place].run()
        finally:
            del self._senders[place]

    async def _acknowledge(self, place: Place, message: Ref) -> None:
        with suppress(DeliveryError):
            await self._hosts[place.host].acknowledge(place, message.id)

    async def _tell_privately(self, place: Place, account: str, text: str) -> None:
        with suppress(DeliveryError):
            await self._hosts[place.host].tell_privately(place, account, text)

    async def _warn(self, place: Place, failure: Failure, slot: str) -> None:
        host = self._hosts[place.host]
        await self._pacers[place.host].take(place.channel, host.traits(place).send_limits)
        with suppress(DeliveryError):
            await host.send(place, wording.failure(failure), slot)
