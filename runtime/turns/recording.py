"""What each kind of a turn's work uses to record itself."""

from collections.abc import Callable

from runtime.conversations import outbox
from runtime.protocol import Notice
from runtime.store.tables import Turn
from runtime.store.transactions import Tx

# Each piece of work returns the change that records it, and one transaction does that and finds the next.
Record = Callable[[Tx], object] | None


def add_work_time(tx: Tx, turn_id: int, seconds: float) -> Turn:
    """Add to the turn's working time. If that passes the limit, `next_work` will end the turn."""
    turn = tx.db.get_one(Turn, turn_id)
    turn.worked += seconds
    return turn


def tell(tx: Tx, turn_id: int, text: str, block: str = "") -> None:
    outbox.post(tx, tx.db.get_one(Turn, turn_id), Notice(text, block))
