"""`sayso run` serves the platforms, and `sayso chat` serves the terminal."""

import asyncio
import getpass
import logging
import os
import signal
import sys
from argparse import Namespace

from bot import logs, wiring
from bot.app import App, StartOver
from bot.cli.shared_options import loaded_config
from hosts.terminal.host import PLACE, TerminalHost
from runtime.protocol import Sender, StartupError, StoreUnavailable
from runtime.util.tasks import first_of, stop_on_signals

log = logging.getLogger(__name__)

RETRY_TAKEOVER = 2.0  # seconds


def run(args: Namespace) -> int:
    asyncio.run(_run(args))
    return 0


async def _run(args: Namespace) -> None:
    stop, is_restarting = stop_on_signals(), False
    while not stop.is_set():
        with loaded_config(args) as config:
            logs.configure(args.log_level, config.secrets, structured=True)
            config.refuse_if_empty()
            app = App(config, wiring.platform_hosts(config.settings), "run")
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, app.reload_asked.set)
            try:
                return await app.serve(stop)
            except StartOver as why:
                log.warning("%s; starting over", why)
            except StartupError as error:
                # A takeover happens during a failure, with nobody watching, so it is tried again.
                if not (is_restarting or app.stood_by):
                    raise
                log.error("Could not take over, and will try again: %s", config.explain(error))
                await first_of(stop.wait(), asyncio.sleep(RETRY_TAKEOVER))
            is_restarting = True
    return None


def chat(args: Namespace) -> int:
    with loaded_config(args) as config:
        logs.configure(args.log_level, config.secrets, structured=False)
        user = terminal_user()
        # Read from a separate file object, because a thread that is still reading sys.stdin would abort
        # Python's exit.
        source = os.dup(sys.stdin.fileno()) if sys.stdin else os.devnull
        lines = open(source, encoding="utf-8-sig", errors="replace")  # noqa: SIM115
        host, keys = TerminalHost(user, lines, sys.stdout, lambda: app.ready(PLACE)), "Ctrl-D ends."
        if lines.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
            from hosts.terminal.interactive import InteractiveHost, PrivateHistory

            history = PrivateHistory(config.history, config.secrets.mask)
            host = InteractiveHost(user, lines, sys.stdout, lambda: app.ready(PLACE), history)
            keys = "Ctrl-C stops a turn. Ctrl-D ends."
        app: App = App(config, [host], "chat", admin=user.account, reopen=PLACE)
        table = config.settings.model_for(PLACE.channel)
        model = table.name if table else "none, so commands only"
        print(
            f"State: {config.database}\nWorkspace: {config.settings.workspace.path}\nModel: {model}\n"
            f"Try !sh uptime or !help. {keys}\n",
            file=sys.stderr,
        )
        try:
            asyncio.run(_chat(app))
        except StartOver as why:
            raise StartupError(f"{why}. Start again.", "storage.url") from None
        except StoreUnavailable as error:
            raise StartupError(
                f"That line was not taken: {error}. Check the database.", "storage.url"
            ) from None
    return 0


def terminal_user() -> Sender:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        name = "user"
    return Sender(f"terminal:{name}", name)


async def _chat(app: App) -> None:
    # At a terminal, SIGHUP means that the window has closed.
    await app.serve(stop_on_signals(signal.SIGHUP), grace=0)
