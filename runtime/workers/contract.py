"""The bot and a worker talk about each job through one row of the table `errand`, in these states:

    preview, verify:  queued -> claimed -> done
    command:          queued -> claimed -> ready -> go -> running -> done

Only the bot writes `go`, in the transaction that starts the call. Only the worker that claimed the job can
take that to `running`, and nothing leads back, so no command runs twice. The bot withdraws a job by deleting
its row. A worker of another version reads the names in this module, so they must not change.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from pydantic import TypeAdapter, ValidationError

from runtime.tools.contract import Result

TASK = "sayso.errand"
TO_BOT, TO_WORKERS = "sayso_reports", "sayso_errands"  # These NOTIFY channels carry a job's id.
# The bot sends a token on the first of these channels. Each worker answers with that and its queue's name.
ROLL_CALL, PRESENT = "sayso_roll_call", "sayso_present"
KILL = "kill:"  # With a call's id after it, this tells a worker to give that call's command no more grace.


class JobPhase(StrEnum):
    PREVIEW = "preview"
    COMMAND = "command"
    VERIFY = "verify"


class State(StrEnum):
    QUEUED = "queued"
    CLAIMED = "claimed"
    READY = "ready"
    GO = "go"
    RUNNING = "running"
    DONE = "done"
    RETURNED = "returned"  # The worker is shutting down, and did not begin the command.


@dataclass(frozen=True)
class Report:
    problem: str = ""  # This says why the worker refuses the job, if it does.
    witnesses: dict[str, str] = field(default_factory=dict)
    rehearsal: str = ""
    result: Result | None = None
    seconds: float = 0

    def write(self) -> str:
        return _REPORT.dump_json(self).decode()

    @staticmethod
    def read(text: str) -> "Report":
        try:
            return _REPORT.validate_json(text)
        except ValidationError:
            return Report("Its worker's report could not be read.")


_REPORT = TypeAdapter(Report)
