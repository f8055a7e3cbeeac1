"""Asks each host to check its own connection, and tells it which channels the config names."""

from bot import wiring
from bot.config import BotSettings, Config
from hosts.contract import Host
from runtime.access import host_of
from runtime.protocol import Finding
from runtime.settings import AuditSettings, ChannelSettings, PolicySettings


def names(settings: BotSettings) -> list[str]:
    return [name for name in settings.hosts if name != "web"]


def channels(settings: BotSettings, host: str) -> list[str]:
    named = [*settings.channels, *(channel for _, channel in wiring.asked_channels(settings))]
    named += [channel for action in settings.actions.values() for channel in action.channels or ()]
    named += [channel for server in settings.mcp.values() for channel in server.channels or ()]
    named += [channel for agent in settings.agents.values() for channel in agent.channels or ()]
    return [channel for channel in dict.fromkeys(named) if host_of(channel) == host]


def unserved(config: Config) -> list[Finding]:
    """Report the channels in which the bot must post, but whose platform is not set up."""
    served = config.settings.hosts
    return [
        Finding(
            "fault", f"{key}: {channel} is on a platform that is not set up.", "Set it up, or pick another."
        )
        for key, channel in wiring.asked_channels(config.settings)
        if served and host_of(channel) not in served
    ]


def host_named(config: Config, name: str) -> Host:
    settings = config.settings
    # Leave out the keys that `unserved` reports, because they would stop every host from being built.
    plain = {
        "policy": PolicySettings(approvers=settings.policy.approvers),
        "channels": {
            channel: ChannelSettings(members=own.members, approvers=own.approvers)
            for channel, own in settings.channels.items()
        },
        "audit": AuditSettings(),
        "hooks": {},
    }
    usable = settings.model_copy(update=plain) if unserved(config) else settings
    return next(host for host in wiring.platform_hosts(usable) if host.name == name)


async def findings(config: Config, name: str, running: bool) -> list[Finding]:
    host = host_named(config, name)
    try:
        return await host.examine(channels(config.settings, name), running)
    finally:
        await host.close()
