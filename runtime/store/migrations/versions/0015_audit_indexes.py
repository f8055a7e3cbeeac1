"""Copies into indexed columns the fields that the audit log is searched by. No entry's line changes."""

import json
import re
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_BATCH = 1000
_READING_TOOLS = ("read_file", "list_files", "send_file", "ask_user", "plan")
# Older entries do not say whether a call writes, but the reason for its verdict can show that it does not.
_ONLY_READS = re.compile(r"the \S+ (tool only reads|preset( and the \S+ preset)* allows? this)\.")


def upgrade() -> None:
    added: list[sa.Column[Any]] = [
        sa.Column("at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("channel", sa.String(), nullable=True),
        sa.Column("conversation_id", sa.Integer(), nullable=True),
        sa.Column("about", sa.String(), nullable=True),
        sa.Column("is_change", sa.Boolean(), nullable=False, server_default=sa.false()),
    ]
    entries = sa.table(
        "auditentry", sa.column("seq"), sa.column("line"), *(sa.column(c.name, c.type) for c in added)
    )
    for column in added:
        op.add_column("auditentry", column)
    people = op.create_table(
        "auditperson",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("name", "seq"),
    )
    _fill(entries, people)
    for name in ("at", "channel", "conversation_id", "about", "is_change"):
        op.create_index(f"ix_auditentry_{name}", "auditentry", [name, "seq"])


def _fill(entries: sa.TableClause, people: sa.Table) -> None:
    db, after = op.get_bind(), 0
    turns = sa.table("turn", sa.column("id"), sa.column("conversation_id"))
    conversation = sa.select(turns.c.conversation_id).where(turns.c.id == sa.bindparam("turn"))
    update = entries.update().where(entries.c.seq == sa.bindparam("number"))
    update = update.values(conversation_id=conversation.scalar_subquery())
    page = sa.select(entries.c.seq, entries.c.line).order_by(entries.c.seq).limit(_BATCH)
    while rows := db.execute(page.where(entries.c.seq > after)).all():
        after, values, named = rows[-1].seq, [], []
        for seq, line in rows:
            try:
                entry = json.loads(line)
                fields, names = _fields(entry), _names(entry)
            except (ValueError, LookupError, TypeError, AttributeError):
                continue  # A damaged entry must not stop an upgrade. `audit verify` names it.
            values.append(fields | {"number": seq})
            named += [{"name": name, "seq": seq} for name in names]
        if values:
            db.execute(update, values)
        if named:
            db.execute(people.insert(), named)


def _fields(entry: dict[str, Any]) -> dict[str, Any]:
    why = entry.get("verdict", {}).get("why", "")
    reads = entry.get("tool") in _READING_TOOLS or _ONLY_READS.fullmatch(why)
    return {
        "at": datetime.fromisoformat(entry["at"]).astimezone(UTC),
        "channel": entry["channel"],
        "turn": entry.get("turn"),
        "about": entry.get("call") or (f"grant:{entry['grant']}" if "grant" in entry else None),
        "is_change": entry["event"] == "call.started" and not reads,
    }


def _names(entry: dict[str, Any]) -> set[str]:
    people = [*(entry[key] for key in ("requester", "by", "voter") if key in entry), *entry.get("votes", ())]
    names = [name for who in people for name in (who["person"], who["account"])]
    approvers = entry.get("cleared_by")
    return {name.casefold() for name in names + (approvers if isinstance(approvers, list) else [])}
