"""Remembers each group's latest messages, because Telegram gives a bot no way to read a chat's history.

They are kept only in memory, so a conversation that never involves the bot is never stored.
"""

from runtime.protocol import Place, Quote, Ref

_MESSAGES, _PLACES = 100, 200


class RecentMessages:
    def __init__(self) -> None:
        self._places: dict[
            Place, dict[int, tuple[Quote, bool]]
        ] = {}  # The place that was active last comes last.

    def add(self, place: Place, quote: Quote, *, for_bot: bool) -> None:
        """Remember a message. A repeat or an edit replaces the earlier copy."""
        quotes = self._places[place] = self._places.pop(place, {})
        quotes[int(quote.id)] = quote, for_bot
        if len(quotes) > _MESSAGES:
            del quotes[min(quotes)]
        if len(self._places) > _PLACES:
            del self._places[next(iter(self._places))]

    def has_overheard(self, place: Place) -> bool:
        """Whether any message here was not addressed to the bot, and so is missing from its history."""
        return not all(for_bot for _, for_bot in self._places.get(place, {}).values())

    def before(self, place: Place, message: Ref) -> list[Quote]:
        quotes = self._places.get(place, {})
        return [quotes[order][0] for order in sorted(quotes) if order < message.order]
