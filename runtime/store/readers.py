"""Threads and connections that only read, so that a long query holds up no transaction."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection, Engine, QueuePool, create_engine, event

from runtime.store.location import Location

T = TypeVar("T")
_MOST_AT_ONCE = 3  # Further reads wait for one of these to finish.


class Readers:
    """It opens nothing until the first read."""

    def __init__(self, where: Location) -> None:
        self._where = where
        self._engine: Engine | None = None
        self._threads = ThreadPoolExecutor(_MOST_AT_ONCE, "reader")

    async def run(self, query: Callable[[Connection], T]) -> T:
        engine = self._engine = self._engine or _snapshot_engine(self._where)

        def connected() -> T:
            with engine.connect() as connection:
                return query(connection)

        return await asyncio.get_running_loop().run_in_executor(self._threads, connected)

    async def close(self) -> None:
        if self._engine:
            await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
            self._engine.dispose()


def _snapshot_engine(where: Location) -> Engine:
    """Each of its transactions sees the database as it was at one moment, and takes no lock."""
    pool = {"poolclass": QueuePool, "pool_size": _MOST_AT_ONCE, "hide_parameters": True}
    if isinstance(where, Path):
        uri, begin = f"{where.absolute().as_uri()}?mode=ro", "begin"
        engine = create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False),
            **pool,
        )
    else:
        from runtime.store import postgres

        begin = "begin isolation level repeatable read read only"
        engine = create_engine(
            "postgresql+psycopg://",
            creator=lambda: postgres.connect(where),
            pool_pre_ping=True,  # The server ends a session that has been idle.
            use_native_hstore=False,
            **pool,
        )
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin))
    return engine
