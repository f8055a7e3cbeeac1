"""Stores the runs of a watch. Each run is a `shell` call of its own, which passes the gate like any other."""

import json
from datetime import timedelta

from runtime import calls
from runtime.background import messages, records
from runtime.execution import gate
from runtime.execution.gate import Next
from runtime.execution.preparation import PreparedCall
from runtime.model.contract import Proposal
from runtime.protocol import CallState
from runtime.store.tables import BackgroundJob, Call
from runtime.store.transactions import Tx
from runtime.tools.contract import BadCall, Result

S = CallState
_AUDITED_CHARS = 1000  # A watch may run thousands of times, so a run's record keeps only this much output.
_LEAST_FOR_A_RUN = timedelta(seconds=5)
_SLOWEST_UPDATES = timedelta(minutes=1)


def start_run(tx: Tx, job_id: int, prepared: PreparedCall | BadCall) -> tuple[str, timedelta] | None:
    """Start the next run, and return its call's id and its time limit. If it is refused, the watch fails."""
    job = tx.db.get_one(BackgroundJob, job_id)
    watch, turn = records.origin(tx, job)
    if job.stopped_by:
        return None
    if isinstance(prepared, BadCall):
        close(tx, job, S.FAILED, f"its next run was refused. {prepared}")
        return None
    if prepared.app is not tx.app:  # A reload came in between, so the run is prepared again.
        return None
    proposal = Proposal("", prepared.subject.tool, json.dumps({"command": prepared.subject.command}))
    run = calls.propose(tx, turn, watch.position, proposal, watch, job.runs + 1)
    run.step, run.job_id, run.evidence = watch.step, job.id, run.evidence | {"job": job.id}
    if gate.admit(tx, run.id, prepared) is not Next.RUN:
        if run.state == S.PROPOSED:
            gate.refuse(tx, run, "The turn that started the watch was stopped.")
        close(tx, job, S.FAILED, f"its next run was refused. {run.note}")
        return None
    job.runs, job.due_at = job.runs + 1, None
    return run.id, min(prepared.workspace.timeout, max(job.deadline - tx.now, _LEAST_FOR_A_RUN))


def run_ended(tx: Tx, job: BackgroundJob, run: Call, result: Result) -> None:
    to = S.OK if result.ok else S.UNKNOWN if result.unknown else S.FAILED
    calls.move(tx, run, to, result.note, result.text[-_AUDITED_CHARS:])
    messages.keep_output(job, result.text)
    if result.ok:
        return close(tx, job, S.OK, "", result.text)
    job.due_at = min(tx.now + job.pause, job.deadline)
    # Each update uses some of the chat's rate limit, so they get rarer as the watch gets older.
    if job.runs == 1 or tx.now - job.shown_at >= min((tx.now - job.started_at) / 3, _SLOWEST_UPDATES):
        messages.show(tx, job, interim=True)
    return None


def close(tx: Tx, job: BackgroundJob, to: CallState, note: str, output: str = "") -> None:
    """End the watch's own call."""
    if unknown := len(records.runs_in_state(tx, job, S.UNKNOWN)):
        cut = f"Outcome unknown for {unknown} of the runs"
        note = f"{note.rstrip('.')}. {cut}" if note else cut
    result = f"The last run's output:\n{output or job.output}" if job.runs else "The command never ran."
    calls.move(tx, records.origin(tx, job)[0], to, note, result)
