"""What a tool is, and what it is given."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from runtime.model.contract import ToolSpec
from runtime.policy.contract import Risk, Subject
from runtime.protocol import Failure, Place

Args = Mapping[str, Any]


class BadCall(Exception):
    """The call cannot run as written. The text tells the model, and the chat, why."""


@dataclass(frozen=True)
class Workspace:
    """What one channel's tools may touch. Every path is absolute, with links resolved."""

    folder: Path
    read: tuple[Path, ...]
    write: tuple[Path, ...]
    hidden: tuple[Path, ...]  # the bot's own files and other channels' folders
    sandboxed: bool
    sandbox_missing: bool  # one was wanted and none works, so every shell call asks
    network: bool
    env: Mapping[str, str]
    timeout: timedelta
    file_bytes: int
    homes: Path  # holds the lasting HOMEs of programs that need one; itself within `hidden`


@dataclass(frozen=True)
class Preview:
    text: str  # the whole call, literally, for the prompt: a command, or a path and a diff
    # Name to digest, for everything that the approval rests on. If one changes, we ask again.
    witnesses: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    ok: bool
    text: str  # for the model: bounded, with secrets masked
    note: str = ""  # a few words for the status line, such as "exit 2" or "timed out after 5m"
    changed: tuple[str, ...] = ()  # files created, changed or removed
    unknown: bool = False  # a write whose end we did not see, so it may have taken effect
    whole: Path | None = None  # where the full output is saved, masked, if `text` is cut
    upload: tuple[str, bytes] | None = None  # a file for the chat: its name, and its content, masked
    said: bool = False  # people have read it already, so `text` is not shown again
    failure: Failure | None = None  # for the chat, where a status line would not say enough


@dataclass(frozen=True, eq=False)
class SubcallRequest:
    """Something that a running tool will do by itself, if the gate lets it."""

    subjects: tuple[Subject, ...]  # all must be allowed; the first gives it its name and its risk
    args: Args  # for the record; equal for the same deed
    summary: str
    preview: Callable[[Workspace], Awaitable[Preview]]  # as a tool's
    might_be: tuple[Subject, ...] = ()  # only deny and ask rules see these
    opaque: bool = False  # rules cannot see all that it does


class Live(Protocol):
    """A running call's line to the chat."""

    def progress(self, text: str) -> None:
        """More output, masked. Cheap: the runtime decides what to show, and when."""

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        """One of up to nine options or, with none, any text. None if nobody answered in time."""


@runtime_checkable
class LiveHere(Live, Protocol):
    """The line of a call that runs in the bot's own process, as all do but a worker's."""

    place: Place

    def say(self, text: str) -> None:
        """More words for the chat, in Markdown. The runtime masks them and makes bubbles of them."""

    async def permit(self, subcall: SubcallRequest) -> bool:
        """Put it to the gate as a call of its own. True once that call is `started`."""

    async def ended(self, subcall: SubcallRequest, result: Result | None) -> None:
        """How it ended, or None if it was given up. Its prompt is withdrawn if it is still open."""

    async def recall(self) -> str:
        """What this tool last kept in this conversation, since its history was cleared."""

    async def keep(self, memo: str) -> None: ...

    def waited(self) -> float:
        """Seconds spent waiting for people so far."""


class Tool(Protocol):
    spec: ToolSpec
    risk: Risk
    main: str  # the argument that stands for the call in a status line and `policy test`; "" for k=v pairs

    def parse(self, args: str) -> Args:
        """Check JSON text against the schema. Raises `BadCall`."""

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        """Quick, and needs only `main`, or any of the pairs. Raises `BadCall` for a path out of reach."""

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        """Changes nothing. Raises `BadCall` if the call could only fail."""

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        """Ends by a deadline. If cancelled, it raises only once all that it started here has ended."""


@runtime_checkable
class Remote(Protocol):
    """A tool whose work may go on elsewhere after we stop waiting, so a stopped write is `unknown`."""

    remote: bool


@runtime_checkable
class Resumable(Protocol):
    """A tool whose work can be taken up again after an interruption."""

    how_to_go_on: str  # for people


@runtime_checkable
class Action(Protocol):
    """A tool with commands of its own that change nothing."""

    async def rehearse(self, args: Args, workspace: Workspace, call_id: str) -> str:
        """What to add to the prompt, such as a diff. Empty if there is nothing."""

    async def verify(self, args: Args, workspace: Workspace, call_id: str) -> Result | None:
        """Whether the call took effect. None if there is no check.

        `Result.unknown` means that the check itself could not run or finish.
        """
