"""Opens threads that the bot starts itself.

Until the first post is delivered, a stand-in conversation holds their turns and events.
"""

from secrets import token_hex

from sqlalchemy import ColumnElement
from sqlmodel import and_, col, delete, or_, select, update

from runtime.conversations import outbox, turn_queue
from runtime.protocol import REPLIES, Event, Message, OutboxItem, Place
from runtime.store.tables import (
    OPENING,
    AuditEntry,
    Bubble,
    Conversation,
    Incident,
    Outgoing,
    PromptCopy,
    Schedule,
    Turn,
    TurnState,
)
from runtime.store.transactions import Tx, param

_URGENT = OPENING + "urgent:"
_MOST_OVERTAKEN = 50
_SHOWN_IN = select(Conversation).filter_by(channel=param("channel"))
_SHOWN_IN = _SHOWN_IN.join(Bubble).filter_by(message=param("message")).order_by(col(Bubble.written_at).desc())

IN_CHAT = or_(col(Conversation.thread) == "", col(Conversation.thread).startswith(REPLIES))


def open_with(tx: Tx, channel: str, first: Event) -> Conversation:
    top, slot = tx.conversation(Place(channel)), OPENING + token_hex(8)
    outbox.post(tx, top, first, slot)
    return tx.conversation(Place(top.channel, slot))


def open_first(tx: Tx, channel: str, first: Event) -> Conversation:
    """Open a thread ahead of those that still wait to be opened, except for other critical alerts."""
    top = tx.conversation(Place(channel))
    query = select(Outgoing).filter_by(pending=True, conversation_id=top.id)
    query = query.where(col(Outgoing.slot).startswith(OPENING), ~col(Outgoing.slot).startswith(_URGENT))
    overtaken, slot = tx.all(query.order_by(col(Outgoing.id)).limit(_MOST_OVERTAKEN)), _URGENT + token_hex(8)
    outbox.post(tx, top, first, slot)
    for row in overtaken:
        # A later event in a slot replaces the earlier, so one that is being sent just now shows only once.
        tx.insert(Outgoing, **row.model_dump(exclude={"id"}))
        row.pending, row.settled_at = False, tx.now
    return tx.conversation(Place(top.channel, slot))


def place_of_reply(tx: Tx, message: Message) -> Place:
    """In a chat with no threads, a reply to one of an alert's messages joins that alert's conversation."""
    place = message.place
    if place.thread or not message.quotes:
        return place
    found = tx.find(place.replies_to(message.quotes))
    found = found or tx.first(_SHOWN_IN, channel=place.channel, message=message.quotes)
    return found.place if found and found.place.is_replies else place


def is_in_chat(place: Place) -> bool:
    """Whether its messages stand in the chat itself, and not in a thread. `IN_CHAT` is the same in SQL."""
    return place.is_replies or not place.thread


def shown_together(place: Place) -> ColumnElement[bool]:
    """Select the conversations whose messages people see mixed with those of this place, and its own."""
    threads = IN_CHAT if is_in_chat(place) else col(Conversation.thread) == place.thread
    return and_(col(Conversation.channel) == place.channel, threads)


def turns_among_replies(tx: Tx, place: Place) -> list[Turn]:
    """Return the turns under way that a chat with no threads shows beside its own."""
    if place.thread:
        return []
    under_way = select(Turn).where(col(Turn.state).in_([TurnState.RUNNING, TurnState.PARKED]))
    return tx.all(under_way.join(Conversation).where(shown_together(place), Conversation.thread != ""))


def opened(tx: Tx, channel: str, slot: str, thread: str) -> None:
    if slot.startswith(OPENING) and (stand_in := tx.find(Place(channel, slot))):
        into = tx.conversation(Place(channel, thread))
        # WeCom's ids come from a message's first words, so another alert that is under way may have this one.
        if into.place.is_replies and turn_queue.current(tx, into.id):
            into = tx.conversation(Place(channel, REPLIES + token_hex(8)))
        merge(tx, stand_in, into)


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
    for table in (Turn, Outgoing, PromptCopy, Incident, Schedule, AuditEntry):
        tx.db.exec(update(table).filter_by(conversation_id=conversation.id).values(conversation_id=into.id))
    tx.db.exec(
        update(Turn).where(turn_queue.LIVE).filter_by(shown_in=conversation.id).values(shown_in=into.id)
    )
    tx.db.exec(delete(Bubble).where(col(Bubble.conversation_id) == conversation.id))
    into.last_turn = max(into.last_turn, conversation.last_turn)
    into.joined |= conversation.joined
    into.follow = into.follow or conversation.follow
    tx.db.delete(conversation)
    tx.db.flush()
    tx.effects.runnable.add(into.id)
    tx.effects.posted.add(into.place)
