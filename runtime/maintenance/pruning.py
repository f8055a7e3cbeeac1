"""Deletes old data, a small batch in each transaction. The audit log is never pruned."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, inspect, tuple_
from sqlmodel import SQLModel, col, delete, select

from runtime.conversations import file_parts, outbox
from runtime.store import history_index
from runtime.store.tables import (
    BackgroundJob,
    Bubble,
    Call,
    ConsoleToken,
    Inbox,
    Incident,
    Outgoing,
    Spend,
    Turn,
)
from runtime.store.transactions import Tx

ROWS_AT_ONCE = 200
_TURNS_AT_ONCE = 20  # Each takes its steps, its files and its words in the history index along.
# Platforms redeliver for a day.
_KEEP_AT_LEAST = timedelta(days=2)


def delete_some(tx: Tx, table: type[SQLModel], *conditions: ColumnElement[bool]) -> bool:
    """Delete one batch of the rows that match, and return whether there may be more."""
    key: Any = inspect(table, raiseerr=True).primary_key
    batch = select(*key).where(*conditions).limit(ROWS_AT_ONCE).correlate(None)
    return tx.run(delete(table).where(tuple_(*key).in_(batch))).rowcount == ROWS_AT_ONCE


def _old(tx: Tx) -> datetime:
    return tx.now - tx.app.settings.storage.keep


def _older(tx: Tx) -> datetime:
    return min(_old(tx), tx.now - _KEEP_AT_LEAST)


def _turns(tx: Tx) -> bool:
    with_jobs = select(Call.turn_id).join(BackgroundJob).filter_by(ended_at=None)
    old = select(Turn.id).where(col(Turn.ended_at) < _old(tx), col(Turn.id).not_in(with_jobs))
    ids = tx.all(old.order_by(col(Turn.ended_at)).limit(_TURNS_AT_ONCE))
    # A turn with a watch can have thousands of calls, so those go first.
    if ids and not delete_some(tx, Call, col(Call.turn_id).in_(ids)):
        tx.run(delete(Turn).where(col(Turn.id).in_(ids)))
    return bool(ids)


def _events(tx: Tx) -> bool:
    # A prompt may stay open for longer than `keep`, and its bubbles are needed to close it.
    unfinished = select(Turn.id).where(Turn.id == Outgoing.turn_id, col(Turn.ended_at).is_(None)).exists()
    is_shown = col(Outgoing.settled_at).is_not(None)
    return delete_some(tx, Outgoing, col(Outgoing.created_at) < _old(tx), is_shown, ~unfinished)


def _bubbles(tx: Tx) -> bool:
    in_use = select(Outgoing.id).where(Outgoing.slot == Bubble.slot).exists()
    return delete_some(tx, Bubble, col(Bubble.written_at) < _older(tx), ~in_use)


# Each of these is run until it returns False.
STEPS: tuple[Callable[[Tx], bool], ...] = (
    outbox.forget_a_file,
    file_parts.delete_a_stray,
    _turns,
    history_index.start_compacting,
    history_index.go_on_compacting,
    _events,
    _bubbles,
    lambda tx: delete_some(tx, Inbox, col(Inbox.received_at) < _older(tx)),
    lambda tx: delete_some(tx, Incident, col(Incident.seen_at) < _older(tx)),
    lambda tx: delete_some(tx, ConsoleToken, col(ConsoleToken.expires_at) < tx.now),
    lambda tx: delete_some(tx, Spend, col(Spend.at) < _older(tx)),
)
