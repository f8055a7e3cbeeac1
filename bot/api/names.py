"""Finds the names of the channels and people that an answer mentions."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from bot.api.caller import Caller
from hosts.contract import Host
from hosts.formatting.safety import visible
from runtime.access import host_of, is_account
from runtime.service.console.names import Names, NamesService

# A field with one of these names holds an id, or a list of ids, at any depth of an answer.
_CHANNEL_FIELDS = frozenset({"channel", "channels", "shown_in"})
_PERSON_FIELDS = frozenset({"person", "people", "account", "accounts", "approvers", "cleared_by"})
_MOST_NAMES = 500  # An answer names at most this many channels, and as many people.
_FRESH_SECONDS = 3600
_RETRY_SECONDS = 300  # A platform that gave no name is asked again after this long.

_Lookup = Callable[[str], Awaitable[str | None]]


class NameDirectory:
    """No answer waits for a platform. A name that arrives later is announced with `changed`."""

    def __init__(self, hosts: Sequence[Host], changed: Callable[[], None]) -> None:
        self._hosts, self._changed = {host.name: host for host in hosts}, changed
        self._known: dict[tuple[_Lookup, str], str] = {}
        self._next_lookup: dict[tuple[_Lookup, str], float] = {}
        self._one_at_a_time = asyncio.Lock()
        self._lookups: set[asyncio.Task[None]] = set()

    async def of(self, caller: Caller, answer: BaseModel) -> Names:
        data = answer.model_dump()
        channels, people = (
            list(dict.fromkeys(_ids_in(data, fields)))[:_MOST_NAMES]
            for fields in (_CHANNEL_FIELDS, _PERSON_FIELDS)
        )
        if not (channels or people):
            return Names()
        names = await caller.use(NamesService).names(channels, people)
        self._complete(names.channels, channels, lambda host: host.channel_name)
        self._complete(names.people, list(filter(is_account, people)), lambda host: host.account_name)
        for named in (names.channels, names.people):
            named.update({each: visible(name) for each, name in named.items()})
        return names

    async def close(self) -> None:
        for lookup in self._lookups:
            lookup.cancel()
        await asyncio.gather(*self._lookups, return_exceptions=True)

    def _complete(self, named: dict[str, str], ids: list[str], lookup_of: Callable[[Host], _Lookup]) -> None:
        for each in ids:
            if each in named or not (host := self._hosts.get(host_of(each))):
                continue
            key = (lookup_of(host), each)
            if key in self._known:
                named[each] = self._known[key]
            if self._next_lookup.get(key, 0) <= time.monotonic():
                self._next_lookup[key] = time.monotonic() + _RETRY_SECONDS
                self._lookups.add(lookup := asyncio.create_task(self._look_up(*key)))
                lookup.add_done_callback(self._lookups.discard)

    async def _look_up(self, ask: _Lookup, wanted: str) -> None:
        async with self._one_at_a_time:
            name = await ask(wanted)
        if name:
            self._known[ask, wanted] = name
            self._next_lookup[ask, wanted] = time.monotonic() + _FRESH_SECONDS
            self._changed()


def _ids_in(value: Any, fields: frozenset[str], field: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _ids_in(each, fields, key)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _ids_in(each, fields, field)
    elif isinstance(value, str) and field in fields:
        yield value
