"""The interface that every tool implements, and the values that it receives and returns."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

from runtime.model.contract import ToolSpec
from runtime.policy.contract import Risk, Subject
from runtime.protocol import Failure, Place
from runtime.tools.supervisor.job import Limits, Network

Args = Mapping[str, Any]


class BadCall(Exception):
    """The call cannot run as written. The text tells the model, and the chat, why."""


@dataclass(frozen=True)
class Workspace:
    """Describes what one channel's tools may touch. Every path is absolute, with links resolved."""

    folder: Path
    read: tuple[Path, ...]
    write: tuple[Path, ...]
    hidden: tuple[Path, ...]  # These are the bot's own files and other channels' folders.
    sandbox: Literal["bubblewrap", "landlock", ""]
    sandbox_missing: bool  # A sandbox was wanted and none works, so every shell call asks.
    refusal: str  # If this is set, no command or coding agent may run, and it says why.
    network: Network
    limits: Limits
    env: Mapping[str, str]
    timeout: timedelta
    stop_grace: timedelta
    file_bytes: int
    homes: Path  # This hidden folder holds the HOME of each program that keeps one between calls.
    skills: tuple[Path, ...] = ()  # These paths in `read` hold skills.

    @property
    def sandboxed(self) -> bool:
        return bool(self.sandbox)


@dataclass(frozen=True)
class Preview:
    text: str  # The prompt shows this. It is the whole call: a command, or a path and a diff.
    # These are the fingerprints, by name, of all that the approval rests on. If one changes, we ask again.
    witnesses: Mapping[str, str] = field(default_factory=dict)
    might_be: tuple[Subject, ...] = ()  # Deny and ask rules that match one of these apply to the call too.


@dataclass(frozen=True)
class Result:
    ok: bool
    text: str  # The model reads this. Its length is bounded and secrets are masked.
    note: str = ""  # The status line shows these few words, such as "exit 2" or "timed out after 5m".
    changed: tuple[str, ...] = ()  # These files were created, changed or removed.
    unknown: bool = False  # We did not see the end of a write, so it may have taken effect.
    whole: Path | None = None  # If `text` is cut, the full masked output is saved here.
    upload: tuple[str, bytes] | None = None  # This is the name and masked content of a file for the chat.
    said: bool = False  # People have read `text` already, so it is not shown again.
    failure: Failure | None = None  # The chat shows this where a status line would not say enough.
    timed_out: bool = False  # The call was stopped because its time was up.


@dataclass(frozen=True, eq=False)
class SubcallRequest:
    """Describes something that a running tool will do by itself, if the gate allows it."""

    subjects: tuple[Subject, ...]  # All must be allowed. The first gives the subcall its name and risk.
    args: Args  # These are recorded, and are equal whenever the same thing is requested.
    summary: str
    preview: Callable[[Workspace], Awaitable[Preview]]  # This works like `Tool.preview`.
    might_be: tuple[Subject, ...] = ()  # These are guesses, which only deny and ask rules see.
    opaque: bool = False  # Rules cannot see all that the subcall does.


@dataclass(frozen=True)
class JobRequest:
    """Says how a call runs in the background."""

    timeout: timedelta = timedelta.max  # `limits.job_time` applies too.
    every: timedelta | None = None  # If it is set, the call repeats after this pause until it succeeds.


class Live(Protocol):
    """Lets a running call show progress and ask questions in the chat."""

    def progress(self, text: str) -> None:
        """Report more masked output. This is cheap, because the runtime decides what to show and when."""

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        """Ask for one of up to nine options or, with none, any text. Return None if nobody answers."""


@runtime_checkable
class LiveHere(Live, Protocol):
    """Adds what a call can do when it runs in the bot's own process and not on a worker."""

    place: Place

    def say(self, text: str) -> None:
        """Send Markdown to the chat. The runtime masks it and splits it into bubbles."""

    async def permit(self, subcall: SubcallRequest) -> bool:
        """Submit the subcall to the gate as a call of its own. Return True once it is `started`."""

    async def ended(self, subcall: SubcallRequest, result: Result | None) -> None:
        """Record the subcall's result, or None if it was given up, and withdraw any open prompt."""

    async def recall(self) -> str:
        """Return what this tool last kept in this conversation. Clearing the history forgets it."""

    async def keep(self, memo: str) -> None: ...

    def waited(self) -> float:
        """Return the seconds that the call has spent waiting for people."""


class Tool(Protocol):
    spec: ToolSpec
    risk: Risk
    # This argument stands for the call in a status line and in `policy test`. If it is "", k=v pairs do.
    main: str

    def parse(self, args: str) -> Args:
        """Check JSON text against the schema. Raises `BadCall`."""

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        """Return what policy judges. Raises `BadCall` for a path out of reach.

        It must be quick, and must work when `args` holds only `main` or only some of the pairs.
        """

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        """Describe the call and change nothing. Raises `BadCall` if the call could only fail."""

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        """Run the call within a time limit. If cancelled, raise only once all its local work has ended."""


@runtime_checkable
class Remote(Protocol):
    """Marks a tool whose work may go on elsewhere after a stop, so a stopped write is `unknown`."""

    remote: bool


@runtime_checkable
class Background(Protocol):
    """Marks a tool whose calls may go on as jobs after their turn."""

    def job(self, args: Args) -> JobRequest | None:
        """Return None if this call runs within its turn."""


@runtime_checkable
class Resumable(Protocol):
    """Marks a tool whose work can be resumed after an interruption."""

    how_to_go_on: str  # This tells people how to resume the work.


@runtime_checkable
class Action(Protocol):
    """Marks a tool that has a dry run and a check, neither of which changes anything."""

    async def dry_run(self, args: Args, workspace: Workspace, call_id: str) -> str:
        """Return text to add to the prompt, such as a diff, or an empty string."""

    async def verify(self, args: Args, workspace: Workspace, call_id: str) -> Result | None:
        """Check whether the call took effect. Return None if the tool has no check.

        `Result.unknown` means that the check itself could not run or finish.
        """
