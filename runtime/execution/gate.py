"""Stands between a proposed call and its start.

It refuses the call, clears it or asks people about it, and it checks an approved call again just before the
start.
"""

from datetime import datetime, timedelta
from enum import Enum, auto
from typing import cast

from runtime import calls
from runtime.approvals import freezes, grants, prompts, shared_calls, side_questions
from runtime.approvals.requirements import Approvers
from runtime.approvals.satisfiable import can_be_met, needs
from runtime.conversations import steering, turn_state
from runtime.execution import call_facts, decisions, recorded_facts
from runtime.execution.decisions import CallFacts, PolicyDecision
from runtime.execution.preparation import Executor, PreparedCall
from runtime.model.contract import Proposal
from runtime.policy.contract import Verdict
from runtime.protocol import CallState
from runtime.store.tables import Approval, ApprovalRequirements, Call, EndReason, Evidence, Grant, Turn
from runtime.store.transactions import Tx
from runtime.tools.contract import BadCall
from runtime.util.durations import format_duration
from runtime.util.text import how_to_raise

S = CallState
_INHERITED = ("model", "plan", "plan_step", "plan_label", "undo", "undoes_turn")
FREEZE_BEGAN = "a freeze began"
_TIME_TO_START = timedelta(minutes=1)
_WENT_WRONG = {S.OK: "failed its check", S.FAILED: "failed", S.UNKNOWN: "has an unknown outcome"}


class Next(Enum):
    NOTHING = auto()
    DRY_RUN = auto()  # A prompt is about to open. Run the action's preview command and call `admit` again.
    QUEUE = auto()  # The call is `cleared`. Find it a worker and call `admit` again.
    RUN = auto()  # The call is `started`. Run it.


def admit(tx: Tx, call_id: str, prepared: PreparedCall | BadCall) -> Next:
    """Take a proposed or cleared call as far as it may go."""
    call = tx.db.get_one(Call, call_id)
    turn = tx.db.get_one(Turn, call.turn_id)
    channel = tx.conversation_of(turn).channel
    # It may have expired while it waited for a worker.
    if turn.stopped_by or call.state not in (S.PROPOSED, S.CLEARED):
        return Next.NOTHING
    if isinstance(prepared, BadCall):
        return refuse(tx, call, str(prepared))
    # A reload came in between, and a new policy over the old tools could allow what neither file does.
    if prepared.app and prepared.app is not tx.app:
        return Next.NOTHING  # The runner prepares the call again.
    if went_stale(tx, turn, call):
        return Next.NOTHING
    if not side_questions.is_entitled(tx, turn):
        return refuse(tx, call, f"{turn.sender.name} is no longer a member here.")
    facts = call_facts.of_call(tx, turn, call, prepared)
    decision = decisions.decide(tx.app.settings, channel, grants.in_force(tx, channel), facts)
    call.risk = prepared.subject.risk
    record_verdict(tx, call, decision.verdict, decision.grants)
    call.evidence = call.evidence | {
        "subject": tx.app.secrets.mask_call(grants.exact_rule(prepared.subject).match or ""),
        "judged_on": [recorded_facts.record(tx.app.secrets, facts, prepared)],
    }
    effect = decision.verdict.effect
    if facts.freeze:
        call.evidence = call.evidence | {"freeze": facts.freeze}
    if effect == "ask" and decisions.is_read(tx.app.settings, channel, facts):
        call.evidence = call.evidence | {"only_reads": True}
    if turn.asks_about and effect != "deny" and not _suits_side_turn(tx, turn, prepared, facts, effect):
        return refuse(tx, call, "An answer to !ask can use only reads that need no approval.")
    is_cleared_step = call.state == S.CLEARED and "plan_step" in call.evidence
    if is_cleared_step and steering.holds_back(tx, turn, _approval_of(tx, call)):
        # A refused step would start the plan's rollback, and a cancelled one does not.
        calls.move(tx, call, S.CANCELLED, steering.why_held(turn), f"Not run: {steering.why_held(turn)}.")
        return Next.NOTHING
    if effect != "deny" and (why := halted(tx, turn, call, prepared)):
        return refuse(tx, call, *why)
    if effect == "deny" or (not prepared.unclaimed and (effect == "allow" or call.state == S.CLEARED)):
        _count_uses(decision)
    if effect == "deny":
        return refuse(tx, call, f"Policy: {decision.verdict.why}")
    if prepared.problem:
        return refuse(tx, call, prepared.problem)
    if call.state == S.PROPOSED:
        call.witnesses = prepared.fingerprints
        if not call.job_id and call_facts.was_denied(tx, turn, call):
            return refuse(tx, call, "It was already denied in this turn.")
        if effect == "ask" and not call.job_id:
            return _ask(tx, call, prepared, decision)
        if effect == "ask" and (refusal := _use_approval_of_watch(tx, call, prepared, decision)):
            return refuse(tx, call, refusal)
        calls.move(tx, call, S.CLEARED)
    elif changed := _changed_fingerprints(call, prepared) or lapsed(
        tx, call, decision.requirements, decision.verdict
    ):
        ask_again(tx, turn, call, changed)
        return Next.NOTHING
    if prepared.unclaimed:
        return Next.QUEUE
    # A command that a preset covers only reads. If people had to approve it, it is listed all the same.
    reads = call.risk == "read" or (
        effect == "allow" and decisions.only_reads(tx.app.settings, channel, prepared.subject)
    )
    calls.move(tx, call, S.STARTED, writes=not reads)
    return Next.RUN


def _suits_side_turn(tx: Tx, turn: Turn, prepared: PreparedCall, facts: CallFacts, effect: str) -> bool:
    """A side turn cannot start a plan or a job, or ask a question, even one that changes nothing."""
    return (
        effect == "allow"
        and prepared.executor in (Executor.PROCESS, Executor.WORKER)
        and decisions.is_read(tx.app.settings, tx.conversation_of(turn).channel, facts)
        and side_questions.main_turn(tx, turn) is not None
    )


def _use_approval_of_watch(tx: Tx, run: Call, prepared: PreparedCall, decision: PolicyDecision) -> str:
    """Let a watch's approval stand for one of its runs. If it cannot, return why."""
    watch = tx.db.get_one(Call, run.parent_id)
    if "cleared_by" not in watch.evidence:
        return f"It needs approval now: {decision.verdict.why}"
    if changed := _changed_fingerprints(watch, prepared) or lapsed(tx, watch, decision.requirements):
        return f"Changed since it was approved: {', '.join(changed)}."
    run.evidence = run.evidence | {"approved_with": watch.id, "cleared_by": watch.evidence["cleared_by"]}
    return ""


def is_unasked_read(tx: Tx, call_id: str, prepared: PreparedCall) -> bool:
    """Whether this is a new call that only reads, and that policy allows with no prompt."""
    call = tx.db.get_one(Call, call_id)
    turn = tx.db.get_one(Turn, call.turn_id)
    settings, channel = tx.app.settings, tx.conversation_of(turn).channel
    if call.state != S.PROPOSED or not decisions.only_reads(settings, channel, prepared.subject):
        return False
    facts = call_facts.of_call(tx, turn, call, prepared)
    return decisions.decide(settings, channel, grants.in_force(tx, channel), facts).verdict.effect == "allow"


def record_verdict(tx: Tx, call: Call, verdict: Verdict, applied: list[Grant]) -> None:
    call.evidence = call.evidence | {
        "verdict": {
            "effect": verdict.effect,
            "why": verdict.why,
            "rules": [rule.id for rule in verdict.rules],
        },
        "policy_version": "+".join([tx.app.version, *(str(grant.id) for grant in applied)]),
    }


def _count_uses(decision: PolicyDecision) -> None:
    """Count a use for each grant whose rule decided or, if no rule did, for the last to set the mode."""
    used = {rule.id for rule in decision.verdict.rules}
    mode = None if used else next((grant for grant in reversed(decision.grants) if grant.mode), None)
    for grant in decision.grants:
        grant.uses += str(grant.id) in used or grant is mode


def halted(tx: Tx, turn: Turn, call: Call, prepared: PreparedCall) -> tuple[str, str] | None:
    """Return why a write is skipped, and the details, if the model proposed it without knowing something.

    That is either a new message from the requester, or that an earlier call of the same step went wrong.
    """
    channel = tx.conversation_of(turn).channel
    if call.parent_id or decisions.only_reads(tx.app.settings, channel, prepared.subject):
        return None
    if steering.holds_back(tx, turn, _approval_of(tx, call) if call.state == S.CLEARED else None):
        return f"Skipped, because {steering.why_held(turn)}.", " Read it, and call again if this still fits."
    if not call.position:
        return None
    for earlier in calls.of_turn(tx, turn):
        same_batch = earlier.step == call.step and earlier.position < call.position and not earlier.parent_id
        if same_batch and (earlier.state not in (S.OK, S.SHARED) or earlier.check == "failed"):
            break
    else:
        return None
    what = _WENT_WRONG.get(S(earlier.state), f"was {earlier.state}")
    reason = earlier.result if earlier.state == S.DENIED else earlier.note or calls.brief(earlier.result)
    details = f" That call was {earlier.tool}: {earlier.summary} ({reason})."
    return f"Skipped, because an earlier call in the same step {what}.", details


def refuse(tx: Tx, call: Call, why: str, for_the_model: str = "") -> Next:
    calls.move(tx, call, S.REFUSED, why, f"Not run. {why}{for_the_model}")
    return Next.NOTHING


def went_stale(tx: Tx, turn: Turn, call: Call) -> bool:
    """Expire an approved call that did not start in time, so that it cannot run after a long outage."""
    approval = _approval_of(tx, call) if call.state == S.CLEARED else None
    if not (approval and is_too_late(tx, call.moved_at, approval.terms)):
        return False
    note = "I could not start it soon enough after it was approved"
    calls.move(tx, call, S.EXPIRED, note, f"The approval timed out, so it did not run: {note}.")
    turn_state.set_end_reason(turn, EndReason.STALE_APPROVAL)
    return True


def is_too_late(tx: Tx, ready_at: datetime, requirements: ApprovalRequirements) -> bool:
    return tx.now - ready_at > max(requirements.timeout, _TIME_TO_START)


def _approval_of(tx: Tx, call: Call) -> Approval | None:
    """Return the prompt that cleared the call. For a plan's step, that is usually the plan's."""
    return prompts.of_call(tx, tx.db.get_one(Call, call.evidence.get("approved_with", call.id)))


def lapsed(
    tx: Tx, call: Call, requirements: ApprovalRequirements, verdict: Verdict | None = None
) -> list[str]:
    """Return what to list as changed if the votes that cleared a call would not clear it now."""
    if verdict and verdict.effect == "allow":
        return []
    turn = tx.db.get_one(Turn, call.turn_id)
    approval = _approval_of(tx, call)
    # Whoever approved it before the freeze did not agree to make an exception.
    if requirements.freeze and not (approval and approval.terms.freeze):
        return [FREEZE_BEGAN]
    if approval:
        approvers = Approvers(tx.app.access, requirements, turn.sender, tx.conversation_of(turn).channel)
        by_silence = requirements.veto and approval.terms.veto and _can_be_decided(tx, turn, requirements)
        if by_silence or approvers.satisfied(approval.votes):
            return []
    return ["who must approve it"]


def ask_again(tx: Tx, turn: Turn, call: Call, changed: list[str]) -> None:
    """Replace a call that changed after its approval with a fresh one, which needs its own approval."""
    call.replaced = True
    refuse(tx, call, f"Changed since it was approved: {', '.join(changed)}.")
    args = tx.app.secrets.unseal(call.args, call.seals)
    kept = cast(Evidence, {key: value for key, value in call.evidence.items() if key in _INHERITED})
    parent = tx.db.get_one(Call, call.parent_id) if call.parent_id else None
    fresh = calls.propose(
        tx, turn, call.position, Proposal(call.provider_id, call.tool, args), parent, call.part, kept
    )
    fresh.changed, fresh.summary = changed, call.summary


def relearn(tx: Tx, channel: str, call: Call, prepared: PreparedCall | BadCall) -> None:
    """Update a remembered call's fingerprints after it ran, so that its own writes do not make it ask."""
    if call.state != S.OK or isinstance(prepared, BadCall):
        return
    # Only new files and a file tool's target count. Any other change may be an edit to a script.
    made = {
        pair
        for pair in prepared.fingerprints.items()
        if prepared.subject.paths or pair[0] not in call.witnesses
    }
    for grant in grants.stored(tx, channel):
        if grant.digest and grants.applies_to(grant, call.digest, call.witnesses):
            grant.witnesses = list(call.witnesses.items() | made)


def _ask(tx: Tx, call: Call, prepared: PreparedCall, decision: PolicyDecision) -> Next:
    if prepared.dry_run_output is None:
        # The preview command runs with no approval, so it runs only if a prompt can follow.
        if why := _cannot_ask(tx, call, decision.requirements, prepared.shown):
            return refuse(tx, call, why)
        if (action := tx.app.settings.actions.get(call.tool)) and action.preview:
            calls.audit(tx, call, "preview.started")
        return Next.DRY_RUN
    shown = prepared.shown + (
        prepared.dry_run_output
        and f"\n\nIts preview printed:\n{tx.app.secrets.mask(prepared.dry_run_output)}"
    )
    if job := prepared.job:
        how = f", every {format_duration(job.every)} until it succeeds" if job.every else ""
        terms = f"It runs in the background{how}, for up to {format_duration(job.timeout)}."
        return ask(tx, call, decision.requirements, shown, f"{decision.verdict.why} {terms}")
    return ask(tx, call, decision.requirements, shown, decision.verdict.why, decision.can_remember)


def ask(
    tx: Tx, call: Call, requirements: ApprovalRequirements, shown: str, why: str, can_remember: bool = False
) -> Next:
    if refusal := _cannot_ask(tx, call, requirements, shown):
        return refuse(tx, call, refusal)
    if requirements.freeze:
        call.evidence = call.evidence | {"freeze": requirements.freeze}
    if not shared_calls.join(tx, call):
        prompts.ask(tx, call, requirements, shown, freezes.on_prompt(requirements, why), can_remember)
    return Next.NOTHING


def _cannot_ask(tx: Tx, call: Call, requirements: ApprovalRequirements, shown: str) -> str:
    """Return why no prompt can be opened for the call, or an empty string."""
    turn, settings = tx.db.get_one(Turn, call.turn_id), tx.app.settings
    if len(shown) > (most := settings.limits.message_chars):
        what = f"It is too long to show for approval. The limit is {most:,} characters."
        return f"{what} {how_to_raise('message_chars')}"
    if _can_be_decided(tx, turn, requirements):
        return ""
    unknown = tx.app.access.unknown_groups(requirements.entries)
    causes = "".join(f" I cannot look up the group {name}." for name in unknown)
    why = f"Nobody could approve it for {turn.sender.name}: it needs {needs(requirements)}.{causes}"
    return f"{requirements.freeze} {why}".lstrip()


def _can_be_decided(tx: Tx, turn: Turn, requirements: ApprovalRequirements) -> bool:
    """A veto window needs no vote. But silence means nothing if an empty rota leaves nobody to object."""
    settings, channel = tx.app.settings, tx.conversation_of(turn).channel
    if requirements.veto and not any(f"group:{name}" in requirements.entries for name in settings.groups):
        return True
    return can_be_met(settings, requirements, channel, turn.sender, tx.app.access)


def _changed_fingerprints(call: Call, prepared: PreparedCall) -> list[str]:
    return sorted({name for name, _ in call.witnesses.items() ^ prepared.fingerprints.items()})
