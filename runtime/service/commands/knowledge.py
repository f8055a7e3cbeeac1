"""Commands that show what the team knows. They answer at once, even while a prompt is open."""

from runtime.history.matching import Searcher
from runtime.history.search import MOST_QUERY_CHARS, search
from runtime.protocol import Notice
from runtime.service.conversation import ConversationService
from runtime.skills.catalog import line
from runtime.store.store import Store
from runtime.util.text import counted

_MOST_MATCHES, _MOST_DESCRIBED, _MOST_NAMED, _MOST_WARNINGS = 10, 25, 300, 5
_DESCRIPTION_CHARS = 100


def history(service: ConversationService, words: str) -> None:
    searcher = Searcher(service.place.channel, service.person, service.sender.account)

    def look_up(store: Store) -> Notice:
        found = search(store.location, store.app, searcher, words)
        return Notice(found.heading, "\n\n".join(found.turns))

    service.reply_after_commit(look_up)


def skills(service: ConversationService, words: str) -> None:
    channel = service.place.channel

    def look_up(store: Store) -> Notice:
        app = store.app
        if not app.settings.skills_for(channel):
            return Notice("This channel has no skills. An admin can add runbooks with [skills] paths.")
        app.skills.scan()
        catalog = app.skills.of(channel)
        heading = f"This channel has {counted(len(catalog.skills), 'skill')}."
        found = catalog.matching(words[:MOST_QUERY_CHARS]) if words else catalog.skills
        if words:
            heading += " These match best:" if found else " None has any of those words."
            lines = [line(skill, _DESCRIPTION_CHARS) for skill in found[:_MOST_MATCHES]]
        elif len(found) <= _MOST_DESCRIBED:
            lines = [line(skill, _DESCRIPTION_CHARS) for skill in found]
        else:
            heading += " To see what some are about, send !skills WORDS."
            more = [f"and {len(found) - _MOST_NAMED:,} more"] * (len(found) > _MOST_NAMED)
            lines = [", ".join([skill.name for skill in found[:_MOST_NAMED]] + more)]
        if not words and (warnings := app.skills.warnings(channel)):
            lines += ["", f"{counted(len(warnings), 'warning')}, which `sayso doctor` lists too:"]
            lines += warnings[:_MOST_WARNINGS]
        return Notice(heading, app.secrets.mask("\n".join(lines).strip()))

    service.reply_after_commit(look_up)
