"""The plain values that `ConsoleService` returns. Their names and fields are part of the HTTP API."""

from datetime import date, datetime

from pydantic import BaseModel, Field

from runtime.protocol import Quorum
from runtime.settings import Effect, Mode
from runtime.turns.timeline import Stretch


class Conversation(BaseModel):
    id: str
    title: str
    started_at: datetime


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
    title: str = Field("", description="A plan's title, in the model's words")


class Turn(BaseModel):
    id: int
    channel: str
    requester: str
    request: str | None = Field(description="Null for someone else's direct chat")
    state: str
    ending: str
    created_at: datetime
    ended_at: datetime | None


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


class Day(BaseModel):
    day: date
    tokens: int
    usd: float
    prompts: int
    median_wait_seconds: float | None
    longest_wait_seconds: float | None
