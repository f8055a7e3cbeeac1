"""Stores arrivals in order and only then acknowledges them. They come from Socket Mode or from `webhook`."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from slack_bolt import BoltResponse
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_bolt.request.async_request import AsyncBoltRequest
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.web.async_client import AsyncWebClient

from hosts.contract import Accept, RateLimited
from hosts.slack import errors, parse
from hosts.slack.users import UserDirectory
from runtime.protocol import AccountChanged, GroupChanged, HeldBack, Message, Press, Sender, StoreUnavailable
from runtime.util.backoff import Backoff

log = logging.getLogger(__name__)

CONNECT_TIMEOUT = 10.0
FIRST_RETRY = 0.25
LAST_RETRY = 15.0
REDELIVERIES = 3  # Slack delivers again at once, after a minute and after five minutes.
_WATCH_EVERY = 0.2


class Inbound:
    def __init__(
        self, client: AsyncWebClient, app_token: str, us: parse.Identity, users: UserDirectory, accept: Accept
    ) -> None:
        """With no `app_token` it opens no socket, and `take` is the only way in."""
        self._running = False
        self._client = client
        self._app_token = app_token
        self._us = us
        self._accept = accept
        self._users = users
        # These messages stay unacknowledged until we know who sent them.
        self._postponed: dict[str, Message] = {}
        self._in_order = asyncio.Lock()  # An asyncio lock is granted in the order of the requests.
        self._storing: set[asyncio.Task[bool]] = set()
        self._greeted: SocketModeClient | None = None

        # Bolt warns whenever SLACK_BOT_TOKEN is set and a client is passed too, which is our usual set-up.
        quiet = logging.getLogger(f"{__name__}.bolt")
        quiet.setLevel(logging.ERROR)
        # Bolt's later hooks run after its auth.test, which acknowledges and drops the event if it fails.
        self._app = AsyncApp(
            name="sayso",
            client=client,
            logger=quiet,
            before_authorize=self._on_envelope,
            request_verification_enabled=False,  # Socket envelopes are not signed.
        )

    @property
    def listening(self) -> bool:
        if not self._app_token:
            return self._running
        session = self._greeted.current_session if self._greeted else None
        return session is not None and not session.closed

    async def run(self) -> None:
        self._running = True
        try:
            await (self._hold_sockets() if self._app_token else asyncio.Event().wait())
        finally:
            self._running = False
            # These were not acknowledged, so Slack delivers them again.
            for task in self._storing:
                task.cancel()
            await asyncio.gather(*self._storing, return_exceptions=True)
            await self._users.close()

    def take(self, payload: parse.Json, retries: int) -> asyncio.Task[bool]:
        """Store a payload, in the order of these calls. The task's result says whether to acknowledge it."""
        if ignored := parse.ignored(payload, self._us):
            log.warning("Ignored a message from %s", ignored)
        change = parse.change(payload)
        task = asyncio.create_task(
            self._report(change) if change else self._store(parse.arrival(payload, self._us), retries)
        )
        self._storing.add(task)
        task.add_done_callback(self._storing.discard)
        return task

    async def _hold_sockets(self) -> None:
        backoff = Backoff(FIRST_RETRY, LAST_RETRY)
        while True:
            try:
                if await self._hold_a_socket():
                    backoff.reset()
                delay = backoff.next()
                log.info("The connection to Slack closed; opening another")
            except errors.FAILURES as error:
                why = errors.delivery_error(error)
                delay = backoff.next(why.retry_after if isinstance(why, RateLimited) else 0)
                log.warning("Not connected to Slack: %s. Trying again in %g s", why, delay)
            await asyncio.sleep(delay)

    async def _hold_a_socket(self) -> bool:
        """Keep one socket until it closes. Return whether Slack greeted us on it."""
        handler = AsyncSocketModeHandler(self._app, self._app_token, logger=log, web_client=self._client)
        socket = handler.client
        # The SDK's own reconnection notices a loss late, and can then retry one expired URL forever.
        socket.default_auto_reconnect_enabled = False
        socket.message_listeners.append(self._hello_to(socket))
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                socket.wss_uri = (await self._client.apps_connections_open(app_token=self._app_token))["url"]
                await socket.connect()  # type: ignore[no-untyped-call]
            while await socket.is_connected():
                await asyncio.sleep(_WATCH_EVERY)
            return self._greeted is socket
        finally:
            self._greeted = None
            await socket.close()  # type: ignore[no-untyped-call]

    def _hello_to(self, socket: SocketModeClient) -> Callable[..., Awaitable[None]]:
        async def on_frame(_client: object, frame: parse.Json, _raw: object) -> None:
            if frame.get("type") != "hello":
                return
            self._greeted = socket
            if frame.get("num_connections", 1) > 1:
                log.warning(
                    "This Slack app has %d connections. If another process uses the same app token, "
                    "it takes some of the messages: stop it, or give it an app of its own",
                    frame["num_connections"],
                )

        return on_frame

    async def _on_envelope(self, body: parse.Json, request: AsyncBoltRequest) -> BoltResponse:
        """Store an envelope, which Bolt acknowledges only on 200.

        Bolt starts these tasks in envelope order, so awaiting anything before `take` could reorder them.
        """
        stored = await self.take(body, int(request.headers.get("x-slack-retry-num", ["0"])[0]))
        return BoltResponse(status=200 if stored else 503)

    async def _report(self, change: GroupChanged | AccountChanged | HeldBack) -> bool:
        """A change has no place in the order of the messages, so it waits for none of them."""
        await self._accept(change)
        return True

    async def _store(self, arrival: Message | Press | None, retries: int) -> bool:
        if arrival is None:
            return True
        # Slack never delivers a press again.
        last_chance = isinstance(arrival, Press) or retries >= REDELIVERIES
        sender = asyncio.create_task(self._users.identify(arrival.sender))
        try:
            if isinstance(arrival, Message) and self._in_order.locked() and HeldBack.may_be_stop(arrival):
                sender.add_done_callback(partial(self._report_held_back, arrival))
            async with self._in_order:
                return await self._pass_on(arrival, await sender, last_chance)
        except StoreUnavailable:
            return False
        except Exception:
            log.exception("Could not store %s, so it is not acknowledged", arrival.key)
            return False
        finally:
            sender.cancel()

    def _report_held_back(self, message: Message, lookup: asyncio.Task[Sender | None]) -> None:
        if not lookup.cancelled() and not lookup.exception():
            sender = lookup.result() or self._users.unconfirmed(message.sender)
            task = asyncio.create_task(self._report(HeldBack(replace(message, sender=sender))))
            self._storing.add(task)
            task.add_done_callback(self._storing.discard)

    async def _pass_on(self, arrival: Message | Press, sender: Sender | None, last_chance: bool) -> bool:
        """Store the arrival and return whether that worked. Older postponed messages are stored first."""
        account = arrival.sender.account
        # The lookup may have finished while this waited for the lock.
        sender = sender or self._users.recall(account)
        if isinstance(arrival, Message):
            if sender is None and not last_chance:
                log.warning("Slack has not said who %s is, so %s waits for a retry", account, arrival.key)
                self._postponed[arrival.key] = arrival
                return False
            self._postponed.pop(arrival.key, None)
        if sender is None:
            log.warning("Slack did not say who %s is, so slack:* does not admit them this time", account)
        waiting = sorted(self._postponed.values(), key=lambda message: message.ref.order)
        older = [each for each in waiting if isinstance(arrival, Press) or each.ref.order < arrival.ref.order]
        await self._catch_up(older)
        await self._accept(replace(arrival, sender=sender or self._users.unconfirmed(arrival.sender)))
        await self._catch_up(waiting[len(older) :])
        return True

    async def _catch_up(self, messages: list[Message]) -> None:
        """Store the postponed messages whose senders are now known.

        Their keys reveal Slack's later repeats.
        """
        for message in messages:
            if sender := self._users.recall(message.sender.account):
                await self._accept(replace(message, sender=sender))
                del self._postponed[message.key]
