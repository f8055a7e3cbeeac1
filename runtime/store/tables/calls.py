"""Tool calls, and the jobs that run them."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import BigInteger, Index
from sqlmodel import Field, SQLModel
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from runtime.secrets import SecretRef
from runtime.settings import Effect
from runtime.store.tables.columns import NEVER_REUSE_IDS, json_column, serial_id


class RecordedVerdict(TypedDict):
    effect: Effect
    why: str
    rules: list[str]


class Evidence(TypedDict, total=False):
    """What is known about a call. The keys are fields of its audit entries, so they must not change."""

    times: dict[str, str]  # This says when the call reached each state.
    model: str  # This model proposed the call, or its parent.
    writes: bool  # The call may change something.
    written_as_text: bool
    parent: str  # A subcall has the id of the call that asked for it.
    via: str  # A subcall has the name of that call's tool.
    plan: str  # A plan, and each of its steps and undos, has the plan's id.
    plan_step: int  # This is the step's number, counting from 1. An undo has the number of its step.
    plan_label: str  # This names the step or undo for people, as in "step 2 of 6".
    undo: bool
    interrupted: bool  # The call only reads, and it counts as failed because we did not see it end.
    approved_with: str  # The prompt of the call with this id, such as the step's plan, approved this one.
    same_as: str  # The call opened no prompt, and takes the outcome of the equal call with this id.
    is_shared: bool  # Other calls take this one's outcome.
    subject: str  # An exact rule for this call would match this text.
    verdict: RecordedVerdict
    judged_on: list[dict[str, Any]]  # See `runtime.execution.recorded_facts`. A plan has its steps' too.
    policy_version: str
    freeze: str  # This describes the freeze that covered the channel when the call was judged.
    only_reads: bool  # The call asks although it only reads, so a freeze does not apply to it.
    code: str  # This is the prompt's code.
    terms: dict[str, Any]  # These are the prompt's requirements.
    shown: str  # This is the prompt as it was first delivered.
    votes: list[dict[str, str]]
    cleared_by: list[str] | str  # These are the approvers' accounts, or "silence" after a veto window.
    queue: str  # This is set once the call has been offered to workers.
    worker: str
    job: int  # A call that became a job has its id, and so does each run of a watch.
    files_changed: list[str]
    snapshot: str  # The snapshot store keeps the call's changes to files under this digest.
    undoes_turn: int  # A call that `!undo` made has the id of the turn that it takes back.
    undoes_steps: list[str]  # If that call is a plan, it runs the undos of these steps, as "plan id:number".
    grant: int  # A policy change has the id of the grant that it made.


class Call(SQLModel, table=True):
    __tablename__ = "call"
    __table_args__ = (
        Index("ix_call_same", "digest", "state", "moved_at"),
        Index("ix_call_outcome", "turn_id", "state", "check"),
    )

    id: str = Field(primary_key=True)
    turn_id: int = Field(foreign_key="turn.id", ondelete="CASCADE", index=True)
    step: int
    position: int
    parent_id: str = ""  # A subcall names the call that asked for it, and shares its step and position.
    part: int = 0  # A subcall has its number here, counting from 1.
    memo: str = ""  # The tool saved this for its next call in this conversation.
    job_id: int = 0  # If it is set, the call belongs to this job, and its turn goes on without it.
    provider_id: str
    tool: str
    args: str  # This is JSON, with secrets masked.
    seals: list[SecretRef] = json_column(list[SecretRef], default=[])
    digest: str  # This is equal for the same tool and arguments.
    state: str = Field(index=True)
    summary: str = ""
    risk: str = "write"
    note: str = ""
    result: str = ""
    slot: str = ""  # The status message in this slot has the call's line.
    output: str = ""  # This is shown under that line.
    unchecked: bool = False  # The action's `verify` command is still to run.
    check: str = ""  # This is the verdict of that command.
    replaced: bool = False  # A fresh call took its place, to be asked about again.
    # These things changed since the call that this one replaces was approved.
    changed: list[str] = json_column(list[str], default=[])
    witnesses: dict[str, str] = json_column(dict[str, str], default={})
    evidence: Evidence = json_column(Evidence, default={})  # Each audit entry of the call repeats this.
    moved_at: datetime


class BackgroundJob(SQLModel, table=True):
    """A call that goes on after its turn: a command, or a watch that repeats one."""

    __tablename__ = "background_job"
    __table_args__ = (NEVER_REUSE_IDS,)

    id: int = serial_id()
    call_id: str = Field(foreign_key="call.id", ondelete="CASCADE", index=True)
    every: float = 0  # A watch pauses for this many seconds between runs. Any other job has 0.
    runs: int = 0
    output: str = ""  # This is the end of the latest output.
    stopped_by: str = ""
    result_turn: int = Field(default=0, index=True)  # This turn gives the model the result.
    started_at: datetime
    shown_at: datetime  # The job's message was last updated then.
    deadline: datetime
    due_at: datetime | None = None  # A watch's next run is due then.
    ended_at: datetime | None = Field(default=None, index=True)

    @property
    def pause(self) -> timedelta:
        return timedelta(seconds=self.every)


class WorkerJob(SQLModel, table=True):
    """One phase of a call that is with a worker, which sees no other table.

    See `runtime.workers.contract`.
    """

    __tablename__ = "errand"

    id: str = Field(default="", primary_key=True)
    call_id: str = Field(foreign_key="call.id", ondelete="CASCADE", index=True, unique=True)
    host: str
    part: str
    queue: str
    action: str
    args: str
    shown: str  # This is the command line according to the bot's config.
    risk: str
    timeout: float  # This is in seconds. The worker's config may have its own.
    job_id: int = Field(default=0, sa_type=BigInteger)
    waited: int = 0  # This counts the monitor's ticks since the job was sent.
    told: bool = False  # The chat has been told that no worker has taken it.
    due_at: datetime  # A command that has not started by then expires.
    # A worker writes only these.
    state: str = "queued"
    worker: str = ""  # This names the machine, the process, and a token for this claim.
    report: str = ""
    tail: str = ""  # This is the end of the output so far.
    silent: int = 0  # This counts the monitor's ticks since the worker's last heartbeat.
