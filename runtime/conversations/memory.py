"""Notes that the model is given in every conversation of one channel."""

from collections.abc import Sequence

from sqlmodel import col, select

from runtime.audit import audit_log
from runtime.protocol import Sender
from runtime.store.tables import Memory
from runtime.store.transactions import Tx, param
from runtime.tools.contract import BadCall

MOST_CHARS = 500
_MOST = 50
_NOTES = select(Memory).filter_by(channel=param("channel")).order_by(col(Memory.id))


def of(tx: Tx, channel: str) -> Sequence[Memory]:
    return tx.all(_NOTES, channel=channel)


def texts(tx: Tx, channel: str) -> Sequence[str]:
    return [note.text for note in tx.run(_NOTES, channel=channel)]


def add(tx: Tx, channel: str, text: str, by: Sender) -> Memory:
    if len(of(tx, channel)) >= _MOST:
        raise BadCall(f"This channel already has {_MOST} notes. Someone must remove one with !memory.")
    return tx.add(Memory(channel=channel, text=tx.app.secrets.mask(text), by=by))


def remove(tx: Tx, channel: str, number: int, by: Sender) -> bool:
    note = next((note for note in of(tx, channel) if note.id == number), None)
    if note:
        audit_log.record(tx, "memory.removed", channel, by=audit_log.identity(tx, by), text=note.text)
        tx.db.delete(note)
    return note is not None
