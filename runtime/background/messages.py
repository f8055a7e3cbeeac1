"""Describes a job to people, in the one message that it has, and to the model."""

from runtime.background import records
from runtime.conversations import outbox
from runtime.protocol import CallState, Notice
from runtime.store.tables import BackgroundJob, Call
from runtime.store.transactions import Tx
from runtime.util.durations import format_duration

S = CallState
_LINES_SHOWN, _CHARS_SHOWN = 10, 800
_ENDINGS = {
    S.OK: ("✓", "succeeded"),
    S.FAILED: ("✗", "failed"),
    S.STOPPED: ("■", "was stopped"),
    S.UNKNOWN: ("?", "was interrupted"),
}


def name(job: BackgroundJob) -> str:
    return f"{'Watch' if job.every else 'Job'} {job.id}"


def command(call: Call) -> str:
    return f"{call.tool}: {call.summary}" if call.summary else call.tool


def started_result(job_id: int) -> str:
    """Return what the model is told in place of the call's result. It never changes, to keep caches valid."""
    return (
        f"Started in the background as job {job_id}. It has not finished. You will get its result in a new "
        "turn, so do not wait for it, poll it or start it again."
    )


def show(tx: Tx, job: BackgroundJob, *, interim: bool = False) -> None:
    """Post or update the job's message."""
    call, turn = records.origin(tx, job)
    if job.ended_at:
        text = f"{_ENDINGS[S(call.state)][0]} {ending(job, call)}"
    elif job.stopped_by:
        text = f"⏳ {name(job)} is being stopped. To kill it at once, send !stop {job.id} again."
    else:
        limit = format_duration(job.deadline - job.started_at)
        text = f"⏳ {name(job)} {_activity(job)}, for up to {limit}. To end it, send !stop {job.id}"
    output = "\n".join(job.output.splitlines()[-_LINES_SHOWN:])
    notice = Notice(text, f"{command(call)}\n\n{output}".strip(), interim)
    outbox.post(tx, tx.conversation_of(turn) if turn.ended_at else turn, notice, f"job:{job.id}")
    job.shown_at = tx.now


def keep_output(job: BackgroundJob, output: str) -> None:
    job.output = output[-_CHARS_SHOWN:]


def ending(job: BackgroundJob, call: Call) -> str:
    assert job.ended_at
    what = _ENDINGS[S(call.state)][1] + (f" by {job.stopped_by}" if call.state == S.STOPPED else "")
    note = "Outcome unknown" if call.state == S.UNKNOWN else call.note.rstrip(".")
    took = format_duration(job.ended_at - job.started_at, rounded=True)
    runs = f" and {_runs(job)}" if job.every else ""
    return f"{name(job)} {what} after {took}{runs}" + (f" ({note})." if note else ".")


def listing(tx: Tx, job: BackgroundJob) -> str:
    """Return the job's entry in `!jobs`."""
    call, turn = records.origin(tx, job)
    left = format_duration(job.deadline - tx.now, rounded=True)
    state = "is being stopped" if job.stopped_by else f"{_activity(job)}, with {left} left"
    return f"{name(job)}, for {turn.sender.name}, {state}\n  {command(call)}"


def _activity(job: BackgroundJob) -> str:
    if not job.every:
        return "is running"
    return f"runs every {format_duration(job.pause)}" + (f" ({_runs(job)} so far)" if job.runs else "")


def _runs(job: BackgroundJob) -> str:
    return f"{job.runs} run{'s' * (job.runs != 1)}"
