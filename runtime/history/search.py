"""Searches a channel's history on a connection of its own, so that no transaction waits for it."""

import sqlite3
import time
from dataclasses import dataclass

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session

from runtime.app_context import AppContext
from runtime.history.descriptions import NO_PERMISSION, describe
from runtime.history.matching import Matcher, Searcher
from runtime.store import reading
from runtime.store.location import Location
from runtime.store.tables import Turn
from runtime.tools.contract import BadCall
from runtime.util.durations import format_duration
from runtime.util.search_words import Term, loosened, terms_of

MOST_QUERY_CHARS, MOST_TERMS, MOST_RESULTS = 300, 12, 5
_SECONDS = 2  # This limits the database's work.


@dataclass(frozen=True)
class Found:
    heading: str
    turns: list[str]  # Each describes one turn in a few lines.


def search(
    database: Location, app: AppContext, searcher: Searcher, query: str, most: int = MOST_RESULTS
) -> Found:
    """This blocks, so call it in a thread. Raises `BadCall`."""
    terms = _terms(query)
    try:
        with reading.lasting_engine(database).connect() as connection, Session(connection) as db:
            _configure(connection)
            matcher = Matcher(connection, searcher)
            ids = matcher.with_all(terms, most + 1)
            heading = "Earlier in this channel, newest first."
            if len(ids) > most:
                heading += " There are older ones too. Add words to find them."
            if not ids and (looser := loosened(terms)[:MOST_TERMS]) != terms[:1]:
                terms, ids = looser, matcher.with_some(looser, most)
                heading = "Nothing earlier in this channel matches all of that. These match in part."
            turns = filter(None, (db.get(Turn, each) for each in ids[:most]))
            described = [describe(db, app, turn, terms) for turn in turns]
    except DBAPIError as error:
        raise BadCall(f"The history could not be searched: {reading.cause(error)}. Try again.") from None
    if not described:
        kept = format_duration(app.settings.storage.keep)
        return Found(f"Nothing earlier in this channel has those words. History is kept for {kept}.", [])
    return Found(f"{heading} {NO_PERMISSION}", described)


def _terms(query: str) -> list[Term]:
    if len(query) > MOST_QUERY_CHARS or len(terms := terms_of(query)) > MOST_TERMS:
        raise BadCall(f"Search for at most {MOST_TERMS} words, in at most {MOST_QUERY_CHARS} characters.")
    if not terms:
        raise BadCall("Give some words to search for, such as a service, an alert's name or an error.")
    return terms


def _configure(connection: Connection) -> None:
    if isinstance(link := connection.connection.driver_connection, sqlite3.Connection):
        deadline = time.monotonic() + _SECONDS
        link.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    else:
        # The planner cannot tell how words go together, so it is left only the plans that use the indexes.
        unwanted = ("jit", "enable_seqscan", "enable_mergejoin", "enable_hashjoin")
        settings = [f"statement_timeout = '{_SECONDS}s'", *(f"{name} = off" for name in unwanted)]
        connection.exec_driver_sql("; ".join(f"set {setting}" for setting in settings))
