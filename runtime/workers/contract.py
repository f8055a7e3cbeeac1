"""What the bot and a worker say to each other, in one row of `errand`.

    preview, verify:  queued -> claimed -> done
    command:          queued -> claimed -> ready -> go -> running -> done

Only the bot writes `go`, in the transaction that starts the call. Only the worker that claimed the errand
can take that to `running`, and nothing leads back, so no command runs twice. The bot withdraws an errand by
deleting its row.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from pydantic import TypeAdapter, ValidationError

from runtime.tools.contract import Result

TASK = "sayso.errand"
TO_BOT, TO_WORKERS = "sayso_reports", "sayso_errands"  # NOTIFY channels, which carry an errand's id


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
    RETURNED = "returned"  # by a worker that is shutting down, with no command begun


@dataclass(frozen=True)
class Report:
    problem: str = ""  # why the worker will not do it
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
