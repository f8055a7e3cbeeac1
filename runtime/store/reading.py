"""Reads a database as it is. Nothing is created or migrated, and a running bot is not blocked."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from sqlalchemy import Engine, NullPool, Pool, StaticPool, create_engine, inspect
from sqlalchemy.exc import DBAPIError

from runtime.store.database import cannot_open
from runtime.store.location import Location


def _engine(where: Location, pool: type[Pool]) -> Engine:
    if isinstance(where, Path):
        # Read-only mode would leave -wal and -shm files behind.
        uri = f"{where.absolute().as_uri()}?mode=rw"
        return create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=pool)
    where.require_driver()
    from runtime.store import postgres

    return create_engine(
        "postgresql+psycopg://",
        creator=lambda: postgres.connect(where),
        poolclass=pool,
        use_native_hstore=False,
    )


@lru_cache(maxsize=1)
def lasting_engine(where: Location) -> Engine:
    """Return an engine for frequent reads in any thread. It keeps compiled statements, and no connection."""
    return _engine(where, NullPool)


@contextmanager
def as_it_is(where: Location) -> Iterator[Engine]:
    """Open the database without changing it. Raises `StartupError` if it cannot be reached."""
    engine = _engine(where, StaticPool)
    try:
        try:
            engine.connect().close()
        except DBAPIError as error:
            raise cannot_open(where, error.orig) from None
        yield engine
    finally:
        engine.dispose()


def is_set_up(where: Location) -> bool:
    """Return whether sayso has made its tables there. Raises `StartupError`."""
    if isinstance(where, Path) and not os.path.exists(where):
        return False
    with as_it_is(where) as engine:
        try:
            return inspect(engine).has_table("auditentry")
        except DBAPIError as error:
            raise cannot_open(where, error.orig) from None


def cause(error: Exception) -> str:
    """Return the first line of the driver's message. The later lines may quote a row's data."""
    return str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0].rstrip(".")
