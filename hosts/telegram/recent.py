"""Remembers each chat's latest messages, because Telegram gives a bot no way to read a chat's history.

They are kept only in memory, so a conversation that never involves the bot is never stored.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

from hosts.telegram.parse import Reaction
from runtime.protocol import Place, Quote, Ref

log = logging.getLogger(__name__)

_MESSAGES, _PLACES = 100, 200


@dataclass
class _Remembered:
    quote: Quote
    requester: str = ""
    reactions: dict[str, str] = field(default_factory=dict)  # These are by account.

    def quotes(self) -> Iterator[Quote]:
        # The bot's own messages are kept only to say what a reaction is about.
        if self.reactions or not self.quote.ours:
            yield self.quote
        if self.reactions:
            yield self.quote.reactions(f"[reactions: {', '.join(self.reactions.values())}]")


class RecentMessages:
    def __init__(self) -> None:
        # The place that was active last comes last.
        self._places: dict[Place, dict[int, _Remembered]] = {}

    def add(self, place: Place, quote: Quote, requester: str = "") -> None:
        """Remember a message. An edit replaces the earlier copy, and keeps its reactions.

        `requester` is the sender's account if the message was addressed to the bot, and otherwise "".
        """
        messages = self._places[place] = self._places.pop(place, {})
        known = messages.setdefault(int(quote.id), _Remembered(quote, requester))
        # Telegram also reports an edit when nothing that we read has changed, as after a reaction.
        if (known.quote.text, known.quote.files) != (quote.text, quote.files):
            known.quote, known.requester = quote, requester
        # The bot's own messages count apart, so that a long turn does not push out what people said.
        alike = [order for order, each in messages.items() if each.quote.ours == quote.ours]
        if len(alike) > _MESSAGES:
            del messages[min(alike)]
        if len(self._places) > _PLACES:
            del self._places[next(iter(self._places))]

    def add_own(self, place: Place, message: str, text: str) -> None:
        """Only the first line is kept, which is enough to tell what a reaction is about."""
        quote = Quote("this bot", text.partition("\n")[0], message, ours=True)
        self.add(Place(place.channel) if place.is_replies else place, quote)

    def react(self, reaction: Reaction) -> None:
        """Telegram does not name the topic, so each of the chat's places is searched."""
        in_chat = (each for place, each in self._places.items() if place.channel == reaction.channel)
        known = next((each[reaction.message] for each in in_chat if reaction.message in each), None)
        if known and reaction.shown:
            known.reactions[reaction.account] = reaction.shown
        elif known:
            known.reactions.pop(reaction.account, None)
        if reaction.shown and (not known or known.quote.ours):
            log.info(
                "%s reacted to message %s in %s. A reaction approves nothing%s",
                reaction.account,
                reaction.message,
                reaction.channel,
                "" if known else ", and the model does not get this one, as its message is not remembered",
            )

    def has_overheard(self, place: Place, account: str) -> bool:
        """Whether something here may be missing from the history, as is a request from an outsider."""
        return any(
            each.reactions or not (each.quote.ours or each.requester == account)
            for each in self._places.get(place, {}).values()
        )

    def before(self, place: Place, message: Ref) -> list[Quote]:
        messages = self._places.get(place, {})
        return [quote for at in sorted(messages) if at < message.order for quote in messages[at].quotes()]
