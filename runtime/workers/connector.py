"""Procrastinate on a `Link`. With its own connector, an outage stops the worker and backs off for minutes."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from procrastinate.connector import BaseAsyncConnector, BaseConnector, Notify
from psycopg.errors import RaiseException

from runtime.protocol import StoreUnavailable
from runtime.workers.link import Link, listen

_LOOK_AGAIN = '{"type": "job_inserted", "job_id": 0}'


class Connector(BaseAsyncConnector):
    def __init__(self, link: Link) -> None:
        self._link = link

    def get_sync_connector(self) -> BaseConnector:
        return self

    async def execute_query_async(self, query: str, **arguments: Any) -> None:
        # From finishing a job that the bot has already deleted, or with the database away as we stop.
        with suppress(RaiseException, StoreUnavailable):
            await self._link.rows(query, **arguments)

    async def execute_query_one_async(self, query: str, **arguments: Any) -> dict[str, Any]:
        return (await self._link.rows(query, **arguments))[0]

    async def execute_query_all_async(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        return await self._link.rows(query, **arguments)

    async def listen_notify(self, on_notification: Notify, channels: Iterable[str]) -> None:
        async def heard(channel: str, payload: str) -> None:
            await on_notification(channel=channel, payload=payload or _LOOK_AGAIN)

        await listen(self._link.where, channels, heard)
