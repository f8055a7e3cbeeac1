"""The bot's calls to Procrastinate. Each runs in the bot's own transaction, and commits with it.

A queued job carries only the id of its row in `errand`, and is never retried.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException, NoResult
from procrastinate.jobs import Status
from sqlalchemy.exc import DBAPIError

from runtime.store.tables import WorkerJob
from runtime.store.transactions import Tx
from runtime.workers.contract import TASK, JobPhase

_APP = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())


def defer(tx: Tx, job: WorkerJob) -> int:
    """Queue the job. Previews and checks go ahead of commands, since the bot waits less long for them."""
    priority = int(job.part != JobPhase.COMMAND)
    with _connection(tx) as connection:
        task = _APP.configure_task(TASK, queue=job.queue, priority=priority, connection=connection)
        return task.defer(errand=job.id)


def cancel(tx: Tx, job: WorkerJob) -> None:
    """Take the job off the queue if it is still there. A worker that has it learns of this from our row."""
    with _connection(tx) as connection:
        _APP.job_manager.cancel_job_by_id(job.job_id, delete_job=True, connection=connection)


def is_waiting(tx: Tx, job: WorkerJob) -> bool:
    """Return whether the job is still on the queue, so that no worker has fetched it."""
    with _connection(tx) as connection, suppress(NoResult):
        return _APP.job_manager.get_job_status(job.job_id, connection=connection) == Status.TODO
    return False


@contextmanager
def _connection(tx: Tx) -> Iterator[Any]:
    """Lend the transaction's connection, and raise its errors in the form that tells `Store` of an outage."""
    try:
        yield tx.db.connection().connection.driver_connection
    except ConnectorException as error:
        if isinstance(cause := error.__cause__, psycopg.Error):
            raise DBAPIError.instance(None, None, cause, psycopg.Error) from error
        raise
