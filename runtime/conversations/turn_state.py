"""The states of a turn, the moves between them, and the reasons for which a turn can end early.

A turn is `queued` until its conversation is free. It is `running` while this process or a worker works on
it, and `parked` while it waits for people or for a restart. A turn that never began is `dropped`, or
`merged` if it steered another turn.
"""

from runtime.store.tables import EndReason, Turn, TurnState
from runtime.store.transactions import Tx

T = TurnState

MOVES = {
    # A turn goes straight from `queued` to `done` only if beginning it hit a bug.
    T.QUEUED: {T.RUNNING, T.DROPPED, T.MERGED, T.DONE},
    T.RUNNING: {T.RUNNING, T.PARKED, T.DONE},
    T.PARKED: {T.PARKED, T.RUNNING, T.DONE},
}
_SENTENCES = {
    EndReason.STOPPED: "{by} stopped it",
    EndReason.FAILED: "it failed",
    EndReason.UNANSWERED: "a prompt timed out or was cancelled",
    EndReason.STALE_APPROVAL: "an approval timed out",
    EndReason.NO_WORKER: "no worker started a call in time",
    EndReason.UNREADABLE: "what came with it could not be read",
    EndReason.REFUSED: "its message was refused",
    EndReason.RESTORED: "the records went back to a backup, and it may have run after that was taken",
}


class IllegalMove(Exception):
    pass


def move(tx: Tx, turn: Turn, to: TurnState) -> None:
    if to not in MOVES.get(T(turn.state), ()):
        raise IllegalMove(f"turn {turn.id} cannot go from {turn.state} to {to}")
    if turn.state == T.QUEUED and to == T.RUNNING:
        turn.began_at = tx.now
    if to not in MOVES:
        turn.ended_at = tx.now
    turn.state = to


def set_end_reason(turn: Turn, reason: EndReason) -> None:
    """Record why the turn must end without an answer. `next_work` ends it when it next sees it."""
    turn.end_reason, turn.ending = reason, _SENTENCES[reason].format(by=turn.stopped_by)
