"""Gives a signed-in person the rights that `slack:*` gives them in chat, however they signed in."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

from hosts.contract import Host
from runtime.access import Access, host_of
from runtime.protocol import Membership, Sender, Unavailable

_FRESH_SECONDS, _RETRY_SECONDS, _LOOKUP_SECONDS = 300, 30, 2


class Insiders:
    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = {host.name: host for host in hosts}
        # This holds each account's last answer, and until when it is used.
        self._known: dict[str, tuple[float, Membership | None]] = {}

    async def confirm(self, sender: Sender, access: Access) -> Sender:
        """Return the sender as the platform knows them now or, if it does not answer, as they signed in."""
        for account in access.accounts_of(access.person(sender)):
            host = self._hosts.get(host_of(account))
            membership = await self._membership(host, account) if host and host.insiders_matter else None
            if membership == "full":
                return replace(sender, insider=True, person=account)
            if membership and account == sender.person:
                sender = replace(sender, insider=False)
        return sender

    async def _membership(self, host: Host, account: str) -> Membership | None:
        until, answer = self._known.get(account, (0, None))
        if until <= time.monotonic():
            try:
                answer = await asyncio.wait_for(host.membership(account), _LOOKUP_SECONDS)
                lasts = _FRESH_SECONDS
            except (Unavailable, TimeoutError):
                # An old answer can take rights away, but it gives none.
                answer, lasts = None if answer == "full" else answer, _RETRY_SECONDS
            self._known[account] = (time.monotonic() + lasts, answer)
        return answer
