"""Commands that show what the team knows. They answer at once, even while a prompt is open."""

from runtime.history.matching import Searcher
from runtime.history.search import search
from runtime.protocol import Notice
from runtime.service.conversation import ConversationService
from runtime.store.store import Store


def history(service: ConversationService, words: str) -> None:
    searcher = Searcher(service.place.channel, service.person, service.sender.account)

    def look_up(store: Store) -> Notice:
        found = search(store.location, store.app, searcher, words)
        return Notice(found.heading, "\n\n".join(found.turns))

    service.reply_after_commit(look_up)
