"""Runs a bot (the runtime, delivery and the hosts) from start-up to an orderly stop."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Protocol

from bot import wiring
from bot.config import Config
from bot.connecting import Connections
from bot.reloading import RunningConfig
from hosts.contract import Exclusive, Host
from hosts.delivery.dispatcher import Delivery
from runtime.protocol import (
    Arrival,
    DeliveryPort,
    HeldBack,
    LeadershipLost,
    Message,
    Outbox,
    Place,
    Press,
    StoreUnavailable,
)
from runtime.service.runtime import Runtime
from runtime.store.instance_lock import InstanceLock, instance_lock_at
from runtime.util.tasks import cancel, first_of

if TYPE_CHECKING:
    from bot.api import Api
    from bot.health.monitor import Monitor

log = logging.getLogger(__name__)

# A shutdown must fit in the 30 seconds that most platforms allow between SIGTERM and SIGKILL. Work gets time
# to finish and then to clean up, whatever its `stop_grace`, and unsent messages get what is left.
WORK_GRACE, CLEAN_UP_GRACE, FLUSH_GRACE, _WHOLE_SHUTDOWN = 15.0, 10.0, 8.0, 28.0
# These shorter times apply when a standby is waiting, because it must be serving within 5 seconds.
_HANDOVER_WORK, _HANDOVER_FLUSH = 2.0, 1.0
CUT_OFF = 20.0  # PostgreSQL keeps a silent leader's lock for this many seconds.


class StartOver(Exception):
    """This `App` cannot go on, and the process should continue as if it had just started."""


class EventDelivery(DeliveryPort, Protocol):
    """Takes the runtime's events to people. This is `Delivery` for chat hosts, or an editor's session."""

    outbox: Outbox

    @property
    def busy(self) -> bool: ...

    async def watch(self) -> None:
        """Run from when the runtime has started until it is to stop."""

    def not_stored(self, place: Place, *, tell: bool) -> None: ...

    def stop_not_stored(self, place: Place) -> None: ...

    async def close(self, grace: float) -> None: ...


class App:
    runtime: Runtime
    _instance_lock: InstanceLock
    _keeping_leadership: "asyncio.Task[None]"

    def __init__(
        self,
        config: Config,
        hosts: Sequence[Host],
        role: str,
        admin: str | None = None,
        reopen: Place | None = None,
        delivery: EventDelivery | None = None,
    ) -> None:
        """`reopen` is a place whose screen starts blank, so its open prompt is shown again.

        With a `delivery` in place of hosts, the app serves only that place, and other apps of the same role
        can serve other places.
        """
        self._config, self._hosts, self._role, self._admin, self._reopen = config, hosts, role, admin, reopen
        self._to_hosts, self._connections = Delivery(hosts), Connections(hosts)
        self.delivery: EventDelivery = delivery or self._to_hosts
        self._only = reopen if delivery else None
        self.reload_asked, self.stood_by = asyncio.Event(), False
        self._running = RunningConfig(config)
        self.api: Api | None = None
        self.health: Monitor | None = None

    async def serve(self, stop: asyncio.Event, grace: float = WORK_GRACE) -> None:
        """Serve until `stop` is set or a host's input ends. Raises `StartupError` or `StartOver`."""
        async with AsyncExitStack() as stack:
            await self._open(stack)
            if not await self._instance_lock.take(self._role):
                await first_of(stop.wait(), self._stand_by())
                if stop.is_set():
                    return
            # Leadership is kept until after the shutdown, which still writes to the database.
            self._keeping_leadership = asyncio.create_task(self._keep_leadership())
            stack.push_async_callback(cancel, self._keeping_leadership)
            await first_of(stop.wait(), asyncio.wait([self._keeping_leadership]), self._lead(stack, grace))
            if self._keeping_leadership.done() and not stop.is_set():
                self._keeping_leadership.result()
                raise StartOver("Another process has taken over, or the database has lost recent writes")

    async def _stand_by(self) -> None:
        assert self._instance_lock.lease
        self.stood_by = True
        log.info("Standing by: another `sayso run` holds the platforms")
        async with wiring.standby_server(self._config.settings):
            await self._instance_lock.lease.wait_for_turn()
        if await self._running.needs_restart():
            raise StartOver("The config has changed")
        log.info("Taking over")

    async def _keep_leadership(self) -> None:
        await (self.runtime.store.hold() if self._instance_lock.lease else asyncio.Future())

    async def _lead(self, stack: AsyncExitStack, grace: float) -> None:
        if self._running.servers:
            self.runtime.use_sign_ins(self._running.servers)
        for host in self._hosts:
            stack.push_async_callback(host.close)
        stack.push_async_callback(self._connections.close)
        await self._connections.start(self.runtime.can_write if self._instance_lock.lease else None)
        for name in self._connections.problems:
            self._to_hosts.hold(name)
        stack.push_async_callback(self._shut_down, grace)
        if self.stood_by:  # The leader may have been reloaded, and rights that it ended must not come back.
            await self.reload()
        await self.runtime.start()
        await self._open_http(stack)
        if self._reopen:
            await self.runtime.show_prompts_again(self._reopen)
        log.info("Serving %s", " and ".join(host.name for host in self._hosts) or self._only)
        listening = [self._listen(host) for host in self._hosts]
        checking = [self.health.run()] if self.health else []
        await first_of(self.delivery.watch(), self._reload_when_asked(), *listening, *checking)

    async def _listen(self, host: Host) -> None:
        """Listen to a host, but pause while the database is unreachable: another process may lead by then."""
        await self._connections.until_connected(host)
        self._to_hosts.release(host.name)
        if self._role != "run" or not self._instance_lock.lease or isinstance(host, Exclusive):
            return await host.listen(self.accept)
        while True:
            await first_of(host.listen(self.accept), self._until_cut_off(True))
            log.error("The database has not answered for %g s, so %s must wait for it", CUT_OFF, host.name)
            await self._until_cut_off(False)

    async def _until_cut_off(self, wanted: bool) -> None:
        while (self.runtime.store.silence > CUT_OFF) != wanted:
            await asyncio.sleep(0.5)

    async def reload(self) -> None:
        await self._running.reload(self.runtime)
        wiring.update_hosts(self._hosts, self._running.settings)
        if self.api:
            self.api.accept_only(wiring.api_tokens(self._running.settings))

    async def _reload_when_asked(self) -> None:
        while await self.reload_asked.wait():
            self.reload_asked.clear()
            await self.reload()

    async def ready(self, place: Place) -> None:
        """Wait until the bot is idle, or has an open prompt that can take an answer."""
        while self.runtime.runner.busy or self.delivery.busy:
            await asyncio.sleep(0.02)
        await self.runtime.until_answerable(place)

    async def _open(self, stack: AsyncExitStack) -> None:
        config, only = self._config, self._only
        self._instance_lock = stack.enter_context(
            instance_lock_at(config.database, self._role, only.thread if only else "")
        )
        running = self._running
        stack.push_async_callback(running.close)
        running.start_tools()
        hosts = [only.host] if only else [host.name for host in self._hosts]
        app_context = wiring.app_context_of(config, hosts, self._admin, running.servers, running.agents)
        app_context = app_context.only(only) if only else app_context
        for warning in app_context.workspaces.warnings:
            log.warning("%s", warning, extra={"layer": "tool"})
        models = wiring.models_of(config)
        stack.push_async_callback(models.close)
        self.runtime = Runtime(
            self._instance_lock.engine, app_context, models, self.delivery, fence=self._instance_lock.lease
        )
        stack.push_async_callback(self.runtime.store.close)
        self.delivery.outbox = self.runtime.outbox
        self.runtime.early_stops.tell = self.delivery.stop_not_stored
        # The MCP servers close before the store, because a token that is being renewed must still be saved.
        stack.push_async_callback(running.close)
        if self._role == "run":
            await running.start_tracing(self.runtime)

    async def _open_http(self, stack: AsyncExitStack) -> None:
        settings = self._running.settings
        if settings.http and self._role == "run":
            from bot.api import Api
            from bot.api.mcp_sign_in import SignInPages
            from bot.health.checks import Checks
            from bot.health.monitor import Monitor

            checks = Checks(self.runtime, self._hosts, self._to_hosts, self._connections.problems)
            self.health = Monitor(checks, lambda text: self.runtime.app.secrets.mask(text))
            server = wiring.http_server(self.runtime, self._hosts, self.accept, self.health.flags)
            self.api = Api(self.runtime, self._hosts, self.accept, wiring.api_tokens(settings), self.health)
            self.api.attach(server.app)
            SignInPages(self.runtime, lambda: self._running.servers).attach(server.app)
            stack.push_async_callback(server.close)
            await server.start(settings.http.host, settings.http.port)

    async def _shut_down(self, grace: float) -> None:
        log.info("Stopping")
        flush, deadline = FLUSH_GRACE, time.monotonic() + _WHOLE_SHUTDOWN
        if self._keeping_leadership.done():
            grace = flush = 0
        elif await self._instance_lock.is_wanted():
            log.info("A standby is waiting, so running work gets %g s", _HANDOVER_WORK)
            grace, flush = min(grace, _HANDOVER_WORK), _HANDOVER_FLUSH
        with suppress(StoreUnavailable):  # The next start recovers in the same way.
            await self.runtime.drain(grace, CLEAN_UP_GRACE)
        await self.delivery.close(min(flush, deadline - time.monotonic()))

    async def accept(self, arrival: Arrival) -> None:
        try:
            await self.runtime.receive(arrival)
        except LeadershipLost:
            raise  # The platform will offer the message again, to the new leader.
        except StoreUnavailable as error:
            log.error("Refused a message, unacknowledged: the database takes no writes (%s)", error)
            if isinstance(arrival, Message | Press):
                self._not_stored(arrival)
            raise
        if isinstance(arrival, HeldBack) and self.runtime.store.is_failing:
            self._not_stored(arrival.message)

    def _not_stored(self, arrival: Message | Press) -> None:
        is_stop = self.runtime.early_stops.is_watched(arrival.key)  # That has a notice of its own.
        self.delivery.not_stored(arrival.place, tell=_expects_answer(arrival) and not is_stop)


def _expects_answer(arrival: Arrival) -> bool:
    return not isinstance(arrival, Message) or arrival.to == "bot" or arrival.text.startswith("!")
