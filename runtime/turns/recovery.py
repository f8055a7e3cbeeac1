"""Deals with the turns that a crash or a shutdown interrupted."""

from sqlmodel import col, select

from runtime.conversations import turn_queue, turn_state
from runtime.protocol import Failure
from runtime.store.tables import Approval, Call, Conversation, Turn, TurnState
from runtime.store.transactions import Tx
from runtime.turns import intake, next_step
from runtime.workers import worker_jobs

_MOST_CRASHES = 3


def recover(tx: Tx, crashed: bool) -> None:
    """Settle the turns that were in flight, at start-up after a crash or at the end of a shutdown."""
    ours = col(Conversation.host).in_(tx.app.hosts)
    waiting = (
        select(Call.turn_id).join(Approval).filter_by(live=False).where(col(Approval.due_at).is_not(None))
    )
    unfinished = select(Turn).join(Conversation).where(turn_queue.LIVE, ours, col(Turn.id).not_in(waiting))
    for turn in tx.all(unfinished.order_by(col(Turn.id))):
        if tx.now - turn.created_at > intake.LATE and not turn.unattended:
            turn.unattended = "I was restarted, and the request is over 10 minutes old."
        # A call that is with a worker goes on without this process.
        if turn.state == TurnState.RUNNING and not worker_jobs.of_turn(tx, turn):
            turn_state.move(tx, turn, TurnState.PARKED)
            turn.crashes += crashed
            next_step.settle_started_calls(tx, turn)
            if turn.crashes >= _MOST_CRASHES:
                what = f"I crashed {turn.crashes} times during this turn, so I have given it up."
                next_step.fail(
                    tx, turn, Failure("runtime", what, "Check the bot's log before you ask again.")
                )
        if crashed:
            tx.effects.runnable.add(turn.conversation_id)
