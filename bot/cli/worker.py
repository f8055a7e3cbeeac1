"""`sayso worker`."""

import asyncio
import os
from argparse import Namespace

from bot import logs
from bot.config import Config
from bot.config.worker import load_worker_config
from runtime.protocol import StartupError
from runtime.store.location import Postgres
from runtime.util.tasks import stop_on_signals


def worker(args: Namespace) -> int:
    if args.concurrency < 1:
        raise StartupError("--concurrency: give a number that is 1 or more.")
    config = load_worker_config(args.config, os.environ, args.queue)
    logs.configure(args.log_level, config.secrets, structured=True)
    try:
        asyncio.run(_serve(config, args.queue, args.concurrency))
    except StartupError as error:
        raise StartupError(config.explain(error)) from None
    return 0


async def _serve(config: Config, queue: str, concurrency: int) -> None:
    stop, where = stop_on_signals(), config.database
    if not isinstance(where, Postgres):
        fix = "Set it, or DATABASE_URL, to the bot's postgresql:// database."
        raise StartupError(f"a worker needs PostgreSQL, and this is SQLite. {fix}", "storage.url")
    where.require_driver()
    from runtime.workers.worker import Worker

    await Worker(
        where,
        queue,
        actions=config.settings.actions,
        home=config.home,
        secrets=config.secrets,
        private=config.private,
        environ=config.environ,
        stop_grace=config.settings.workspace.stop_grace,
    ).serve(stop, concurrency)
