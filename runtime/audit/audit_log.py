"""Writes and reads the audit log. An entry is written in the same transaction as the change it records."""

import json
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Engine
from sqlmodel import Session, col, select

from runtime.audit import chain
from runtime.protocol import Sender
from runtime.store.tables import AuditEntry
from runtime.store.transactions import Tx

_PAGE = 500
_HEAD = select(AuditEntry.seq, AuditEntry.hash).order_by(col(AuditEntry.seq).desc()).limit(1)


def record(tx: Tx, event: str, channel: str | None, /, **facts: Any) -> None:
    seq, prev = head(tx)
    entry = {**facts, "seq": seq + 1, "prev": prev, "at": tx.now.isoformat(), "event": event}
    entry["channel"] = channel
    entry["hash"] = chain.entry_hash(entry)
    tx.insert(AuditEntry, seq=seq + 1, event=event, hash=entry["hash"], line=chain.canonical(entry))
    tx.effects.audit_head = seq + 1, entry["hash"], entry["at"]


def head(tx: Tx) -> tuple[int, str]:
    last = tx.run(_HEAD).first()
    return (last.seq, last.hash) if last else (0, chain.GENESIS)


def latest(tx: Tx, event: str = "") -> dict[str, Any]:
    """Return the latest entry, or the latest of one event. It is empty if there is none."""
    query = select(AuditEntry.line).order_by(col(AuditEntry.seq).desc()).limit(1)
    entry: dict[str, Any] = json.loads(tx.first(query.filter_by(event=event) if event else query) or "{}")
    return entry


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
