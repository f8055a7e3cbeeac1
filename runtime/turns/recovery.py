"""Deals with the turns that a crash or a shutdown interrupted."""

from sqlalchemy import ColumnElement
from sqlmodel import and_, col, or_, select, update

from runtime.conversations import turn_queue, turn_state
from runtime.conversations.prompt_copies import IS_OPEN
from runtime.protocol import Failure
from runtime.store.tables import Approval, Call, Turn, TurnState
from runtime.store.transactions import Tx
from runtime.turns import intake, next_step
from runtime.workers import worker_jobs

_MOST_CRASHES = 3
# These prompts outlast a process, so their turns need nothing.
_WAITING = select(Call.turn_id).join(Approval).filter_by(live=False).where(IS_OPEN)


def _is_unfinished(tx: Tx) -> ColumnElement[bool]:
    return and_(turn_queue.LIVE, turn_queue.is_served(tx))


def is_overdue(tx: Tx) -> ColumnElement[bool]:
    """Select the old requests that are waiting for this process, and not for people."""
    return and_(
        _is_unfinished(tx), col(Turn.created_at) < tx.now - intake.LATE, col(Turn.id).not_in(_WAITING)
    )


def interrupted(tx: Tx) -> list[int]:
    """Return the turns to `settle`, at start-up after a crash or at the end of a shutdown."""
    why = "I was restarted, and the request is over 10 minutes old."
    tx.run(update(Turn).where(is_overdue(tx), col(Turn.unattended) == "").values(unattended=why))
    running = select(Turn.id).where(_is_unfinished(tx), col(Turn.id).not_in(_WAITING))
    return sorted(tx.all(running.filter_by(state=TurnState.RUNNING)))


def settle(tx: Tx, turn_id: int, crashed: bool) -> None:
    turn = tx.db.get_one(Turn, turn_id)
    # A call that is with a worker goes on without this process.
    if turn.state == TurnState.RUNNING and not worker_jobs.of_turn(tx, turn):
        turn_state.move(tx, turn, TurnState.PARKED)
        turn.crashes += crashed
        next_step.settle_started_calls(tx, turn)
        if turn.crashes >= _MOST_CRASHES:
            what = f"I crashed {turn.crashes} times during this turn, so I have given it up."
            next_step.fail(tx, turn, Failure("runtime", what, "Check the bot's log before you ask again."))


def resume(tx: Tx) -> None:
    """Wake the conversations that have work to do. Run this once every interrupted turn is settled."""
    has_work = or_(col(Turn.id).not_in(_WAITING), col(Turn.stopped_by) != "")
    conversations = tx.all(select(Turn.conversation_id).where(_is_unfinished(tx), has_work))
    tx.in_batches(lambda tx, number: tx.effects.runnable.add(number), sorted(set(conversations)))
