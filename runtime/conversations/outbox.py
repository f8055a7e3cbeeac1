"""Events wait here, in order, from the transaction that caused them until a host has shown them."""

import logging
from collections.abc import Collection
from datetime import timedelta
from secrets import token_hex
from typing import Any, get_args

from pydantic import TypeAdapter
from sqlalchemy import Row
from sqlmodel import col, delete, func, select, update

from runtime.conversations import file_parts
from runtime.protocol import Event, Failure, Notice, OutboxItem, Place, Posted, Upload
from runtime.secrets import without_links
from runtime.store.tables import IS_FILE, OPENING, Bubble, Conversation, Incident, Outgoing, Turn
from runtime.store.transactions import AT_PLACE, Tx, param

log = logging.getLogger(__name__)

_FETCHED_WITHIN = timedelta(hours=1)  # A browser fetches a file from here after it counts as delivered.
_UNREADABLE = Failure("runtime", "Something is missing here: its record cannot be read.", "See the log.")
_KINDS: dict[str, TypeAdapter[Event]] = {kind.__name__: TypeAdapter(kind) for kind in get_args(Event)}

_LONG_REPLY = 12_000  # This many characters make several bubbles.

_HERE = select(Conversation.id).where(*AT_PLACE).scalar_subquery()
_WAITING = select(Outgoing).filter_by(pending=True, conversation_id=_HERE).limit(1)
_OLDEST = _WAITING.with_only_columns(col(Outgoing.slot)).order_by(col(Outgoing.id)).correlate(None)
_NEXT = _WAITING.filter_by(slot=_OLDEST.scalar_subquery()).order_by(col(Outgoing.id).desc())
# Slots are ordered by their first event, because an edit does not move a bubble to the end of the chat.
_LATEST_SLOT = select(Outgoing.slot).filter_by(turn_id=param("turn")).group_by(col(Outgoing.slot))
_LATEST_SLOT = _LATEST_SLOT.order_by(func.min(Outgoing.id).desc()).limit(1)
_SETTLE_ALL = update(Outgoing).filter_by(pending=True, conversation_id=param("conversation"))
_SETTLE_ALL = _SETTLE_ALL.values(pending=False, settled_at=param("now"))
_SETTLE = _SETTLE_ALL.filter_by(slot=param("in_slot")).where(col(Outgoing.id) <= param("up_to"))
_IN_SLOT = (col(Bubble.conversation_id) == _HERE, col(Bubble.slot) == param("slot"))
_POSTED = select(col(Bubble.posted)).where(*_IN_SLOT).order_by(col(Bubble.position))
_ONE_BUBBLE = {"conversation_id": param("conversation"), "slot": param("in_slot"), "position": param("at")}
_FORGET, _REWRITE = delete(Bubble).filter_by(**_ONE_BUBBLE), update(Bubble).filter_by(**_ONE_BUBBLE)
_SLOT_OF = select(Bubble.slot).filter_by(message=param("message")).join(Conversation)
_SLOT_OF = _SLOT_OF.filter_by(channel=param("channel"))
_CRITICAL = select(Incident.id).filter_by(conversation_id=param("conversation"), critical=True)
_CONVERSATION_ID = select(Conversation.id).where(*AT_PLACE)


def post(tx: Tx, to: Conversation | Turn, event: Event, slot: str = "") -> None:
    turn = to.id if isinstance(to, Turn) else None
    conversation = tx.db.get_one(Conversation, to.speaks_in) if isinstance(to, Turn) else to
    kind = type(event).__name__
    tx.insert(
        Outgoing,
        conversation_id=conversation.id,
        turn_id=turn,
        slot=slot or token_hex(8),
        kind=kind,
        event=_KINDS[kind].dump_json(event).decode(),
        created_at=tx.now,
    )
    if not conversation.opening:
        tx.effects.posted.add(conversation.place)


def post_once(tx: Tx, turn: Turn, event: Event, slot: str) -> None:
    """Post unless the slot already has an event."""
    if not tx.first(select(Outgoing.id).filter_by(slot=slot).limit(1)):
        post(tx, turn, event, slot)


def latest_slot(tx: Tx, turn: Turn) -> str | None:
    return tx.run(_LATEST_SLOT, turn=turn.id).scalar()


def event_of(row: Outgoing | Row[Any]) -> Event:
    try:
        return _KINDS[row.kind].validate_json(row.event)
    except (KeyError, ValueError):
        log.error("Cannot read the stored event %d", row.id)
        return _UNREADABLE


def whole_event_of(tx: Tx, row: Outgoing) -> Event:
    return file_parts.load_at_once(tx, row.slot, event_of(row))


def next_item(tx: Tx, place: Place) -> OutboxItem | None:
    if not (row := tx.run(_NEXT, **vars(place)).first()):
        return None
    event = event_of(row)
    can_wait = place.is_replies and not tx.run(_CRITICAL, conversation=row.conversation_id).first()
    shown = posted(tx, place, row.slot)
    return OutboxItem(row.id, row.slot, event, row.turn_id, row.created_at, shown, can_wait)


def posted(tx: Tx, place: Place, slot: str) -> list[Posted]:
    return list(tx.run(_POSTED, **vars(place), slot=slot).scalars())


def record(tx: Tx, place: Place, slot: str, position: int, bubble: Posted | None) -> None:
    # With no conversation, the channel has moved, and its messages stayed behind.
    if not (conversation := tx.run(_CONVERSATION_ID, **vars(place)).scalar()):
        return
    key = {"conversation": conversation, "in_slot": slot, "at": position}
    if not bubble:
        tx.run(_FORGET, **key)
        return
    values = {"message": bubble.ref.id if bubble.ref else "", "posted": bubble, "written_at": tx.now}
    if not tx.run(_REWRITE, **key, **values).rowcount:
        tx.insert(Bubble, conversation_id=conversation, slot=slot, position=position, **values)


def settle(tx: Tx, conversation: Conversation, item: OutboxItem | None) -> None:
    """Take an item off the queue, with the versions that it replaced. With None, take everything off."""
    tx.effects.settled.add(conversation.place)
    if not item:
        tx.run(_SETTLE_ALL, conversation=conversation.id, now=tx.now)
        return
    tx.measure_since("delivery_lag", item.created_at)
    if isinstance(item.event, Upload) and conversation.host != "web":
        _forget_file(tx, item.id, item.slot, item.event.name)
    tx.run(_SETTLE, conversation=conversation.id, now=tx.now, in_slot=item.slot, up_to=item.id)
    if isinstance(item.event, Notice):
        row = tx.db.get_one(Outgoing, item.id)
        row.event = without_links(row.event)


def mark_undelivered(tx: Tx, conversation: Conversation, item: OutboxItem | None, why: str) -> None:
    """Note on its turn that an item will never be shown. With None, that goes for all that still wait."""
    lost = select(Outgoing.turn_id).filter_by(pending=True, conversation_id=conversation.id)
    for turn in tx.all(select(Turn).where(col(Turn.id).in_(lost.filter_by(id=item.id) if item else lost))):
        turn.undelivered = tx.app.secrets.mask(why).rstrip(".") or "the chat is gone"


def cut_short(tx: Tx, conversation: Conversation) -> bool:
    """End the bubbles of the long messages that are on their way. Return whether a long reply was."""
    tx.effects.cut_short[conversation.place] = tx.now
    replies = select(Outgoing.id).filter_by(pending=True, conversation_id=conversation.id, kind="Text")
    return tx.first(replies.where(func.length(Outgoing.event) > _LONG_REPLY).limit(1)) is not None


def forget_a_file(tx: Tx) -> bool:
    """Drop the bytes of one file that is no longer to be delivered, and return whether there was one."""
    done = select(Outgoing).where(IS_FILE, col(Outgoing.settled_at) < tx.now - _FETCHED_WITHIN)
    if row := tx.run(done.limit(1)).first():
        _forget_file(tx, row.id, row.slot, event.name if isinstance(event := event_of(row), Upload) else "")
    return row is not None


def _forget_file(tx: Tx, number: int, slot: str, name: str) -> None:
    file_parts.forget(tx, slot)
    notice = _KINDS["Notice"].dump_json(Notice("A file was here. I no longer keep a copy:", name)).decode()
    tx.run(update(Outgoing).filter_by(id=number).values(kind="Notice", event=notice))


def shown_since(tx: Tx, place: Place, after: int, most: int) -> list[tuple[int, str, Event]]:
    """Return the id, slot and event of each item shown, up to the first that still waits.

    It stops there because nobody may see a prompt before its clock is running.
    """
    if not (conversation := tx.find(place)):
        return []
    rows = select(Outgoing).filter_by(conversation_id=conversation.id).where(Outgoing.id > after)
    waiting = tx.first(rows.filter_by(pending=True).order_by(col(Outgoing.id)).limit(1))
    rows = rows.where(Outgoing.id < waiting.id) if waiting else rows
    rows = rows.filter_by(pending=False).order_by(col(Outgoing.id)).limit(most)
    return [(row.id, row.slot, whole_event_of(tx, row)) for row in tx.all(rows)]


def transcript(tx: Tx, conversation: Conversation) -> list[tuple[str, Event]]:
    """Return each slot that has been shown, in order, with its latest event."""
    rows = select(Outgoing).filter_by(conversation_id=conversation.id, pending=False)
    latest = {row.slot: row for row in tx.all(rows.order_by(col(Outgoing.id)))}
    return [(slot, whole_event_of(tx, row)) for slot, row in latest.items()]


def failures(tx: Tx, turn_ids: Collection[int]) -> dict[int, list[Failure]]:
    """Return the failures that were posted for each of these turns, in order."""
    found: dict[int, list[Failure]] = {turn: [] for turn in turn_ids}
    query = select(Outgoing).filter_by(kind=Failure.__name__).order_by(col(Outgoing.id))
    for row in tx.run(query.where(col(Outgoing.turn_id).in_(turn_ids))):
        if isinstance(event := event_of(row), Failure):
            found[row.turn_id].append(event)
    return found


def depth(tx: Tx) -> int:
    return tx.one(select(func.count()).select_from(Outgoing).filter_by(pending=True))


def slot_of(tx: Tx, channel: str, message: str) -> str | None:
    return tx.run(_SLOT_OF, channel=channel, message=message).scalar() if message else None


def resume(tx: Tx) -> None:
    """Wake the delivery of each conversation that has something to show."""
    waiting = col(Conversation.id).in_(select(Outgoing.conversation_id).filter_by(pending=True))
    query = select(Conversation.channel, Conversation.thread).where(waiting)
    found = tx.tuples(query.where(col(Conversation.host).in_(tx.app.hosts)))
    places = [Place(channel, thread) for channel, thread in found if not thread.startswith(OPENING)]
    tx.in_batches(lambda tx, place: tx.effects.posted.add(place), places)
