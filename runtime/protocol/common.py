"""The values and errors that pass in both directions."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Layer = Literal["model", "runtime", "tool", "host"]


class StartupError(Exception):
    """The operator must fix something. `key` is the setting at fault, dotted, when there is one."""

    def __init__(self, problem: str, key: str = "") -> None:
        super().__init__(problem)
        self.key = key


class Unreachable(StartupError):
    """A platform did not answer, which may pass without anyone fixing anything."""


class InUse(StartupError):
    """Another process is already serving this database or conversation."""


class StoreUnavailable(Exception):
    """The database stored nothing, so the host must not acknowledge the message."""


class LeadershipLost(StoreUnavailable):
    """Another process has become the leader, so this one must never write again."""


@dataclass(frozen=True)
class Finding:
    """One line of `sayso doctor`."""

    level: Literal["ok", "warning", "fault"]
    text: str
    fix: str = ""


# In a chat with no threads, a post and the replies to it can be a conversation of their own, which is shown
# in the chat itself. Its thread starts with this.
REPLIES = "replies:"


@dataclass(frozen=True)
class Place:
    """A conversation: a channel such as `slack:C0123`, and the host's own id for a thread in it."""

    channel: str
    thread: str = ""

    @property
    def host(self) -> str:
        return self.channel.partition(":")[0]

    def replies_to(self, message: str) -> "Place":
        """The thread names the chat too, because message ids start again when a chat gets a new id."""
        return Place(self.channel, f"{REPLIES}{message}@{self.channel}")

    @property
    def is_replies(self) -> bool:
        return self.thread.startswith(REPLIES)

    @property
    def first_message(self) -> str:
        """Return the id of the post whose replies this is, or an empty string."""
        message, _, channel = self.thread.removeprefix(REPLIES).rpartition("@")
        return message if self.is_replies and channel == self.channel else ""


@dataclass(frozen=True)
class Sender:
    account: str  # An account id looks like `slack:U01`.
    name: str
    insider: bool = False  # True for a full member of the host's organisation, whom `HOST:*` admits.
    # A host that signs people in sets this to their name in [people], or to their account elsewhere.
    person: str = ""


@dataclass(frozen=True)
class Ref:
    """Identifies a message on a platform. `order` and `at` can be compared only within one chat."""

    id: str
    order: int
    at: datetime
    channel: str = ""  # This is set if it arrived in another channel than the one that it was addressed to.
