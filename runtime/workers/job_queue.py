"""Putting a job on Procrastinate's queue. It carries only its errand's id, and is never retried."""

import psycopg
from procrastinate import SyncPsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job
from procrastinate.manager import JobManager
from sqlalchemy.exc import DBAPIError

from runtime.store.tables import WorkerJob
from runtime.store.transactions import Tx
from runtime.workers.contract import TASK, JobPhase


def defer(tx: Tx, errand: WorkerJob) -> int:
    job = Job(
        queue=errand.queue,
        priority=int(errand.part != JobPhase.COMMAND),  # these are not waited for as long
        lock=None,
        queueing_lock=None,
        task_name=TASK,
        task_kwargs={"errand": errand.id},
    )
    link = tx.db.connection().connection.driver_connection
    try:
        deferred = JobManager(SyncPsycopgConnector()).defer_job(job, connection=link)
    except ConnectorException as error:
        if isinstance(cause := error.__cause__, psycopg.Error):  # so that the store knows an outage
            raise DBAPIError.instance(None, None, cause, psycopg.Error) from error
        raise
    assert deferred.id
    return deferred.id
