"""What hosts give to the runtime."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from runtime.protocol.common import Place, Ref, Sender


@dataclass(frozen=True)
class Attachment:
    id: str  # The host downloads the file by this id. It is stored, so it must not hold a token.
    name: str
    size: int = 0  # This is the size in bytes that the platform reports, or 0 if it reports none.


EDITED = "(edited)"  # A host puts this after the author of a message that was edited, as chat apps do.
_REACTIONS = "/reactions"


@dataclass(frozen=True)
class Quote:
    """Something that a person can see in the chat. The model gets it as data, never as a request."""

    author: str
    text: str
    # This is the platform's id for the message, by which the model is given it only once.
    id: str = field(default="", compare=False)
    files: tuple[Attachment, ...] = field(default=(), compare=False)
    ours: bool = field(default=False, compare=False)  # The bot itself posted it.

    def reactions(self, text: str) -> "Quote":
        """Quote the reactions to this message apart from it, so that a new one does not look like an edit."""
        author = self.author.removesuffix(f" {EDITED}")
        return Quote(f"People who read the message from {author}", text, self.id + _REACTIONS)

    @property
    def reacts_to(self) -> str:
        """If this quotes the reactions to a message, return that message's id."""
        return self.id.removesuffix(_REACTIONS) if self.id.endswith(_REACTIONS) else ""


class Unavailable(Exception):
    """The platform did not give a file or a thread. The text is shown to people, so it holds no token."""


class OverLimit(Exception):
    """A limit refused a message, and nothing of it was stored, so the same message can be sent again."""


class TooLong(OverLimit):
    """Waiting does not help, because the message itself is over a limit."""


@dataclass(frozen=True)
class Message:
    key: str  # Every delivery of one message has the same key, which is unique across hosts.
    place: Place  # The answer goes here.
    sender: Sender
    text: str  # This is the text as it was typed, without the mention of the bot.
    ref: Ref
    direct: bool = False
    # "bot" is a mention of the bot or a reply to it. "thread" is a follow-up, which is for the bot if it
    # takes part in that thread. "other" is addressed to someone else.
    to: Literal["bot", "thread", "other", "nobody"] = "nobody"
    quotes: str = ""  # This is the id of the message that it replies to.
    # It was posted at channel level, and `place` is the thread that an answer would open.
    opens_thread: bool = False
    in_thread: bool = False  # It is a reply in a group's thread, where the bot gets every message.
    mentions_bot: bool = False  # This matters only in such a thread.
    # Its host keeps no transcript, so the events must include this message and the end of its turn.
    echo: bool = False
    # Its sender waits for `accept`, which raises `OverLimit` in place of a reply in the conversation.
    raises_over_limit: bool = False
    scripted: bool = False  # It was written in advance, by someone who cannot see which prompts are open.
    may_steer: bool = True  # If it is False, the message waits even during its sender's own turn.
    # It holds someone else's words, so it is never a command or an answer to a prompt.
    forwarded: bool = False
    continues: bool = False  # It looks like one part of a paste or an album that the client split.
    files: tuple[Attachment, ...] = ()
    # This names anything else that came with it and cannot be read, such as "voice clip".
    attachment: str = ""
    quoted: Quote | None = None  # This is the message that it replies to, if the platform sends that along.
    # These are what it shows outside its text, such as tables and previews. The sender's own have no author.
    embedded: tuple[Quote, ...] = ()
    origin: str = ""  # This names the author of forwarded words.
    has_earlier: bool = False  # The host's `earlier` may have something for this message.
    lost_markup: bool = False  # The chat app may have turned some typed characters into formatting.


@dataclass(frozen=True)
class Press:
    key: str
    place: Place
    sender: Sender
    value: str  # The client sends this value, so it may match none of our buttons.


@dataclass(frozen=True)
class Moved:
    """The platform gave a channel a new id."""

    key: str
    old: str
    new: str


CRITICAL_MEMBER = (
    "!"  # A member of an alert's group that starts with this stands for a critical alert's name.
)


@dataclass(frozen=True)
class Alert:
    """What a monitoring system posted to a hook."""

    key: str
    hook: str
    # The repeats and the resolution of one problem have the same group. A sender's test message has none.
    group: str
    title: str
    resolved: bool
    body: str  # The body is JSON text.
    members: tuple[str, ...] = ()  # These identify the single alerts in the group that are firing.
    name: str = ""  # This is the alert's own name, such as `DiskFull`, if the sender gives one.
    runbook_url: str = ""  # It is only text, and is never fetched.
    severity: str = ""  # This is the sender's own word, in lower case.
    critical: bool = False
    # If it is only news about a problem, such as "Acknowledged", this says what happened.
    update: str = ""
    next_step: str = (
        ""  # This is a command that finishes the sender's set-up. The host has checked each part.
    )
    happened_at: datetime | None = None  # This is the sender's own time for the event, if it gives one.


@dataclass(frozen=True)
class GroupChanged:
    """The platform says that a user group has changed. This is not stored: it only causes a lookup."""

    group: str  # It looks like `slack:S0123`.


@dataclass(frozen=True)
class AccountChanged:
    """The platform says that an account has changed. This is not stored: it only causes a lookup."""

    account: str
    deactivated: bool


@dataclass(frozen=True)
class HeldBack:
    """This message waits behind one that is not stored yet, and will arrive in its turn.

    A host that stores messages in order should report at least those that `may_be_stop`, which cannot wait.
    While the database takes no writes, the senders of the others are told so.
    """

    message: Message

    @staticmethod
    def may_be_stop(message: Message) -> bool:
        return "stop" in message.text[:20].lower()


Arrival = Message | HeldBack | Press | Moved | Alert | GroupChanged | AccountChanged
