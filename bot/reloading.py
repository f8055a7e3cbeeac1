"""Holds the config in force and what was started from it, and replaces both on a reload."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from bot import wiring
from bot.config import BotSettings, Config, HttpSettings, load_config
from bot.config.revocations import revocation
from bot.config.tables import PLATFORMS
from bot.telemetry import traces
from runtime.app_context import AppContext
from runtime.model.client_pool import ModelPool
from runtime.protocol import StartupError
from runtime.service.runtime import Runtime
from runtime.util.tasks import cancel
from runtime.workers.monitor import check_storage

if TYPE_CHECKING:
    from bot.telemetry.otlp import Exporter
    from runtime.mcp.servers import Servers
    from runtime.tools.agents.tool import Agents

log = logging.getLogger(__name__)

_FIXED_TABLES = ("storage", *PLATFORMS)


class RunningConfig:
    def __init__(self, config: Config) -> None:
        self._config = config  # This is the last one that was applied whole.
        self.settings = config.settings  # After a refused reload, these give fewer rights than `_config`.
        self.servers: Servers | None = None
        self.agents: Agents | None = None
        self._tracer: traces.Tracer | None = None
        self._retiring: set[asyncio.Task[None]] = set()

    def start_tools(self) -> None:
        self.servers, self.agents = wiring.start_servers(self._config), wiring.agents_of(self._config)

    async def start_tracing(self, runtime: Runtime) -> None:
        self._tracer = traces.Tracer(runtime)
        await self._tracer.use(traces.exporter_for(self._config.environ))

    async def close(self) -> None:
        await cancel(*self._retiring)
        for part in (self.servers, self.agents, self._tracer):
            if part:
                await part.close()

    async def needs_restart(self) -> bool:
        """Return whether the file loads, and has a change that a reload cannot apply."""
        try:
            return bool(_waiting(self._config.settings, (await self._read()).settings))
        except StartupError:
            return False

    async def reload(self, runtime: Runtime) -> None:
        """Apply the file or, if it has a fault, apply only the rights that it takes away."""
        try:
            fresh = await self._read()
        except Exception as error:
            return await self._refuse(runtime, _reason(error, str))
        old, waiting = self._config, _waiting(self._config.settings, fresh.settings)
        old.secrets.rotate(fresh.secrets)  # The logs and the running tools all share this one object.
        config = _merged(old, fresh)
        models, agents = ModelPool(config.environ), wiring.agents_of(config, self.agents)

        def check() -> tuple[AppContext, "Exporter | None"]:
            wiring.check_channels(config.settings, runtime.app.hosts)
            check_storage(config.settings)
            models.open_all(config.settings)
            app = wiring.app_context_of(config, runtime.app.hosts, agents=agents)
            return app, traces.exporter_for(config.environ)

        try:
            app, exporter = await asyncio.to_thread(check)
        except Exception as error:
            await models.close()
            return await self._refuse(runtime, _reason(error, config.explain))

        # Nothing can refuse the file from here on.
        old_servers, old_agents = self.servers, self.agents
        self.servers, self.agents = wiring.start_servers(config, old_servers), agents
        if self.servers:
            runtime.use_sign_ins(self.servers)
        runtime.models.swap(models)
        self._retire(asyncio.sleep(old.settings.limits.turn_time.total_seconds()), models.close)
        for warning in app.workspaces.warnings:
            if warning not in runtime.app.workspaces.warnings:
                log.warning("%s", warning, extra={"layer": "tool"})
        changed = [name for name, table in config.settings if table != getattr(old.settings, name)]
        try:
            await runtime.apply_reload(replace(app, servers=self.servers), changed, waiting)
            self._config, self.settings = config, config.settings
        finally:
            if old_servers:
                self._retire(old_servers.finish_calls(), old_servers.close)
            if old_agents:
                await old_agents.review(agents, runtime.app.still_offers)
        if self._tracer:
            await self._tracer.use(exporter)
        if waiting:
            log.warning("These changes wait for a restart: %s", ", ".join(waiting))
        log.info("Reloaded the config: policy version %s", app.version)
        return None

    async def _read(self) -> Config:
        return await asyncio.to_thread(load_config, self._config.file, os.environ)

    async def _refuse(self, runtime: Runtime, why: str) -> None:
        app, lost_rights = runtime.app, []
        if revoked := await asyncio.to_thread(revocation, self._config):
            self.settings, lost_rights = revoked.settings, revoked.lost_rights
            app = replace(app, settings=revoked.settings, access=revoked.access)
        await runtime.refuse_reload(app, why, lost_rights)
        log.error("Kept the old config, since the file has a fault: %s", why)
        if lost_rights:
            log.warning("The rights that the file takes from %s have ended anyway", ", ".join(lost_rights))

    def _retire(self, last_use: Awaitable[None], close: Callable[[], Awaitable[None]]) -> None:
        """Close something that was replaced once running work is done with it, or when the bot stops."""

        async def retire() -> None:
            try:
                await last_use
            finally:
                await close()

        self._retiring.add(task := asyncio.create_task(retire()))
        task.add_done_callback(self._retiring.discard)


def _reason(error: Exception, explain: Callable[[StartupError], str]) -> str:
    if isinstance(error, StartupError):
        return explain(error)
    log.error("A reload hit a bug", exc_info=error)
    return "It hit a bug in sayso. See the log."


def _waiting(old: BotSettings, fresh: BotSettings) -> list[str]:
    """Name the changes that only a restart can apply."""
    names = [name for name in _FIXED_TABLES if getattr(old, name) != getattr(fresh, name)]
    same_address = (old.http and old.http.listen) == (fresh.http and fresh.http.listen)
    return names if same_address else [*names, "http.listen"]


def _merged(old: Config, fresh: Config) -> Config:
    """Return the new config, with the old values of what only a restart can change."""
    kept = {name: getattr(old.settings, name) for name in _FIXED_TABLES}
    # Without an [http] table the server keeps listening, but accepts no token.
    http, kept["http"] = fresh.settings.http or HttpSettings(), None
    if old.settings.http:
        kept["http"] = http.model_copy(update={"listen": old.settings.http.listen})
    return replace(
        fresh,
        settings=fresh.settings.model_copy(update=kept),
        secrets=old.secrets,
        database=old.database,
        private=tuple(dict.fromkeys((*old.private, *fresh.private))),  # An old key file stays hidden.
    )
