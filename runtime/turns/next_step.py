"""Reads from a conversation's rows what it should do next.

New, resumed and recovered turns all take this one path.
"""

import logging
from dataclasses import dataclass, replace
from typing import Literal

from runtime import calls
from runtime.approvals import grants, prompts, shared_calls, side_questions
from runtime.audit import audit_log
from runtime.background import records as job_records
from runtime.conversations import outbox, quotes, remarks, steering, turn_queue, turn_state
from runtime.execution import chat_policy_changes, gate, outcomes, unfreezing
from runtime.model import stored_responses
from runtime.model.contract import Answer, Proposal
from runtime.plans import progress as plans
from runtime.protocol import CallState, Ended, Failure, Notice, Place, Sender, Stopped, Text
from runtime.secrets import MissingSecret
from runtime.store.history_index import index_turn
from runtime.store.tables import (
    Call,
    Conversation,
    EndReason,
    Evidence,
    Step,
    Turn,
    TurnKind,
    TurnState,
)
from runtime.store.transactions import Tx
from runtime.turns import history, provenance, spending
from runtime.undo import offer as undo_offer
from runtime.util.durations import format_duration
from runtime.util.text import counted, how_to_raise
from runtime.workers import worker_jobs

log = logging.getLogger(__name__)
S = CallState

_MOST_CUT_OFFS = 3
MOST_READS_AT_ONCE = 8
CALL_IS_ONLY_TEXT = "The call in that answer is only text. It did not run."


@dataclass(frozen=True)
class AwaitMoreText:
    turn: Turn
    seconds: float


@dataclass(frozen=True)
class AskModel:
    turn: Turn
    place: Place
    input: history.ModelInput


@dataclass(frozen=True)
class RunCall:
    turn: Turn
    place: Place
    call: Call
    remembered: bool  # A grant allows exactly this call.
    plan: Call | None = None  # The call is a step of this plan, or an undo.
    done: frozenset[int] = frozenset()  # These parts of that plan have ended.
    following: tuple["RunCall", ...] = ()  # These come next in the same step. Reads may run beside it.


@dataclass(frozen=True)
class Verify:
    turn: Turn
    place: Place
    call: Call


@dataclass(frozen=True)
class FetchAttachments:
    turn: Turn
    place: Place
    seen: quotes.Seen


Work = AwaitMoreText | FetchAttachments | AskModel | RunCall | Verify


def next_work(tx: Tx, conversation_id: int, draining: bool) -> Work | None:
    """Return the conversation's next piece of work, or None if it has to wait.

    During a shutdown (`draining`) a turn may finish its answer, but no turn or call begins.
    """
    while turn := turn_queue.current(tx, conversation_id):
        if turn.state == TurnState.QUEUED:
            if draining or tx.conversation_of(turn).opening:
                return None
            if turn.gather_until and turn.gather_until > tx.now:
                return AwaitMoreText(turn, (turn.gather_until - tx.now).total_seconds())
            _begin(tx, turn)
        if (
            not turn.ended_at
            and (work := _advance(tx, turn))
            and not (draining and isinstance(work, RunCall))
        ):
            turn_state.move(tx, turn, TurnState.RUNNING)
            return work
        if not turn.ended_at:
            turn_state.move(
                tx, turn, TurnState.RUNNING if worker_jobs.of_turn(tx, turn) else TurnState.PARKED
            )
            return None
    return None


def _begin(tx: Tx, turn: Turn) -> None:
    conversation = tx.conversation_of(turn)
    if turn.end_reason or not side_questions.is_entitled(tx, turn):
        if not turn.end_reason:
            outbox.post(
                tx, turn, Notice(f"{turn.sender.name} is no longer a member; I dropped their request.")
            )
        return turn_queue.drop(tx, turn)
    turn_state.move(tx, turn, TurnState.RUNNING)
    if turn.steers_turn:
        steering.take_over(tx, turn)
    provenance.started(tx, turn)
    tx.measure_since("queue_wait", turn.created_at)
    log.info("Turn began in %s for %s", conversation.channel, turn.sender.account, extra={"turn": turn.id})
    if turn.kind == TurnKind.NEW:
        conversation.history_after, conversation.summaries = turn.id, {}
        outbox.post(tx, turn, Notice("Starting afresh: I have forgotten this conversation so far."))
    elif turn.tool == undo_offer.COMMAND:
        _begin_undo(tx, turn)
    elif turn.kind != TurnKind.SAY:
        try:
            args = tx.app.secrets.unseal(turn.text, turn.seals)
        except MissingSecret as error:
            return fail(tx, turn, Failure("runtime", f"That request did not run. {error}", "Send it again."))
        _add_step(tx, turn, Answer("", (Proposal("", turn.tool, args),)))
    return None


def _begin_undo(tx: Tx, turn: Turn) -> None:
    if offer := undo_offer.find(tx, turn):
        _add_step(tx, turn, Answer(""))
        calls.propose(
            tx, turn, 0, offer.call, evidence={"undoes_turn": offer.turn_id, "undoes_steps": offer.steps}
        )
    else:
        outbox.post(tx, turn, Notice(undo_offer.NOTHING_TO_UNDO))


def _advance(tx: Tx, turn: Turn) -> Work | None:
    limits, place = tx.app.settings.limits, tx.conversation_of(turn).place
    made = calls.of_turn(tx, turn)
    call = next((call for call in made if S(call.state) in calls.MOVES), None)
    if turn.stopped_by:
        end(tx, turn, EndReason.STOPPED)
    elif turn.end_reason:
        end(tx, turn, EndReason(turn.end_reason))
    elif made and worker_jobs.awaited(tx, turn):
        return None
    elif unchecked := next((call for call in made if call.unchecked), None):
        return Verify(turn, place, unchecked)
    elif call and plans.is_running(call):
        return _advance_plan(tx, turn, place, call)
    elif call and shared_calls.settle(tx, turn, call):
        return _advance(tx, turn)
    elif call and call.state in (S.WAITING, S.STARTED):  # It waits for an approval or an answer.
        return None
    elif turn.worked >= limits.turn_time.total_seconds():
        _past_limit(tx, turn, f"{format_duration(limits.turn_time)} of work", "turn_time")
    elif not call and turn.kind != TurnKind.SAY:
        end(tx, turn)
    elif call and turn.kind == TurnKind.GRANT:
        advance = unfreezing.advance if turn.tool == unfreezing.TOOL else chat_policy_changes.advance
        advance(tx, turn, call)
        return _advance(tx, turn)
    elif call:
        remembered = {grant.digest for grant in grants.stored(tx, place.channel)}
        upcoming = [each for each in made if S(each.state) in calls.MOVES][:MOST_READS_AT_ONCE]
        first, *rest = (RunCall(turn, place, each, each.digest in remembered) for each in upcoming)
        return replace(first, following=tuple(rest))
    elif turn.steps >= limits.steps:
        _past_limit(tx, turn, counted(limits.steps, "step"), "steps")
    elif failure := spending.over_budget(tx, place.channel):
        fail(tx, turn, failure)
    elif turn.files or turn.joins_at:
        return FetchAttachments(turn, place, quotes.seen_before(tx, turn))
    else:
        return _next_model_step(tx, turn, place)
    return None


def _next_model_step(tx: Tx, turn: Turn, place: Place) -> Work:
    if messages := steering.unseen(tx, turn):
        complete_at = max(message.gather_until or tx.now for message in messages)
        if complete_at > tx.now:
            return AwaitMoreText(turn, (complete_at - tx.now).total_seconds())
        steering.merge(tx, turn, messages)
    return AskModel(turn, place, history.model_input(tx, turn))


def _advance_plan(tx: Tx, turn: Turn, place: Place, plan: Call) -> Work | None:
    if not (call := plans.next_call(tx, turn, plan)):
        return _advance(tx, turn)
    if call.state in (S.WAITING, S.STARTED):
        return None
    if turn.worked >= (limit := tx.app.settings.limits.turn_time).total_seconds():
        _past_limit(tx, turn, f"{format_duration(limit)} of work", "turn_time")
        return None
    done = frozenset(each.part for each in plans.rows_of(tx, plan) if each is not call)
    return RunCall(turn, place, call, False, plan, done)


def text_slot(turn: Turn) -> str:
    """Name the slot for the step's text. A repeated step reuses it, to replace a half-written answer."""
    return f"text:{turn.id}:{turn.steps}"


def answered(
    tx: Tx, turn: Turn, answer: Answer, drafted: bool, seconds: float, facts: dict[str, str], model: str
) -> None:
    """Store and post the model's answer, and end the turn if the answer is final.

    Empty text is posted too if an earlier attempt showed something, just now (`drafted`) or before a crash.
    """
    is_silent = remarks.is_silence(answer.text)
    text = "" if is_silent else answer.text
    if text.strip() or drafted or outbox.posted(tx, tx.conversation_of(turn).place, text_slot(turn)):
        outbox.post(tx, turn, Text(tx.app.secrets.mask(text)), text_slot(turn))
    made = _add_step(tx, turn, answer, seconds, facts, model)
    if answer.quotes_call:
        outbox.post(tx, turn, Notice(CALL_IS_ONLY_TEXT))
    if answer.cut_off:
        turn.cut_offs += 1
        for call in made:
            gate.refuse(tx, call, "It was cut off at the model's output limit. Make it smaller.")
        if not made or turn.cut_offs >= _MOST_CUT_OFFS:
            what = "The answer was cut off at the model's output limit."
            fix = "Ask for less at a time, or raise model.max_tokens."
            fail(tx, turn, Failure("model", what, fix, "output"))
    elif is_silent and not made and not (turn.remark and turn.steps == 1):
        if history.GO_ON in facts:  # It has been told once that this needs an answer.
            fail(tx, turn, Failure("model", "The model gave no answer.", "Ask again, in other words."))
    elif not made and (answer.text or history.GO_ON in facts or turn.steps >= tx.app.settings.limits.steps):
        end(tx, turn)  # After a tool's result, a model that says nothing is asked once more, and no more.


def _add_step(
    tx: Tx,
    turn: Turn,
    answer: Answer,
    seconds: float = 0,
    facts: dict[str, str] | None = None,
    model: str = "",
) -> list[Call]:
    mask = tx.app.secrets.mask
    turn.steps += 1
    response = answer.response and stored_responses.masked(answer.response, mask)
    step = {
        "text": mask(answer.text),
        "response": response,
        "facts": facts or {},
        "seconds": seconds,
        "ended_at": tx.now,
    }
    tx.insert(Step, turn_id=turn.id, number=turn.steps, **step)
    evidence = Evidence(model=model) if model else None
    return [
        calls.propose(tx, turn, position, call, evidence=evidence)
        for position, call in enumerate(answer.calls)
    ]


def stop(tx: Tx, turn: Turn, by: str) -> None:
    """Mark the turn as stopped, so that nothing more starts or is approved.

    After the commit, the runner ends the work that is in flight and then ends the turn.
    """
    if turn.stopped_by:
        tx.effects.stopped_again.append(turn)
    turn.stopped_by = turn.stopped_by or by
    wind_up(tx, turn)


def wind_up(tx: Tx, turn: Turn) -> None:
    """Close the prompts of a turn that is marked as stopped, and wake the runner to end it."""
    _withdraw(tx, turn, f"{turn.stopped_by} stopped the turn")
    tx.effects.stopped.append(turn)
    tx.effects.cut_short[tx.conversation_of(turn).place] = tx.now
    tx.effects.runnable.add(turn.conversation_id)


def stop_as(tx: Tx, turn: Turn, sender: Sender) -> None:
    """Stop the turn at a person's word, and audit that."""
    audit_stop(tx, turn, sender)
    stop(tx, turn, sender.name)


def audit_stop(tx: Tx, turn: Turn, sender: Sender) -> None:
    by = audit_log.identity(tx, sender)
    audit_log.record(tx, "turn.stopped", tx.conversation_of(turn).channel, turn=turn.id, by=by)


def clear_leftovers(tx: Tx, conversation: Conversation, by: str) -> None:
    """End the turns from before this process began, so that a script's `1` cannot approve one of them."""
    for waiting in turn_queue.queued(tx, conversation):
        if waiting.created_at < tx.app.started_at:
            turn_queue.drop(tx, waiting)
    if (turn := turn_queue.current(tx, conversation.id)) and turn.created_at < tx.app.started_at:
        stop(tx, turn, by)


def _withdraw(tx: Tx, turn: Turn, why: str) -> None:
    for call in calls.of_turn(tx, turn):
        worker_jobs.call_off(tx, call)
        shared_calls.withdraw(tx, call, why)
        if S(call.state) in calls.MOVES and (approval := prompts.of_call(tx, call)) and approval.due_at:
            prompts.close(tx, approval, "cancelled", note=why)


def _past_limit(tx: Tx, turn: Turn, limit: str, key: Literal["steps", "turn_time"]) -> None:
    what = f"This turn reached its limit of {limit}."
    fix = f"Ask me to go on if need be. {how_to_raise(key)}"
    fail(tx, turn, Failure("runtime", what, fix, "steps" if key == "steps" else None))


def fail(tx: Tx, turn: Turn, failure: Failure, slot: str = "") -> None:
    """With a `slot`, the failure takes the place of what the chat shows there."""
    log.warning("Turn failed: %s", failure.what, extra={"turn": turn.id, "layer": failure.layer})
    mask = tx.app.secrets.mask
    end(
        tx,
        turn,
        EndReason.FAILED,
        Failure(failure.layer, mask(failure.what), mask(failure.fix), failure.limit),
        slot,
    )


def end(
    tx: Tx, turn: Turn, reason: EndReason | None = None, failure: Failure | None = None, slot: str = ""
) -> None:
    """End the turn, and give each open call a result. `reason` says why, if there is no answer."""
    ending = ""
    if reason:
        turn_state.set_end_reason(turn, reason)
        ending = turn.ending
        _withdraw(tx, turn, ending)
        settle_started_calls(tx, turn)
        made = calls.of_turn(tx, turn)
        for call in made:
            if call.unchecked:
                outcomes.checked(tx, call.id, None)
            if call.state in (S.PROPOSED, S.CLEARED):
                to = S.REFUSED if call.state == S.PROPOSED else S.CANCELLED
                calls.move(tx, call, to, "the turn ended first", f"Interrupted before it ran: {ending}.")
        for plan in filter(plans.is_running, made):
            plans.end(tx, turn, plan, S.STOPPED, ending)
        outbox.post_once(tx, turn, Text("", interrupted=True), text_slot(turn))
    if turn.stopped_by:
        made = [call for call in calls.of_turn(tx, turn) if call.evidence.get("plan") != call.id]
        ran = tuple(calls.status(call) for call in made if call.state in calls.RAN)
        ran += tuple(map(calls.status, job_records.calls_of(tx, turn)))
        outbox.post(tx, turn, Stopped(turn.stopped_by, ran))
    if failure:
        outbox.post(tx, turn, failure, slot)
    turn.end_reason, turn.ending = reason or "", ending  # Closing a prompt above sets a reason of its own.
    turn_state.move(tx, turn, TurnState.DONE)
    turn.instructions = {}
    index_turn(tx, turn.id)
    if turn.asks_about:
        side_questions.ended(tx, turn)
    tx.effects.ended.append(turn.id)
    if turn.echo:
        outbox.post(tx, turn, Ended(turn.id, ending))
    log.info("Turn ended: %s", ending or "done", extra={"turn": turn.id})


def settle_started_calls(tx: Tx, turn: Turn) -> None:
    """Settle calls that started but whose end we did not see."""
    for call in calls.of_turn(tx, turn):
        if call.state == S.STARTED and not plans.is_running(call):
            outcomes.unseen(tx, call)
