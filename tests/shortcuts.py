"""Work that a bot does once in its life, and that a thousand short-lived bots need not each repeat."""

import functools
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Engine
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.util import LRUCache

from runtime.store.database import open_database


@functools.cache
def share_compiled_statements():
    """SQLAlchemy keeps them for each engine, by its dialect object."""
    shared = LRUCache(2000)
    Engine._compiled_cache = property(lambda self: shared, lambda self, its_own: None)
    DefaultDialect.__hash__ = lambda self: hash(type(self))
    DefaultDialect.__eq__ = lambda self, other: type(self) is type(other)


@functools.cache
def migrated_sqlite():
    """The bytes of a database with tables and no rows."""
    with TemporaryDirectory() as folder:
        open_database(path := Path(folder, "db")).dispose()
        return path.read_bytes()
