"""Decides whether a call runs, asks or is refused, and who must approve it.

`decide` is a pure function. The gate and `policy test` both call it, so they cannot disagree.
`policy replay` calls `verdict_under`, which is the part of it that gives the verdict.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from runtime.approvals import grants
from runtime.approvals.requirements import requirements_for, under_freeze
from runtime.policy.contract import Policy, Subject, Verdict
from runtime.policy.judge import judge
from runtime.settings import Settings
from runtime.store.tables import ApprovalRequirements, Grant


@dataclass(frozen=True)
class CallFacts:
    """All that a decision depends on, apart from the settings and the grants."""

    subjects: tuple[Subject, ...]  # All must be allowed. Only a subcall has more than one.
    digest: str = ""
    fingerprints: Mapping[str, str] | None = None  # None means that the call's files were not read.
    might_be: tuple[Subject, ...] = ()  # These are guesses, which only deny and ask rules see.
    opaque: bool = False  # Rules cannot see all that the call does.
    sandbox_missing: bool = False
    holds_secrets: bool = False
    lasting: bool = False  # It stores something that outlasts the conversation.
    changed: bool = False  # It replaces a call that changed after its approval.
    retried: str = ""  # If it is set, this says who asked again after a prompt expired.
    retry_of: str = ""  # This is the call whose prompt expired first. Only a replay needs it.
    written_as_text: bool = False
    unknown_last_time: bool = False  # The outcome of the same call's last run in this channel is unknown.
    unknown_in_turn: bool = False  # The outcome of an earlier call in this turn is unknown.
    plan_halted: bool = False  # That earlier call is a step of a plan.
    undoes: bool = False  # It is part of what `!undo` offers.
    unattended: str = ""  # If it is set, this says why nobody may be watching.
    may_have_run: bool = False  # The records of an earlier run may be lost, as `unattended` then says.
    freeze: str = ""  # If a freeze covers the channel, this describes it.
    by_alert: bool = False  # An alert started the turn, so no person asked for the call.
    guided: bool = False  # In a freeze, this says that a person's words reached that alert's turn.


@dataclass(frozen=True)
class PolicyDecision:
    verdict: Verdict
    requirements: ApprovalRequirements
    grants: list[Grant]  # These grants applied to the call.
    can_remember: bool


@dataclass(frozen=True)
class _Caution:
    why: str = ""  # This says why the call should not run unattended. It is empty if the call may.
    insists: bool = False  # The call asks even if an allow rule in the config file matches.


def decide(settings: Settings, channel: str, in_force: Sequence[Grant], facts: CallFacts) -> PolicyDecision:
    applying = [grant for grant in in_force if grants.applies_to(grant, facts.digest, facts.fingerprints)]
    policy = grants.policy_of(settings, channel, applying)
    verdict = verdict_under(settings, channel, policy, facts)
    if verdict.effect == "ask" and _is_frozen(settings, channel, facts):
        usual = requirements_for(settings, channel, verdict.rules)
        frozen = under_freeze(usual, facts.freeze, by_alert=facts.by_alert, guided=facts.guided)
        return PolicyDecision(verdict, frozen, applying, can_remember=False)
    asks = verdict.effect == "ask"
    requirements = requirements_for(settings, channel, verdict.rules if asks else (), verdict.covered)
    if_remembered = replace(policy, rules=(*policy.rules, grants.exact_rule(facts.subjects[0])))
    can_remember = (
        asks
        and not settings.channel(channel).locked
        and not requirements.guarded
        and not grants.needs_approvers(settings, channel, grants.Change(effect="allow"))
        and not facts.holds_secrets
        # Remembering it must be enough to let it run next time.
        and _judge_with_caution(facts, if_remembered, _caution(facts, policy)).effect == "allow"
    )
    return PolicyDecision(verdict, requirements, applying, can_remember)


def verdict_under(settings: Settings, channel: str, policy: Policy, facts: CallFacts) -> Verdict:
    """`policy` is the channel's, with the grants that apply to this call."""
    verdict = _judge_with_caution(facts, policy, _caution(facts, policy))
    if verdict.effect != "deny" and _is_frozen(settings, channel, facts):
        return replace(verdict, covered=False) if verdict.effect == "ask" else Verdict("ask", facts.freeze)
    return verdict


def _is_frozen(settings: Settings, channel: str, facts: CallFacts) -> bool:
    return bool(facts.freeze) and not is_read(settings, channel, facts)


def is_read(settings: Settings, channel: str, facts: CallFacts) -> bool:
    """Whether all that the call does is known, and only reads."""
    return not facts.opaque and all(only_reads(settings, channel, subject) for subject in facts.subjects)


def only_reads(settings: Settings, channel: str, subject: Subject) -> bool:
    """Whether the call uses a tool that only reads, or is a command that the channel's presets cover."""
    policy = replace(grants.file_policy(settings, channel), mode="read-only", rules=())
    return judge(subject, policy).effect != "deny"


def _caution(facts: CallFacts, policy: Policy) -> _Caution:
    if facts.changed:
        return _Caution("it changed after it was approved.", insists=True)
    if facts.written_as_text:
        return _Caution("the model wrote this call as text, so a person must confirm it.", insists=True)
    if facts.undoes and not facts.unknown_last_time:
        return _Caution("it takes back an earlier request.", insists=True)
    writes = facts.subjects[0].risk == "write"
    if writes and facts.unknown_last_time:
        return _Caution("it was cut short last time and may already have taken effect.", insists=True)
    if writes and facts.plan_halted:
        return _Caution("a plan's step may or may not have taken effect.", insists=True)
    if writes and facts.may_have_run:
        return _Caution(facts.unattended, insists=True)
    if facts.retried:
        return _Caution(facts.retried, insists=True)
    # The model could repeat that call in other words, and that would be a second run too.
    if writes and facts.unknown_in_turn:
        return _Caution("an earlier call in this turn may or may not have taken effect.")
    if writes and (facts.unattended or facts.lasting):
        return _Caution(facts.unattended or "it outlasts this conversation.")
    if facts.opaque and any(rule.effect != "allow" for rule in policy.rules):
        return _Caution("rules cannot see all that it would do, so one of them may apply.")
    return _Caution()


def _judge_with_caution(facts: CallFacts, policy: Policy, caution: _Caution) -> Verdict:
    """Judge the call, and make the verdict stricter if there is a reason for caution."""
    verdict = _judge(facts, policy)
    if not caution.why or verdict.effect == "deny":
        return verdict
    unattended = _judge(facts, policy, unattended=True)
    asking_rules = verdict.rules if verdict.effect == "ask" else ()
    if asking_rules and not caution.insists:  # It asks anyway, and the rule gives the better reason.
        return replace(verdict, covered=unattended.covered)
    if caution.insists or unattended.effect == "ask":
        return Verdict("ask", caution.why, asking_rules)
    return verdict


def _judge(facts: CallFacts, policy: Policy, unattended: bool = False) -> Verdict:
    """Judge each subject of the call, and return the strictest verdict."""
    found = [
        judge(subject, policy, sandbox_missing=facts.sandbox_missing, unattended=unattended)
        for subject in facts.subjects
    ]
    # A guessed subject needs no rule to allow it, but any rule may hold it back.
    guesses = [judge(subject, replace(policy, mode="auto")) for subject in facts.might_be]
    verdict = _strictest(found + [guess for guess in guesses if guess.effect != "allow"])
    return replace(verdict, covered=False) if facts.opaque else verdict


def _strictest(verdicts: list[Verdict]) -> Verdict:
    """Return the strictest verdict with the rules of all that tie, because each rule's requirements apply."""
    effect = max((verdict.effect for verdict in verdicts), key=("allow", "ask", "deny").index)
    tied = [verdict for verdict in verdicts if verdict.effect == effect]
    rules = {rule.id: rule for verdict in tied for rule in verdict.rules}
    why = next((verdict.why for verdict in tied if verdict.rules), tied[0].why)
    return Verdict(effect, why, tuple(rules.values()), all(verdict.covered for verdict in tied))
