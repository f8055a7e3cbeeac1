"""Remembers each group's latest messages, because Telegram gives a bot no way to read a chat's history.

They are kept only in memory, so a conversation that never involves the bot is never stored.
"""

from runtime.protocol import Place, Quote, Ref

_MESSAGES, _PLACES = 100, 200


class RecentMessages:
    def __init__(self) -> None:
        # The place that was active last comes last.
        self._places: dict[Place, dict[int, tuple[Quote, str]]] = {}

    def add(self, place: Place, quote: Quote, requester: str) -> None:
        """Remember a message. A repeat or an edit replaces the earlier copy.

        `requester` is the sender's account if the message was addressed to the bot, and otherwise "".
        """
        quotes = self._places[place] = self._places.pop(place, {})
        quotes[int(quote.id)] = quote, requester
        if len(quotes) > _MESSAGES:
            del quotes[min(quotes)]
        if len(self._places) > _PLACES:
            del self._places[next(iter(self._places))]

    def has_overheard(self, place: Place, account: str) -> bool:
        """Whether a message here may be missing from the history, as is a request from an outsider."""
        return any(requester != account for _, requester in self._places.get(place, {}).values())

    def before(self, place: Place, message: Ref) -> list[Quote]:
        quotes = self._places.get(place, {})
        return [quotes[order][0] for order in sorted(quotes) if order < message.order]
