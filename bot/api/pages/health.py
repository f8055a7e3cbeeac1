"""The routes of the Health page."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.health.parts import Check, Kind, Result
from hosts.formatting.safety import visible
from runtime.service.console.names import Named

Layer = Literal["host", "model", "runtime", "tool"]
_LAYERS: dict[Kind, Layer] = {
    "platform": "host",
    "delivery": "host",
    "model": "model",
    "mcp": "tool",
    "workers": "tool",
}


class Part(BaseModel):
    layer: Layer
    kind: Kind
    name: str
    ok: bool = Field(description="False if the part is failing")
    detail: str
    checked_at: datetime | None = Field(description="Null until the part's first check has ended")
    setting: str = Field(description="A model's place in the config")
    channels: list[str] = Field(description="The channels whose own model this is, or that a fault is in")


class Health(Named):
    parts: list[Part]


async def health(caller: Caller) -> Health:
    """The latest check of the database, each platform, model, MCP server, queue and group, and delivery."""
    caller.require_admin()
    return Health(parts=[_part(*each) for each in await caller.health.read()])


async def check_now(caller: Caller) -> Health:
    """Check every part now. Each model gets one small request."""
    caller.require_admin()
    return Health(parts=[_part(*each) for each in await caller.health.check_now()])


def _part(check: Check, result: Result | None) -> Part:
    return Part(
        layer=_LAYERS.get(check.kind, "runtime"),
        kind=check.kind,
        name=check.name,
        ok=not result or result.ok,
        detail=visible(result.detail) if result else "Its first check has not ended yet.",
        checked_at=result.at if result else None,
        setting=check.setting,
        channels=[result.channel] if result and result.channel else list(check.channels),
    )


ROUTES = [
    Route("GET", "/v1/health", health, Health, who="admin"),
    Route("POST", "/v1/health/check", check_now, Health, who="admin"),
]
