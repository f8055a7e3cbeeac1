"""Stops what was unfinished in a restored backup, because it may have run or been settled since."""

import logging

from sqlmodel import col, select, update

from runtime.audit import audit_log
from runtime.background import jobs, records
from runtime.conversations import outbox, turn_queue
from runtime.protocol import Notice
from runtime.store import continuity
from runtime.store.tables import EndReason, Turn, TurnState
from runtime.store.transactions import Tx
from runtime.turns import intake, next_step, recovery

log = logging.getLogger(__name__)

_TOLD = "Stopped by a restore: my database was restored from a backup, and a request may have run since."


def check(tx: Tx, storage: continuity.Continuity) -> None:
    """Run this at start-up, before anything else reads or writes the unfinished work."""
    if sign := storage.sign_of_restore(tx.db.connection()):
        # This covers other processes' hosts too, which this process must not wake. So it drops the effects.
        stopped = stop_unfinished(Tx(tx.db, tx.now, tx.app), sign)
        log.warning("The database is a restored backup (%s). Unfinished requests stopped: %d", sign, stopped)
    elif (last := audit_log.last_written_at(tx)) and tx.now - last > intake.LATE:
        _doubt_old_requests(tx)


def accept(tx: Tx, storage: continuity.Continuity) -> None:
    """Run this later in the same transaction, once the audit log has an entry."""
    storage.accept(tx.db.connection())
    tx.effects.audit_head = *audit_log.head(tx), (audit_log.last_written_at(tx) or tx.now).isoformat()


def stop_unfinished(tx: Tx, why: str = "`sayso db restored` was run") -> int:
    """Return how many requests were stopped."""
    unfinished = tx.all(select(Turn).filter_by(ended_at=None).order_by(col(Turn.id)))
    audit_log.record(tx, "database.restored", None, turns=[turn.id for turn in unfinished], why=why)
    continuity.forget_identity(tx.db.connection())
    for turn in unfinished:
        outbox.post(tx, turn, Notice(_TOLD))
        if turn.state == TurnState.QUEUED:
            turn_queue.drop(tx, turn)
        else:
            next_step.end(tx, turn, EndReason.RESTORED)
    for job in tx.all(records.OPEN):
        jobs.stop(tx, job, "a restore")
    return len(unfinished)


def _doubt_old_requests(tx: Tx) -> None:
    """Make the writes of old requests ask, after a long silence.

    A snapshot of the whole machine takes the head files back too, and then looks exactly like an outage.
    """
    tx.run(update(Turn).where(recovery.is_overdue(tx)).values(unattended=turn_queue.MAY_HAVE_RUN))
