"""What the API takes and gives. These types both check requests and make the OpenAPI document."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from runtime.protocol import Quorum
from runtime.settings import Effect, Mode
from runtime.turns.timeline import Stretch

Id = Annotated[int, Field(ge=1, lt=2**31)]


class Given(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Params(BaseModel):
    """Parameters that come from the path and the query."""


class InConversation(Params):
    id: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$")


class OfApproval(Params):
    code: str = Field(max_length=64)


class OfTurn(Params):
    id: Id


class InChannel(Params):
    channel: str = Field(max_length=200)


class OfGrant(InChannel):
    grant: str = Field(max_length=20)


class Page(Params):
    before: Id | None = None
    limit: int = Field(default=50, ge=1, le=200)


class Search(Page):
    q: str = Field(default="", max_length=200, description="Words that an entry must all hold")


class Export(Params):
    format: Literal["jsonl", "csv"] = "jsonl"


class Span(Params):
    days: int = Field(default=14, ge=1, le=90)


class NewMessage(Given):
    text: str = Field(pattern=r"\S")


class Decision(Given):
    decision: Literal["approve", "deny"]
    reason: str = Field(default="", max_length=2000, description="For a denial; the model gets it")


class NewGrant(Given):
    """Either `mode`, or `effect` and `tool`."""

    mode: Mode | None = None
    effect: Effect | None = None
    tool: str = Field(default="", max_length=200)
    match: str | None = Field(default=None, max_length=2000)
    lasts: str | None = Field(default=None, description='Such as "45m"')


class Trial(Given):
    tool: str = Field(max_length=200)
    text: str = Field(max_length=16_000)


class Link(Given):
    token: str = Field(max_length=200)


class Problem(BaseModel):
    status: int
    title: str
    detail: str


class Done(BaseModel):
    detail: str


class Me(BaseModel):
    person: str
    name: str
    admin: bool
    can_chat: bool
    csrf: str = Field(description="With a cookie, send this as X-CSRF-Token on anything but a GET")


class Conversation(BaseModel):
    id: str
    title: str
    started_at: datetime


class Conversations(BaseModel):
    conversations: list[Conversation]


class Approval(BaseModel):
    code: str
    requester: str
    channel: str
    conversation: str
    tool: str
    call: str = Field(description="The whole call or diff, with invisible characters spelt out")
    why: str
    changed: list[str]
    quorums: list[Quorum]
    self_approval: bool
    approved_by: list[str]
    veto: bool
    expires_at: datetime
    can_approve: bool
    can_deny: bool
    outcome: str | None


class Approvals(BaseModel):
    approvals: list[Approval]


class Turn(BaseModel):
    id: int
    channel: str
    requester: str
    request: str | None = Field(description="Null for someone else's direct chat")
    state: str
    ending: str
    created_at: datetime
    ended_at: datetime | None


class Turns(BaseModel):
    turns: list[Turn]


class Verdict(BaseModel):
    effect: Effect
    why: str


class Call(BaseModel):
    tool: str
    summary: str
    state: str
    note: str
    check: str
    verdict: Verdict | None
    voters: list[str]


class TurnDetail(Turn):
    seconds: dict[str, float]
    timeline: list[Stretch]
    context: str
    input_tokens: int
    output_tokens: int
    usd: float | None
    calls: list[Call]


class Channels(BaseModel):
    channels: list[str]
    tools: list[str]


class FileRule(BaseModel):
    id: str
    effect: Effect
    tool: str
    match: str | None
    reason: str


class Grant(BaseModel):
    id: int
    change: str
    by: str
    expires_at: datetime | None
    uses: int
    in_force: bool


class Policy(BaseModel):
    channel: str
    mode: Mode
    locked: bool
    approvers: list[str]
    quorum: int
    self_approval: bool
    timeout_seconds: float
    presets: list[str]
    rules: list[FileRule]
    grants: list[Grant]


class Granted(BaseModel):
    id: int | None = Field(description="Null if it was put to the channel's approvers")


class Entries(BaseModel):
    entries: list[dict[str, Any]]


class Day(BaseModel):
    day: date
    tokens: int
    usd: float
    prompts: int
    median_wait_seconds: float | None
    longest_wait_seconds: float | None


class Usage(BaseModel):
    days: list[Day]


class Part(BaseModel):
    layer: Literal["host", "model", "runtime", "tool"]
    name: str
    ok: bool
    detail: str


class Health(BaseModel):
    parts: list[Part]
