"""Runs a worker from start-up to an orderly stop."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from psycopg.errors import InsufficientPrivilege, UndefinedTable

from runtime.protocol import StartupError
from runtime.secrets import Secrets
from runtime.secrets.placeholders import Key
from runtime.settings import ActionSettings, Settings, WorkspaceSettings
from runtime.store.database import revisions
from runtime.store.location import Postgres
from runtime.tools.contract import Workspace
from runtime.tools.workspace.workspaces import Workspaces
from runtime.util.tasks import cancel, first_of
from runtime.workers.attempt import Attempt, WorkerContext
from runtime.workers.contract import KILL, PRESENT, ROLL_CALL, TO_WORKERS
from runtime.workers.link import RETRY, Link, listen
from runtime.workers.queue_consumer import fetch_jobs
from runtime.workers.runbooks import WorkerRunbook

log = logging.getLogger(__name__)

# Together these seconds fit the 30 that most platforms allow between SIGTERM and SIGKILL.
WORK_GRACE, CLEAN_UP_GRACE, _REPORT_GRACE = 20.0, 5.0, 3.0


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
        stop_grace: timedelta,
    ) -> None:
        runbooks = {name: WorkerRunbook(name, action, home, secrets) for name, action in actions.items()}
        self._link, self._known = Link(where), revisions()
        self._context = WorkerContext(self._link, queue, runbooks, _workspace(private, environ, stop_grace))
        self._attempts: dict[Attempt, asyncio.Task[None]] = {}
        self._secrets = secrets
        self._fault: Exception | None = None

    async def serve(self, stop: asyncio.Event, concurrency: int) -> None:
        """Take jobs until `stop` is set. Raises `StartupError`."""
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
        listening = asyncio.create_task(listen(self._link.where, [TO_WORKERS, ROLL_CALL], self._notified))
        fetching = asyncio.create_task(fetch_jobs(context, partial(self._take, concurrency)))
        await first_of(stop.wait(), context.closing.wait(), asyncio.wait([fetching]))
        log.info("Stopping")
        context.closing.set()
        await asyncio.gather(cancel(fetching), self._until_idle(WORK_GRACE))
        context.closed.set()
        await self._until_idle(CLEAN_UP_GRACE)
        for attempt in self._attempts:
            attempt.kill()
        await self._until_idle(_REPORT_GRACE)
        if self._attempts:
            log.error("Stopping before the database took the reports on %d jobs", len(self._attempts))
        await cancel(listening, *self._attempts.values())
        if fault := self._fault or (not fetching.cancelled() and fetching.exception()):
            raise fault

    async def _take(self, concurrency: int, job_id: str) -> None:
        """Begin a job, and return once there is room for the next one.

        The job runs outside Procrastinate's task. After a lost connection Procrastinate fetches nothing until
        its tasks have ended, so one long command would otherwise leave the whole worker idle.
        """
        attempt = Attempt(self._context, job_id)
        self._attempts[attempt] = asyncio.create_task(self._run(attempt))
        if len(self._attempts) >= concurrency:
            one_ends = asyncio.wait(list(self._attempts.values()), return_when=asyncio.FIRST_COMPLETED)
            await first_of(one_ends, self._context.closing.wait())

    async def _run(self, attempt: Attempt) -> None:
        try:
            if await self._tables_are_ours():  # A bot may have upgraded them since this worker started.
                await attempt.run()
        except (StartupError, InsufficientPrivilege) as error:
            self._fault = error
            self._context.closing.set()
        except Exception:
            log.exception("A job hit a bug")
        finally:
            del self._attempts[attempt]

    async def _notified(self, channel: str, job_id: str) -> None:
        if channel == ROLL_CALL:
            if not self._context.closing.is_set():
                await self._link.notify(PRESENT, f"{job_id} {self._context.queue}")
            return
        if not job_id:
            self._context.connected.set()
        for attempt in self._attempts:
            if job_id in (attempt.job_id, ""):
                attempt.changed.set()
            elif job_id == KILL + attempt.call_id:
                attempt.kill()

    async def _until_idle(self, seconds: float) -> None:
        if self._attempts:
            await asyncio.wait(list(self._attempts.values()), timeout=seconds)

    async def _wait_for_tables(self) -> None:
        if not await self._tables_are_ours():
            log.warning("Waiting for `sayso run` to make or upgrade the tables in %s", self._link.where)
            while not await self._tables_are_ours():
                await asyncio.sleep(RETRY)

    async def _tables_are_ours(self) -> bool:
        """Return whether the tables are those of this version. A worker never migrates them."""
        try:
            found = await self._link.rows("select version_num from alembic_version")
        except UndefinedTable:
            return False
        if found and found[0]["version_num"] not in self._known:
            raise StartupError(
                f"{self._link.where} was written by a newer sayso. Upgrade sayso.", "storage.url"
            )
        if found != [{"version_num": self._known[0]}]:
            return False
        # Without the bot's key, output is still masked, but with IDs that differ from the bot's.
        allowed = "select 1 where has_table_privilege('maskingkey', 'select')"
        if await self._link.rows(allowed):
            for row in await self._link.rows("select value from maskingkey"):
                self._secrets.key = Key(bytes.fromhex(row["value"]))
        return True


def _workspace(private: Sequence[Path], environ: Mapping[str, str], stop_grace: timedelta) -> Workspace:
    """Make a workspace for its environment and hidden files. No tool uses its folder, which can go."""
    with TemporaryDirectory(prefix="sayso-worker-") as folder:
        settings = Settings(
            workspace=WorkspaceSettings(path=Path(folder), sandbox="off", stop_grace=stop_grace)
        )
        return Workspaces(settings, private, environ).of("")
