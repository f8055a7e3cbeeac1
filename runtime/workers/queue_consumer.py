"""Runs Procrastinate's worker, which fetches jobs from one queue, and starts it again after an outage."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Status
from psycopg.errors import InsufficientPrivilege

from runtime.store import postgres
from runtime.util.tasks import first_of
from runtime.workers.attempt import WorkerContext
from runtime.workers.contract import TASK
from runtime.workers.link import RETRY

log = logging.getLogger(__name__)

_POLL = 1.0  # Procrastinate also polls at this interval, since it drops a NOTIFY that comes during a fetch.
_FORGOTTEN_AFTER = 86_400.0  # After this many silent seconds, Procrastinate's records of a worker go.


async def fetch_jobs(context: WorkerContext, take: Callable[[str], Awaitable[None]]) -> None:
    """Pass each job's id to `take`, one at a time, until the worker is closing and this is cancelled."""
    # These log a traceback or a warning for each failed try. The link reports an outage once.
    for name in ("procrastinate", "psycopg.pool"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    connector = procrastinate.PsycopgConnector(
        kwargs=postgres.options(context.link.where),
        configure=_autocommit,
        min_size=0,
        max_size=1,
        timeout=5,
        reconnect_timeout=RETRY,  # By default the pool would back off for minutes.
    )
    app = procrastinate.App(connector=connector)

    @app.task(name=TASK)
    async def task(errand: str) -> None:
        await take(errand)

    await context.connected.wait()
    async with app.open_async():
        while not context.closing.is_set():
            await context.link.rows("select")  # This waits until the database is there.
            context.connected.clear()
            # Procrastinate's listener does not come back after an outage, so a reconnection starts it over.
            await first_of(_run_worker(app, context.queue), context.connected.wait())
            await asyncio.sleep(RETRY)


async def _run_worker(app: procrastinate.App, queue: str) -> None:
    """Clear away what dead workers left on the queue, and fetch until a statement fails."""
    jobs = app.job_manager
    try:
        for job in await jobs.get_stalled_jobs(queue=queue, seconds_since_heartbeat=_FORGOTTEN_AFTER):
            await jobs.finish_job(job, Status.ABORTED, delete_job=True)
        await app.run_worker_async(
            queues=[queue],
            delete_jobs="always",
            fetch_job_polling_interval=_POLL,
            install_signal_handlers=False,
            stalled_worker_timeout=_FORGOTTEN_AFTER,
        )
    except ConnectorException as error:
        if isinstance(error.__cause__, InsufficientPrivilege):
            raise error.__cause__ from None
        log.warning("Could not fetch jobs: %s", str(error.__cause__).partition("\n")[0])


async def _autocommit(connection: psycopg.AsyncConnection[Any]) -> None:
    """Let each statement commit by itself, so that a frozen worker holds no lock that the bot needs."""
    await connection.set_autocommit(True)
