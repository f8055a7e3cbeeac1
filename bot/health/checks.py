"""The checks that a running bot needs under the settings that are in force."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from bot.health.parts import Check, Result
from hosts.contract import Host
from hosts.delivery.dispatcher import Delivery
from runtime.app_context import Servers
from runtime.model.contract import EndpointState
from runtime.protocol import StoreUnavailable
from runtime.service.runtime import Runtime
from runtime.store.location import Postgres
from runtime.util.durations import format_duration

LATE_AFTER = timedelta(minutes=1)
LOSS_SHOWN_FOR = timedelta(hours=1)


class Checks:
    def __init__(
        self, runtime: Runtime, hosts: Sequence[Host], delivery: Delivery, unconnected: Mapping[str, str]
    ) -> None:
        """`unconnected` says why each platform that has never connected has not."""
        self._runtime, self._hosts, self._delivery, self._unconnected = runtime, hosts, delivery, unconnected

    def __iter__(self) -> Iterator[Check]:
        app = self._runtime.app
        yield Check("database", "database", self._database)
        if app.reload_refused:
            refused = Result(False, f"A reload was refused: {app.reload_refused}")
            yield Check("config", "config", known=lambda: refused)
        for host in self._hosts:
            yield Check("platform", host.name, partial(self._token, host), partial(self._connection, host))
        yield Check("delivery", "delivery", self._messages)
        yield from self._models()
        if servers := app.servers:
            for name in servers.health():
                yield Check("mcp", name, partial(_ping, servers, name), partial(_disconnected, servers, name))
        for queue in sorted({action.queue for action in app.settings.actions.values() if action.queue}):
            yield Check("workers", queue, partial(self._workers, queue))
        for name in app.settings.groups:
            yield Check("group", name, partial(self._look_up, name), partial(self._group, name), seconds=60)

    async def _database(self, thorough: bool) -> Result:
        if await self._runtime.can_write():
            return Result(True, "It takes writes.")
        return Result(False, "It takes no writes. Check its disk or its server, and the log.")

    def _connection(self, host: Host) -> Result | None:
        if why := self._unconnected.get(host.name):
            return Result(False, f"It has not connected since the start, and is being retried. {why}")
        return None if host.listening else Result(False, "Its messages are not arriving. The log says why.")

    async def _token(self, host: Host, thorough: bool) -> Result | None:
        if host.name in self._unconnected:
            return None
        if fault := await host.check(thorough):
            return Result(False, f"{fault.text} {fault.fix}".strip())
        return Result(True, "Listening.")

    async def _messages(self, thorough: bool) -> Result:
        try:
            waiting, loss = await self._runtime.queries.delivery_faults()
        except StoreUnavailable:
            return Result(False, "The waiting messages cannot be read from the database.")
        now = datetime.now(UTC)
        if waiting and (wait := now - waiting[1]) > LATE_AFTER:
            cause = self._delivery.trouble(waiting[0])
            text = f"A message has waited for {format_duration(wait, rounded=True)}"
            return Result(False, f"{text}: {cause}." if cause else f"{text}.", channel=waiting[0].channel)
        if loss and now - loss.at < LOSS_SHOWN_FOR:
            text = f"A message was given up at {loss.at:%H:%M} UTC: {loss.why}."
            return Result(False, text, channel=loss.channel)
        return Result(True, "No message is late, and none was given up in the last hour.")

    def _models(self) -> Iterator[Check]:
        """A table that several channels repeat has one client, and so is checked once."""
        settings, seen = self._runtime.app.settings, []
        for key, table in settings.model_tables().items():
            if table in seen:
                continue
            seen.append(table)
            own = [name for name, channel in settings.channels.items() if channel.model == table]
            states = self._runtime.models.client(table).endpoints
            for (place, endpoint), state in zip(table.endpoints(key).items(), states, strict=True):
                yield Check(
                    "model",
                    endpoint.name,
                    partial(_ask_model, state),
                    partial(_model, state),
                    setting=place,
                    channels=() if key == "model" else tuple(own),
                    seconds=90,
                )

    async def _workers(self, queue: str, thorough: bool) -> Result:
        from runtime.workers.roll_call import has_worker  # This imports the PostgreSQL driver.

        where = self._runtime.store.location
        if isinstance(where, Postgres) and await has_worker(where, queue):
            return Result(True, "A worker answers.")
        return Result(False, f"No worker answers. Start one with: sayso worker --queue {queue}")

    async def _look_up(self, name: str, thorough: bool) -> None:
        if thorough:  # Each group is looked up at its own pace anyway.
            await self._runtime.groups.refresh(name)

    def _group(self, name: str) -> Result | None:
        if not (latest := self._runtime.groups.latest.get(name)):
            return None
        at, answer = latest
        if not answer.problem:
            return Result(True, f"It can be looked up, and lists {len(answer.entries):,}.", at)
        usable = name in self._runtime.app.at(datetime.now(UTC)).access.looked_up.groups
        meanwhile = "Its last list still counts." if usable else "It gives nobody any rights."
        return Result(False, f"It cannot be looked up: {answer.problem}. {meanwhile}", at)


async def _ask_model(state: EndpointState, thorough: bool) -> None:
    await state.check(now=thorough)


def _model(state: EndpointState) -> Result | None:
    if not state.checked_at:
        return None
    return Result(not state.problem, state.problem or "It answers.", state.checked_at)


async def _ping(servers: Servers, name: str, thorough: bool) -> Result:
    problem = await servers.ping(name)
    return Result(not problem, _sentence(problem or "it answers"))


def _disconnected(servers: Servers, name: str) -> Result | None:
    state = servers.health().get(name, "ok")
    return None if state == "ok" else Result(False, _sentence(state))


def _sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."
