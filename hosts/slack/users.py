"""Looks up user groups, and users' names and membership quickly enough to acknowledge an event in time."""

import asyncio
import logging
import time
from collections.abc import Callable

from slack_sdk.web.async_client import AsyncWebClient

from hosts.contract import Limit, RateLimited
from hosts.delivery.pacing import Pacer
from hosts.slack import errors, manifest, parse
from runtime.protocol import Membership, Sender, Unavailable

log = logging.getLogger(__name__)

LOOKUP_TIMEOUT = 1.5  # Slack allows 3 seconds for the acknowledgement.
FRESH_FOR = 300.0
USABLE_FOR = 3600.0  # An answer is used for this long if Slack gives no newer one.
_GROUP_LOOKUPS = Limit("slack:usergroups.users.list", 20, 60)


class UserGroups:
    def __init__(self, client: AsyncWebClient) -> None:
        self._client, self._pacer = client, Pacer()

    async def members(self, group: str) -> list[str]:
        await self._pacer.take(_GROUP_LOOKUPS.scope, [_GROUP_LOOKUPS])
        try:
            answer = await self._client.usergroups_users_list(usergroup=group.removeprefix(parse.PREFIX))
        except errors.FAILURES as error:
            if isinstance(why := errors.delivery_error(error), RateLimited):
                self._pacer.pause(_GROUP_LOOKUPS.scope, why.retry_after)
            raise Unavailable(errors.explain(why, manifest.FOR_GROUPS)) from None
        return [parse.PREFIX + user for user in answer["users"]]


class UserDirectory:
    def __init__(
        self, client: AsyncWebClient, us: parse.Identity, insiders_matter: Callable[[], bool]
    ) -> None:
        self._insiders_matter = insiders_matter
        self._client = client
        self._us = us
        self._known: dict[str, tuple[float, Sender]] = {}
        self._teams: dict[str, str] = {}
        self._asking: dict[str, asyncio.Task[bool]] = {}

    async def identify(self, bare: Sender) -> Sender | None:
        """Return the sender, or None if Slack has not answered yet.

        A late answer is kept for the next call.
        """
        if fresh := self._within(bare.account, FRESH_FOR):
            return fresh
        if bare.account not in self._asking:
            self._asking[bare.account] = asyncio.create_task(self._ask(bare.account))
        lookup = self._asking[bare.account]
        await asyncio.wait([lookup], timeout=LOOKUP_TIMEOUT)
        refused = lookup.done() and not lookup.cancelled() and lookup.result()
        worth_waiting = self._insiders_matter() and not refused
        return self.recall(bare.account) or (None if worth_waiting else self.unconfirmed(bare))

    async def membership(self, account: str) -> Membership:
        """Ask Slack afresh, because a remembered answer may be from before a deactivation."""
        try:
            answer = await self._client.users_info(user=account.removeprefix(parse.PREFIX))
        except errors.FAILURES as error:
            raise Unavailable(errors.explain(errors.delivery_error(error), "users:read")) from None
        if answer["user"].get("deleted"):
            return "deactivated"
        return "full" if parse.sender(answer["user"], self._us).insider else "guest"

    def recall(self, account: str) -> Sender | None:
        return self._within(account, USABLE_FOR)

    def team(self, account: str) -> str:
        return self._teams.get(account, self._us.team)

    def unconfirmed(self, bare: Sender) -> Sender:
        """Return the sender under their last known name, and not as a full member."""
        return Sender(bare.account, self._known.get(bare.account, (0, bare))[1].name)

    async def name(self, user: str) -> str:
        bare = Sender(parse.PREFIX + user, user)
        return (await self.identify(bare) or self.unconfirmed(bare)).name

    async def close(self) -> None:
        lookups = list(self._asking.values())
        for lookup in lookups:
            lookup.cancel()
        await asyncio.gather(*lookups, return_exceptions=True)
        self._asking.clear()

    def _within(self, account: str, seconds: float) -> Sender | None:
        asked, last = self._known.get(account, (float("-inf"), None))
        return last if time.monotonic() - asked < seconds else None

    async def _ask(self, account: str) -> bool:
        """Look the user up. Return whether Slack refused in a way that a retry cannot fix."""
        try:
            answer = await self._client.users_info(user=account.removeprefix(parse.PREFIX))
        except errors.FAILURES as error:
            why = errors.delivery_error(error)
            log.warning("users.info failed for %s: %s", account, errors.explain(why, "users:read"))
            return not errors.may_pass(why)
        finally:
            del self._asking[account]
        if team := answer["user"].get("team_id"):
            self._teams[account] = team
        self._known[account] = (time.monotonic(), parse.sender(answer["user"], self._us))
        return False
