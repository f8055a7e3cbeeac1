"""Answers someone who is not admitted. A colleague learns whom to ask, and a stranger only their own id."""

from runtime.access import host_of
from runtime.conversations import outbox, turn_queue
from runtime.protocol import Message, Notice, Place
from runtime.store.transactions import Tx
from runtime.util.text import describe_account, list_in_words

_MOST_ADMINS = 5


def turn_away(tx: Tx, message: Message) -> None:
    access, sender, place = tx.app.access, message.sender, message.place
    is_known = sender.insider or access.is_linked(sender) or access.knows(sender)
    is_colleague = is_known and not access.is_deactivated(sender)
    names = access.people(["admins"])[:_MOST_ADMINS] if is_colleague else []
    # Slack shows one of its own accounts as that person's name.
    as_is = [name for name in names if ":" not in name or host_of(name) == place.host == "slack"]
    admins = list_in_words([name if name in as_is else describe_account(name) for name in names], "or")
    advice = f"{f'Ask {admins} to' if admins else 'An admin can'} add your id: {sender.account}"
    if message.direct:
        outbox.post(tx, tx.conversation(place), Notice(f"You do not have access to me. {advice}"))
    elif is_colleague and message.to == "bot" and _is_first_this_hour(tx, message):
        # A thread that an answer would have opened does not exist, so nobody would see a note in it.
        where = Place(place.channel) if message.opens_thread else place
        # The note is not stored, because losing it in a crash does no harm.
        note = f"You do not have access to me in the channel where you just wrote. {advice}"
        tx.effects.private_notes.append((where, sender.account, note))


def _is_first_this_hour(tx: Tx, message: Message) -> bool:
    return turn_queue.is_new(
        tx, f"turned away:{message.sender.account}:{message.place.channel}:{tx.now:%Y%m%d%H}"
    )
