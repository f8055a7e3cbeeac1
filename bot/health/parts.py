"""What a check is, and what it finds."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

Kind = Literal["database", "config", "platform", "delivery", "model", "mcp", "workers", "group"]


@dataclass(frozen=True)
class Result:
    ok: bool
    detail: str
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    channel: str | None = None  # The fault is in this channel.


@dataclass(frozen=True)
class Check:
    kind: Kind
    name: str
    # This asks the part. Its argument is true if someone is waiting for a thorough answer.
    ask: Callable[[bool], Awaitable[Result | None]] | None = None
    # This gives what the process knows at this moment, without asking.
    known: Callable[[], Result | None] = lambda: None
    setting: str = ""  # This is a model's place in the config, since two can have the same name.
    channels: tuple[str, ...] = ()  # Only these channels use it.
    seconds: float = 20.0  # An answer must come within this time.

    @property
    def key(self) -> str:
        return f"{self.kind} {self.setting} {self.name}"

    def result(self, answered: Result | None) -> Result | None:
        """A failure comes first, and an answer's failure before a known one, because it names the cause."""
        results = [each for each in (answered, self.known()) if each]
        return min(results, key=lambda each: each.ok, default=None)
