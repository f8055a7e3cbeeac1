"""The Slack host. Each method makes one attempt at a Web API call."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from aiohttp import web
from aiohttp.typedefs import Handler
from slack_sdk.web.async_client import AsyncWebClient

from hosts.contract import (
    Accept,
    BadContent,
    Bubble,
    DeliveryError,
    Host,
    Limit,
    RateLimited,
    Streams,
    Traits,
)
from hosts.slack import checks, errors, files, history, manifest, parse, render, streams, webhook
from hosts.slack.inbound import Inbound
from hosts.slack.users import UserDirectory, UserGroups
from runtime.protocol import (
    Attachment,
    Finding,
    Membership,
    Place,
    Quote,
    Ref,
    StartupError,
    Unavailable,
    Unreachable,
)

log = logging.getLogger(__name__)

SEND_TIMEOUT = 15.0
REACT_TIMEOUT = 3.0
REACTIONS_A_MINUTE = 50
CLOCK_SKEW = 60.0  # `since` is by our clock, but Slack searches by its own.
PAGE = 200


class SlackHost(Host):
    name = "slack"

    def __init__(
        self,
        bot_token: str,
        app_token: str = "",
        api_url: str = "https://slack.com/api/",
        insiders_matter: bool = True,
        signing_secret: str = "",
    ) -> None:
        """If `insiders_matter` is false, no message waits for the lookup of its sender's membership."""
        self.insiders_matter = insiders_matter
        self._app_token = app_token.strip()
        # Slack uses either a socket or HTTP, never both.
        self._secret = "" if self._app_token else signing_secret.strip()
        # By default the SDK resends when a connection drops, which posts twice.
        self._client = AsyncWebClient(bot_token.strip(), base_url=api_url, retry_handlers=[])
        self._writer = streams.Writer(self._client, self._team_of, SEND_TIMEOUT)
        self._user_groups = UserGroups(self._client)
        self._reacted: deque[float] = deque(maxlen=REACTIONS_A_MINUTE)
        self._react_from = float("-inf")
        self._workspace_url = "https://slack.com/"
        self._us: parse.Identity | None = None
        self._users: UserDirectory | None = None
        self._inbound: Inbound | None = None
        self._listener: asyncio.Task[None] | None = None

    @property
    def listening(self) -> bool:
        return self._inbound is not None and self._inbound.listening

    async def connect(self) -> None:
        try:
            us = await checks.bot_token(self._client)
            if self._secret:
                checks.signing_secret(self._secret)
            else:  # The socket client would retry a bad app token forever.
                await checks.app_token(self._client, self._app_token)
        except checks.Fault as fault:
            kind = Unreachable if fault.key == "slack.api_url" else StartupError
            raise kind(str(fault), fault.key) from None
        scopes = checks.granted(us) or manifest.SCOPES
        for finding in checks.missing_scopes(scopes):
            if finding.level == "fault":
                raise StartupError(f"{finding.text} {finding.fix}", "slack.bot_token")
            log.warning("%s %s", finding.text, finding.fix)
        if "reactions:write" not in scopes:
            self._react_from = float("inf")
        self._writer.is_agent = "assistant:write" in scopes
        self._workspace_url = us.get("url") or self._workspace_url
        self._us = parse.Identity(user=us["user_id"], bot=us["bot_id"], team=us["team_id"])
        self._users = UserDirectory(self._client, self._us, lambda: self.insiders_matter)

    async def check(self, thorough: bool) -> Finding | None:
        try:
            us = await checks.bot_token(self._client)
            # Slack rations the opening of sockets, and an open one shows that the app token worked.
            if thorough and self._app_token:
                await checks.app_token(self._client, self._app_token)
        except checks.Fault as fault:
            return fault.finding
        missing = checks.missing_scopes(checks.granted(us) or manifest.SCOPES)
        return next((finding for finding in missing if finding.level == "fault"), None)

    async def listen(self, accept: Accept) -> None:
        assert self._users is not None, "connect() comes first"
        self._inbound = Inbound(self._client, self._app_token, self._identity(), self._users, accept)
        self._listener = asyncio.create_task(self._inbound.run())
        await self._listener

    def routes(self) -> Mapping[str, Handler]:
        async def receive(request: web.Request) -> web.Response:
            return await webhook.receive(request, self._secret, self._inbound)

        return {webhook.PATH: receive} if self._secret else {}

    async def examine(self, channels: Sequence[str], running: bool = False) -> list[Finding]:
        found = await checks.examine_bot(self._client, channels)
        if self._secret:
            return found + checks.examine_secret(self._secret)
        more = await checks.examine_socket(self._client, self._app_token, running)
        # An outage gives the same finding twice.
        return found + [finding for finding in more if finding not in found]

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
        if self._users:
            await self._users.close()
        await self._writer.close()

    def traits(self, place: Place) -> Traits:
        return Traits(
            can_edit=True,
            has_buttons=True,
            can_upload=True,
            opens_threads=not place.thread and not _channel(place).startswith("D"),
            can_find=True,
            edit_interval=1.5,
            send_limits=(Limit(place.channel, 3, 3),),
            edit_limits=(Limit("slack:chat.update", 50, 60),),
            streams=self._streams(_channel(place))
            if self._writer.can_stream(_channel(place), place.thread)
            else None,
        )

    def _streams(self, channel: str) -> Streams:
        return Streams(
            streams.SECONDS,
            open_limits=(Limit("slack:chat.startStream", 20, 60),),
            append_limits=(Limit("slack:chat.appendStream", 100, 60),),
            is_open=lambda message: self._writer.key_of(channel, message) is not None,
        )

    def fits(self, bubble: Bubble) -> bool:
        return render.fits(bubble)

    async def send(self, place: Place, bubble: Bubble, key: str) -> Ref:
        channel, ts = await self._writer.send(_channel(place), place.thread, bubble, key)
        return replace(parse.ref(ts), channel="" if channel == _channel(place) else parse.PREFIX + channel)

    def link(self, place: Place, message: str) -> str:
        ts = (place.thread or message).replace(".", "")
        return f"{self._workspace_url}archives/{_channel(place)}" + (f"/p{ts}" if ts.isdigit() else "")

    async def edit(self, place: Place, message: str, bubble: Bubble) -> None:
        await self._writer.edit(_channel(place), place.thread, message, bubble)

    async def find(self, place: Place, key: str, since: datetime) -> Ref | None:
        try:
            return await self._find(place, key, since)
        except errors.MissingScope as error:
            raise BadContent(f"{error}, for a look at the history") from None

    async def _find(self, place: Place, key: str, since: datetime) -> Ref | None:
        query: parse.Json = {
            "channel": _channel(place),
            "oldest": f"{max(since.timestamp() - CLOCK_SKEW, 0):.6f}",
            "include_all_metadata": True,
            "limit": PAGE,
        }
        unmarked = []
        while True:
            page = await errors.attempt(
                self._client.conversations_replies(ts=place.thread, **query)
                if place.thread
                else self._client.conversations_history(**query),
                SEND_TIMEOUT,
            )
            for message in page["messages"]:
                if message.get("bot_id") != self._identity().bot:
                    continue  # Any app can read our metadata and attach a copy.
                ref = parse.ref(message["ts"])
                known = self._writer.key_of(_channel(place), ref.id)
                if key in (known, message.get("metadata", {}).get("event_payload", {}).get("key")):
                    return ref
                # Only a stream that we never closed has none of these fields. It carries no key, so no clock
                # skew is allowed: a duplicate is better than overwriting the previous bubble.
                bare = known is None and not message.keys() & {"metadata", "files", "edited"}
                if bare and place.thread not in ("", ref.id) and float(ref.id) >= since.timestamp():
                    unmarked.append(ref)
            query["cursor"] = (page["response_metadata"] or {}).get("next_cursor")
            if not query["cursor"]:
                break
        if not unmarked:
            return None
        self._writer.adopt(_channel(place), unmarked[-1].id, key)
        return unmarked[-1]

    async def acknowledge(self, place: Place, message: str) -> None:
        now = time.monotonic()
        spent = len(self._reacted) == self._reacted.maxlen and now - self._reacted[0] < 60
        if spent or now < self._react_from:
            return
        self._reacted.append(now)
        try:
            reacting = self._client.reactions_add(channel=_channel(place), timestamp=message, name="eyes")
            await errors.attempt(reacting, REACT_TIMEOUT)
        except errors.MissingScope:
            if self._react_from != float("inf"):
                log.warning("Requests get no reaction. %s.", errors.scope_fix("reactions:write"))
            self._react_from = float("inf")
        except RateLimited as error:
            self._react_from = max(self._react_from, now + error.retry_after)
        except DeliveryError as error:
            # The answer does not depend on the reaction, so errors such as already_reacted are ignored.
            log.debug("No reaction to %s: %s", message, error)

    async def upload(self, place: Place, name: str, data: bytes, caption: str) -> None:
        await files.upload(self._client, _channel(place), place.thread, name, data, caption)

    async def download(self, file: Attachment, most: int) -> bytes:
        return await files.download(self._client, file.id, most)

    async def earlier(self, place: Place, before: Ref, most: int) -> list[Quote]:
        assert self._users is not None, "connect() comes first"
        return await history.earlier(
            self._client, self._users, self._identity(), _channel(place), place.thread, before, most
        )

    async def membership(self, account: str) -> Membership:
        if self._users is None:
            raise Unavailable("not connected to Slack")
        return await self._users.membership(account)

    async def channel_name(self, channel: str) -> str | None:
        if not channel.startswith((f"{parse.PREFIX}C", f"{parse.PREFIX}G")):  # A direct chat has no name.
            return None
        asking = self._client.conversations_info(channel=channel.removeprefix(parse.PREFIX))
        try:
            return f"#{(await errors.attempt(asking, SEND_TIMEOUT))['channel']['name']}"
        except DeliveryError as error:
            log.info("Slack did not name %s: %s", channel, error)
            return None

    async def account_name(self, account: str) -> str | None:
        user = account.removeprefix(parse.PREFIX)
        name = await self._users.name(user) if self._users else user
        return None if name == user else name

    async def group_members(self, group: str) -> list[str]:
        return await self._user_groups.members(group)

    async def tell_privately(self, place: Place, account: str, text: str) -> None:
        posting = self._client.chat_postEphemeral(
            channel=_channel(place),
            user=account.removeprefix(parse.PREFIX),
            thread_ts=place.thread or None,
            text=render.private_note(text, account),
        )
        await errors.attempt(posting, SEND_TIMEOUT)

    def _team_of(self, account: str) -> str:
        assert self._users is not None, "connect() comes first"
        return self._users.team(account)

    def _identity(self) -> parse.Identity:
        assert self._us is not None, "connect() comes first"
        return self._us


def _channel(place: Place) -> str:
    return place.channel.removeprefix(parse.PREFIX)
