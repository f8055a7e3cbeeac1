"""Writes and reads the audit log. An entry is written in the same transaction as the change it records."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import Engine, insert
from sqlmodel import Session, col, select

from runtime.audit import chain
from runtime.protocol import Sender
from runtime.store.tables import AuditEntry, AuditPerson, Turn
from runtime.store.transactions import Tx

_PAGE = 500
_HEAD = select(AuditEntry.seq, AuditEntry.hash).order_by(col(AuditEntry.seq).desc()).limit(1)
_ADD_PEOPLE = insert(AuditPerson)


def record(tx: Tx, event: str, channel: str | None, /, **facts: Any) -> None:
    seq, prev = head(tx)
    entry = {**facts, "seq": seq + 1, "prev": prev, "at": tx.now.isoformat(), "event": event}
    entry["channel"] = channel
    entry["hash"] = chain.entry_hash(entry)
    turn = tx.db.get(Turn, facts["turn"]) if facts.get("turn") else None
    tx.insert(
        AuditEntry,
        seq=seq + 1,
        event=event,
        hash=entry["hash"],
        line=chain.canonical(entry),
        at=tx.now,
        channel=channel,
        conversation_id=turn.conversation_id if turn else facts.get("conversation"),
        about=_about(facts),
        is_change=event == "call.started" and facts.get("writes", "plan" not in facts),
    )
    if names := _names(facts):
        tx.db.connection().execute(_ADD_PEOPLE, [{"name": name, "seq": seq + 1} for name in names])
    tx.effects.audit_head = seq + 1, entry["hash"], entry["at"]


def _about(facts: dict[str, Any]) -> str | None:
    named = (f"{kind}:{facts[kind]}" for kind in ("grant", "turn") if facts.get(kind))
    return facts.get("call") or next(named, None)


def _names(facts: dict[str, Any]) -> set[str]:
    """Return the names and accounts of those who asked, voted or acted."""
    people = [facts.get("requester"), facts.get("by"), facts.get("voter"), *facts.get("votes", ())]
    names = [who[key] for who in people if isinstance(who, dict) for key in ("person", "account")]
    if isinstance(approvers := facts.get("cleared_by"), list):  # A plan's step has no votes of its own.
        names += approvers
    return {name.casefold() for name in names}


def head(tx: Tx) -> tuple[int, str]:
    last = tx.run(_HEAD).first()
    return (last.seq, last.hash) if last else (0, chain.GENESIS)


def latest(tx: Tx, event: str = "") -> dict[str, Any]:
    """Return the latest entry, or the latest of one event. It is empty if there is none."""
    query = select(AuditEntry.line).order_by(col(AuditEntry.seq).desc()).limit(1)
    try:
        return dict(json.loads(tx.first(query.filter_by(event=event) if event else query) or "{}"))
    except (ValueError, TypeError):
        return {}  # A damaged entry must not stop a start. `audit verify` names it.


def last_written_at(tx: Tx) -> datetime | None:
    try:
        return datetime.fromisoformat(latest(tx)["at"])
    except (KeyError, ValueError, TypeError):
        return None


def identity(tx: Tx, sender: Sender) -> dict[str, str]:
    return {"person": tx.app.access.person(sender), "account": sender.account, "name": sender.name}


def page(db: Session, after: int) -> list[tuple[int, str]]:
    query = select(AuditEntry.seq, AuditEntry.line).where(AuditEntry.seq > after)
    return list(db.exec(query.order_by(col(AuditEntry.seq)).limit(_PAGE)))


def lines(engine: Engine) -> Iterator[str]:
    """Yield every entry. They are read in pages, so that a slow reader never blocks a running bot."""
    after = 0
    while True:
        with Session(engine) as db:
            entries = page(db, after)
        if not entries:
            return
        after = entries[-1][0]
        yield from (line for _, line in entries)
