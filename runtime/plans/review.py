"""Judges a whole plan before it starts, and what is left of it before each step.

A step is an ordinary call. It is cleared here by the plan's approval, and the gate then checks it again.
"""

from collections.abc import Sequence
from datetime import datetime

from runtime import calls
from runtime.approvals import grants, prompts
from runtime.approvals.requirements import combined
from runtime.execution import call_facts, decisions, gate, recorded_facts
from runtime.execution.decisions import PolicyDecision
from runtime.execution.plan_tool import PlanTool
from runtime.execution.preparation import PreparedCall
from runtime.plans import changes, progress, wording
from runtime.plans.preparation import PreparedStep
from runtime.policy.contract import Verdict
from runtime.protocol import CallState
from runtime.store.tables import Call, Turn
from runtime.store.transactions import Tx
from runtime.tools.contract import BadCall

S = CallState
Steps = Sequence[PreparedStep] | BadCall


def admit_plan(tx: Tx, plan_id: str, prepared: PreparedCall, steps: Steps) -> None:
    """Refuse a plan, ask about it, or start it."""
    plan = tx.db.get_one(Call, plan_id)
    turn = tx.db.get_one(Turn, plan.turn_id)
    if turn.stopped_by or plan.state not in (S.PROPOSED, S.CLEARED) or prepared.app is not tx.app:
        return
    if plan.state == S.CLEARED:  # Whatever has changed since its approval is found before its first step.
        if not gate.went_stale(tx, turn, plan):
            _start(tx, plan)
    elif isinstance(steps, BadCall):
        gate.refuse(tx, plan, str(steps))
    else:
        _judge_plan(tx, turn, plan, prepared, steps)


def _judge_plan(
    tx: Tx, turn: Turn, plan: Call, prepared: PreparedCall, steps: Sequence[PreparedStep]
) -> None:
    plan.evidence = plan.evidence | {"plan": plan.id}
    plan.summary = prepared.shown
    own, judged = _decide(tx, turn, plan, prepared), _decide_each(tx, turn, steps)
    asking = [decision for decision in (own, *judged.values()) if decision.verdict.effect == "ask"]
    denied = {plan.digest, *(step.call.digest for step in steps)} & call_facts.digests_in_state(
        tx, turn, S.DENIED
    )
    why = f"Policy: {own.verdict.why}" if own.verdict.effect == "deny" else _obstacle(steps, judged)
    writes = next(
        (s.prepared for s in steps if isinstance(s.prepared, PreparedCall) and _writes(tx, turn, s)), None
    )
    if not (why or denied) or any(each.verdict.effect == "deny" for each in (own, *judged.values())):
        _record_facts(tx, turn, plan, [(plan, prepared), *((step.call, step.prepared) for step in steps)])
    if why or denied:
        gate.record_verdict(tx, plan, Verdict("deny", why or "it was already denied."), own.grants)
        gate.refuse(tx, plan, why or "It, or one of its steps, was already denied in this turn.")
    elif writes and (halted := gate.halted(tx, turn, plan, writes)):
        gate.refuse(tx, plan, *halted)
    else:
        plan.risk = "write" if writes else "read"
        changes.accept(plan, steps)
        verdict = _as_one(asking) if asking else Verdict("allow", "policy allows every step and undo.")
        applied = {grant.id: grant for each in (own, *judged.values()) for grant in each.grants}
        gate.record_verdict(tx, plan, verdict, [applied[number] for number in sorted(applied)])
        if asking:
            _ask(tx, plan, plan, steps, asking, verdict.why)
        else:
            calls.move(tx, plan, S.CLEARED)
            _start(tx, plan)


def admit_step(tx: Tx, call_id: str, steps: Steps) -> None:
    """Clear a plan's next step or undo, refuse it, or ask again about all that is left."""
    call = tx.db.get_one(Call, call_id)
    plan, turn = tx.db.get_one(Call, call.parent_id), tx.db.get_one(Turn, call.turn_id)
    if turn.stopped_by or call.state != S.PROPOSED:
        return
    if isinstance(steps, BadCall):
        gate.refuse(tx, call, str(steps))
        return
    current = next(step for step in steps if step.planned.part == call.part)
    if current.planned.is_undo:
        undos = {planned.part for planned in progress.undos_to_run(tx, plan)}
        steps = sorted((s for s in steps if s.planned.part in undos), key=lambda s: s.planned.part)
    judged = _decide_each(tx, turn, steps)
    own = _decide_plan_again(tx, turn, plan)
    # A step that could not be finished or undone is not begun. An undo is run even if a later one cannot be.
    why = _obstacle([current] if current.planned.is_undo else steps, judged)
    if own.verdict.effect == "deny" and not current.planned.is_undo:
        why = f"Policy: {own.verdict.why}"
    if why:
        gate.refuse(tx, call, why)
        return
    assert isinstance(current.prepared, PreparedCall)
    asking = [decision for decision in (own, *judged.values()) if decision.verdict.effect == "ask"]
    approved = progress.last_approved(tx, plan)
    changed = list(call.changed)
    needs_approval = {
        part for part, each in judged.items() if "ask" in (own.verdict.effect, each.verdict.effect)
    }
    for step in steps:
        if step.planned.part in needs_approval:
            changed += changes.changed_since_approval(plan, step)
    if asking and not changed:
        changed = _lapsed(tx, plan, approved, asking)
    call.witnesses = current.prepared.fingerprints
    if changed:
        call.changed = list(dict.fromkeys(changed))
        why = "something has changed since the plan was cleared, so this asks about what is left of it."
        gate.record_verdict(tx, call, Verdict("ask", why), judged[call.part].grants)
        _record_facts(tx, turn, call, [(step.call, step.prepared) for step in steps])
        _ask(tx, call, plan, steps, asking or [judged[call.part]], why)
        # If nobody could be asked, a rollback follows, and it must still notice what has changed.
        if call.state == S.WAITING:
            changes.accept(plan, steps)
    elif approved:
        calls.move(tx, call, S.CLEARED, approved_with=approved.id, cleared_by=approved.evidence["cleared_by"])
    else:
        calls.move(tx, call, S.CLEARED)


def _lapsed(tx: Tx, plan: Call, approved: Call | None, asking: Sequence[PolicyDecision]) -> list[str]:
    """Return what to list as changed if the plan's approval no longer covers what is left."""
    requirements = combined([decision.requirements for decision in asking])
    if not approved:
        return [gate.FREEZE_BEGAN if requirements.freeze else "who must approve it"]
    ended = [_last_seen(tx, call) for call in progress.rows_of(tx, plan) if call.state in calls.RAN]
    if gate.is_too_late(tx, max([plan.moved_at, *ended]), requirements):
        return ["the time since its last step, in which I was not running"]
    return gate.lapsed(tx, approved, requirements)


def _last_seen(tx: Tx, call: Call) -> datetime:
    """Return when a step ended or, if we learnt of its end only after a restart, when it started."""
    started = datetime.fromisoformat(call.evidence["times"][S.STARTED])
    return started if started < tx.app.started_at <= call.moved_at else call.moved_at


def _start(tx: Tx, plan: Call) -> None:
    calls.move(tx, plan, S.STARTED)
    calls.show(tx, plan)


def _decide(tx: Tx, turn: Turn, call: Call, prepared: PreparedCall) -> PolicyDecision:
    channel = tx.conversation_of(turn).channel
    facts = call_facts.of_call(tx, turn, call, prepared)
    return decisions.decide(tx.app.settings, channel, grants.in_force(tx, channel), facts)


def _record_facts(
    tx: Tx, turn: Turn, call: Call, parts: Sequence[tuple[Call, PreparedCall | BadCall]]
) -> None:
    """Keep the facts of every part, because a plan that is denied leaves no other record of its steps."""
    judged_on = [
        recorded_facts.record(tx.app.secrets, call_facts.of_call(tx, turn, part, prepared), prepared)
        for part, prepared in parts
        if isinstance(prepared, PreparedCall)
    ]
    call.evidence = call.evidence | {"judged_on": judged_on}


def _decide_plan_again(tx: Tx, turn: Turn, plan: Call) -> PolicyDecision:
    """Apply the rules for the tool `plan` itself, which hold for as long as the plan runs."""
    channel = tx.conversation_of(turn).channel
    facts = call_facts.of_new_request(tx, channel, PlanTool(), {"title": plan.summary})
    return decisions.decide(tx.app.settings, channel, grants.in_force(tx, channel), facts)


def _decide_each(tx: Tx, turn: Turn, steps: Sequence[PreparedStep]) -> dict[int, PolicyDecision]:
    return {
        step.planned.part: _decide(tx, turn, step.call, step.prepared)
        for step in steps
        if isinstance(step.prepared, PreparedCall)
    }


def _writes(tx: Tx, turn: Turn, step: PreparedStep) -> bool:
    assert isinstance(step.prepared, PreparedCall)
    return not decisions.only_reads(tx.app.settings, tx.conversation_of(turn).channel, step.prepared.subject)


def _obstacle(steps: Sequence[PreparedStep], judged: dict[int, PolicyDecision]) -> str:
    """Say why these cannot run. Only the next step must be possible now, as it may prepare the others."""
    first = min(steps, key=lambda step: step.planned.part)
    for step in steps:
        name = step.planned.name.capitalize()
        if isinstance(step.prepared, BadCall):
            return f"{name}: {step.prepared}"
        if (verdict := judged[step.planned.part].verdict).effect == "deny":
            return f"{name} is refused by policy: {verdict.why}"
        if step is first and step.prepared.problem:
            return f"{name}: {step.prepared.problem}"
    return ""


def _as_one(asking: Sequence[PolicyDecision]) -> Verdict:
    rules = {rule.id: rule for decision in asking for rule in decision.verdict.rules}
    whys = list(dict.fromkeys(decision.verdict.why for decision in asking))
    why = "; ".join([*(why.rstrip(".") for why in whys[:-1]), whys[-1]])
    return Verdict("ask", why, tuple(rules.values()))


def _ask(
    tx: Tx, call: Call, plan: Call, steps: Sequence[PreparedStep], asking: Sequence[PolicyDecision], why: str
) -> None:
    shown = wording.prompt_text(steps, progress.count_steps(plan), tx.app.secrets.mask_call)
    gate.ask(tx, call, combined([decision.requirements for decision in asking]), shown, why)
    if approval := prompts.of_call(tx, call):
        approval.live = False  # No running tool waits for the answer, so the prompt outlasts a restart.
        prompts.update(tx, approval, tool=plan.tool, title=plan.summary)
