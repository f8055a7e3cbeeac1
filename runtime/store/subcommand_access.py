"""Opens the bot's database for a subcommand that runs outside the bot."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from runtime.protocol import StartupError
from runtime.store.database import open_database
from runtime.store.location import Location
from runtime.store.reading import as_it_is, cause, is_set_up


def require(where: Location, fix: str = "Start `sayso run` first, or pass the bot's own --config.") -> None:
    if not is_set_up(where):
        raise StartupError(f"there is no database of sayso's at {where}. {fix}")


@contextmanager
def opened(where: Location, then: str = "Run this again.") -> Iterator[Engine]:
    """`then` tells the user what to do if the database fails midway."""
    engine = open_database(where)
    try:
        yield engine
    except DBAPIError as error:
        raise StartupError(f"the database {where} failed: {cause(error)}. {then}", "storage.url") from None
    finally:
        engine.dispose()


@contextmanager
def opened_to_read(where: Location, then: str = "Run this again.") -> Iterator[Engine]:
    """Do as `opened` does, but give an engine that takes no lock, so a running bot never waits for it."""
    with opened(where, then) as migrated:
        migrated.dispose()
        with as_it_is(where) as engine:
            yield engine
