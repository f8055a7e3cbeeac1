"""Opens threads that the bot starts itself.

Until the first post is delivered, a stand-in conversation holds their turns and events.
"""

from secrets import token_hex

from sqlmodel import col, delete, select, update

from runtime.conversations import outbox, turn_queue
from runtime.protocol import Event, OutboxItem, Place
from runtime.store.tables import (
    OPENING,
    Bubble,
    Conversation,
    Incident,
    Outgoing,
    PromptCopy,
    Schedule,
    Turn,
)
from runtime.store.transactions import Tx


def open_with(tx: Tx, channel: str, first: Event) -> Conversation:
    top, slot = tx.conversation(Place(channel)), OPENING + token_hex(8)
    outbox.post(tx, top, first, slot)
    return tx.conversation(Place(top.channel, slot))


def opened(tx: Tx, channel: str, slot: str, thread: str) -> None:
    if slot.startswith(OPENING) and (stand_in := tx.find(Place(channel, slot))):
        merge(tx, stand_in, into=tx.conversation(Place(channel, thread)))


def not_opened(tx: Tx, top: Conversation, item: OutboxItem | None) -> None:
    """Drop the turns of a thread that could not be opened, because nobody could watch or approve them."""
    query = select(Outgoing.slot).filter_by(pending=True, conversation_id=top.id)
    for slot in [item.slot] if item else tx.all(query):
        if slot.startswith(OPENING) and (stand_in := tx.find(Place(top.channel, slot))):
            for turn in turn_queue.queued(tx, stand_in):
                turn_queue.drop(tx, turn)
            tx.db.exec(delete(Incident).filter_by(conversation_id=stand_in.id))
            outbox.settle(tx, stand_in, None)


def merge(tx: Tx, conversation: Conversation, into: Conversation) -> None:
    for table in (Turn, Outgoing, PromptCopy, Incident, Schedule):
        tx.db.exec(update(table).filter_by(conversation_id=conversation.id).values(conversation_id=into.id))
    tx.db.exec(delete(Bubble).where(col(Bubble.conversation_id) == conversation.id))
    into.joined |= conversation.joined
    tx.db.delete(conversation)
    tx.db.flush()
    tx.effects.runnable.add(into.id)
    tx.effects.posted.add(into.place)
