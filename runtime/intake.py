"""Putting requests in a conversation's queue."""

from datetime import timedelta
from typing import Any

from sqlmodel import col, func, select

from runtime import approvals, enclosures, outbox
from runtime.protocol import Failure, Message, Place, Remark, Sender
from runtime.store.tables import Conversation, Inbox, Turn, TurnKind, TurnState
from runtime.store.transactions import Tx, param

_REFUSALS_A_MINUTE = 5
LATE = timedelta(minutes=10)
_GATHER = timedelta(seconds=1.5)

_HERE, _QUEUED = col(Turn.conversation_id) == param("conversation"), col(Turn.state) == TurnState.QUEUED
_SEEN = select(Inbox.key).filter_by(key=param("key"))
_ASKED = select(Turn.id).where(_HERE).filter_by(kind=TurnKind.SAY).limit(1)
_WAITING = select(func.count()).where(_HERE, _QUEUED)
_RECENT = select(func.count()).where(Turn.person == param("person"), Turn.created_at > param("since"))
_GATHERING = select(Turn).where(
    _QUEUED, Turn.person == param("person"), col(Turn.gather_until) > param("now")
)


def submit(tx: Tx, message: Message, kind: TurnKind, text: str = "", tool: str = "") -> bool:
    """Returns whether it was taken. If not, the conversation is told why."""
    conversation = tx.conversation(message.place)
    if failure := _too_long(tx, text) or _too_many(tx, conversation, tx.site.access.person(message.sender)):
        outbox.post(tx, conversation, failure)
        return False
    joins = conversation.thread and not (
        message.opens_thread
        or conversation.history_after
        or tx.flush_and_run(_ASKED, conversation=conversation.id).first()
    )
    more: dict[str, Any] = {"direct": message.direct, "echo": message.echo}
    if tx.now - message.ref.at > LATE:
        more["unattended"] = "the request reached me long after it was sent."
    if kind == TurnKind.SAY:
        more["joins_at"] = message.ref if joins else None
        more["earlier"] = enclosures.quotable(tx, [message.quoted] if message.quoted else [])
    _take_part(tx, enqueue(tx, conversation, message.sender, kind, text, tool, **more), message)
    if message.ref.id:
        tx.effects.taken.append((message.place, message.ref))
    waiting = approvals.open_in(tx, conversation.channel, conversation.thread)
    if own := [a.prompt for a in waiting if approvals.origin(tx, a)[1].conversation_id == conversation.id]:
        outbox.post(tx, conversation, Remark("request_waits", message.sender.name, tuple(own)))
    return True


def enqueue(
    tx: Tx, conversation: Conversation, sender: Sender, kind: TurnKind, text: str, tool: str = "", **more: Any
) -> Turn:
    """For any kind but SAY, `text` is the call's arguments as JSON."""
    conversation.joined = True
    turn = Turn(
        conversation_id=conversation.id,
        kind=kind,
        sender=sender,
        person=tx.site.access.person(sender),
        tool=tool,
        created_at=tx.now,
        **more,
    )
    turn.text, turn.seals = tx.site.secrets.seal(text)
    tx.effects.runnable.add(conversation.id)
    return tx.add(turn)


def extend(tx: Tx, message: Message) -> bool:
    """Join a message to its sender's request that is waiting for more parts, if there is one."""
    for turn in tx.all(_GATHERING, person=tx.site.access.person(message.sender), now=tx.now):
        home = tx.home(turn)
        if home.place == message.place or (message.opens_thread and home.channel == message.place.channel):
            break
    else:
        return False
    text = f"{tx.site.secrets.unseal(turn.text, turn.seals)}\n{message.text}"
    failure = _too_long(tx, text)
    if turn.kind != TurnKind.SAY:
        what = "Your chat app split that command, and I cannot tell how its parts join. Nothing ran."
        failure = Failure("host", what, "Send a shorter command.")
    if failure and not turn.ending:
        outbox.post(tx, turn, failure)
        turn.ending = failure.what  # it goes on taking parts, so that the rest start no turn of their own
    turn.text, turn.seals = tx.site.secrets.seal("" if turn.ending else text.strip("\n"))
    _take_part(tx, turn, message)
    return True


def is_new(tx: Tx, key: str, body: str = "") -> bool:
    """True once for each key."""
    if tx.run(_SEEN, key=key).first():
        return False
    tx.insert(Inbox, key=key, received_at=tx.now, body=body)
    return True


def may_refuse_aloud(tx: Tx, sender: Sender, place: Place) -> bool:
    """An outsider gets a few answers and audit entries a minute, so that one cannot flood either."""
    if tx.site.access.admits(sender, place.channel):
        return True
    for count in range(_REFUSALS_A_MINUTE):
        key = f"refused:{sender.account}:{tx.now:%Y%m%d%H%M}:{count}"
        if is_new(tx, key):
            return True
    return False


def queued(tx: Tx, conversation: Conversation) -> list[Turn]:
    return tx.all(select(Turn).where(_HERE, _QUEUED).order_by(col(Turn.id)), conversation=conversation.id)


def drop(tx: Tx, turn: Turn) -> None:
    turn.state, turn.ended_at = TurnState.DROPPED, tx.now


def _take_part(tx: Tx, turn: Turn, message: Message) -> None:
    turn.files = [*turn.files, *message.files]
    turn.gather_until = tx.now + _GATHER if message.continues else None


def _too_long(tx: Tx, text: str) -> Failure | None:
    limits = tx.site.settings.limits
    if len(text) > limits.message_chars:
        limit = f"limits.message_chars is {limits.message_chars:,}"
    elif len(text.encode()) > limits.body_mb * 2**20:
        limit = f"limits.body_mb is {limits.body_mb:g}"
    else:
        return None
    return Failure("runtime", f"That message is too long ({limit}).", "Send a shorter one.")


def _too_many(tx: Tx, conversation: Conversation, person: str) -> Failure | None:
    limits = tx.site.settings.limits
    if tx.flush_and_run(_WAITING, conversation=conversation.id).scalar_one() >= limits.queued:
        what = f"Too many requests are waiting here (limits.queued is {limits.queued})."
        return Failure("runtime", what, "Send it again later, or use !stop.")
    recent = tx.flush_and_run(_RECENT, person=person, since=tx.now - timedelta(minutes=1)).scalar_one()
    if recent >= limits.requests_per_minute:
        what = f"That is too many requests (limits.requests_per_minute is {limits.requests_per_minute})."
        return Failure("runtime", what, "Send it again in a minute.")
    return None
