"""Says who may put a question about an open prompt, and what the side turn that answers it may know.

A side turn has a conversation of its own, in the channel of the call. So it has that channel's tools, policy
and budget, it does not wait for the prompt's turn, and it never enters that turn's history. Its events are
shown where the question was asked.
"""

from sqlmodel import col, select

from runtime.approvals import prompts, shared_calls
from runtime.conversations import outbox, threads, turn_queue
from runtime.protocol import Choice, Message, Notice, Place, Sender
from runtime.store.tables import Approval, Conversation, Turn
from runtime.store.transactions import Tx

THREAD = "ask:"  # The name of a side turn's conversation begins with this.


def open_at(tx: Tx, message: Message) -> list[Approval]:
    """Return the open prompt that the message replies to or, failing that, those in its conversation."""
    place = message.place
    replied_to = prompts.by_slot(tx, outbox.slot_of(tx, place.channel, message.quotes or place.thread))
    if replied_to and replied_to.due_at:
        return [replied_to]
    if message.opens_thread or not place.thread:
        return prompts.open_in_view(tx, Place(place.channel))
    return prompts.open_in(tx, place.channel, place.thread) or shared_calls.awaited_in(tx, tx.find(place))


def may_ask(tx: Tx, approval: Approval, sender: Sender, spoke_in: str) -> bool:
    """The prompt's approvers and requester may ask anywhere, and the channel's members where it is shown.

    A member in the config need not be in a private channel, and is never in someone else's direct chat.
    """
    if prompts.approvers_of(tx, approval).objection(sender, spoke_in, Choice.DENY) != "not_approver":
        return True
    turn, access = prompts.origin(tx, approval)[1], tx.app.access
    channel = tx.conversation_of(turn).channel
    knows_of_it = turn.person == access.person(sender) or spoke_in in {
        channel,
        *prompts.shown_in(tx, approval),
    }
    return knows_of_it and access.admits(sender, channel, present=spoke_in == channel)


def is_entitled(tx: Tx, turn: Turn) -> bool:
    """Whether the requester of any turn still has the right to it."""
    if not turn.asks_about:
        return tx.app.access.admits(turn.sender, tx.conversation_of(turn).channel)
    approval = tx.db.get(Approval, turn.asks_about)
    return approval is not None and may_ask(tx, approval, turn.sender, _asked_in(tx, turn))


def main_turn(tx: Tx, side: Turn) -> Turn | None:
    """Return the turn that the question is about, unless its direct chat must stay out of the answer."""
    if not (approval := tx.db.get(Approval, side.asks_about)):
        return None
    main = prompts.origin(tx, approval)[1]
    return None if main.direct and _asked_in(tx, side) != tx.conversation_of(main).channel else main


def _asked_in(tx: Tx, side: Turn) -> str:
    return tx.db.get_one(Conversation, side.shown_in).channel


def conversation_for(tx: Tx, approval: Approval, asked_in: Conversation) -> Conversation:
    """Questions about one prompt from one place share a conversation, so that one can follow up another."""
    main = tx.conversation_of(prompts.origin(tx, approval)[1])
    place = Place(main.channel, f"{THREAD}{approval.id}:{asked_in.id}")
    return tx.find(place) or tx.add(Conversation(host=main.host, channel=place.channel, thread=place.thread))


def unfinished_at(tx: Tx, message: Message) -> list[Turn]:
    """Return the side turns whose answers are due where this message was sent."""
    place = Place(message.place.channel) if message.opens_thread else message.place
    query = select(Turn).where(turn_queue.LIVE).join(Conversation, col(Conversation.id) == Turn.shown_in)
    return tx.all(query.where(threads.shown_together(place)))


def hint(code: str) -> str:
    return f"For an answer about {code} while it stays open, send: !ask YOUR QUESTION"


def ended(tx: Tx, side: Turn) -> None:
    """Point back to the prompt, which the answer may have pushed off a phone's screen."""
    if (approval := tx.db.get(Approval, side.asks_about)) and approval.due_at:
        outbox.post(tx, side, Notice(still_open(approval)))


def still_open(approval: Approval) -> str:
    code = approval.code
    how = f" Reply 1 {code} to approve it, or 2 {code} to deny it." * (approval.prompt.options is None)
    return f"{code} is still open, and unchanged.{how}"
