"""The routes of the Jobs page."""

from bot.api.caller import Caller
from bot.api.routing import Route
from bot.api.schemas import OfId, spelt_out
from runtime.service.console.jobs import Job, JobsService
from runtime.service.console.names import Named


class Jobs(Named):
    jobs: list[Job]


async def list_jobs(caller: Caller) -> Jobs:
    """Your running jobs and watches, then up to 20 that ended in the last day; for an admin, everyone's."""
    return Jobs(jobs=[spelt_out(job, "summary", "output") for job in await caller.use(JobsService).jobs()])


async def stop(caller: Caller, params: OfId) -> Job:
    """Stop a job. A second stop kills it at once. 409 if it has ended."""
    return spelt_out(await caller.use(JobsService).stop(params.id), "summary", "output")


ROUTES = [
    Route("GET", "/v1/jobs", list_jobs, Jobs),
    Route("POST", "/v1/jobs/{id}/stop", stop, Job, OfId, status=202),
]
