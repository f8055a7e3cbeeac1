"""What the turn loop and a model say to each other. No SDK is imported here, since that takes seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from runtime.protocol import CallState


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Mapping[str, Any]


@dataclass(frozen=True)
class Proposal:
    """A call as the model wrote it: the tool may not exist, and `args` may not be JSON."""

    provider_id: str
    tool: str
    args: str
    as_text: bool = False  # We read it out of the model's text, so it never runs unasked.


@dataclass(frozen=True)
class Response:
    """A provider's whole response, with the thinking, signatures and ids that it wants back."""

    model: str  # The name in the config. No other model is sent this response.
    body: str  # pydantic-ai's `ModelResponse`, as JSON.
    address: str = ""  # Where it came from, since one account cannot read another's signatures.
    request_digest: str = ""  # Some models accept their thinking only after the very same request.
    thinking_tokens: int = 0


@dataclass(frozen=True)
class PastCall:
    id: str  # Ours, and unique.
    proposal: Proposal
    state: CallState
    result: str


@dataclass(frozen=True)
class PastStep:
    """One response and the results of its calls. A step with neither text nor calls is only a message."""

    text: str
    response: Response | None = None
    calls: tuple[PastCall, ...] = ()
    facts: str = ""  # What the model was told just before this step.
    number: int = 0
    steering: str = ""  # What the requester said just before this step, while the turn was under way.


@dataclass(frozen=True)
class Image:
    media_type: str  # image/png, image/jpeg, image/gif or image/webp
    data: bytes


@dataclass(frozen=True)
class Exchange:
    """A request and what came of it. A turn that failed or was stopped may have no steps, or end on calls."""

    request: str
    steps: tuple[PastStep, ...] = ()
    images: tuple[Image, ...] = ()
    facts: str = ""  # What the model was told with the request, such as the time and who asked.
    quoted: str = ""  # Earlier chat messages that the request follows.
    ending: str = ""  # What the model is told afterwards, if the turn ended early.
    turn: int = 0


@dataclass(frozen=True)
class Summary:
    """Stands in for the history before step `step` of turn `turn`, which no longer fits a model's window."""

    turn: int
    step: int
    text: str  # By the model. Empty if it wrote none.
    # The rest is from the records: how many calls ended in each state, and a line for some of them.
    counts: dict[CallState, int] = field(default_factory=dict)
    calls: tuple[tuple[CallState, str], ...] = ()


@dataclass(frozen=True)
class Answer:
    """It has text, calls or both, unless it follows a tool's result and the model has nothing to add."""

    text: str
    calls: tuple[Proposal, ...] = ()
    response: Response | None = None
    cut_off: bool = False  # The provider stopped at its length limit, so no call in it may run.
    quotes_call: bool = False  # Its text holds what looks like a call, and it made none.


@dataclass(frozen=True)
class Usage:
    model: str
    input_tokens: int  # Cached tokens are included.
    output_tokens: int
    usd: float | None  # None when the price is unknown.
    estimated: bool = False  # The provider gave no counts.
    cached_tokens: int = 0


class ModelFailed(Exception):
    """Every retry and fallback has failed. Both texts are short and meant for the chat."""

    def __init__(self, what: str, fix: str) -> None:
        super().__init__(what)
        self.what, self.fix = what, fix


class Listener:
    """Hears what happens during one request. By default it ignores everything."""

    accepts_empty_reply = False  # Otherwise one is a fault, unless it follows a tool's result.

    def add(self, text: str) -> None:
        """The model wrote more of its answer."""

    def restart(self) -> None:
        """The text so far is withdrawn, because the attempt failed or the text was not the answer."""

    def spent(self, usage: Usage) -> None:
        """Called once for each attempt that the provider began to answer, even one that failed."""

    def trimmed(self, model: str, summary: Summary) -> None:
        """Keep this summary and pass it to later requests, so that they begin as this one does."""

    async def waiting(self, model: str, seconds: float) -> None:
        """The provider asked for a pause that is long enough to tell people about."""


class EndpointState(Protocol):
    """Whether the main model or one fallback works."""

    problem: str  # This is empty if it does.
    checked_at: datetime | None  # Its latest request, real or not, ended then.

    async def check(self, *, now: bool) -> None:
        """With `now`, send it a small request even if none is due."""


class Model(Protocol):
    @property
    def endpoints(self) -> Sequence[EndpointState]:
        """The main model comes first, and then each fallback."""

    async def ask(
        self,
        instructions: str,
        history: Sequence[Exchange],
        tools: Sequence[ToolSpec],
        listener: Listener,
        summaries: Mapping[str, Summary] | None = None,
    ) -> Answer:
        """The last exchange is the current turn. Raises `ModelFailed`. Cancelling closes the stream."""

    async def close(self) -> None: ...
