"""`sayso policy test` prints the verdict that a call would get."""

import asyncio
from argparse import Namespace

from bot import wiring
from bot.cli.serve import terminal_user
from bot.cli.shared_options import channel_flag, loaded_config
from bot.config import Config
from runtime.app_context import Servers
from runtime.service import subcommands


def test(args: Namespace) -> int:
    with loaded_config(args) as config:
        channel = channel_flag(args) or ""
        servers = asyncio.run(_listed(config)) if "__" in args.tool else None
        app_context = wiring.app_context_of(config, ["terminal"], terminal_user().account, servers)
        verdict = subcommands.test_policy(config.database, app_context, channel, args.tool, args.text)
    print(f"{verdict.effect} because {verdict.why}")
    return 0


async def _listed(config: Config) -> Servers | None:
    """Connect to the MCP servers for a moment, because only they can say which tools they have."""
    async with wiring.mcp_servers(config) as servers:
        if servers:
            await servers.settled()
        return servers
