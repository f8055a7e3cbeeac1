"""The bot sends, records and withdraws worker jobs, each in the transaction that moves the job's call."""

from dataclasses import replace
from datetime import timedelta
from secrets import token_hex

from sqlmodel import col, func, select

from runtime import calls
from runtime.conversations import turn_queue
from runtime.execution import outcomes
from runtime.protocol import CallState
from runtime.store.tables import Call, Conversation, Turn, WorkerJob
from runtime.store.transactions import Tx, param
from runtime.tools.contract import Result
from runtime.workers.contract import KILL, TO_WORKERS, JobPhase, Report, State

S = CallState
_TURNS_SEARCHED = 3  # The next requests may have begun since the first stop.
_LONGEST_CLEAN_UP = timedelta(hours=1)  # Only a worker knows its own `stop_grace`.
_OF_CALL = select(WorkerJob).filter_by(call_id=param("call")).with_for_update()
_OF_TURN = select(WorkerJob).join(Call).where(col(Call.turn_id) == param("turn"))


def of_call(tx: Tx, call: Call) -> WorkerJob | None:
    """Return the call's job with its row locked, because workers do not take the bot's write lock."""
    return tx.first(_OF_CALL, call=call.id)


def of_turn(tx: Tx, turn: Turn) -> list[WorkerJob]:
    return tx.all(_OF_TURN, turn=turn.id)


def needs_gate(job: WorkerJob) -> bool:
    return job.state == (State.DONE if job.part == JobPhase.PREVIEW else State.READY)


def awaited(tx: Tx, turn: Turn) -> bool:
    return not all(map(needs_gate, of_turn(tx, turn)))


def send(tx: Tx, job: WorkerJob) -> None:
    from runtime.workers import job_queue

    job.id = token_hex(12)
    job.job_id = job_queue.defer(tx, job)
    tx.add(job)


def send_again(tx: Tx, job: WorkerJob) -> None:
    """Queue the job under a new id, so that a worker that has the old id can do nothing with it."""
    fresh = WorkerJob(**job.model_dump(exclude={"state", "worker", "report", "tail", "silent"}))
    withdraw(tx, job)
    send(tx, fresh)


def is_lost(tx: Tx, job: WorkerJob, ticks: int) -> bool:
    """Return whether a worker fetched the job, and has then said nothing about it for that many ticks."""
    from runtime.workers import job_queue

    if job.silent >= ticks and job.state == State.QUEUED and job_queue.is_waiting(tx, job):
        job.silent = 0
    return job.silent >= ticks


def tell_worker(tx: Tx, job: WorkerJob) -> None:
    tx.db.exec(select(func.pg_notify(TO_WORKERS, job.id)))


def withdraw(tx: Tx, job: WorkerJob) -> None:
    from runtime.workers import job_queue

    job_queue.cancel(tx, job)
    if job.state != State.DONE:
        tell_worker(tx, job)
    tx.db.delete(job)
    tx.db.flush()


def record(tx: Tx, call: Call, job: WorkerJob) -> None:
    """Record the worker's report on a command or a check that it has finished."""
    report = Report.read(job.report)
    # Paths in the result would name files on the worker's machine, so they are dropped.
    result = report.result and replace(report.result, whole=None, upload=None, changed=())
    if job.part == JobPhase.VERIFY:
        outcomes.checked(tx, call.id, result or Result(False, report.problem, unknown=True))
    elif call.state == S.CLEARED:
        calls.move(tx, call, S.REFUSED, report.problem, f"Not run. {report.problem}")
    else:
        _worked(tx, call, report.seconds)
        outcomes.finished(
            tx, call, result or Result(False, report.problem, "its worker failed", unknown=True)
        )


def cut_short(tx: Tx, call: Call, job: WorkerJob, why: str, lost: bool = False) -> None:
    """End a running call. We cannot see a process end on another machine, so a write's outcome is unknown."""
    _worked(tx, call, (tx.now - call.moved_at).total_seconds())
    if lost or call.risk == "write":
        outcomes.unseen(tx, call, why, job.tail)
    else:
        outcomes.stopped(tx, call, tx.app.secrets.mask(job.tail), remote=True)


def call_off(tx: Tx, call: Call) -> None:
    """Withdraw the call's job, if it has one, because the call's turn is ending."""
    if "queue" not in call.evidence or not (job := of_call(tx, call)):
        return
    if call.state == S.STARTED and job.state == State.DONE:
        record(tx, call, job)
    elif call.state == S.STARTED:
        cut_short(tx, call, job, "it was stopped while it ran on a worker")
    withdraw(tx, job)


def kill_stopped(tx: Tx, conversation: Conversation) -> bool:
    """Pass a second stop on to the workers, and return whether one of them may still be cleaning up."""
    latest = select(Turn).filter_by(conversation_id=conversation.id).where(col(Turn.began_at).is_not(None))
    found = False
    for turn in tx.all(latest.order_by(col(Turn.id).desc()).limit(_TURNS_SEARCHED)):
        for call in calls.of_turn(tx, turn) if turn.stopped_by else ():
            was_cut_short = "worker" in call.evidence and call.state not in (S.OK, S.CANCELLED, S.REFUSED)
            is_recent = was_cut_short and tx.now - call.moved_at < _LONGEST_CLEAN_UP
            if is_recent and turn_queue.is_new(tx, KILL + call.id):
                tx.db.exec(select(func.pg_notify(TO_WORKERS, KILL + call.id)))
                found = True
    return found


def _worked(tx: Tx, call: Call, seconds: float) -> None:
    tx.db.get_one(Turn, call.turn_id).worked += seconds
    tx.effects.measured.append(("tool_time", seconds))
