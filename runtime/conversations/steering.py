"""Lets a requester's words reach their turn while it is under way.

Such a message is stored as a queued turn that names the turn which it steers. Just before the model's next
step it is merged into that turn. If there is no next step, it stays in the queue and is an ordinary request.
"""

from sqlmodel import col, select

from runtime.conversations import turn_queue, turn_state
from runtime.protocol import Message, Place
from runtime.store.tables import Approval, Conversation, Turn, TurnKind, TurnState, Vote
from runtime.store.transactions import Tx, param
from runtime.util.typed_answers import read_reply

_UNSEEN = (
    select(Turn)
    .filter_by(state=TurnState.QUEUED, conversation_id=param("conversation"), steers_turn=param("turn"))
    .order_by(col(Turn.id))
)


def is_plain(message: Message) -> bool:
    """Whether the message is only its sender's own words, from a host on which they may steer."""
    extras = message.forwarded or message.embedded or message.files or message.attachment
    # A bare number is most likely a vote that came too late, and it must not halt what was just approved.
    is_number = (reply := read_reply(message.text)) and not reply.code
    return message.may_steer and not (extras or is_number)


def target(tx: Tx, conversation: Conversation, message: Message) -> Turn | None:
    """Return the turn that this request would steer. With None, it waits in the queue."""
    person, turn = tx.app.access.person(message.sender), turn_queue.current(tx, conversation.id)
    if not (turn and is_plain(message) and turn.kind == TurnKind.SAY and turn.person == person):
        return None
    # Words that follow the person's own !new are meant for the fresh history.
    own = [each.kind for each in turn_queue.queued(tx, conversation) if each.person == person]
    return None if turn.stopped_by or turn.end_reason or TurnKind.NEW in own else turn


def unseen(tx: Tx, turn: Turn) -> list[Turn]:
    """Return the messages that steer this turn and that the model has not been given."""
    found = tx.all(_UNSEEN, conversation=turn.conversation_id, turn=turn.id)
    # A later part of a split message may have brought a file, or made the message too long.
    return [message for message in found if not (message.files or message.end_reason)]


def merge(tx: Tx, turn: Turn, messages: list[Turn]) -> None:
    """Fix the messages' place in the history, which is just before the turn's next step."""
    for message in messages:
        message.steers_step = turn.steps + 1
        turn.unattended = turn.unattended or message.unattended
        turn.remark = turn.remark and message.remark
        turn_state.move(tx, message, TurnState.MERGED)
    tx.db.flush()


def take_over(tx: Tx, turn: Turn) -> None:
    """A message that came too late to steer begins a turn. Those that came after it now steer that one."""
    for message in tx.all(_UNSEEN, conversation=turn.conversation_id, turn=turn.steers_turn):
        message.steers_turn = turn.id


def holds_back(tx: Tx, turn: Turn, approval: Approval | None) -> bool:
    """Whether there are words that the model has not seen, and that came after every approving vote."""
    place, votes = tx.conversation_of(turn).place, approval.votes if approval else []
    return any(not any(_came_after(vote, message, place) for vote in votes) for message in unseen(tx, turn))


def why_held(turn: Turn) -> str:
    return f"{turn.sender.name} sent a new message"


def _came_after(vote: Vote, message: Turn, place: Place) -> bool:
    # A platform can deliver two messages out of order, so its own order counts too where it is known.
    if (
        vote.place == place
        and vote.ref
        and vote.ref.id
        and message.ref
        and vote.ref.order < message.ref.order
    ):
        return False
    return vote.received_at > message.created_at
