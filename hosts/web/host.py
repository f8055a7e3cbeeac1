"""The web host. Its clients read the stored events, so sending a bubble only assigns it a ref."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from hosts.contract import Accept, Bubble, Host, Markdown, Previews, Traits
from hosts.delivery.refs import Refs
from runtime.protocol import Place, Ref, Sender

_TRAITS = Traits(can_edit=True, can_upload=True, can_find=True, edit_interval=0.1, previews=Previews(5))


def signed_in(person: str, name: str, insider: bool = False, via: str = "") -> Sender:
    """A person's account here is also their channel. `via` is the account that they signed in from."""
    return Sender(f"web:{person}", name, insider, via or person)


class Watcher:
    """One open event stream."""

    def __init__(self) -> None:
        self.nudge = asyncio.Event()
        self.stored = True  # This is true while there may be events that the stream has not sent.
        self.draft: tuple[str, str] | None = None  # This holds the latest draft's slot and text.


class Follower:
    """One open stream of changes, which serves all of a browser's tabs."""

    def __init__(self, channel: str) -> None:
        self.channel = channel
        self.nudge = asyncio.Event()
        self.changed = True  # Something has changed since the stream last said so.
        self.threads: set[str] = set()  # These conversations of the channel have new events.
        self.drafts: dict[str, tuple[str, str]] = {}  # These are each conversation's latest slot and text.


class WebHost(Host):
    name = "web"
    listening = False

    def __init__(self) -> None:
        self._watchers: dict[Place, set[Watcher]] = defaultdict(set)
        self._followers: set[Follower] = set()
        self.refs = Refs()

    @contextmanager
    def following(self, channel: str) -> Iterator[Follower]:
        self._followers.add(follower := Follower(channel))
        try:
            yield follower
        finally:
            self._followers.discard(follower)

    def changed(self) -> None:
        """Make every open page of the console read its data again."""
        for follower in self._followers:
            if not follower.changed:
                follower.changed = True
                follower.nudge.set()

    @contextmanager
    def watching(self, place: Place) -> Iterator[Watcher]:
        self._watchers[place].add(watcher := Watcher())
        try:
            yield watcher
        finally:
            self._watchers[place].discard(watcher)
            if not self._watchers[place]:
                del self._watchers[place]

    def stored(self, place: Place) -> None:
        for watcher in self._watchers.get(place, ()):
            watcher.stored, watcher.draft = True, None
            watcher.nudge.set()
        for follower in self._followers:
            if follower.channel == place.channel:
                follower.threads.add(place.thread)
                follower.drafts.pop(place.thread, None)
                follower.nudge.set()

    def wake_all(self) -> None:
        """Make every stream check whether it may go on."""
        for place in self._watchers:
            self.stored(place)
        for follower in self._followers:
            follower.nudge.set()

    async def preview(self, place: Place, key: str, bubble: Markdown) -> None:
        for watcher in self._watchers.get(place, ()):
            watcher.draft = (key, bubble.text)
            watcher.nudge.set()
        for follower in self._followers:
            if follower.channel == place.channel:
                follower.drafts[place.thread] = (key, bubble.text)
                follower.nudge.set()

    async def listen(self, accept: Accept) -> None:
        """Wait until cancelled. Messages arrive through the API, not here."""
        self.listening = True
        try:
            await asyncio.Event().wait()
        finally:
            self.listening = False
            self.wake_all()

    def traits(self, place: Place) -> Traits:
        return _TRAITS

    def fits(self, bubble: Bubble) -> bool:
        return True

    async def send(self, place: Place, bubble: Bubble, key: str) -> Ref:
        return self.refs.next()

    async def edit(self, place: Place, message: str, bubble: Bubble) -> None:
        """Do nothing, because clients read the newer event."""

    async def upload(self, place: Place, name: str, data: bytes, caption: str) -> None:
        """Do nothing, because the event holds the file."""
