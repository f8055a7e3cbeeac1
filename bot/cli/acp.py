"""`sayso acp` serves an editor on standard input and output."""

import asyncio
import os
import signal
import stat
import sys
from argparse import Namespace
from pathlib import Path
from typing import cast

from acp import Agent as Protocol
from acp import run_agent, stdio_streams

from bot.cli.serve import terminal_user
from bot.ide_backend import IdeBackend
from hosts.ide.agent import Agent
from runtime.protocol import Sender, StartupError
from runtime.util.tasks import first_of, stop_on_signals


def acp(args: Namespace) -> int:
    for number in (0, 1):
        if not (os.isatty(number) or stat.S_IFMT(os.fstat(number).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)):
            raise StartupError("`sayso acp` is for an editor to start, on pipes. To talk here: sayso chat")
    named = args.config or os.environ.get("SAYSO_CONFIG", "").strip()
    file, here = Path(os.path.expanduser(named)).absolute() if named else None, Path("config.toml").absolute()
    # An editor starts this process in the project's folder. Anyone could have written a config.toml there,
    # and a config can start programs, so leave that folder.
    os.chdir(Path(__file__).parent)
    name = terminal_user().name
    backend = IdeBackend(
        file, Sender(f"ide:{name}", name), args.log_level, None if file or not here.exists() else here
    )
    asyncio.run(_serve(Agent(backend)))
    return 0


async def _serve(agent: Agent) -> None:
    stop = stop_on_signals(signal.SIGHUP)
    # The protocol gets its own descriptor, so that anything else that is printed goes to standard error.
    sys.stdout = os.fdopen(os.dup(1), "w")
    reader, writer = await stdio_streams()
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    try:
        await first_of(stop.wait(), run_agent(cast(Protocol, agent), writer, reader))
    finally:
        await agent.close()
