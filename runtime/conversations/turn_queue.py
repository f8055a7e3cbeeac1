"""Each conversation's queue of turns, and the inbox that recognises a message that arrives twice."""

from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import col, or_, select

from runtime.access import HOOK
from runtime.conversations import turn_state
from runtime.protocol import Place, Sender
from runtime.store.tables import Conversation, Inbox, Turn, TurnKind, TurnState
from runtime.store.transactions import Tx, param

# A turn with this as its `unattended` asks before every write, even one that the config file allows.
MAY_HAVE_RUN = "the request is from before a long outage or a restore, so it may already have run."
_REFUSALS_A_MINUTE = 5
_SEEN = select(Inbox.key).filter_by(key=param("key"))
_HERE, _QUEUED = col(Turn.conversation_id) == param("conversation"), col(Turn.state) == TurnState.QUEUED
LIVE = or_(*(col(Turn.state) == state for state in turn_state.MOVES))
_CURRENT = select(Turn).filter_by(conversation_id=param("conversation")).where(LIVE)
_CURRENT = _CURRENT.order_by(col(Turn.state) == TurnState.QUEUED, col(Turn.id)).limit(1)


def enqueue(
    tx: Tx, conversation: Conversation, sender: Sender, kind: TurnKind, text: str, tool: str = "", **more: Any
) -> Turn:
    """Add a turn to the queue. For any kind but SAY, `text` holds the call's arguments as JSON."""
    if sender.account.startswith(HOOK):
        sender = replace(sender, name=f"an alert from {sender.account.removeprefix(HOOK)}")
    turn = Turn(
        conversation_id=conversation.id,
        kind=kind,
        sender=sender,
        person=tx.app.access.person(sender),
        tool=tool,
        created_at=tx.now,
        **more,
    )
    turn.text, turn.seals = tx.app.secrets.seal(text)
    tx.effects.runnable.add(conversation.id)
    conversation.last_turn, conversation.joined = tx.add(turn).id, True
    return turn


def was_seen(tx: Tx, key: str) -> bool:
    return tx.run(_SEEN, key=key).first() is not None


def is_new(tx: Tx, key: str) -> bool:
    """Record the key, and return True only the first time that it is seen."""
    if was_seen(tx, key):
        return False
    tx.insert(Inbox, key=key, received_at=tx.now, body="")
    return True


def may_refuse_aloud(tx: Tx, sender: Sender, place: Place) -> bool:
    """Whether to answer and audit a refusal. An outsider gets only a few a minute, to prevent a flood."""
    if tx.app.access.admits(sender, place.channel):
        return True
    for count in range(_REFUSALS_A_MINUTE):
        key = f"refused:{sender.account}:{tx.now:%Y%m%d%H%M}:{count}"
        if is_new(tx, key):
            return True
    return False


def is_served(tx: Tx) -> ColumnElement[bool]:
    """Select the turns of the hosts that this process serves."""
    its_own = select(Conversation.id).where(Conversation.id == Turn.conversation_id)
    return its_own.where(col(Conversation.host).in_(tx.app.hosts)).correlate(Turn).exists()


def current(tx: Tx, conversation_id: int) -> Turn | None:
    """Return the turn that is under way or, if there is none, the first in the queue."""
    return tx.first(_CURRENT, conversation=conversation_id)


def current_id(tx: Tx, conversation_id: int) -> int | None:
    """Like `current`, but it works on a row that cannot be read."""
    return tx.run(_CURRENT.with_only_columns(col(Turn.id)), conversation=conversation_id).scalar()


def queued(tx: Tx, conversation: Conversation) -> list[Turn]:
    return tx.all(select(Turn).where(_HERE, _QUEUED).order_by(col(Turn.id)), conversation=conversation.id)


def working_in(tx: Tx, channel: str) -> list[int]:
    """Return the ids of the channel's conversations in which a turn is running."""
    running = select(Turn.conversation_id).filter_by(state=TurnState.RUNNING)
    return tx.all(running.join(Conversation).filter_by(channel=channel))


def drop(tx: Tx, turn: Turn) -> None:
    turn_state.move(tx, turn, TurnState.DROPPED)
