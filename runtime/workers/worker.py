"""A worker from start-up to an orderly stop. Procrastinate fetches the jobs, and bounds how many run."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import procrastinate
from psycopg.errors import ForeignKeyViolation, InsufficientPrivilege, UndefinedTable

from runtime.protocol import StartupError, StoreUnavailable
from runtime.secrets import Secrets
from runtime.settings import ActionSettings, Settings, WorkspaceSettings
from runtime.store.database import revisions
from runtime.store.location import Postgres
from runtime.tools.contract import Workspace
from runtime.tools.workspace.workspaces import Workspaces
from runtime.util.tasks import cancel, first_of
from runtime.workers.attempt import Attempt, WorkerContext
from runtime.workers.connector import Connector
from runtime.workers.contract import TASK, TO_WORKERS
from runtime.workers.link import RETRY, Link, listen
from runtime.workers.runbooks import WorkerRunbook

log = logging.getLogger(__name__)

# Seconds. Together they fit the 30 that most platforms allow between SIGTERM and SIGKILL.
WORK_GRACE, _REPORT_GRACE = 20.0, 5.0
_POLL = 1.0  # Procrastinate drops a NOTIFY that comes during a fetch
_FORGOTTEN_AFTER = 86_400.0  # Procrastinate's own list of workers; the bot does not go by it


class Worker:
    def __init__(
        self,
        where: Postgres,
        queue: str,
        *,
        actions: Mapping[str, ActionSettings],
        home: Path,
        secrets: Secrets,
        private: Sequence[Path],
        environ: Mapping[str, str],
    ) -> None:
        runbooks = {name: WorkerRunbook(name, action, home, secrets) for name, action in actions.items()}
        self._link, self._known = Link(where), revisions()
        self._context = WorkerContext(self._link, queue, runbooks, _workspace(private, environ))
        self._attempts: dict[Attempt, str] = {}
        self._fault: Exception | None = None

    async def serve(self, stop: asyncio.Event, concurrency: int) -> None:
        """Until `stop` is set. Raises `StartupError`."""
        try:
            await first_of(stop.wait(), self._wait_for_tables())
            if not stop.is_set():
                await self._serve(stop, concurrency)
        except InsufficientPrivilege as error:
            fix = "Give its database user the grants that docs/actions.md lists."
            raise StartupError(f"{error.diag.message_primary}. {fix}", "storage.url") from None
        finally:
            await self._link.close()

    async def _serve(self, stop: asyncio.Event, concurrency: int) -> None:
        context = self._context
        log.info("Serving the queue %s: %s", context.queue, ", ".join(context.runbooks))
        listening = asyncio.create_task(listen(self._link.where, [TO_WORKERS], self._heard))
        fetching = asyncio.create_task(self._fetch(concurrency))
        await first_of(stop.wait(), context.closing.wait(), asyncio.wait([fetching]))
        log.info("Stopping")
        context.closing.set()
        fetching.cancel()  # it fetches no more, and waits for the jobs in hand
        await self._until_idle(WORK_GRACE)
        context.closed.set()
        await self._until_idle(_REPORT_GRACE)
        self._link.patient = False
        await cancel(listening)
        with suppress(asyncio.CancelledError, StoreUnavailable):
            await fetching
        if self._fault:
            raise self._fault

    async def _fetch(self, concurrency: int) -> None:
        app = procrastinate.App(connector=Connector(self._link))
        app.task(name=TASK)(self._take)
        while not self._context.closing.is_set():
            with suppress(ForeignKeyViolation):  # it was forgotten while away, and must register again
                await app.run_worker_async(
                    queues=[self._context.queue],
                    concurrency=concurrency,
                    delete_jobs="always",
                    fetch_job_polling_interval=_POLL,
                    install_signal_handlers=False,
                    stalled_worker_timeout=_FORGOTTEN_AFTER,
                )
            await asyncio.sleep(RETRY)

    async def _take(self, errand: str) -> None:
        attempt = Attempt(self._context, errand)
        self._attempts[attempt] = errand
        try:
            if await self._tables_are_ours():  # a bot may have upgraded them since we started
                await attempt.run()
        except (StartupError, InsufficientPrivilege) as error:
            self._fault = error
            self._context.closing.set()
        except StoreUnavailable as error:
            log.error("Could not report on an errand before stopping: %s", error)
        finally:
            del self._attempts[attempt]

    async def _heard(self, channel: str, errand: str) -> None:
        for attempt, its in self._attempts.items():
            if errand in (its, ""):
                attempt.changed.set()

    async def _until_idle(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._attempts:
                    await asyncio.sleep(0.02)

    async def _wait_for_tables(self) -> None:
        if not await self._tables_are_ours():
            log.warning("Waiting for `sayso run` to make or upgrade the tables in %s", self._link.where)
            while not await self._tables_are_ours():
                await asyncio.sleep(RETRY)

    async def _tables_are_ours(self) -> bool:
        """A worker never migrates, so it needs no right to."""
        try:
            found = await self._link.rows("select version_num from alembic_version")
        except UndefinedTable:
            return False
        if found and found[0]["version_num"] not in self._known:
            raise StartupError(
                f"{self._link.where} was written by a newer sayso. Upgrade sayso.", "storage.url"
            )
        return found == [{"version_num": self._known[0]}]


def _workspace(private: Sequence[Path], environ: Mapping[str, str]) -> Workspace:
    """For its environment and its hidden files. No tool works here, so the folder need not last."""
    with TemporaryDirectory(prefix="sayso-worker-") as folder:
        settings = Settings(workspace=WorkspaceSettings(path=Path(folder), sandbox="off"))
        return Workspaces(settings, private, environ).of("")
