"""`sayso policy test` prints the verdict that a call would get."""

import asyncio
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlmodel import Session

from bot import wiring
from bot.cli.serve import terminal_user
from bot.cli.shared_options import channel_flag, loaded_config
from bot.config import Config
from runtime.app_context import Servers
from runtime.maintenance import channel_moves
from runtime.protocol import StartupError
from runtime.service.conversation import Refused, explain
from runtime.store.reading import is_set_up
from runtime.store.standalone import opened
from runtime.store.transactions import Tx, wall_clock


def test(args: Namespace) -> int:
    with loaded_config(args) as config, TemporaryDirectory() as scratch:
        channel = channel_flag(args) or ""
        servers = asyncio.run(_listed(config)) if "__" in args.tool else None
        app_context = wiring.app_context_of(config, ["terminal"], terminal_user().account, servers)
        # Changes made in chat count too, but a question must not create the database.
        where = config.database if is_set_up(config.database) else Path(scratch, "empty.db")
        with opened(where) as engine, Session(engine) as db:
            tx = Tx(db, wall_clock(), app_context)
            channel_moves.inherit_settings(tx)
            try:
                verdict = explain(tx, channel, args.tool, args.text)
            except Refused as refusal:
                raise StartupError(str(refusal)) from None
    print(f"{verdict.effect} because {verdict.why}")
    return 0


async def _listed(config: Config) -> Servers | None:
    """Connect to the MCP servers for a moment, because only they can say which tools they have."""
    async with wiring.mcp_servers(config) as servers:
        if servers:
            await servers.settled()
        return servers
