"""The types that several routes share. Types both check requests and make the OpenAPI document."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from hosts.formatting.safety import visible

T = TypeVar("T")
Id = Annotated[int, Field(ge=1, lt=2**31)]


class Given(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Params(BaseModel):
    """Parameters that come from the path and the query."""


class InConversation(Params):
    id: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$")


class OfId(Params):
    id: Id


class InChannel(Params):
    channel: str = Field(max_length=200)


class Page(Params):
    before: Id | None = None
    limit: int = Field(default=50, ge=1, le=200)


class NewMessage(Given):
    text: str = Field(pattern=r"\S")
    steer: bool = Field(default=False, description="During your own turn, join it instead of waiting for it")


class SideQuestion(Given):
    code: str = Field(pattern="^[A-Za-z][2-9][A-Za-z][2-9][A-Za-z2-9]{0,8}$", description="An open prompt's")
    text: str = Field(pattern=r"\S", max_length=2000)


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


def spelt_out(value: T, *fields: str) -> T:
    """Spell out the invisible characters in these fields, which could make a text read as something else."""
    for field in fields:
        if text := getattr(value, field):
            setattr(value, field, visible(text))
    return value
