"""Each host examines itself. This tells it which channels matter."""

from bot import wiring
from bot.config import BotSettings, Config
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
    """Where the bot must post, but cannot."""
    served = config.settings.hosts
    return [
        Finding(
            "fault", f"{key}: {channel} is on a platform that is not set up.", "Set it up, or pick another."
        )
        for key, channel in wiring.asked_channels(config.settings)
        if served and host_of(channel) not in served
    ]


async def findings(config: Config, name: str, running: bool) -> list[Finding]:
    settings = config.settings
    # Without the keys that `unserved` reports, which would keep every host from being built.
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
    host = next(host for host in wiring.platform_hosts(usable) if host.name == name)
    try:
        return await host.examine(channels(settings, name), running)
    finally:
        await host.close()
