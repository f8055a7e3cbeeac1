"""Shows what a change to a channel's policy would have done to its recent calls, before it is saved."""

import json
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlmodel import col, select

from runtime.approvals.grants import Change
from runtime.records import past_calls
from runtime.records.replay import Group, replay_entries
from runtime.settings import Effect
from runtime.store.tables import AuditEntry
from runtime.store.transactions import Tx

# Judging takes the process's own CPU, which the chats share. `sayso policy replay` covers the whole log.
_MOST_CALLS, _MOST_DENIALS, _MOST_GROUPS = 200, 100, 20


class ReplayedCall(BaseModel):
    tool: str
    text: str
    count: int


class ReplayGroup(BaseModel):
    was: Effect | None
    now: Effect | None = Field(description="Null if these calls could not be judged")
    why: str
    count: int
    approved: int
    denied: int
    overrides_denial: bool = Field(description="People denied these calls, and they would run unasked")
    examples: list[ReplayedCall]


class Replay(BaseModel):
    judged: int
    since: datetime | None = Field(description="If set, only the latest denials from before it were judged")
    changed: int
    denials_overridden: int
    groups: list[ReplayGroup] = Field(description=f"Up to {_MOST_GROUPS}, with overridden denials first")
    not_judged: list[ReplayGroup]


def replay_recent(tx: Tx, channel: str, change: Change) -> Replay:
    engine, settings = tx.db.connection().engine, tx.app.settings
    moved = past_calls.moved_channels(engine, settings)
    ids = [each for each in moved if moved[each] == moved.get(channel)] or [channel]
    # Adding "" hides a column from its index, so that each query uses the other index.
    event, place = col(AuditEntry.event), col(AuditEntry.channel)
    recent = _latest(tx, _MOST_CALLS, place.in_(ids), (event + "").in_(past_calls.ENDS))
    denials = _latest(tx, _MOST_DENIALS, event == "call.denied", (place + "").in_(ids))
    entries = [json.loads(line) | {"channel": channel} for _, line in sorted((recent | denials).items())]
    judged = filter(past_calls.is_tool_call, entries)
    report = replay_entries(engine, settings, judged, change, mask=tx.app.secrets.mask)
    return Replay(
        judged=report.judged,
        since=json.loads(recent[min(recent)])["at"] if len(recent) == _MOST_CALLS else None,
        changed=sum(group.count for group in report.changed),
        denials_overridden=report.denials_overridden,
        groups=list(map(_group, report.changed[:_MOST_GROUPS])),
        not_judged=list(map(_group, report.not_judged)),
    )


def _latest(tx: Tx, most: int, *conditions: Any) -> dict[int, str]:
    query = select(AuditEntry.seq, AuditEntry.line).where(*conditions)
    return dict(tx.tuples(query.order_by(col(AuditEntry.seq).desc()).limit(most)))


def _group(group: Group) -> ReplayGroup:
    examples = sorted(group.examples.values(), key=lambda example: -example[1])
    return ReplayGroup(
        was=group.first.was,
        now=group.first.now,
        why=group.first.why.replace("rule 0 (", "the new rule (", 1),  # It has no id until it is saved.
        count=group.count,
        approved=group.answers["approved"],
        denied=group.answers["denied"],
        overrides_denial=group.first.overrides_denial,
        examples=[ReplayedCall(tool=call.tool, text=call.text, count=count) for call, count in examples],
    )
