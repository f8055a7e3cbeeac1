"""Asks the database's full-text index which turns have a query's words, newest first."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, text
from sqlmodel import col, select

from runtime.store.history_index import channel_word
from runtime.store.tables import HistoryEntry, Rename
from runtime.util.search_words import Term

# The index narrows a search to the channel, but these conditions decide what may be seen.
_VISIBLE = (
    "cross join turn cross join conversation where turn.id = {turn} and conversation.id = "
    "turn.conversation_id and conversation.channel = :channel "
    "and (not turn.direct or turn.person in (:person, :account)) and turn.id <= :last_turn"
)
_SQLITE = text(
    f"select turn.id from history_search {_VISIBLE.format(turn='history_search.rowid')} "
    "and history_search match :query order by history_search.rowid desc limit :most"
)
# A GIN index has no order, so it would fetch every turn that has a common word. The latest turns are
# therefore read one by one first, and the index is asked only if they are not enough. Each `offset 0` keeps
# the planner from merging the steps, and `+ 0` keeps it from reading the older turns one by one too.
_RECENT_TURNS = 1000
_CUT = f"(select max(turn_id) - {_RECENT_TURNS} from history_entry)"
_HAS_WORDS = "words @@ cast(:query as tsquery)"
_RECENT = f"select turn_id, words from history_entry where turn_id > {_CUT} order by turn_id desc offset 0"
_POSTGRES = [
    text(
        f"select turn.id from ({matches} order by turn_id desc offset 0) as found "
        f"{_VISIBLE.format(turn='found.turn_id')} order by found.turn_id desc limit :most"
    )
    for matches in (
        f"select turn_id from ({_RECENT}) as recent where {_HAS_WORDS}",
        f"select turn_id from (select turn_id from history_entry where {_HAS_WORDS} "
        f"and turn_id + 0 <= {_CUT} offset 0) as older",
    )
]
_CANDIDATES_A_TERM = 20
_NO_LIMIT = 2**62


@dataclass(frozen=True)
class Searcher:
    """Who searches, and where. Of direct chats, they see only their own turns."""

    channel: str
    person: str
    account: str
    last_turn: int | None = None  # If this is set, later turns are left out.


class Matcher:
    def __init__(self, connection: Connection, searcher: Searcher) -> None:
        self._connection, self._searcher = connection, searcher
        # Entries keep the word of the id that their channel had then, so a move rewrites nothing.
        ids = [searcher.channel]
        for later in ids:
            earlier = connection.execute(select(Rename.old).filter_by(new=later)).scalars()
            ids += [old for old in earlier if old not in ids]
        self._channel = Term("", tuple((channel_word(each),) for each in ids))

    def with_all(self, terms: Sequence[Term], most: int) -> list[int]:
        given = vars(self._searcher) | {"most": most, "last_turn": self._searcher.last_turn or _NO_LIMIT}
        if self._connection.dialect.name == "sqlite":
            given["query"] = _expression([self._channel, *terms], '"', " AND ", " OR ")
            return list(self._connection.execute(_SQLITE, given).scalars())
        given["query"] = _expression([self._channel, *terms], "'", " & ", " | ")
        found: list[int] = []
        for statement in _POSTGRES:
            if len(found) < most:
                found += self._connection.execute(statement, given).scalars()
        return list(dict.fromkeys(found))[:most]  # A turn that ends meanwhile moves the cut.

    def with_some(self, terms: Sequence[Term], most: int) -> list[int]:
        """Return the turns that have the most of the terms, where a rare term counts for more."""
        recent = {term: self.with_all([term], _CANDIDATES_A_TERM) for term in terms}
        candidates = {turn for turns in recent.values() for turn in turns}
        query = select(HistoryEntry.turn_id, HistoryEntry.words)
        scores = {}
        for turn, stored in self._connection.execute(query.where(col(HistoryEntry.turn_id).in_(candidates))):
            words = set(stored.split())
            scores[turn] = sum(
                1 / len(turns) for term, turns in recent.items() if turns and term.is_in(words)
            )
        return sorted(scores, key=lambda turn: (scores[turn], turn), reverse=True)[:most]


def _expression(terms: Sequence[Term], quote: str, both: str, either: str) -> str:
    """Write the terms in a database's query language. A word never holds a quote or a backslash."""

    def all_of(words: Sequence[str]) -> str:
        return f"({both.join(f'{quote}{word}{quote}' for word in words)})"

    return both.join(f"({either.join(map(all_of, term.spellings))})" for term in terms)
