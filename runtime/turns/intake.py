"""Checks a request against the limits, and adds it to its conversation's queue."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from sqlmodel import col, func, select

from runtime.approvals import prompts, shared_calls, side_questions
from runtime.conversations import outbox, quotes, remarks, steering, turn_queue, turn_state
from runtime.protocol import Failure, Message, Notice, OverLimit, Place, Prompt, Quote, Remark, TooLong
from runtime.store.continuity import last_restore
from runtime.store.tables import Approval, Conversation, EndReason, Turn, TurnKind, TurnState
from runtime.store.transactions import Tx, param
from runtime.turns.spending import over_budget
from runtime.util.text import counted, how_to_raise

LATE = timedelta(minutes=10)
_GATHER = timedelta(seconds=1.5)
_FEW_WORDS = 5

_HERE, _QUEUED = col(Turn.conversation_id) == param("conversation"), col(Turn.state) == TurnState.QUEUED
_WAITING = select(func.count()).where(_HERE, _QUEUED)
_RECENT = select(func.count()).where(Turn.person == param("person"), Turn.created_at > param("since"))
_RECENT = _RECENT.where(Turn.created_at <= param("now"))  # The clock may have been set back.
_GATHERING = select(Turn).where(_QUEUED, col(Turn.gather_until) > param("now"))


def submit(tx: Tx, message: Message, kind: TurnKind, text: str = "", tool: str = "") -> bool:
    """Queue a request, and return whether it was accepted. If it was not, the conversation is told why."""
    conversation = tx.conversation(message.place)
    # Elsewhere the turn itself reports a spent budget, which this sender would hear of too late.
    if (
        kind == TurnKind.SAY
        and message.raises_over_limit
        and (spent := over_budget(tx, conversation.channel))
    ):
        raise OverLimit(f"{spent.what} {spent.fix}")
    if failure := _over_limit(tx, message, text, conversation):
        outbox.post(tx, conversation, failure)
        return False
    more = _from_message(message)
    if tx.now - message.ref.at > LATE:
        more["unattended"] = "the request reached me long after it was sent."
    # A platform may deliver a message again, and a restored inbox does not recognise it.
    if (restored := last_restore(tx.db.connection())) and message.ref.at < restored.replace(microsecond=0):
        more["unattended"] = turn_queue.MAY_HAVE_RUN
    if kind == TurnKind.SAY:
        more["joins_at"] = message.ref if message.has_earlier else None
        more["remark"] = remarks.may_be_remark(message)
    if steered := steering.target(tx, conversation, message) if kind == TurnKind.SAY else None:
        more |= {"steers_turn": steered.id, "ref": message.ref}
    had_work = conversation.id in tx.effects.runnable
    _add_message_part(
        tx, turn_queue.enqueue(tx, conversation, message.sender, kind, text, tool, **more), message
    )
    if not steered and more.get("remark") and remarks.is_pleasantry(text):
        return True  # Nobody is waiting for an answer to it, so it is not acknowledged.
    _acknowledge(tx, message)
    waiting = prompts.open_in(tx, conversation.channel, conversation.thread)
    own = [a.prompt for a in waiting if prompts.origin(tx, a)[1].conversation_id == conversation.id]
    if own and not (steered or had_work):  # The prompt's end wakes the conversation.
        tx.effects.runnable.discard(conversation.id)
    if own and not turn_queue.is_new(tx, f"told to wait:{own[0].call_id}:{own[0].code}:{bool(steered)}"):
        return True  # The queue behind a prompt gets one notice.
    if steered:
        outbox.post(tx, steered, _steering_notice(own))
    elif own:
        outbox.post(tx, conversation, Remark("request_waits", message.sender.name, tuple(own)))
    elif tx.app.settings.hooks and (shared := shared_calls.awaited_in(tx, conversation)):
        text = (
            f"Your request waits until {shared[0].code} is decided. To stop waiting for it here, send !stop."
        )
        if turn_queue.is_new(tx, f"told to wait:{shared[0].id}:{conversation.id}"):
            outbox.post(tx, conversation, Notice(f"{text} {side_questions.hint(shared[0].code)}"))
    elif kind == TurnKind.SAY and (hint := _about_copy(tx, message, text)):
        outbox.post(tx, conversation, Notice(f"I take that as a new request, apart from the prompt. {hint}"))
    return True


def _from_message(message: Message) -> dict[str, Any]:
    return {"direct": message.direct, "echo": message.echo, "message_ids": [message.ref.id]}


def _about_copy(tx: Tx, message: Message, text: str) -> str:
    """Under a prompt's copy, a question or a few words such as "yes" may well be meant for that prompt."""
    is_question = remarks.is_question(text)
    may_be_answer = (message.direct or message.quotes) and len(text.split()) <= _FEW_WORDS
    if not (copies := side_questions.open_at(tx, message) if is_question or may_be_answer else []):
        return ""
    if is_question:
        return side_questions.hint(copies[0].code)
    if len(copies) > 1:
        return "Several are still open. To answer one, reply with 1 or 2 and then its code."
    return side_questions.still_open(copies[0])


def submit_beside(tx: Tx, message: Message, kind: TurnKind, text: str, tool: str) -> bool:
    """Like `submit`, for a call that must not wait for the conversation's turn. It is shown there anyway."""
    asked_in = tx.conversation(message.place)
    own = tx.conversation(Place(asked_in.channel, f"{tool}:{asked_in.id}"))
    if failure := _too_many(tx, own, tx.app.access.person(message.sender)):
        outbox.post(tx, asked_in, failure)
        return False
    more = _from_message(message) | {"shown_in": asked_in.id}
    _add_message_part(tx, turn_queue.enqueue(tx, own, message.sender, kind, text, tool, **more), message)
    _acknowledge(tx, message)
    return True


def submit_side_question(
    tx: Tx, message: Message, approval: Approval, question: str, asked_in: Conversation
) -> None:
    """Queue a question about a prompt. The limits apply as they do to a request."""
    own, prompt = side_questions.conversation_for(tx, approval, asked_in), approval.prompt
    if failure := _over_limit(tx, message, question, own):
        return outbox.post(tx, asked_in, failure)
    shown = Quote(f"Prompt {prompt.code}", f"{prompt.tool}: {prompt.call}\n{prompt.why}")
    more: dict[str, Any] = {"asks_about": approval.id, "shown_in": asked_in.id, "direct": False}
    more["earlier"] = quotes.for_storage([shown], tx.app.secrets)[0]
    turn_queue.enqueue(tx, own, message.sender, TurnKind.SAY, question, **more)
    return _acknowledge(tx, message)


def _acknowledge(tx: Tx, message: Message) -> None:
    if message.ref.id:
        tx.effects.taken.append((message.place, message.ref))


def _steering_notice(open_prompts: list[Prompt]) -> Notice:
    if not open_prompts:
        return Notice("Got it. I will read that before my next step. To end what is running, say stop.")
    prompt = open_prompts[0]
    text = f"Got it. {prompt.code} is still open, and I will read that once it is answered."
    if prompt.options is None:
        text += " Approving it still runs the call as shown, so deny it if you want something else."
    return Notice(f"{text} {side_questions.hint(prompt.code)}")


def extend(tx: Tx, message: Message) -> bool:
    """Join a message to its sender's request that is waiting for more parts, if there is one."""
    # The person is tested here, because SQLite would prefer that index, and read all of their turns.
    person = tx.app.access.person(message.sender)
    for turn in (each for each in tx.all(_GATHERING, now=tx.now) if each.person == person):
        conversation = tx.conversation_of(turn)
        if conversation.place == message.place or (
            message.opens_thread and conversation.channel == message.place.channel
        ):
            break
    else:
        return False
    text = f"{tx.app.secrets.unseal(turn.text, turn.seals)}\n{message.text}"
    failure = _too_long(tx, text)
    if turn.kind != TurnKind.SAY:
        what = "Your chat app split that command, and I cannot tell how its parts join. Nothing ran."
        failure = Failure("host", what, "Send a shorter command.")
    if failure and not turn.end_reason:
        outbox.post(tx, turn, failure)
        # The turn goes on collecting parts, so that the remaining ones start no turn of their own.
        turn_state.set_end_reason(turn, EndReason.REFUSED)
    turn.text, turn.seals = tx.app.secrets.seal("" if turn.end_reason else text.strip("\n"))
    turn.message_ids = [*turn.message_ids, message.ref.id]
    _add_message_part(tx, turn, message)
    return True


def _add_message_part(tx: Tx, turn: Turn, message: Message) -> None:
    if turn.kind == TurnKind.SAY:
        shown = [replace(quote, author=quote.author or message.sender.name) for quote in message.embedded]
        files = [*turn.files, *message.files, *(file for quote in shown for file in quote.files)]
        stored, notices = quotes.for_storage([*shown, *filter(None, [message.quoted])], tx.app.secrets)
        turn.files, turn.earlier = list(dict.fromkeys(files)), [*turn.earlier, *stored]
        for notice in notices:
            outbox.post(tx, turn, notice)
    turn.gather_until = tx.now + _GATHER if message.continues else None


def _over_limit(tx: Tx, message: Message, text: str, queue: Conversation) -> Failure | None:
    too_long = _too_long(tx, text)
    failure = too_long or _too_many(tx, queue, tx.app.access.person(message.sender))
    if failure and message.raises_over_limit:
        raise (TooLong if too_long else OverLimit)(f"{failure.what} {failure.fix}")
    return failure


def _too_long(tx: Tx, text: str) -> Failure | None:
    limits = tx.app.settings.limits
    if len(text) > limits.message_chars:
        key, limit = "message_chars", counted(limits.message_chars, "character")
    elif len(text.encode()) > limits.body_mb * 2**20:
        key, limit = "body_mb", f"{limits.body_mb:g} MB"
    else:
        return None
    what = f"That message is too long. The limit is {limit}."
    return Failure("runtime", what, f"Send a shorter one. {how_to_raise(key)}")


def _too_many(tx: Tx, conversation: Conversation, person: str) -> Failure | None:
    limits = tx.app.settings.limits
    if tx.flush_and_run(_WAITING, conversation=conversation.id).scalar_one() >= limits.queued:
        what = f"Too many requests are waiting here. The limit is {limits.queued:,}."
        return Failure("runtime", what, f"Send it again later, or use !stop. {how_to_raise('queued')}")
    recent = tx.flush_and_run(
        _RECENT, person=person, since=tx.now - timedelta(minutes=1), now=tx.now
    ).scalar_one()
    if recent >= limits.requests_per_minute:
        what = f"That is too many requests. Each person may send {limits.requests_per_minute:,} a minute."
        return Failure("runtime", what, f"Send it again in a minute. {how_to_raise('requests_per_minute')}")
    return None
