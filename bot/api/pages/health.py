"""The routes of the Health page."""

from typing import Literal

from pydantic import BaseModel

from bot.api.caller import Caller
from bot.api.routing import Route


class Part(BaseModel):
    layer: Literal["host", "model", "runtime", "tool"]
    name: str
    ok: bool
    detail: str


class Health(BaseModel):
    parts: list[Part]


async def health(caller: Caller) -> Health:
    """The state of each host, the model, the database and each MCP server."""
    app_context, faults = caller.runtime.app, caller.runtime.runner.model_faults
    caller.require_admin()
    parts: list[tuple[str, str, bool, str]] = [
        ("host", host.name, host.listening, "Listening" if host.listening else "Not connected")
        for host in caller.hosts
    ]
    for name in dict.fromkeys(table.name for table in app_context.settings.model_tables().values()):
        fault = faults.get(name)
        parts.append(("model", name, not fault, fault or "No failure in its latest request"))
    writes = await caller.runtime.can_write()
    parts.append(("runtime", "database", writes, "Takes writes" if writes else "Takes no writes"))
    if app_context.reload_refused:
        parts.append(("runtime", "config", False, f"A reload was refused: {app_context.reload_refused}"))
    for name, health in (app_context.servers.health() if app_context.servers else {}).items():
        parts.append(("tool", name, health == "ok", "Connected" if health == "ok" else health))
    keys = Part.model_fields
    return Health.model_validate({"parts": [dict(zip(keys, part, strict=True)) for part in parts]})


ROUTES = [Route("GET", "/v1/health", health, Health, who="admin")]
