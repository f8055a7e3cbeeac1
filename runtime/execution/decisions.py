"""Policy's verdict on a call, given the changes made in chat and what became of earlier calls."""

from dataclasses import dataclass, replace
from typing import Any

from sqlmodel import col, or_, select

from runtime import calls
from runtime.approvals import grants
from runtime.approvals.requirements import requirements_for
from runtime.execution.preparation import Executor, PreparedCall
from runtime.policy.contract import Policy, Verdict
from runtime.policy.judge import judge
from runtime.protocol import CallState
from runtime.store.tables import ApprovalRequirements, Call, Conversation, Grant, Turn
from runtime.store.transactions import Tx, param

S = CallState
_OPAQUE = "rules cannot see all that it would do, so one of them may apply."
_LAST_RUN = (
    select(Call.state)
    .where(Call.digest == param("digest"), or_(*(col(Call.state) == state for state in sorted(calls.RAN))))
    .join(Turn)
    .join(Conversation)
    .filter_by(channel=param("channel"))
    .order_by(col(Call.moved_at).desc())
    .limit(1)
)
_IN_STATE = select(Call.digest).filter_by(turn_id=param("turn"), state=param("state"))


@dataclass(frozen=True)
class PolicyDecision:
    verdict: Verdict
    requirements: ApprovalRequirements
    grants: list[Grant]
    can_remember: bool
    evidence: dict[str, Any]


@dataclass(frozen=True)
class _Caution:
    why: str = ""  # it should not run unattended; empty if it may
    insists: bool = False  # even the file's allow rules give way


def decide(tx: Tx, turn: Turn, channel: str, call: Call, prepared: PreparedCall) -> PolicyDecision:
    settings = tx.app.settings
    in_force = [g for g in grants.in_force(tx, channel) if grants.applies_to(g, call, prepared.fingerprints)]
    policy, exact = grants.policy_of(settings, channel, in_force), grants.exact_rule(prepared.subject)
    caution = _caution(tx, turn, channel, call, prepared)
    hides_from_rules = (
        prepared.subcall and prepared.subcall.opaque and any(r.effect != "allow" for r in policy.rules)
    )
    if hides_from_rules and not caution.why:
        caution = _Caution(_OPAQUE)
    verdict = _weigh(prepared, policy, caution)
    requirements = requirements_for(
        settings, channel, verdict.rules if verdict.effect == "ask" else (), verdict.covered
    )
    can_remember = (
        verdict.effect == "ask"
        and not settings.channel(channel).locked
        and not requirements.guarded
        and not grants.needs_approvers(settings, channel, grants.Change(effect="allow"))
        and not call.seals
        # Remembering it must be enough to let it run next time.
        and _weigh(prepared, replace(policy, rules=(*policy.rules, exact)), caution).effect == "allow"
    )
    evidence = grounds(tx, verdict, in_force) | {"subject": tx.app.secrets.mask(exact.match or "")}
    return PolicyDecision(verdict, requirements, in_force, can_remember, evidence)


def grounds(tx: Tx, verdict: Verdict, in_force: list[Grant]) -> dict[str, Any]:
    facts = {"effect": verdict.effect, "why": verdict.why, "rules": [rule.id for rule in verdict.rules]}
    return {"verdict": facts, "policy_version": "+".join([tx.app.version, *(str(g.id) for g in in_force)])}


def count_uses(decision: PolicyDecision) -> None:
    """Of the grants that decided: those whose rules did or, if no rule did, the last to set the mode."""
    used = {rule.id for rule in decision.verdict.rules}
    mode = None if used else next((grant for grant in reversed(decision.grants) if grant.mode), None)
    for grant in decision.grants:
        grant.uses += str(grant.id) in used or grant is mode


def denied_before(tx: Tx, call: Call) -> bool:
    return call.digest in tx.run(_IN_STATE, turn=call.turn_id, state=S.DENIED).scalars().all()


def _caution(tx: Tx, turn: Turn, channel: str, call: Call, prepared: PreparedCall) -> _Caution:
    if call.changed:
        return _Caution("it changed after it was approved.", insists=True)
    if call.evidence.get("written_as_text"):
        return _Caution("the model wrote this call as text, so a person must confirm it.", insists=True)
    if prepared.subject.risk != "write":
        return _Caution()
    if tx.run(_LAST_RUN, digest=call.digest, channel=channel).scalar() == S.UNKNOWN:
        return _Caution("it was cut short last time and may already have taken effect.", insists=True)
    # The same thing in other words would be a second run too.
    if tx.run(_IN_STATE, turn=turn.id, state=S.UNKNOWN).first():
        return _Caution("an earlier call in this turn may or may not have taken effect.")
    lasting = "it outlasts this conversation." if prepared.executor is Executor.TRANSACTION else ""
    return _Caution(turn.unattended or lasting)


def _weigh(prepared: PreparedCall, policy: Policy, caution: _Caution) -> Verdict:
    """Caution can only make a verdict stricter."""
    verdict = _judge(prepared, policy)
    if not caution.why or verdict.effect == "deny":
        return verdict
    wary = _judge(prepared, policy, unattended=True)
    asking_rules = verdict.rules if verdict.effect == "ask" else ()
    if asking_rules and not caution.insists:  # it asks anyway, and a rule gives the better reason
        return replace(verdict, covered=wary.covered)
    if caution.insists or wary.effect == "ask":
        return Verdict("ask", caution.why, asking_rules)
    return verdict


def _judge(prepared: PreparedCall, policy: Policy, unattended: bool = False) -> Verdict:
    """On all that it is or might be."""
    subcall, missing = prepared.subcall, prepared.workspace.sandbox_missing
    subjects, might_be = (subcall.subjects, subcall.might_be) if subcall else ((prepared.subject,), ())
    found = [judge(subject, policy, sandbox_missing=missing, unattended=unattended) for subject in subjects]
    # What it only might be needs no rule to allow it, but any rule may hold it back.
    guesses = [judge(subject, replace(policy, mode="auto")) for subject in might_be]
    verdict = _strictest(found + [guess for guess in guesses if guess.effect != "allow"])
    return replace(verdict, covered=False) if subcall and subcall.opaque else verdict


def _strictest(verdicts: list[Verdict]) -> Verdict:
    """With the rules of all that are as strict, since the requirements of each must be met."""
    effect = max((verdict.effect for verdict in verdicts), key=("allow", "ask", "deny").index)
    tied = [verdict for verdict in verdicts if verdict.effect == effect]
    rules = {rule.id: rule for verdict in tied for rule in verdict.rules}
    why = next((verdict.why for verdict in tied if verdict.rules), tied[0].why)
    return Verdict(effect, why, tuple(rules.values()), all(verdict.covered for verdict in tied))
