"""Runs every check, side by side, so that one that fails or hangs holds up no other."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.config import Config, load_config
from bot.doctor import (
    channel_isolation,
    config_checks,
    groups,
    models,
    platforms,
    policy,
    sandbox,
    skills,
    tools,
)
from bot.doctor.report import Report
from bot.doctor.tools_and_workspaces import read_only_context
from runtime.app_context import AppContext
from runtime.maintenance import postgres_checks, sqlite_checks
from runtime.protocol import Finding, StartupError
from runtime.rotas import lookup
from runtime.store.location import Location

SECONDS = 60.0  # This limits each check. A model also gets its own timeout for each request.

Check = asyncio.Task[list[Finding]]


async def run_checks(path: Path | None, environ: Mapping[str, str], report: Report) -> None:
    try:
        config = load_config(path, environ)
    except StartupError as error:
        report.layer("Config", config_checks.unloaded(error))
        print("The other checks need a config that loads.")
        return
    report.secrets = config.secrets
    with TemporaryDirectory(prefix="sayso-doctor-") as scratch:
        for title, checks in _start(config, Path(scratch)).items():
            report.layer(title, [finding for check in checks for finding in await check])


def _start(config: Config, scratch: Path) -> dict[str, list[Check]]:
    settings, where = config.settings, config.database

    def begin(what: str, work: Awaitable[list[Finding]], longer: float = 0) -> Check:
        return asyncio.create_task(_guarded(what, work, SECONDS + longer, config))

    def in_thread(what: str, check: Callable[[], list[Finding]]) -> Check:
        return begin(what, asyncio.to_thread(check))

    async def with_app_context(check: Callable[[Config, AppContext], list[Finding]]) -> list[Finding]:
        return await asyncio.to_thread(check, config, await asyncio.shield(app_context))

    async def with_servers() -> list[Finding]:
        findings, _ = await asyncio.shield(servers)
        return findings

    async def openings() -> list[models.Opening]:
        _, offered = await asyncio.shield(servers)
        return await asyncio.to_thread(models.openings, settings, await asyncio.shield(app_context), offered)

    def model(each: models.Configured) -> Check:
        longer = models.MOST_REQUESTS * each.endpoint.timeout.total_seconds()
        return begin(each.label, models.findings(config, each, openings), longer)

    async def port() -> list[Finding]:
        return await asyncio.to_thread(_port, config, await asyncio.shield(running))

    async def stored() -> list[Finding]:
        if isinstance(where, Path):
            return await asyncio.to_thread(sqlite_checks.findings, where, await asyncio.shield(running))
        return await asyncio.to_thread(postgres_checks.findings, where)

    async def platform(name: str) -> list[Finding]:
        return await platforms.findings(config, name, await asyncio.shield(running))

    async def looked_up() -> list[Finding]:
        return await groups.findings(config, await asyncio.shield(app_context))

    running = asyncio.create_task(asyncio.to_thread(_held, where))
    app_context = asyncio.create_task(asyncio.to_thread(read_only_context, config, scratch))
    servers = asyncio.create_task(tools.servers(config))
    layers = {
        "Config": [
            in_thread("the config", lambda: config_checks.findings(config)),
            in_thread("the channels", lambda: platforms.unserved(config)),
            begin("the HTTP port", port()),
        ],
        "Model": [*map(model, models.configured(settings))] or [in_thread("the model", models.absent)],
        "Runtime": [
            begin("the database", stored()),
            in_thread("the workspace", lambda: tools.folders(settings)),
            begin("the sandbox", with_app_context(sandbox.check)),
            begin("the skills", with_app_context(skills.findings)),
            begin("the MCP servers", with_servers()),
            begin("the actions", with_app_context(tools.actions)),
            begin("the coding agents", with_app_context(tools.agents)),
        ],
    }
    for name in platforms.names(settings):
        title = name.capitalize().replace("Wecom", "WeCom")
        layers[title] = [begin(title, platform(name))]
    if settings.groups:
        layers["Groups"] = [begin("the groups", looked_up(), len(settings.groups) * lookup.SECONDS)]
    layers["Policy"] = [begin("the policy", with_app_context(_policy))]
    return layers


def _held(where: Location) -> bool:
    return sqlite_checks.held(where) if isinstance(where, Path) else postgres_checks.held(where)


def _port(config: Config, running: bool) -> list[Finding]:
    found = config_checks.port(config, running)
    # On PostgreSQL the leader may be on another machine, so a free port here is no surprise.
    if not isinstance(config.database, Path) and any(finding.level == "warning" for finding in found):
        return config_checks.port(config, False)
    return found


def _policy(config: Config, app_context: AppContext) -> list[Finding]:
    loose = [*policy.findings(config.settings), *channel_isolation.findings(config.settings, app_context)]
    return loose or [Finding("ok", "Nothing in the config's policy looks loose.")]


async def _guarded(
    what: str, work: Awaitable[list[Finding]], seconds: float, config: Config
) -> list[Finding]:
    try:
        async with asyncio.timeout(seconds):
            return await work
    except TimeoutError:
        fix = "Check the network and the address in the config, then run this again."
        return [Finding("fault", f"The check of {what} did not end in {seconds:g} s.", fix)]
    except StartupError as error:
        return [config_checks.refused(error)]
    except Exception as error:
        text = f"Could not check {what}: {type(error).__name__}: {config.secrets.mask(str(error))[:300]}"
        return [Finding("fault", text, "If that does not name the cause, report it as a bug in sayso.")]
