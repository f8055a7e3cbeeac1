"""The routes of the Audit page."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

from aiohttp import web
from pydantic import ConfigDict, Field

from bot import audit_csv
from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import Page, Params
from runtime.audit import chain
from runtime.audit.reader import Entry, Filter
from runtime.service.base import Refused
from runtime.service.console.audit import AuditService, Search
from runtime.service.console.names import Named
from runtime.util.times import read_time

log = logging.getLogger(__name__)

_EXPORTED_AT_ONCE = 100  # The event loop writes these out in one go, so there must be few.
_TIME = "A UTC day such as 2026-03-01, or a time such as 2026-03-01T14:00+01:00. It is included"


class Subset(Params):
    q: str = Field(
        default="",
        max_length=200,
        description="Words that an entry must all hold. A date or a channel's id acts as that filter",
    )
    since: str | None = Field(default=None, max_length=40, description=_TIME)
    until: str | None = Field(default=None, max_length=40, description=_TIME)
    channel: str | None = Field(default=None, min_length=1, max_length=200)
    person: str | None = Field(
        default=None, min_length=1, max_length=200, description="Asked, voted or acted"
    )
    changes: bool = Field(default=False, description="Give one record for each write that started")


class Listing(Subset, Page):
    after: int = Field(default=0, ge=0, lt=2**31, description="Only entries with a higher `seq`")
    quick: bool = Field(
        default=False, description="Answer after searching a part of the log, even with nothing"
    )


class Export(Subset):
    model_config = ConfigDict(extra="forbid")  # A misspelt filter must not export the whole log.

    format: Literal["jsonl", "csv"] = "jsonl"


class Entries(Named):
    entries: list[dict[str, Any]]
    next: int | None = Field(description="Send this as `before` to go on. It is null at the end")
    head: int = Field(description="The `seq` of the log's last entry")


async def search_audit(caller: Caller, params: Listing) -> Entries:
    """Audit entries, latest first. `before` is a `seq`."""
    search, head = await _search(caller, params, params.after)
    last = min(search.last, params.before - 1) if params.before else search.last
    rest: Search | None = replace(search, last=last)
    entries: list[Entry] = []
    while rest and len(entries) < params.limit:
        found = await caller.use(AuditService).next_part(rest, params.limit - len(entries), backwards=True)
        entries, rest = entries + found.entries, found.rest
        if params.quick:
            break
    return Entries(entries=entries, next=rest.last + 1 if rest else None, head=head)


async def export(caller: Caller, params: Export) -> web.StreamResponse:
    """The entries that `/v1/audit` gives for the same filters, oldest first. With none, the whole log."""
    rest: Search | None = (await _search(caller, params))[0]
    filters = params.model_dump(exclude_defaults=True, exclude={"format"})
    name = "changes" if params.changes else "audit-filtered" if filters else "audit"
    response = web.StreamResponse(
        headers={"Content-Disposition": f"attachment; filename={name}.{params.format}"}
    )
    response.content_type = "text/csv" if params.format == "csv" else "application/jsonl"
    header = ""
    line: Callable[[Mapping[str, Any]], str] = _json_line
    if params.format == "csv":
        header = audit_csv.changes_header() if params.changes else audit_csv.header()
        line = audit_csv.change_row if params.changes else audit_csv.row
    label = {chain.LABEL: filters} if filters and params.format == "jsonl" and not params.changes else {}
    await response.prepare(caller.request)
    try:
        await response.write(header.encode())
        while rest:
            found = await caller.use(AuditService).next_part(rest, _EXPORTED_AT_ONCE, backwards=False)
            if found.entries:
                found.entries[0], label = found.entries[0] | label, {}
            await response.write("".join(map(line, found.entries)).encode(errors="replace"))
            rest = found.rest
    except Exception as error:  # Only a broken connection can tell the client that the file is not whole.
        log.warning("An export of the audit log was cut short: %r", error)
        if transport := caller.request.transport:
            transport.abort()
    return response


def _json_line(entry: Mapping[str, Any]) -> str:
    return f"{chain.canonical(entry)}\n"


async def _search(caller: Caller, params: Subset, after: int = 0) -> tuple[Search, int]:
    caller.require_admin()
    try:
        since = read_time(params.since) if params.since is not None else None
        until = read_time(params.until, end_of_day=True) if params.until is not None else None
    except ValueError as error:
        raise Refused(f"To give a time, {error}.") from None
    if since and until and since > until:
        raise Refused("The first day is after the last.")
    wanted = Filter(since, until, params.channel, changes=params.changes)
    return await caller.use(AuditService).search(wanted, params.person, params.q, after)


ROUTES = [
    Route("GET", "/v1/audit", search_audit, Entries, Listing, who="admin"),
    Route("GET", "/v1/audit/export", export, "application/jsonl text/csv", Export, who="admin"),
]
