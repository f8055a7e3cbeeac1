"""Asks a group's source for its members. This runs outside any transaction."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass

from runtime.access import Access, host_of
from runtime.app_context import AppContext
from runtime.audit import chain
from runtime.protocol import Unavailable
from runtime.rotas import command
from runtime.settings import GroupSettings
from runtime.util.text import storable

SECONDS = 30.0
_MOST_ENTRIES, _MOST_CHARS = 2000, 300

# This takes an id such as `slack:S0123`, and returns account ids.
PlatformGroups = Callable[[str], Awaitable[Sequence[str]]]


@dataclass(frozen=True)
class Answer:
    group: str
    source: str
    asked_at: float  # This is by `time.monotonic`.
    entries: tuple[str, ...] = ()
    problem: str = ""  # If the lookup failed, this says why.


def source_of(group: GroupSettings) -> str:
    """Return a digest of where the list comes from. A list from any other source must not be used."""
    return chain.digest(group.model_dump_json(include={"slack", "pagerduty", "api_url", "command"}))


async def look_up(app: AppContext, name: str, platform_groups: PlatformGroups, seconds: float) -> Answer:
    group, began = app.settings.groups[name], time.monotonic()

    try:
        async with asyncio.timeout(seconds):
            lines = await _ask(app, group, platform_groups)
    except TimeoutError:
        problem = f"it gave no answer in {seconds:g} s"
    except Unavailable as error:
        problem = _showable(app, str(error)).rstrip(".")
    else:
        if len(entries := {line.strip() for line in lines} - {""}) <= _MOST_ENTRIES:
            return Answer(name, source_of(group), began, await asyncio.to_thread(_storable, app, entries))
        problem = f"it named more than {_MOST_ENTRIES:,} people"
    return Answer(name, source_of(group), began, problem=problem)


def _storable(app: AppContext, entries: set[str]) -> tuple[str, ...]:
    """Mask the entries that match nobody, because a command that has gone wrong can print anything."""
    unmatched = sort_out(app.access, entries, app.hosts)[1]
    return tuple(sorted(entries.difference(unmatched) | {_showable(app, entry) for entry in unmatched}))


def _showable(app: AppContext, text: str) -> str:
    return app.secrets.mask(storable(text))[:_MOST_CHARS]


async def _ask(app: AppContext, group: GroupSettings, platform_groups: PlatformGroups) -> Sequence[str]:
    if group.slack:
        return await platform_groups(f"slack:{group.slack}")
    if group.pagerduty:
        from runtime.rotas import pagerduty  # Its HTTP client is imported only where it is needed.

        return await pagerduty.on_call_now(group)
    return await command.printed_lines(app, group)


def sort_out(access: Access, entries: Collection[str], hosts: Collection[str]) -> tuple[list[str], list[str]]:
    """Return the people whom the entries name, and the entries that match nobody on these hosts."""
    people, unmatched = set(), []
    for entry in entries:
        person = access.match(entry)
        if person and (":" not in person or host_of(person) in hosts):
            people.add(person)
        else:
            unmatched.append(entry)
    return sorted(people), unmatched
