"""The one place that picks concrete hosts and models. An SDK is imported only if it is configured."""

from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import SecretStr

from bot.config import BotSettings, Config
from bot.config.tables import PLATFORMS
from bot.imports import importing
from hosts.contract import Accept, Host
from runtime.access import names_people
from runtime.app_context import AppContext, Servers
from runtime.model.client_pool import ModelPool
from runtime.protocol import Place, StartupError
from runtime.service.commands import COMMANDS
from runtime.service.runtime import Runtime, make_app_context
from runtime.store.continuity import head_files
from runtime.store.sqlite import PARTS, lock_file

if TYPE_CHECKING:
    from hosts.web.server import Checks, Server
    from runtime.mcp.servers import Servers as McpServers
    from runtime.tools.agents.tool import Agents

ROLES = ("run", "chat")


@importing()
def platform_hosts(settings: BotSettings) -> list[Host]:
    hosts: list[Host] = []
    if slack := settings.slack:
        from hosts.slack.host import SlackHost

        hosts.append(
            SlackHost(
                _plain(slack.bot_token),
                _plain(slack.app_token),
                slack.api_url,
                insiders_matter=_admits_all_of_slack(settings),
                signing_secret=_plain(slack.signing_secret),
            )
        )
    if telegram := settings.telegram:
        from hosts.telegram.host import TelegramHost

        menu = [(name, command.about) for name, command in COMMANDS.items()]
        webhook = telegram.webhook_url or "", _plain(telegram.webhook_secret)
        hosts.append(
            TelegramHost(_plain(telegram.token), telegram.api_url, *webhook, telegram.sends_per_second, menu)
        )
    if wecom := settings.wecom:
        from hosts.wecom.host import WeComHost

        hosts.append(WeComHost(wecom.bot_id, _plain(wecom.secret), wecom.api_url, wecom.name))
    if settings.http:
        from hosts.web.host import WebHost

        hosts.append(WebHost())
    if not hosts:
        *tables, last = (f"[{name}]" for name in PLATFORMS)
        raise StartupError(
            "No platform is set up. Set SLACK_BOT_TOKEN and SLACK_APP_TOKEN, or TELEGRAM_BOT_TOKEN, or add "
            f"{', '.join(tables)} or {last} to config.toml. `sayso chat` needs none."
        )
    check_channels(settings, {host.name for host in hosts})
    return hosts


def _admits_all_of_slack(settings: BotSettings) -> bool:
    return '"slack:*"' in settings.model_dump_json()


def update_hosts(hosts: Iterable[Host], settings: BotSettings) -> None:
    """Pass on the one setting that a host takes from outside its own table."""
    if settings.slack:
        from hosts.slack.host import SlackHost

        for host in hosts:
            if isinstance(host, SlackHost):
                host.insiders_matter = _admits_all_of_slack(settings)


def _plain(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""


def check_channels(settings: BotSettings, hosts: Collection[str]) -> None:
    for key, channel in asked_channels(settings):
        if Place(channel).host not in hosts:
            problem = f"{channel} is on a platform that is not set up. Set it up, or pick another."
            raise StartupError(problem, key)


def asked_channels(settings: BotSettings) -> Iterable[tuple[str, str]]:
    tables = {"policy": settings.policy} | {f'channels."{n}"': t for n, t in settings.channels.items()}
    for name, table in tables.items():
        for key, keys in [
            (name, table),
            *((f"{name}.rules.{n}", rule) for n, rule in enumerate(table.rules)),
        ]:
            if keys.route:
                yield f"{key}.route", keys.route
            for n, step in enumerate(keys.escalate or ()):
                if not names_people(step.to):
                    yield f"{key}.escalate.{n}.to", step.to
    if settings.audit.head_channel:
        yield "audit.head_channel", settings.audit.head_channel
    for name, hook in settings.hooks.items():
        yield f"hooks.{name}.channel", hook.channel


def http_server(runtime: Runtime, hosts: Iterable[Host], accept: Accept, checks: "Checks") -> "Server":
    from hosts.web.alerts.parse import Hook
    from hosts.web.server import Server

    def hook_named(name: str) -> Hook | None:
        if not (hook := runtime.app.settings.hooks.get(name)):
            return None
        token, secret = (value.get_secret_value() if value else "" for value in (hook.token, hook.secret))
        return Hook(name, token, secret, tuple(hook.key), tuple(hook.title), hook.severity, hook.resolved)

    routes = {path: handler for host in hosts for path, handler in host.routes().items()}
    return Server(
        hook_named, routes, lambda: int(runtime.app.settings.limits.body_mb * 2**20), accept, checks
    )


def api_tokens(settings: BotSettings) -> dict[str, str]:
    tokens = settings.http.tokens if settings.http else {}
    return {person: token.get_secret_value() for person, token in tokens.items()}


@asynccontextmanager
async def standby_server(settings: BotSettings) -> AsyncIterator[None]:
    if not settings.http:
        yield
        return
    from hosts.web.server import Listener, standby_app

    server = Listener(standby_app())
    try:
        await server.start(settings.http.host, settings.http.port)
        yield
    finally:
        await server.close()


def start_servers(config: Config, older: "McpServers | None" = None) -> "McpServers | None":
    """Start the MCP servers, and take over those of `older` that have not changed."""
    if not config.settings.mcp:
        return None
    from runtime.mcp import servers

    running = servers.Servers(config.settings.mcp, config.home, config.secrets, config.environ)
    running.start(older)
    return running


@asynccontextmanager
async def mcp_servers(config: Config) -> "AsyncIterator[McpServers | None]":
    """Run the MCP servers for a subcommand, which may read the stored sign-ins but not renew them."""
    running = start_servers(config)
    try:
        if running:
            running.use_sign_ins(config.database)
        yield running
    finally:
        if running:
            await running.close()


async def listed_servers(config: Config) -> Servers | None:
    """Connect to the MCP servers for a moment, because only they can say which tools they have."""
    async with mcp_servers(config) as servers:
        if servers:
            await servers.settled()
        return servers


def agents_of(config: Config, older: "Agents | None" = None) -> "Agents | None":
    """Return the coding agents. No process starts until a task comes."""
    if not config.settings.agents:
        return None
    from runtime.tools.agents.tool import Agents

    return Agents(config.settings.agents, config.secrets, older)


@importing()
def models_of(config: Config) -> ModelPool:
    models = ModelPool(config.environ)
    models.open_all(config.settings)
    return models


def app_context_of(
    config: Config,
    hosts: Iterable[str],
    admin: str | None = None,
    servers: Servers | None = None,
    agents: "Agents | None" = None,
    runs_tools: bool = True,
) -> AppContext:
    """`admin` is the account at the terminal, which is an admin whatever the file says."""
    settings, private = config.settings, [*config.private, config.history.resolve()]
    if admin:
        access = settings.access.model_copy(update={"admins": [*settings.access.admins, admin]})
        settings = settings.model_copy(update={"access": access})
    private += [file.resolve() for file in head_files(config.database)]
    if isinstance(config.database, Path):
        database = config.database.resolve()
        private += [Path(f"{database}{end}") for end in ("", "-wal", "-shm")]
        private += [lock_file(database, role) for role in (*ROLES, PARTS)]
    tools = agents.tools if (agents := agents or agents_of(config)) else []
    app_context = make_app_context(
        settings,
        config.secrets,
        hosts,
        private,
        config.environ,
        config.home,
        servers,
        tools,
        own_user=bool(admin),
        runs_tools=runs_tools,
    )
    return replace(app_context, console_url=settings.http.url if settings.http else "")
