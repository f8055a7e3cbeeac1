"""Searching the history of one channel at a time."""

import asyncio

from pydantic import Field

from runtime.history.matching import Searcher
from runtime.history.search import search
from runtime.service.base import Forbidden, Refused, reading
from runtime.service.console.base import ConsoleService
from runtime.service.console.names import Named
from runtime.service.console.open_channels import open_channels
from runtime.store.transactions import Tx
from runtime.tools.contract import BadCall

_MOST_RESULTS = 20


class History(Named):
    channels: list[str] = Field(description="The channels that you may search")
    channel: str = Field(description="The one that was searched")
    limited: bool = Field(description="Only the turns up to your own latest request there were searched")
    heading: str = ""
    turns: list[str] = Field(default=[], description="Each is described as `!history` describes it")


class HistoryService(ConsoleService):
    async def search(self, channel: str, words: str) -> History:
        """With no channel, search the first. With no words, only list the channels."""
        channels, app = await self._channels(), self._store.app
        if channel and channel not in channels:
            raise Forbidden("You cannot search that channel here. If you are in it, send !history there.")
        channel = channel or next(iter(channels), "")
        history = History(channels=list(channels), channel=channel, limited=bool(channels.get(channel)))
        if channel and words.strip():
            sender = self._sender
            searcher = Searcher(channel, app.access.person(sender), sender.account, channels[channel])
            try:
                found = await asyncio.to_thread(
                    search, self._store.location, app, searcher, words, _MOST_RESULTS
                )
            except BadCall as error:
                raise Refused(str(error)) from None
            history.heading, history.turns = found.heading, found.turns
        return history

    @reading
    def _channels(self, tx: Tx) -> dict[str, int | None]:
        return open_channels(tx, self._sender)
