"""Describes each write that started in one record: who asked, who approved it, and what came of it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import Engine
from sqlmodel import Session

from runtime.audit import reader
from runtime.audit.reader import Entry, Filter, Row

_ENDS = ("call.ok", "call.failed", "call.stopped", "call.unknown")
_CONTEXT = (*_ENDS, "call.cleared", "check.ran", "turn.started")


def stream(engine: Engine, wanted: Filter) -> Iterator[Entry]:
    for rows in reader.pages(engine, replace(wanted, changes=True)):
        with Session(engine) as db:
            described = describe(db, rows)
        yield from described


def describe(db: Session, rows: Sequence[Row]) -> list[Entry]:
    """`rows` are entries that the reader found with `Filter(changes=True)`."""
    starts = [json.loads(line) for _, line in rows]
    subjects = {
        subject
        for start in starts
        for subject in (start["call"], start.get("approved_with", start["call"]), f"turn:{start['turn']}")
    }
    context = {
        (entry.get("call") or entry["turn"], "end" if entry["event"] in _ENDS else entry["event"]): entry
        for entry in reader.about(db, subjects, _CONTEXT)
    }
    return [_change(start, context) for start in starts]


def _change(start: Entry, context: dict[tuple[str | int, str], Entry]) -> Entry:
    call, verdict = start["call"], start.get("verdict", {})
    end, turn = context.get((call, "end"), {}), context.get((start["turn"], "turn.started"), {})
    # A plan's step, or a watch's run, is approved by the prompt of another call.
    asked = context.get((start.get("approved_with") or call, "call.cleared"), start)
    cleared_by = start.get("cleared_by")
    accounts = cleared_by if isinstance(cleared_by, list) else []
    votes = {vote["account"]: vote for vote in asked.get("votes", ())}
    return {
        "export": "changes",
        "seq": start["seq"],
        "entry_hash": start["hash"],
        **{key: start.get(key) for key in ("at", "channel", "thread", "call", "turn", "tool", "args")},
        **{key: start.get(key) for key in ("requester", "plan", "via", "policy_version")},
        **{key: turn.get(key) for key in ("trigger", "request_hash", "alert")},
        "model": start.get("model"),
        "cleared": "people" if accounts else "silence" if cleared_by else "policy",
        "approved_by": [votes.get(account, {"person": account, "account": account}) for account in accounts],
        "code": asked.get("code") if cleared_by else None,
        "allowed_by": None if cleared_by else verdict.get("why"),
        "rules": verdict.get("rules", []),
        "outcome": end.get("to", "started"),
        "ended_at": end.get("at"),
        "note": end.get("note", ""),
        "check": context.get((call, "check.ran"), {}).get("check"),
        "files_changed": end.get("files_changed"),
    }
