"""PostgreSQL connections that reconnect after an outage.

Each statement commits by itself, so a frozen worker holds no lock.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import DictRow, dict_row

from runtime.store import postgres
from runtime.store.location import Postgres

log = logging.getLogger(__name__)

# The seconds between tries never grow, because the bot counts a worker's silence once the database is back.
RETRY = 0.5


async def _connect(where: Postgres) -> psycopg.AsyncConnection[DictRow]:
    return await psycopg.AsyncConnection.connect(
        **postgres.options(where), autocommit=True, row_factory=dict_row
    )


async def listen(
    where: Postgres, channels: Iterable[str], heard: Callable[[str, str], Awaitable[None]]
) -> None:
    """Pass each notification to `heard` until cancelled.

    After each connection it is called with empty text, because notifications may have been missed.
    """
    statements = [sql.SQL("listen {}").format(sql.Identifier(channel)) for channel in channels]
    while True:
        with suppress(psycopg.OperationalError):
            async with await _connect(where) as link:
                for statement in statements:
                    await link.execute(statement)
                await heard("", "")
                async for notice in link.notifies():
                    await heard(notice.channel, notice.payload)
        await asyncio.sleep(RETRY)


class Link:
    def __init__(self, where: Postgres) -> None:
        self.where = where
        self._link: psycopg.AsyncConnection[DictRow] | None = None
        self._lock, self._away = asyncio.Lock(), False

    async def rows(self, query: str, /, **values: Any) -> list[DictRow]:
        """Run a statement, waiting through any outage. It may take effect twice if an answer is lost."""
        # The statement is shielded because the server cancels it later, and could hit the next one instead.
        while (found := await asyncio.shield(self._try(query, values))) is None:
            await asyncio.sleep(RETRY)
        return found

    async def notify(self, channel: str, payload: str) -> None:
        await self.rows("select pg_notify(%(channel)s, %(payload)s)", channel=channel, payload=payload)

    async def close(self) -> None:
        if self._link:
            await self._link.close()
            self._link = None

    async def _try(self, query: str, values: dict[str, Any]) -> list[DictRow] | None:
        async with self._lock:
            try:
                self._link = self._link or await _connect(self.where)
                cursor = await self._link.execute(query.encode(), values)
                found = await cursor.fetchall() if cursor.description else []
            except psycopg.Error as error:
                if self._link and not self._link.broken and not isinstance(error, psycopg.OperationalError):
                    raise
                if not self._away:
                    log.warning("Waiting for %s: %s", self.where, str(error).partition("\n")[0])
                self._away = True
                await self.close()
                return None
            if self._away:
                log.info("The database is back")
            self._away = False
            return found
