"""Writes the history index: for each finished turn, the words of its request, its calls and its answers.

A migration uses this module too, so its SQL may name only the columns that existed at that migration.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import Connection, text

from runtime.store.transactions import Tx
from runtime.util.search_words import JOINER, words_of

# What these tools return is not the turn's own work, and would make every search find earlier searches.
LOOKUP_TOOLS = ("search_history", "read_skill")
# Of a longer text, the start and the end are indexed. The limits bound the work of a turn's last transaction.
_TEXT_CHARS, _CALL_CHARS, _TURN_CHARS = 20_000, 2_000, 60_000
_CALLS_A_TURN = 100
_BATCH, _PAGES_AT_ONCE = 100, 50

_RANGE = "between :first and :last"
_TURNS = text(
    "select turn.id, turn.kind, turn.tool, turn.text, conversation.channel from turn "
    f"join conversation on conversation.id = turn.conversation_id where turn.id {_RANGE} "
    # Joining an empty text keeps SQLite from reading every finished turn by the index of states.
    "and turn.state || '' = 'done' and turn.kind <> 'new' "
    "and turn.asks_about = 0"  # A side question may have been asked in a direct chat.
)
_STEERING = text(
    "select later.steers_turn, later.text from turn join turn as later "
    "on later.state = 'merged' and later.conversation_id = turn.conversation_id "
    f"and later.steers_turn = turn.id where turn.id {_RANGE}"
)
_STEPS = text(f"select turn_id, text from step where turn_id {_RANGE} order by number desc")
# Writes come first, and then the latest calls, in case there is no room for all.
_CALLS = text(
    "select turn_id, tool, args, result from call join (select id, row_number() over "
    "(partition by turn_id order by risk desc, step desc, part desc) as place "
    f"from call where turn_id {_RANGE} and not replaced) as ranked on ranked.id = call.id "
    f"where place <= {_CALLS_A_TURN} and turn_id {_RANGE} order by place"
)
_DELETE = text(f"delete from history_entry where turn_id {_RANGE}")
_INSERT = text("insert into history_entry (turn_id, words) values (:turn, :words)")
_MERGE = text("insert into history_search (history_search, rank) values ('merge', :pages)")
_CHANGES = text("select total_changes()")


def channel_word(channel: str) -> str:
    """Return the word that marks a channel's entries. No text can produce it."""
    return JOINER + hashlib.sha256(channel.encode(errors="replace")).hexdigest()[:16]


def index_turn(tx: Tx, turn_id: int) -> None:
    tx.db.flush()
    _index(tx.db.connection(), turn_id, turn_id)


def start_compacting(tx: Tx) -> bool:
    """SQLite keeps a deleted turn's words in its index until the parts of that are merged into one."""
    _merge(tx, -_PAGES_AT_ONCE)  # A negative number begins a merge of all the parts.
    return False


def go_on_compacting(tx: Tx) -> bool:
    """Return whether there may be more to do."""
    return _merge(tx, _PAGES_AT_ONCE)


def _merge(tx: Tx, pages: int) -> bool:
    if (connection := tx.db.connection()).dialect.name != "sqlite":
        return False
    before = connection.execute(_CHANGES).scalar_one()
    connection.execute(_MERGE, {"pages": pages})
    return bool(connection.execute(_CHANGES).scalar_one() - before > 1)  # The command itself counts as one.


def index_all(connection: Connection) -> None:
    batch = text(f"select id from turn where id > :after order by id limit {_BATCH}")
    after = 0
    while ids := connection.execute(batch, {"after": after}).scalars().all():
        _index(connection, ids[0], after := ids[-1])


def _index(connection: Connection, first: int, last: int) -> None:
    """Index the finished turns from `first` to `last`, or index them again."""
    ids = {"first": first, "last": last}
    said: dict[int, list[str]] = defaultdict(list)
    for query in (_STEERING, _STEPS):
        for turn_id, words in connection.execute(query, ids):
            said[turn_id].append(_ends(words, _TEXT_CHARS))
    calls: dict[int, list[str]] = defaultdict(list)
    results: dict[int, list[str]] = defaultdict(list)
    for turn_id, tool, args, result in connection.execute(_CALLS, ids):
        if tool not in LOOKUP_TOOLS:
            calls[turn_id].append(f"{tool} {_ends(values_in(args), _CALL_CHARS)}")
            results[turn_id].append(_ends(result, _CALL_CHARS))
    entries = []
    for turn in connection.execute(_TURNS, ids).all():
        if turn.tool not in LOOKUP_TOOLS:
            request = _ends(turn.text, _TEXT_CHARS) if turn.kind == "say" else ""
            whole = "\n".join([request, *said[turn.id], *calls[turn.id], *results[turn.id]])
            words = " ".join(sorted({channel_word(turn.channel), *words_of(whole[:_TURN_CHARS])}))
            entries.append({"turn": turn.id, "words": words})
    connection.execute(_DELETE, ids)
    if entries:
        connection.execute(_INSERT, entries)


def values_in(args: str) -> str:
    """Return the values in a call's arguments. As JSON, an escape such as `\\n` would join the next word."""
    with suppress(ValueError, RecursionError):
        return " ".join(_values(json.loads(args)))
    return args


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    else:
        yield str(value)


def _ends(whole: str, most: int) -> str:
    return whole if len(whole) <= most else f"{whole[: most // 2]}\n{whole[-most // 2 :]}"
