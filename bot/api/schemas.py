"""What the API takes and gives. These types both check requests and make the OpenAPI document."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from runtime.service.console_values import Approval, Conversation, Day, Turn
from runtime.settings import Effect, Mode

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
    steer: bool = Field(default=False, description="During your own turn, join it instead of waiting for it")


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


class Conversations(BaseModel):
    conversations: list[Conversation]


class Approvals(BaseModel):
    approvals: list[Approval]


class Turns(BaseModel):
    turns: list[Turn]


class Granted(BaseModel):
    id: int | None = Field(description="Null if it was put to the channel's approvers")


class Entries(BaseModel):
    entries: list[dict[str, Any]]


class Usage(BaseModel):
    days: list[Day]


class Part(BaseModel):
    layer: Literal["host", "model", "runtime", "tool"]
    name: str
    ok: bool
    detail: str


class Health(BaseModel):
    parts: list[Part]
