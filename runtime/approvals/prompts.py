"""Opens, delivers, escalates and closes prompts. An open prompt is only rows, and no task waits for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from secrets import choice as pick
from typing import Any

from sqlmodel import col, delete, select

from runtime import calls
from runtime.access import HOOK, names_people
from runtime.approvals import reaching
from runtime.approvals.requirements import Approvers, requirements_for
from runtime.conversations import prompt_copies, threads, turn_state
from runtime.conversations.prompt_copies import BY_CODE, IS_OPEN, SLOT
from runtime.conversations.prompt_copies import as_it_stands as as_it_stands
from runtime.conversations.prompt_copies import copies as copies
from runtime.conversations.prompt_copies import slot_of as slot_of
from runtime.conversations.prompt_copies import update as update
from runtime.protocol import CallState, Outcome, Place, Prompt, Quorum, Ref, Sender
from runtime.store import daily_totals
from runtime.store.tables import (
    Approval,
    ApprovalRequirements,
    Bubble,
    Call,
    Conversation,
    EndReason,
    PromptCopy,
    Turn,
    Vote,
)
from runtime.store.transactions import Tx, param

# Codes leave out I, L, O, 0 and 1, which are easily misread. A digit in second place keeps a code from being
# a word.
_LETTERS, _DIGITS = "ABCDEFGHJKMNPQRSTUVWXYZ", "23456789"
REASON = " Reason: "  # In a denied call's result, a person's own words follow this.

_OF_CALL = select(Approval).filter_by(call_id=param("call")).order_by(col(Approval.id).desc()).limit(1)
_OPEN_IN_CHANNEL = select(Approval).join(PromptCopy).filter_by(closed_at=None).order_by(col(Approval.id))
_OPEN_IN_CHANNEL = _OPEN_IN_CHANNEL.join(Conversation).filter_by(channel=param("channel"))
_OPEN_IN_THREAD = _OPEN_IN_CHANNEL.filter_by(thread=param("thread"))
_OPEN_IN_CHAT = _OPEN_IN_CHANNEL.where(threads.IN_CHAT)


def ask(
    tx: Tx, call: Call, requirements: ApprovalRequirements, shown: str, why: str, can_remember: bool
) -> None:
    details = {
        "why": why,
        "veto": requirements.veto,
        "can_remember": can_remember,
        "changed": tuple(call.changed),
    }
    approval = _open(tx, call, requirements, shown, **details)
    approval.live = bool(call.parent_id)
    needs = [
        {"approvers": list(quorum.approvers), "quorum": quorum.needed} for quorum in requirements.quorums
    ]
    facts = {"needs": needs, "self_approval": requirements.self_approval, "veto": requirements.veto}
    facts["seconds"] = requirements.timeout.total_seconds()
    calls.move(tx, call, CallState.WAITING, code=approval.code, terms=facts)
    _show(tx, approval, alert_resolved=prompt_copies.alerts_resolved(tx, call))


def _show(tx: Tx, approval: Approval, **changes: Any) -> None:
    """Post a new prompt in its own conversation, and wherever else its requirements say."""
    turn, requirements = origin(tx, approval)[1], approval.terms
    for channel in requirements.routes:
        reaching.add_copies(tx, approval, turn, channel)
    if requirements.notify:
        sent = reaching.add_direct_copies(tx, approval, turn, requirements.notify)
        record(tx, approval, "prompt.notified", accounts=[copy.account for copy in sent])
    if turn.retry and turn.retry.place and approval.prompt.options is None:
        reaching.add_copy(tx, approval, turn.retry.place, turn.retry.account)
    update(tx, approval, **changes)
    if requirements.notify:
        reaching.report_gaps(tx, approval, turn, requirements.notify)
    escalate_if_unheard(tx, approval)


def question(tx: Tx, call: Call, text: str, options: Sequence[str], *, live: bool) -> None:
    """Open a question for a call that has started. The requester and the channel's approvers may answer."""
    turn = tx.db.get_one(Turn, call.turn_id)
    usual = requirements_for(tx.app.settings, tx.conversation_of(turn).channel)
    who = tuple(dict.fromkeys(("requester", *usual.quorums[0].approvers)))
    mask, requirements = tx.app.secrets.mask, ApprovalRequirements((Quorum(who, 1),), True, usual.timeout)
    if turn.incident_id:  # No person is waiting for an alert's turn, so nobody would see its question.
        requirements = replace(requirements, notify=usual.notify, escalations=usual.escalations)
    details = {"why": "", "options": tuple(map(mask, options)), "takes_text": not (live and options)}
    approval = _open(tx, call, requirements, mask(text), **details)
    approval.live = live
    _show(tx, approval)


def _open(tx: Tx, call: Call, requirements: ApprovalRequirements, shown: str, **details: Any) -> Approval:
    turn = tx.db.get_one(Turn, call.turn_id)
    conversation = tx.conversation_of(turn)
    prompt = Prompt(
        code=_new_code(tx),
        requester=turn.sender.name,
        channel=conversation.channel,
        label=tx.app.settings.channel(conversation.channel).label or "",
        tool=calls.label(call),
        call=shown,
        call_id=call.id,
        quorums=requirements.quorums,
        self_approval=requirements.self_approval,
        expires_in=requirements.timeout,
        requester_votes=not turn.sender.account.startswith(HOOK),
        **details,
    )
    # This deadline is for delivery. The clock starts again once the prompt is delivered.
    deadline = tx.now + requirements.timeout
    approval = Approval(
        code=prompt.code,
        call_id=call.id,
        host=conversation.host,
        terms=requirements,
        prompt=prompt,
        deadline=deadline,
    )
    _schedule(tx, tx.add(approval))
    tx.add(PromptCopy(approval_id=approval.id, conversation_id=turn.speaks_in))
    return approval


def by_code(tx: Tx, code: str) -> Approval | None:
    approval = tx.first(BY_CODE, code=code)
    return approval if approval and approval.host in tx.app.hosts else None


def shown_in(tx: Tx, approval: Approval) -> set[str]:
    """Return the channels that have a copy of the prompt."""
    return {tx.db.get_one(Conversation, copy.conversation_id).channel for copy in copies(tx, approval)}


def by_slot(tx: Tx, slot: str | None) -> Approval | None:
    return tx.db.get(Approval, int(slot.removeprefix(SLOT))) if slot and slot.startswith(SLOT) else None


def of_call(tx: Tx, call: Call) -> Approval | None:
    """Return the call's latest prompt, which is its approval or a question that it asked while it ran."""
    return tx.first(_OF_CALL, call=call.id)


def open_in(tx: Tx, channel: str, thread: str | None = None) -> list[Approval]:
    query = _OPEN_IN_CHANNEL if thread is None else _OPEN_IN_THREAD
    return list(tx.db.exec(query, params={"channel": channel, "thread": thread}).unique())


def open_in_view(tx: Tx, place: Place) -> list[Approval]:
    """Return the open prompts that a person sees here. A chat with no threads shows its alerts' too."""
    if not threads.is_in_chat(place):
        return open_in(tx, place.channel, place.thread)
    return list(tx.db.exec(_OPEN_IN_CHAT, params={"channel": place.channel}).unique())


def all_open(tx: Tx) -> Sequence[Approval]:
    found = tx.all(select(Approval).where(IS_OPEN, col(Approval.host).in_(tx.app.hosts)))
    return sorted(found, key=lambda approval: approval.id)


def origin(tx: Tx, approval: Approval) -> tuple[Call, Turn]:
    call = tx.db.get_one(Call, approval.call_id)
    return call, tx.db.get_one(Turn, call.turn_id)


def stands_alone(call: Call) -> bool:
    """Whether the call makes sense by itself later. A plan's step, a subcall and an undo do not."""
    return not call.parent_id and "undoes_turn" not in call.evidence


def approvers_of(tx: Tx, approval: Approval) -> Approvers:
    turn = origin(tx, approval)[1]
    return Approvers(tx.app.access, approval.terms, turn.sender, tx.conversation_of(turn).channel)


def record(tx: Tx, approval: Approval, event: str, **facts: Any) -> None:
    calls.audit(tx, origin(tx, approval)[0], event, code=approval.code, **facts)


def delivered(tx: Tx, approval: Approval, where: Conversation, ref: Ref, text: str) -> list[Vote]:
    """Start the prompt's clock, and return the votes that came before we knew that it was delivered."""
    if ref.channel and ref.channel != where.channel:
        where = prompt_copies.follow_to(tx, approval, where, ref.channel)
    copy = tx.db.get(PromptCopy, (approval.id, where.id))
    if not copy or copy.delivered_at:
        return []
    early = copy.early
    copy.ref, copy.delivered_at, copy.early = ref, tx.now, []
    record(tx, approval, "prompt.shown", shown_in=where.channel, message=ref.id, shown=text)
    if approval.due_at:
        call, turn = origin(tx, approval)
        call.evidence = call.evidence | {"shown": call.evidence.get("shown", text)}
        # Everyone who is asked at the start gets the whole of a veto window.
        if not approval.delivered_at or (approval.terms.veto and not approval.escalated):
            approval.delivered_at, approval.deadline = tx.now, tx.now + approval.terms.timeout
            _schedule(tx, approval)
        if where.id == turn.speaks_in and not (turn.message_ids or turn.direct):
            # No person's message began this turn, so the other copies can only now link to one.
            others = [each for each in copies(tx, approval) if each is not copy and not each.closed_at]
            prompt_copies.post(tx, approval, others)
    return early


def undeliverable(tx: Tx, approval: Approval, where: Conversation) -> None:
    """Cancel a prompt that cannot be shown in its own conversation. For a copy elsewhere, close only that."""
    turn = origin(tx, approval)[1]
    if turn.speaks_in == where.id:
        close(tx, approval, "cancelled", note="the prompt could not be delivered")
    else:
        copy = tx.db.get_one(PromptCopy, (approval.id, where.id))
        copy.closed_at = tx.now
        record(tx, approval, "prompt.undeliverable", shown_in=where.channel)
        if not copy.delivered_at:
            reaching.report_failure(tx, approval, turn, copy, where)
            escalate_if_unheard(tx, approval)


def close(tx: Tx, approval: Approval, outcome: Outcome, by: Sender | None = None, note: str = "") -> None:
    call, turn = origin(tx, approval)
    approval.closed_by = tx.app.access.person(by) if by else ""
    approval.due_at = None
    if approval.delivered_at:
        tx.measure_since("approval_wait", approval.delivered_at)
        daily_totals.add_wait(tx, approval.delivered_at)
    can_retry = outcome == "expired" and approval.prompt.options is None and stands_alone(call)
    update(tx, approval, outcome=outcome, closed_by=by.name if by else "", note=note, can_retry=can_retry)
    for copy in copies(tx, approval):
        copy.closed_at, copy.early = copy.closed_at or tx.now, []
    tx.effects.runnable.add(turn.conversation_id)
    if approval.live:
        # A running call waits for the answer to its own question, and for the approval of its subcall.
        is_question = approval.prompt.options is not None
        tx.effects.answers[call.id if is_question else call.parent_id] = (
            note if outcome == "answered" else None
        )
        if is_question:
            return
    elif outcome in ("expired", "cancelled"):
        turn_state.set_end_reason(turn, EndReason.UNANSWERED)
    if outcome == "approved":
        valid = approvers_of(tx, approval).valid(approval.votes)
        call.evidence = call.evidence | {"cleared_by": [vote.sender.account for vote in valid] or "silence"}
    calls.move(tx, call, *_end_of_call(approval.prompt))


def _end_of_call(prompt: Prompt) -> tuple[CallState, str, str]:
    """Return the call's next state, the note for the chat, and the result for the model."""
    by, note = prompt.closed_by, prompt.note
    if prompt.outcome == "answered":
        return CallState.OK, f"answered by {by}", f"{by} answered: {note}"
    if prompt.options is not None:
        return CallState.FAILED, f"question {prompt.outcome}", f"Nobody answered: {note}."
    if prompt.outcome == "approved":
        return CallState.CLEARED, note, ""
    if prompt.outcome == "denied":
        return (
            CallState.DENIED,
            f"by {by}",
            f"Denied by {by}, so it did not run." + (note and REASON + note),
        )
    if prompt.outcome == "expired":
        return CallState.EXPIRED, note, f"The approval timed out, so it did not run: {note}."
    return CallState.CANCELLED, note, f"The approval was cancelled, so it did not run: {note}."


def come_due(tx: Tx, number: int, listening_since: Callable[[str], datetime | None]) -> None:
    approval = tx.db.get(Approval, number)
    if not (approval and approval.due_at):
        return
    if approval.due_at > tx.now:
        tx.effects.due.append(approval.due_at)
    elif approval.deadline > tx.now:
        _escalate(tx, approval)
        escalate_if_unheard(tx, approval)
    elif approval.terms.veto and _heard_throughout(tx, approval, listening_since):
        close(tx, approval, "approved", note="nobody objected in time")
    else:
        time_out(tx, approval)


def escalate_if_unheard(tx: Tx, approval: Approval) -> None:
    """Take the next step at once, for as long as the last one has reached nobody who can approve.

    A veto window keeps its times, because it needs nobody's approval.
    """
    steps, turn = approval.terms.escalations, origin(tx, approval)[1]
    while approval.due_at and not approval.terms.veto and approval.escalated < len(steps):
        if reaching.is_worth_waiting(tx, approval, turn, approvers_of(tx, approval)):
            return
        reaching.report_early_step(tx, approval, turn, steps[approval.escalated][1])
        _escalate(tx, approval)


def _escalate(tx: Tx, approval: Approval) -> None:
    to, turn = approval.terms.escalations[approval.escalated][1], origin(tx, approval)[1]
    approval.escalated += 1
    approval.prompt = as_it_stands(tx, approval)
    added = reaching.add_copies(tx, approval, turn, to)
    prompt_copies.post(tx, approval, added)
    if names_people(to):
        reaching.report_gaps(tx, approval, turn, [to])
    for copy in added:
        shown_in = tx.db.get_one(Conversation, copy.conversation_id).channel
        record(tx, approval, "prompt.escalated", shown_in=shown_in, escalated_to=to)
    _schedule(tx, approval)


def time_out(tx: Tx, approval: Approval) -> None:
    if not approval.delivered_at:
        close(tx, approval, "cancelled", note="the prompt could not be delivered in time")
    elif approval.terms.veto:
        close(tx, approval, "expired", note="an objection might not have reached me")
    else:
        missing = "approved" if approval.prompt.options is None else "answered"
        close(tx, approval, "expired", note=f"it was not {missing} in time")


def show_again(tx: Tx, place: Place) -> None:
    for approval in open_in(tx, place.channel, place.thread):
        where = tx.conversation(place)
        copy = tx.db.get_one(PromptCopy, (approval.id, where.id))
        copy.ref = copy.delivered_at = None
        tx.db.exec(delete(Bubble).filter_by(conversation_id=where.id, slot=slot_of(approval)))
        approval.prompt = as_it_stands(tx, approval)
        prompt_copies.post(tx, approval, [copy])


def _heard_throughout(tx: Tx, approval: Approval, listening_since: Callable[[str], datetime | None]) -> bool:
    if any(Place(route).host not in tx.app.hosts for route in approval.terms.routes):
        return False
    # Silence means nothing if the people who should have been told were not.
    told = {copy.account for copy in copies(tx, approval)}
    if approval.terms.notify and told.isdisjoint(tx.app.access.accounts(approval.terms.notify)):
        return False
    for copy in copies(tx, approval):
        since = listening_since(tx.db.get_one(Conversation, copy.conversation_id).host)
        if copy.closed_at or not (since and copy.delivered_at and since <= copy.delivered_at):
            return False
    return True


def _schedule(tx: Tx, approval: Approval) -> None:
    approval.due_at = approval.deadline
    if approval.delivered_at and (waiting := approval.terms.escalations[approval.escalated :]):
        approval.due_at = min(approval.deadline, approval.delivered_at + waiting[0][0])
    tx.effects.due.append(approval.due_at)


def _new_code(tx: Tx) -> str:
    code = pick(_LETTERS) + pick(_DIGITS) + pick(_LETTERS) + pick(_DIGITS)
    while tx.first(BY_CODE, code=code):
        code += pick(_LETTERS + _DIGITS)
    return code
