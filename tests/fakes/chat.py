"""What the platforms' fakes share, so that one test can drive any."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

from aiohttp import web

from runtime.protocol import Place

USERS = ("ana", "ben", "dee", "eve")  # shown as Ana, Ben, Dee and Eve


@dataclass
class Post:
    """A message of the bot's, as a person sees it now."""

    id: str
    place: Place
    text: str  # visible text, with the markup applied and gone
    buttons: dict = field(default_factory=dict)  # label -> value
    code: list = field(default_factory=list)  # (language, text) of each code block
    links: list = field(default_factory=list)  # targets
    styles: set = field(default_factory=set)  # of "bold", "italic", "strike"
    pings: list = field(default_factory=list)  # who would be notified
    versions: list = field(default_factory=list)  # every `text` so far, the first one first
    at: float = 0.0  # time.monotonic() when it was posted
    raw: dict = field(default_factory=dict)  # the latest request

    def has(self, text):
        """A prompt's heading goes when it closes, but still counts, so that tests can count prompts."""
        is_heading = text.startswith(("Approval needed", "Question ("))
        return text in self.text or (is_heading and any(text in each for each in self.versions))


@dataclass
class Said:
    """A person's message or press."""

    id: str
    place: Place  # where the bot should answer
    acked: bool = False
    raw: dict = field(default_factory=dict)


@dataclass
class Upload:
    """A file that the bot posted."""

    place: Place
    name: str
    data: bytes
    caption: str  # as a person sees it


@dataclass
class Fault:
    """
    Kinds: `429` (wait `seconds`), `500` (does not land), `drop` (lands, then the connection closes),
    `hang` (lands, never answered), `lose` (does not land, never answered), `slow` (lands after `seconds`),
    `markup` (content refused), `gone` (the chat is closed to the bot).
    A download knows `500`, `drop` (cut off halfway), `hang`, `endless` and `page` (HTML instead).
    """

    kind: str
    op: str = "send"  # or "edit", "upload" or "download"
    times: float = 1
    seconds: float = 0
    when: Callable[[Post], bool] = lambda post: True  # given the post as it would appear


async def until(check, timeout=30, why=""):
    """Wait for `check()` to give something true, and return that."""
    try:
        async with asyncio.timeout(timeout):
            while not (found := check()):
                await asyncio.sleep(0.01)
    except TimeoutError:
        raise AssertionError(f"gave up waiting: {why() if callable(why) else why or check}") from None
    return found


class FakeChat(ABC):
    """A platform on a loopback port, in the test's event loop. Use with `async with`."""

    name: str
    acknowledges = True  # and sends again what was not acknowledged
    names_a_wait = True  # when it limits the rate
    captions_files = True
    describes_files = True  # a message has each file's name and size

    def __init__(self):
        self.posts: list[Post] = []
        self.uploads: list[Upload] = []
        self.faults: list[Fault] = []
        self.attempts: list[tuple[float, str, Post]] = []  # (time.monotonic(), op, post), failed ones too
        self.violations: list[str] = []  # requests that the platform would refuse, or that are unsafe
        self.enforce_rates = True  # answer 429, and note a violation, past the platform's limits
        self.on_request = None  # async (method, "before" | "after"): around each API call taking effect

    @abstractmethod
    async def __aenter__(self): ...

    @abstractmethod
    async def __aexit__(self, *error): ...

    @abstractmethod
    def config(self) -> dict:
        """This host's table in the config file."""

    @abstractmethod
    def account(self, user) -> str: ...

    @abstractmethod
    def direct(self, user) -> Place: ...

    @abstractmethod
    def group(self, number=1) -> Place:
        """The top level of a channel or group."""

    @abstractmethod
    def thread(self, number=1) -> Place:
        """A new thread or topic in `group(number)`."""

    @abstractmethod
    async def say(self, place, user, text, *, mention=False, reply_to=None, forwarded=False, age=0) -> Said:
        """Post as a person, `age` seconds ago. It is delivered now or, if the bot is away, on its return."""

    @abstractmethod
    async def attach(self, place, user, text, name, data, *, mention=False, picture=False) -> Said:
        """Post a file as a person. Telegram keeps no name for a `picture`."""

    @abstractmethod
    async def press(self, post, user, label, *, value=None) -> Said:
        """`value` stands in for the button's own, as from a stale or altered client."""

    @abstractmethod
    async def redeliver(self, said): ...

    @abstractmethod
    async def edit(self, said, text):
        """The person edits their message."""

    @abstractmethod
    async def bot_says(self, place, text) -> Said:
        """Another bot posts, mentioning ours."""

    @abstractmethod
    def delete(self, post):
        """Someone deletes a post of the bot's. It stays in `posts`, but edits fail."""

    @abstractmethod
    async def go_down(self):
        """Drop every connection and refuse new ones."""

    @abstractmethod
    async def come_back(self): ...

    def fail(self, kind, **details):
        self.faults.append(Fault(kind, **details))

    def take_fault(self, op, post):
        for fault in self.faults:
            if fault.op == op and fault.times > 0 and fault.when(post):
                fault.times -= 1
                return fault
        return None

    async def serve(self, request, data, content_type):
        """Answer a download."""
        fault = self.take_fault("download", None)
        if fault is None:
            return web.Response(body=data, content_type=content_type)
        if fault.kind in ("500", "page"):
            page = f"<html>Sign in to see {request.path}</html>"
            return web.Response(
                status=500 if fault.kind == "500" else 200, text=page, content_type="text/html"
            )
        response = web.StreamResponse()
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            await response.write(data[: len(data) // 2])
            while fault.kind != "drop" and request.transport and not request.transport.is_closing():
                await response.write(b"x" * 65536 if fault.kind == "endless" else b"")
                await asyncio.sleep(0.005)
        if request.transport:
            request.transport.abort()
        return response

    def seen(self, place=None):
        return [post for post in self.posts if place in (None, post.place)]

    def texts(self, place=None):
        return [post.text for post in self.seen(place)]

    async def wait(self, place, text, *, count=1, timeout=30) -> Post:
        """Wait until `count` posts there hold `text`, and return the last of those."""

        def found():
            return [post for post in self.seen(place) if post.has(text)][count - 1 : count]

        return (await until(found, timeout, lambda: f"{text!r} x{count} in {self.texts(place)}"))[0]
