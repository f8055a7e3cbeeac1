"""Keeps a large file that is to be sent in parts, each written, read and deleted in a transaction of its own.

The parts are stored first, under the slot of an `Upload` that then holds no bytes.
"""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from sqlmodel import col, delete, select

from runtime.protocol import Event, Upload
from runtime.store.store import Store
from runtime.store.tables import FilePart, Outgoing
from runtime.store.transactions import Tx

PART_BYTES = 1 << 18
_POSTED_WITHIN = timedelta(days=1)


def slot_of(call_id: str) -> str:
    return f"file:{call_id}"


async def store_if_large(store: Store, slot: str, data: bytes) -> bytes:
    """Return the bytes that the event must still hold."""
    if len(data) <= PART_BYTES:
        return data
    for position, start in enumerate(range(0, len(data), PART_BYTES)):
        await store.run_until_committed(_write, slot, position, data[start : start + PART_BYTES])
    return b""


async def load(store: Store, slot: str, event: Event) -> Event:
    """Return the event with its bytes, if it is a file."""
    if not isinstance(event, Upload) or event.data:
        return event
    parts: list[bytes] = []
    while part := await store.run_until_committed(_read, slot, len(parts)):
        parts.append(part)
    return replace(event, data=b"".join(parts))


def load_at_once(tx: Tx, slot: str, event: Event) -> Event:
    """Like `load`, for a read on a snapshot, which holds up no transaction."""
    if not isinstance(event, Upload) or event.data:
        return event
    parts = select(FilePart.data).filter_by(slot=slot).order_by(col(FilePart.position))
    return replace(event, data=b"".join(tx.all(parts)))


def forget(tx: Tx, slot: str) -> None:
    positions = tx.all(select(FilePart.position).filter_by(slot=slot))
    tx.effects.later += [partial(_delete, slot=slot, position=position) for position in positions]


def delete_a_stray(tx: Tx) -> bool:
    """Delete one part that a crash left without its event, and return whether there was one."""
    in_use = select(Outgoing.id).where(Outgoing.slot == FilePart.slot, Outgoing.kind == "Upload").exists()
    strays = select(FilePart.slot, FilePart.position).where(~in_use)
    found = tx.tuples(strays.where(FilePart.written_at < tx.now - _POSTED_WITHIN).limit(1))
    for slot, position in found:
        _delete(tx, slot, position)
    return bool(found)


def _write(tx: Tx, slot: str, position: int, data: bytes) -> None:
    tx.insert(FilePart, slot=slot, position=position, written_at=tx.now, data=data)


def _read(tx: Tx, slot: str, position: int) -> bytes | None:
    return tx.first(select(FilePart.data).filter_by(slot=slot, position=position))


def _delete(tx: Tx, slot: str, position: int) -> None:
    tx.run(delete(FilePart).filter_by(slot=slot, position=position))
