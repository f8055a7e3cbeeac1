"""Chooses which of a thread's messages go to the model with a request, so that it gets each one once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlmodel import col, select

from runtime.protocol import EDITED, Notice, Quote
from runtime.secrets import Secrets, without_links
from runtime.store.tables import PromptCopy, Turn, TurnKind, TurnState
from runtime.store.transactions import Tx
from runtime.util.text import counted, shortened, storable
from runtime.util.typed_answers import read_reply

_MOST_QUOTES, _MOST_CHARS = 50, 100_000  # These apply to each request.
_QUOTE_CHARS = 20_000
_START_CHARS = 80
_MOST_TURNS = 100  # An edit to a message that was quoted before these turns goes unnoticed.
_READING = (TurnKind.SAY, TurnKind.NEW)
THREAD_UNREAD = "unread"  # This is the id of the note that says that the thread could not be read.


@dataclass
class Seen:
    """What the model already has of a conversation. Messages are named by the platform's ids."""

    requests: set[str] = field(default_factory=set)  # These became turns, so only their edits are quoted.
    read_up_to: set[str] = field(default_factory=set)  # The thread before each of these is dealt with.
    quoted: dict[str, str] = field(default_factory=dict)  # This maps an id to the text that was given.
    answered: bool = False  # The bot's own messages are in the history too.
    prompted: bool = False  # A bare number here is most likely a vote.


def seen_before(tx: Tx, current: Turn) -> Seen:
    conversation, seen = tx.conversation_of(current), Seen()
    turns = (
        select(Turn)
        .with_only_columns(*map(col, (Turn.state, Turn.kind, Turn.message_ids, Turn.earlier, Turn.joins_at)))
        .filter_by(conversation_id=conversation.id)
        .where(col(Turn.id).between(conversation.history_after, current.id))
    )
    latest = list(tx.flush_and_run(turns.order_by(col(Turn.id).desc()).limit(_MOST_TURNS)))
    if len(latest) == _MOST_TURNS and not any(_has_read(row.state, row.kind) for row in latest):
        has_read = turns.filter_by(state=TurnState.DONE).where(col(Turn.kind).in_(_READING))
        latest += tx.run(has_read.order_by(col(Turn.id).desc()).limit(1))
    for state, kind, message_ids, earlier, joins_at in reversed(latest):
        seen.requests.update(message_ids)
        if state == TurnState.DROPPED:
            continue  # A withdrawn request stays out, and the model never got its quotes.
        seen.quoted |= {quote.id: quote.text for quote in earlier if quote.id}
        if _has_read(state, kind):
            seen.answered = True
            # If the turn ended before it read the thread, or could not read it, the next one does.
            if not (joins_at or any(quote.id == THREAD_UNREAD for quote in earlier)):
                seen.read_up_to.update(message_ids)
    prompts = select(PromptCopy.approval_id).filter_by(conversation_id=conversation.id)
    seen.prompted = tx.first(prompts.limit(1)) is not None
    return seen


def _has_read(state: str, kind: str) -> bool:
    return state == TurnState.DONE and kind in _READING


def unseen(thread: Sequence[Quote], seen: Seen, secrets: Secrets) -> tuple[list[Quote], list[Notice]]:
    """Return the messages that are new or edited, within the limits, and notices of what was left out."""
    start = max((at + 1 for at, quote in enumerate(thread) if quote.id in seen.read_up_to), default=0)
    first = min((at for at, quote in enumerate(thread) if quote.id in seen.requests), default=len(thread))
    by_id, new = {quote.id: quote for quote in thread}, []
    for at, quote in enumerate(thread):
        is_vote = seen.prompted and read_reply(quote.text)
        is_request, is_edited = quote.id in seen.requests, EDITED in quote.author
        if (is_request and not is_edited) or (quote.ours and seen.answered) or is_vote:
            continue
        if quote.id not in seen.quoted and not is_request:
            # People also react to messages that the model has had since long before.
            is_late_reaction = quote.reacts_to and (at > first or quote.reacts_to in seen.quoted)
            new += [quote] if at >= start or is_late_reaction else []
        elif seen.quoted.get(quote.id) != _stored_text(quote, secrets):
            author = quote.author if is_edited else f"{quote.author} {EDITED}"
            new.append(replace(quote, author=author, files=()))
    new = [_naming_its_message(quote, by_id, secrets) for quote in new]
    # The first message usually says what the thread is about, so it is kept along with the latest.
    latest: list[Quote] = []
    room = _MOST_CHARS - _QUOTE_CHARS
    for quote in reversed(new[1:][1 - _MOST_QUOTES :]):
        if (room := room - min(len(quote.text), _QUOTE_CHARS)) < 0:
            break
        latest.insert(0, quote)
    if not (skipped := len(new[1:]) - len(latest)):
        return new, []
    note = f"This thread is long, so I left out {counted(skipped, 'older message')}."
    return [new[0], Quote("sayso", f"[{note}]"), *latest], [Notice(note)]


def _naming_its_message(quote: Quote, by_id: Mapping[str, Quote], secrets: Secrets) -> Quote:
    """Say which message reactions are about. Its text is masked before it is cut."""
    if not (message := by_id.get(quote.reacts_to) if quote.reacts_to else None):
        return quote
    return replace(
        quote, author=f"{quote.author} that starts: {_stored_text(message, secrets)[:_START_CHARS]}"
    )


def for_storage(quotes: Sequence[Quote], secrets: Secrets) -> tuple[list[Quote], list[Notice]]:
    """Mask and shorten quotes, and return them with a notice for each one that was shortened."""
    stored = [Quote(secrets.mask(storable(q.author)), _stored_text(q, secrets), q.id) for q in quotes]
    return stored, [
        Notice(
            f"A message from {each.author} is long: I read its start and end, {_QUOTE_CHARS:,} characters."
        )
        for each in stored
        if len(each.text) > _QUOTE_CHARS
    ]


def _stored_text(quote: Quote, secrets: Secrets) -> str:
    return shortened(secrets.mask(without_links(storable(quote.text))), _QUOTE_CHARS)
