"""Keeps the key behind the IDs of masked secrets, so that restarts and standbys give a value the same ID."""

from runtime.secrets.placeholders import Key
from runtime.store.tables import MaskingKey
from runtime.store.transactions import Tx


def load(tx: Tx, if_new: Key) -> Key:
    """Return the database's key, which is `if_new` on first use, so that a repeated transaction agrees."""
    row = tx.db.get(MaskingKey, 1) or tx.add(MaskingKey(id=1, value=if_new.secret.hex()))
    return Key(bytes.fromhex(row.value))
