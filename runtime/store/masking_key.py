"""Keeps the key behind the IDs of masked secrets, so that restarts and standbys give a value the same ID."""

from secrets import token_hex

from runtime.secrets.placeholders import Key
from runtime.store.tables import MaskingKey
from runtime.store.transactions import Tx


def load(tx: Tx) -> Key:
    """Return the database's key, which is made on first use."""
    row = tx.db.get(MaskingKey, 1) or tx.add(MaskingKey(id=1, value=token_hex(32)))
    return Key(bytes.fromhex(row.value))
