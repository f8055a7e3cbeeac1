"""A queued action at the gate, which it passes twice: to be queued, and again once a worker is ready."""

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

_THERE = " on the worker"  # ends the name of each witness that a worker gave


def admit(tx: Tx, call_id: str, prepared: PreparedCall) -> None:
    assert isinstance(prepared.tool, Queued)
    call = tx.db.get_one(Call, call_id)
    if call.state not in (CallState.PROPOSED, CallState.CLEARED):
        return
    if (errand := worker_jobs.of_call(tx, call)) and not worker_jobs.needs_gate(errand):
        return
    call.evidence = call.evidence | {"queue": prepared.tool.queue}
    step = gate.admit(tx, call_id, _with_report(tx, call, prepared, errand))
    if errand and step is Next.RUN:
        errand.state = State.GO
        worker_jobs.tell_worker(tx, errand)
        calls.show(tx, call)
    elif errand:
        worker_jobs.withdraw(tx, errand)
    if step in (Next.DRY_RUN, Next.QUEUE):
        _send(tx, call, prepared, JobPhase.PREVIEW if step is Next.DRY_RUN else JobPhase.COMMAND)


def verify(tx: Tx, call_id: str, prepared: PreparedCall) -> None:
    call = tx.db.get_one(Call, call_id)
    if not tx.db.get_one(Turn, call.turn_id).stopped_by:
        _send(tx, call, prepared, JobPhase.VERIFY)


def _with_report(tx: Tx, call: Call, prepared: PreparedCall, errand: WorkerJob | None) -> PreparedCall:
    earlier = {name: digest for name, digest in call.witnesses.items() if name.endswith(_THERE)}
    if not errand:
        return replace(prepared, fingerprints=prepared.fingerprints | earlier, unclaimed=True)
    mask, report = tx.app.secrets.mask, Report.read(errand.report)
    seen = {mask(name) + _THERE: digest for name, digest in report.witnesses.items()}
    prepared = replace(
        prepared, fingerprints=prepared.fingerprints | seen, problem=prepared.problem or report.problem
    )
    if errand.part == JobPhase.COMMAND:
        call.evidence = call.evidence | {"worker": mask(errand.worker)}
        if not earlier:  # nobody was asked, or they were told that the program had not been inspected
            call.witnesses = call.witnesses | seen
        return prepared
    shown = f"{prepared.shown}\n\nIt runs on a worker of the queue {errand.queue}."
    if not seen:
        shown += " No worker answered, so there is no preview and the program was not inspected."
    return replace(prepared, shown=shown, dry_run_output=report.rehearsal, unclaimed=True)


def _send(tx: Tx, call: Call, prepared: PreparedCall, part: JobPhase) -> None:
    assert isinstance(prepared.tool, Queued)
    home = tx.conversation_of(tx.db.get_one(Turn, call.turn_id))
    approval = prompts.of_call(tx, call)
    terms = approval.terms if approval else requirements_for(tx.app.settings, home.channel)
    call.evidence = call.evidence | {"queue": prepared.tool.queue}
    errand = WorkerJob(
        call_id=call.id,
        host=home.host,
        part=part,
        queue=prepared.tool.queue,
        action=call.tool,
        args=json.dumps(prepared.args),
        shown=prepared.shown,
        risk=prepared.tool.risk,
        timeout=prepared.tool.timeout(prepared.workspace).total_seconds(),
        due_at=call.moved_at + terms.timeout,
    )
    worker_jobs.send(tx, errand)
