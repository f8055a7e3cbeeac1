"""The routes of the Audit page."""

import json
from typing import Any, Literal

from aiohttp import web
from pydantic import Field

from bot import audit_csv
from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import Page, Params
from runtime.service.console.audit import AuditService
from runtime.service.console.names import Named


class Search(Page):
    q: str = Field(default="", max_length=200, description="Words that an entry must all hold")


class Export(Params):
    format: Literal["jsonl", "csv"] = "jsonl"


class Entries(Named):
    entries: list[dict[str, Any]]


async def search_audit(caller: Caller, params: Search) -> Entries:
    """Audit entries, latest first. `before` is a `seq`."""
    return Entries(entries=await caller.use(AuditService).audit(params.q, params.before, params.limit))


async def export(caller: Caller, params: Export) -> web.StreamResponse:
    """The whole audit log."""
    entries = await caller.use(AuditService).audit_page(after=0)
    as_csv = params.format == "csv"
    response = web.StreamResponse(
        headers={"Content-Disposition": f"attachment; filename=audit.{params.format}"}
    )
    response.content_type = "text/csv" if as_csv else "application/jsonl"
    await response.prepare(caller.request)
    await response.write(audit_csv.header().encode() if as_csv else b"")
    while entries:
        lines = (audit_csv.row(json.loads(line)) if as_csv else f"{line}\n" for _, line in entries)
        await response.write("".join(lines).encode(errors="replace"))
        entries = await caller.use(AuditService).audit_page(after=entries[-1][0])
    return response


ROUTES = [
    Route("GET", "/v1/audit", search_audit, Entries, Search, who="admin"),
    Route("GET", "/v1/audit/export", export, "application/jsonl text/csv", Export, who="admin"),
]
