"""Sets aside a stored row that cannot be read or acted on, so that it holds up nothing else.

The last remedy for each kind of row loads no object, because loading it may be what fails.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from sqlmodel import col, delete, select, update

from runtime import calls
from runtime.audit import audit_log
from runtime.background import jobs
from runtime.conversations import outbox, turn_queue
from runtime.protocol import CallState, Failure, Notice, Place
from runtime.store.store import Store
from runtime.store.tables import (
    Approval,
    BackgroundJob,
    Call,
    Conversation,
    EndReason,
    Freeze,
    Grant,
    Turn,
    TurnState,
)
from runtime.store.transactions import Tx
from runtime.triggers import schedules
from runtime.turns import next_step

log = logging.getLogger(__name__)
Remedies = Sequence[Callable[[Tx, int], None]]  # They take a row's id, and are tried until one works.

_AT_ONCE = 50
_DAMAGED = Failure(
    "runtime",
    "I cannot read the records of this request, so I have given it up.",
    "What had started may have taken effect, so check before you ask again.",
)


async def act_on(store: Store, number: int, act: Callable[[Tx, int], None], remedies: Remedies) -> None:
    """Act on one row in a transaction of its own. If that fails, set the row aside."""
    for attempt in (act, *remedies):
        try:
            return await store.run_until_committed(attempt, number)
        except Exception:
            log.exception("Could not handle the stored row %d, so it is set aside", number)
    return None


async def act_on_all(
    store: Store, numbers: Sequence[int], act: Callable[[Tx, int], None], remedies: Remedies
) -> None:
    """Act on many rows in each transaction, for when no chat is being served. A bad row fails alone."""

    def on_each(tx: Tx, batch: Sequence[int]) -> None:
        for number in batch:
            act(tx, number)

    for start in range(0, len(numbers), _AT_ONCE):
        batch = numbers[start : start + _AT_ONCE]
        try:
            await store.run_until_committed(on_each, batch)
        except Exception:
            for number in batch:
                await act_on(store, number, act, remedies)


async def give_up_current_turn(store: Store, conversation: int) -> None:
    if turn := await store.run_until_committed(turn_queue.current_id, conversation):
        await act_on(store, turn, _fail_turn, [_close_turn])


def delete_unreadable(tx: Tx, key: Any) -> None:
    """Delete the rows that cannot be read from a table that is safe to lose. `key` is its primary key."""
    for value in tx.all(select(key)):
        try:
            tx.db.get(key.class_, value)
        except (ValueError, TypeError):
            log.error("Deleted a row of %s that could not be read", key.class_.__tablename__)
            tx.run(delete(key.class_).where(key == value))


def _record(tx: Tx, table: str, number: int, channel: str | None) -> None:
    audit_log.record(tx, "row.set_aside", channel, table=table, row=number)


def _delete_open_prompts(tx: Tx, turn: int) -> None:
    of_turn = col(Approval.call_id).in_(select(Call.id).filter_by(turn_id=turn))
    tx.run(delete(Approval).where(of_turn, col(Approval.due_at).is_not(None)))


def _fail_turn(tx: Tx, number: int) -> None:
    turn = tx.db.get_one(Turn, number)
    _delete_open_prompts(tx, number)
    _record(tx, "turn", number, tx.conversation_of(turn).channel)
    for call in calls.of_turn(tx, turn):
        if call.state == CallState.WAITING:
            calls.move(tx, call, CallState.CANCELLED, "its prompt could not be read", "It did not run.")
    if not turn.ended_at:
        next_step.fail(tx, turn, _DAMAGED)
    tx.effects.stopped.append(turn)
    tx.effects.runnable.add(turn.conversation_id)


def _close_turn(tx: Tx, number: int) -> None:
    _delete_open_prompts(tx, number)
    end = {"state": TurnState.DONE, "ended_at": tx.now, "end_reason": EndReason.FAILED, "ending": "it failed"}
    tx.run(update(Turn).filter_by(id=number).values(end))
    where = tx.one(select(Conversation).join(Turn).where(Turn.id == number))
    where.history_after = max(where.history_after, number + 1)  # Later turns must not have to read it.
    _record(tx, "turn", number, where.channel)
    outbox.post(tx, where, _DAMAGED)
    if tx.first(select(Turn.id).filter_by(conversation_id=where.id).where(turn_queue.LIVE).limit(1)):
        tx.effects.runnable.add(where.id)


def _of_prompt(remedy: Callable[[Tx, int], None]) -> Callable[[Tx, int], None]:
    return lambda tx, number: remedy(
        tx, tx.one(select(Call.turn_id).join(Approval).where(Approval.id == number))
    )


def _delete_grant(tx: Tx, number: int) -> None:
    ((channel, thread),) = tx.tuples(select(Grant.channel, Grant.thread).filter_by(id=number))
    tx.run(delete(Grant).filter_by(id=number))
    _record(tx, "grant", number, channel)
    outbox.post(tx, tx.conversation(Place(channel, thread)), Notice(f"Policy change {number} has lapsed."))


def _delete_freeze(tx: Tx, number: int) -> None:
    tx.run(delete(Freeze).filter_by(id=number))
    _record(tx, "change_freeze", number, None)


def _close_job(tx: Tx, number: int) -> None:
    tx.run(update(BackgroundJob).filter_by(id=number).values(ended_at=tx.now, due_at=None))
    where = tx.one(
        select(Conversation).join(Turn).join(Call).join(BackgroundJob).where(BackgroundJob.id == number)
    )
    _record(tx, "background_job", number, where.channel)
    text = f"I cannot read the records of job {number}, so I have given it up. It may have taken effect."
    outbox.post(tx, where, Notice(text))


TURN: Remedies = (_fail_turn, _close_turn)
PROMPT: Remedies = tuple(map(_of_prompt, TURN))
GRANT: Remedies = (_delete_grant,)
FREEZE: Remedies = (_delete_freeze,)
JOB: Remedies = (jobs.abandon, _close_job)
SCHEDULE: Remedies = (schedules.disable,)
