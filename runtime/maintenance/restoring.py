"""A restore turns back time: what was unfinished in the backup may have run since."""

from sqlmodel import col, select

from runtime.audit import audit_log
from runtime.conversations import outbox, turn_queue
from runtime.protocol import Notice
from runtime.store.tables import Turn, TurnState
from runtime.store.transactions import Tx
from runtime.turns import next_step

_TOLD = "My database was restored from a backup, so I stopped a request. It may have run after that backup."


def stop_unfinished(tx: Tx) -> int:
    unfinished = tx.all(select(Turn).filter_by(ended_at=None).order_by(col(Turn.id)))
    audit_log.record(tx, "database.restored", None, turns=[turn.id for turn in unfinished])
    for turn in unfinished:
        outbox.post(tx, turn, Notice(_TOLD))
        if turn.state == TurnState.QUEUED:
            turn_queue.drop(tx, turn)
        else:
            next_step.stop(tx, turn, "a restore")
    return len(unfinished)
