"""The bot's errand rows: sent, recorded and withdrawn, each in the transaction that moves their call."""

from dataclasses import replace
from secrets import token_hex

from sqlmodel import col, func, select, text

from runtime import calls
from runtime.execution import outcomes
from runtime.protocol import CallState
from runtime.store.tables import Call, Turn, WorkerJob
from runtime.store.transactions import Tx, param
from runtime.tools.contract import Result
from runtime.workers.contract import TO_WORKERS, JobPhase, Report, State

S = CallState
_OF_CALL = select(WorkerJob).filter_by(call_id=param("call")).with_for_update()
_OF_TURN = select(WorkerJob).join(Call).where(col(Call.turn_id) == param("turn"))


def of_call(tx: Tx, call: Call) -> WorkerJob | None:
    """Locked, since workers write outside the bot's one transaction at a time."""
    return tx.first(_OF_CALL, call=call.id)


def of_turn(tx: Tx, turn: Turn) -> list[WorkerJob]:
    return tx.all(_OF_TURN, turn=turn.id)


def needs_gate(errand: WorkerJob) -> bool:
    return errand.state == (State.DONE if errand.part == JobPhase.PREVIEW else State.READY)


def awaited(tx: Tx, turn: Turn) -> bool:
    return not all(map(needs_gate, of_turn(tx, turn)))


def send(tx: Tx, errand: WorkerJob) -> None:
    from runtime.workers import job_queue

    errand.id = token_hex(12)
    errand.job_id = job_queue.defer(tx, errand)
    tx.add(errand)


def send_again(tx: Tx, errand: WorkerJob) -> None:
    """Under a new id, so that whoever had the old one can do nothing with it."""
    fresh = WorkerJob(**errand.model_dump(exclude={"state", "worker", "report", "tail", "silent"}))
    withdraw(tx, errand)
    send(tx, fresh)


def tell_worker(tx: Tx, errand: WorkerJob) -> None:
    tx.db.exec(select(func.pg_notify(TO_WORKERS, errand.id)))


def withdraw(tx: Tx, errand: WorkerJob) -> None:
    # Procrastinate can cancel only a job that nobody has fetched, and a dead worker's would stay for ever.
    tx.run(text("delete from procrastinate_jobs where id = :id"), id=errand.job_id)
    if errand.state != State.DONE:
        tell_worker(tx, errand)
    tx.db.delete(errand)
    tx.db.flush()


def record(tx: Tx, call: Call, errand: WorkerJob) -> None:
    """What a worker has to say of a command or a check that it is done with."""
    report = Report.read(errand.report)
    # A worker has no files to offer here.
    result = report.result and replace(report.result, whole=None, upload=None, changed=())
    if errand.part == JobPhase.VERIFY:
        outcomes.checked(tx, call.id, result or Result(False, report.problem, unknown=True))
    elif call.state == S.CLEARED:
        calls.move(tx, call, S.REFUSED, report.problem, f"Not run. {report.problem}")
    else:
        _worked(tx, call, report.seconds)
        outcomes.finished(
            tx, call, result or Result(False, report.problem, "its worker failed", unknown=True)
        )


def cut_short(tx: Tx, call: Call, errand: WorkerJob, why: str, lost: bool = False) -> None:
    """We cannot see a process end on another machine, so a write's outcome is unknown."""
    _worked(tx, call, (tx.now - call.moved_at).total_seconds())
    if lost or call.risk == "write":
        outcomes.unseen(tx, call, why, errand.tail)
    else:
        outcomes.stopped(tx, call, tx.app.secrets.mask(errand.tail), remote=True)


def call_off(tx: Tx, call: Call) -> None:
    """Its turn is ending."""
    if "queue" not in call.evidence or not (errand := of_call(tx, call)):
        return
    if call.state == S.STARTED and errand.state == State.DONE:
        record(tx, call, errand)
    elif call.state == S.STARTED:
        cut_short(tx, call, errand, "it was stopped while it ran on a worker")
    withdraw(tx, errand)


def _worked(tx: Tx, call: Call, seconds: float) -> None:
    tx.db.get_one(Turn, call.turn_id).worked += seconds
    tx.effects.measured.append(("tool_time", seconds))
