"""A person's background jobs and watches or, for an admin, everyone's."""

from datetime import datetime, timedelta

from pydantic import BaseModel, Field
from sqlmodel import col

from runtime.background import jobs, messages, records
from runtime.service.base import Conflict, NotFound, in_transaction, reading
from runtime.service.console.base import ConsoleService
from runtime.store.tables import BackgroundJob, Conversation, Turn
from runtime.store.transactions import Tx

_MOST_ENDED, _ENDED_WITHIN = 20, timedelta(days=1)


class Job(BaseModel):
    id: int
    name: str
    turn: int
    requester: str
    channel: str
    tool: str
    summary: str
    state: str = Field(description="The state of its call, which is `started` until it ends")
    note: str
    every_seconds: float | None = Field(description="A watch pauses for this long between its runs")
    runs: int
    output: str | None = Field(description="The end of its output. Null for someone else's direct chat")
    stopped_by: str
    started_at: datetime
    deadline: datetime
    ended_at: datetime | None


class JobsService(ConsoleService):
    @reading
    def jobs(self, tx: Tx) -> list[Job]:
        seen = [col(Conversation.host).in_(tx.app.hosts)]
        if not self._is_admin(tx):
            # An expression has no index, so the search begins with the few jobs and not with all their turns.
            seen.append(col(Turn.person).concat("").in_([self._person(tx)]))
        ended = records.ALL.where(*seen, col(BackgroundJob.ended_at) > tx.now - _ENDED_WITHIN)
        ended = ended.order_by(None).order_by(col(BackgroundJob.ended_at).desc()).limit(_MOST_ENDED)
        return [self._job(tx, job) for job in (*tx.all(records.OPEN.where(*seen)), *tx.all(ended))]

    @in_transaction
    def stop(self, tx: Tx, number: int) -> Job:
        job = tx.db.get(BackgroundJob, number)
        if not (job and self._may_stop(tx, records.origin(tx, job)[1])):
            raise NotFound("No job that you can see has that id.")
        if job.ended_at:
            raise Conflict("It has already ended.")
        jobs.stop(tx, job, self._sender)
        return self._job(tx, job)

    def _may_stop(self, tx: Tx, turn: Turn) -> bool:
        is_served_here = tx.conversation_of(turn).host in tx.app.hosts
        return is_served_here and (self._is_admin(tx) or turn.person == self._person(tx))

    def _job(self, tx: Tx, job: BackgroundJob) -> Job:
        call, turn = records.origin(tx, job)
        return Job(
            **job.model_dump(include={"id", "runs", "stopped_by", "started_at", "deadline", "ended_at"}),
            **call.model_dump(include={"tool", "summary", "state", "note"}),
            name=messages.name(job),
            turn=turn.id,
            requester=turn.sender.name,
            channel=tx.conversation_of(turn).channel,
            every_seconds=job.every or None,
            output=None if turn.direct and turn.person != self._person(tx) else job.output,
        )
