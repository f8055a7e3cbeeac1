"""Gives a signed-in person the rights that `slack:*` gives them in chat, however they signed in."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

from hosts.contract import Host
from runtime.access import Access, host_of
from runtime.protocol import Sender, Unavailable

_FRESH_SECONDS, _RETRY_SECONDS, _LOOKUP_SECONDS = 300, 30, 2


class Insiders:
    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = {host.name: host for host in hosts}
        self._known: dict[str, tuple[float, bool]] = {}  # This holds each answer, and until when it is used.

    async def confirm(self, sender: Sender, access: Access) -> Sender:
        """Return the sender as a full member, if the platform says that one of their accounts is one."""
        for account in () if sender.insider else access.accounts_of(access.person(sender)):
            host = self._hosts.get(host_of(account))
            if host and host.insiders_matter and await self._is_full_member(host, account):
                return replace(sender, insider=True, person=account)
        return sender

    async def _is_full_member(self, host: Host, account: str) -> bool:
        until, is_full = self._known.get(account, (0, False))
        if until <= time.monotonic():
            try:
                answer = await asyncio.wait_for(host.membership(account), _LOOKUP_SECONDS)
                is_full, lasts = answer == "full", _FRESH_SECONDS
            except (Unavailable, TimeoutError):
                is_full, lasts = False, _RETRY_SECONDS
            self._known[account] = (time.monotonic() + lasts, is_full)
        return is_full
