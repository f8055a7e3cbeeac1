"""Takes a worker's action through the gate twice: before it is queued, and again once a worker is ready."""

import json
from dataclasses import replace

from runtime import calls
from runtime.approvals import prompts
from runtime.approvals.requirements import requirements_for
from runtime.execution import gate
from runtime.execution.gate import Next
from runtime.execution.preparation import PreparedCall
from runtime.protocol import CallState
from runtime.store.tables import Call, Turn, WorkerJob
from runtime.store.transactions import Tx
from runtime.tools.actions.tool import Queued
from runtime.workers import worker_jobs
from runtime.workers.contract import JobPhase, Report, State

_ON_WORKER = " on the worker"  # This ends the name of each fingerprint that a worker took.


def admit(tx: Tx, call_id: str, prepared: PreparedCall) -> None:
    assert isinstance(prepared.tool, Queued)
    call = tx.db.get_one(Call, call_id)
    if call.state not in (CallState.PROPOSED, CallState.CLEARED):
        return
    if (job := worker_jobs.of_call(tx, call)) and not worker_jobs.needs_gate(job):
        return
    call.evidence = call.evidence | {"queue": prepared.tool.queue}
    step = gate.admit(tx, call_id, _with_report(tx, call, prepared, job))
    if job and step is Next.RUN:
        job.state = State.GO
        worker_jobs.tell_worker(tx, job)
        calls.show(tx, call)
    elif job:
        worker_jobs.withdraw(tx, job)
    if step in (Next.DRY_RUN, Next.QUEUE):
        _send(tx, call, prepared, JobPhase.PREVIEW if step is Next.DRY_RUN else JobPhase.COMMAND)


def verify(tx: Tx, call_id: str, prepared: PreparedCall) -> None:
    call = tx.db.get_one(Call, call_id)
    if not tx.db.get_one(Turn, call.turn_id).stopped_by:
        _send(tx, call, prepared, JobPhase.VERIFY)


def _with_report(tx: Tx, call: Call, prepared: PreparedCall, job: WorkerJob | None) -> PreparedCall:
    earlier = {name: digest for name, digest in call.witnesses.items() if name.endswith(_ON_WORKER)}
    if not job:
        return replace(prepared, fingerprints=prepared.fingerprints | earlier, unclaimed=True)
    mask, report = tx.app.secrets.mask, Report.read(job.report)
    seen = {mask(name) + _ON_WORKER: digest for name, digest in report.witnesses.items()}
    prepared = replace(
        prepared, fingerprints=prepared.fingerprints | seen, problem=prepared.problem or report.problem
    )
    if job.part == JobPhase.COMMAND:
        call.evidence = call.evidence | {"worker": mask(job.worker)}
        # With no earlier fingerprints, nobody was asked or the prompt said that nothing was inspected.
        if not earlier:
            call.witnesses = call.witnesses | seen
        return prepared
    shown = f"{prepared.shown}\n\nIt runs on a worker of the queue {job.queue}."
    if not seen:
        shown += " No worker answered, so there is no preview and the program was not inspected."
    return replace(prepared, shown=shown, dry_run_output=report.rehearsal, unclaimed=True)


def _send(tx: Tx, call: Call, prepared: PreparedCall, phase: JobPhase) -> None:
    assert isinstance(prepared.tool, Queued)
    conversation = tx.conversation_of(tx.db.get_one(Turn, call.turn_id))
    approval = prompts.of_call(tx, call)
    requirements = approval.terms if approval else requirements_for(tx.app.settings, conversation.channel)
    call.evidence = call.evidence | {"queue": prepared.tool.queue}
    job = WorkerJob(
        call_id=call.id,
        host=conversation.host,
        part=phase,
        queue=prepared.tool.queue,
        action=call.tool,
        args=json.dumps(prepared.args),
        shown=prepared.shown,
        risk=prepared.tool.risk,
        timeout=prepared.tool.timeout(prepared.workspace).total_seconds(),
        due_at=call.moved_at + requirements.timeout,
    )
    worker_jobs.send(tx, job)
