"""Decides what an answer settles. A button, a number and a command all arrive here as a `Vote`."""

import re
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import ColumnElement
from sqlmodel import and_, col, or_, select

from runtime.approvals import grants, prompts, shared_calls
from runtime.approvals.options import readings
from runtime.audit import audit_log
from runtime.conversations import outbox, prompt_copies, threads, turn_queue
from runtime.protocol import Choice, Notice, Place, Prompt, Remark, RemarkKind, Sender
from runtime.store.tables import Approval, Conversation, PromptCopy, Turn, Vote
from runtime.store.transactions import Tx

# A bare number may have to wait this long, so that one meant for the last prompt cannot settle the next.
READING_TIME = timedelta(seconds=2)
_CLOSE_BEHIND = timedelta(seconds=10)

_NUMBER_AND_WORDS = re.compile(r"([12])[.,:;)]?\s+(\S+)\s*(.*)", re.DOTALL)

_RIVALS = select(Approval).join(PromptCopy).join(Conversation)


def by_code(tx: Tx, vote: Vote, code: str, *, verdict: bool) -> bool:
    """Take an answer that names a code, and return whether it was about a prompt at all.

    `verdict` says that the person wrote "approve" or "deny".
    """
    approval = prompts.by_code(tx, code)
    if not (approval and _may_know(tx, approval, vote)):
        if not tx.app.access.admits(vote.sender, vote.place.channel):
            return False
        if approval:
            prompts.record(
                tx, approval, "vote.refused", voter=_evidence(tx, approval, vote), why="not_approver"
            )
        here = prompts.open_in(tx, vote.place.channel, vote.place.thread)
        # "2 t3micro" is an ordinary message, unless a prompt is waiting for something like it.
        if not (verdict or not vote.ref or any(not each.prompt.takes_text for each in here)):
            return False
        _unplaced(tx, vote, "no_such_code")
    elif verdict and approval.due_at and (approval.prompt.options is not None or _has_conditions(vote)):
        _refuse(tx, approval, vote, "has_conditions" if _has_conditions(vote) else "not_offered")
    else:
        cast(tx, approval, replace(vote, names_code=True))
    return True


def _has_conditions(vote: Vote) -> bool:
    return vote.choice == Choice.APPROVE and bool(vote.reason)


def _may_know(tx: Tx, approval: Approval, vote: Vote) -> bool:
    """Whether the voter may learn of this prompt. A guessed code must not reveal another channel's."""
    objection = prompts.approvers_of(tx, approval).objection(vote.sender, vote.place.channel)
    return vote.place.channel in prompts.shown_in(tx, approval) or objection != "not_approver"


def by_number(tx: Tx, vote: Vote, quotes: str, top_level: bool) -> bool:
    """Take a bare number, and return whether it was about a prompt. If not, it is ordinary text."""
    place = vote.place
    # Where a reply opens a thread, the thread's id is that of the message replied to.
    quotes = "" if quotes == place.thread else quotes
    quoted = prompts.by_slot(tx, outbox.slot_of(tx, place.channel, quotes or place.thread))
    thread = tx.find(place)
    if quoted and (quotes or quoted.due_at or not (thread and thread.joined)):
        cast(tx, quoted, replace(vote, bare=False))
        return True
    here = (
        prompts.open_in_view(tx, Place(place.channel))
        if top_level
        else prompts.open_in(tx, place.channel, place.thread)
    )
    if not here:
        elsewhere = prompts.open_in(tx, place.channel) if top_level else shared_calls.awaited_in(tx, thread)
        if elsewhere:
            _unplaced(tx, vote, "other_thread", *elsewhere)
        elif thread and not quotes and (missed := _last_sent_to(tx, thread)):
            cast(tx, missed, vote)
            return True
        return bool(elsewhere)
    if quotes:
        _unplaced(tx, vote, "not_the_prompt", *here)
    elif len(here) > 1:
        _unplaced(tx, vote, "which_one", *here)
    else:
        cast(tx, here[0], vote)
    return True


def _last_sent_to(tx: Tx, chat: Conversation) -> Approval | None:
    """Return the prompt that was last sent to this direct chat, unless a turn has run there since.

    Someone who wakes late answers a prompt that has closed, and this chat's model knows nothing of it.
    """
    sent = select(PromptCopy).filter_by(conversation_id=chat.id).where(PromptCopy.account != "")
    copy = tx.first(sent.order_by(col(PromptCopy.approval_id).desc()).limit(1))
    if not (copy and copy.delivered_at):
        return None
    since = or_(col(Turn.ended_at).is_(None), col(Turn.ended_at) > copy.delivered_at)
    if tx.first(select(Turn).filter_by(conversation_id=chat.id).where(since).limit(1)):
        return None
    return tx.db.get_one(Approval, copy.approval_id)


def in_words(tx: Tx, vote: Vote) -> bool:
    """Take text as the answer to an open prompt, and return whether it was meant as one."""
    for approval in prompts.open_in(tx, vote.place.channel, vote.place.thread):
        copy = _copy_for(tx, approval, vote.place)[0]
        entitled = not prompts.approvers_of(tx, approval).objection(vote.sender, vote.place.channel)
        # Words typed before the question are a request, and must not be lost.
        if copy.ref and vote.ref:
            before = vote.ref.order < copy.ref.order
        else:
            before = not outbox.posted(tx, vote.place, prompts.slot_of(approval))
        if approval.prompt.takes_text and entitled and not before and approval.deadline > tx.now:
            cast(tx, approval, vote)
            return True
    return _number_with_words(tx, vote)


def _number_with_words(tx: Tx, vote: Vote) -> bool:
    """Keep "2 not now" from a model that knows nothing of the prompt, and might say that it has obeyed."""
    if not (found := _NUMBER_AND_WORDS.fullmatch(vote.reason.strip())):
        return False
    choice, code, reason = int(found[1]), found[2].strip(".,:;").upper(), found[3]
    named = prompts.by_code(tx, code)
    if named and named.prompt.options is None and _may_know(tx, named, vote):
        return by_code(tx, replace(vote, choice=choice, reason=reason), code, verdict=True)
    place, here = vote.place, tx.find(vote.place)
    opens_thread = vote.ref and vote.ref.id == place.thread
    if opens_thread or prompts.by_slot(tx, outbox.slot_of(tx, place.channel, place.thread)):
        place = Place(place.channel)  # On Slack, a copy stands in the channel itself.
    from_elsewhere = [
        approval
        for approval in prompts.open_in_view(tx, place)
        if approval.prompt.options is None
        and not (here and here.id == prompts.origin(tx, approval)[1].speaks_in)
    ]
    if from_elsewhere:
        _unplaced(tx, vote, "has_words", *from_elsewhere)
    return bool(from_elsewhere)


def cast(tx: Tx, approval: Approval, vote: Vote, *, was_early: bool = False) -> RemarkKind | None:
    """Count a vote, or refuse it and return the reason."""
    if approval.due_at and approval.deadline <= tx.now:
        prompts.time_out(tx, approval)
    if not approval.due_at:
        return _refuse(tx, approval, vote, "settled")
    approvers = prompts.approvers_of(tx, approval)
    if objection := approvers.objection(vote.sender, vote.place.channel, vote.choice):
        return _refuse(tx, approval, vote, objection)
    copy, nearby = _copy_for(tx, approval, vote.place)
    if not (copy.delivered_at or vote.has_read):
        # The platform may have shown the prompt an instant ago, or just before a crash. Once the delivery is
        # recorded, the order of the two messages tells which came first.
        copy.early = [*copy.early, vote]
        return None
    if not vote.has_read and not (_could_have_read(tx, copy, vote) if nearby else not was_early):
        return _refuse(tx, approval, vote, "unread")
    if approval.prompt.options is not None:
        return _answer(tx, approval, vote, nearby)
    access = tx.app.access
    most = Choice.REMEMBER if approval.prompt.can_remember and access.is_admin(vote.sender) else Choice.DENY
    if not Choice.APPROVE <= vote.choice <= most:
        return _refuse(tx, approval, vote, "not_offered")
    if vote.choice != Choice.DENY and has_voted(tx, approval, vote.sender):
        return _refuse(tx, approval, vote, "already_counted")
    _count(tx, approval, vote, nearby)
    return None


def has_voted(tx: Tx, approval: Approval, sender: Sender) -> bool:
    person = tx.app.access.person
    return person(sender) in {person(vote.sender) for vote in approval.votes}


def answerable_at(tx: Tx, place: Place) -> float:
    """Return the seconds until a bare number would count for the prompt that is open here."""
    for approval in prompts.open_in(tx, place.channel, place.thread):
        copy = _copy_for(tx, approval, place)[0]
        if copy.delivered_at and _came_close_behind(tx, copy):
            return max(0, (copy.delivered_at + READING_TIME - tx.now).total_seconds())
    return 0


def _answer(tx: Tx, approval: Approval, vote: Vote, nearby: bool) -> RemarkKind | None:
    options = approval.prompt.options or ()
    positions = _positions(tx, approval, vote)
    if len(positions) > 1:
        return _ask_which(tx, approval, vote, positions)
    if positions:
        answer = options[positions[0] - 1]
    elif approval.prompt.takes_text and not (vote.choice and options):
        answer = vote.reason or str(vote.choice)
    else:
        return _refuse(tx, approval, vote, "not_offered")
    prompts.record(tx, approval, "question.answered", by=audit_log.identity(tx, vote.sender), answer=answer)
    prompts.close(tx, approval, "answered", vote.sender, answer)
    if not nearby:
        _remark(tx, vote, "settled", approval)
    return None


def _positions(tx: Tx, approval: Approval, vote: Vote) -> list[int]:
    """Return the positions of the options that an answer to a question could mean."""
    options = approval.prompt.options or ()
    if not vote.choice:
        return []
    pressed = not vote.ref or vote.has_read
    if pressed or (vote.names_code and turn_queue.was_seen(tx, _asked_which(tx, approval, vote))):
        return [vote.choice] if 0 < vote.choice <= len(options) else []
    return readings(options, vote.choice)


def _ask_which(tx: Tx, approval: Approval, vote: Vote, positions: list[int]) -> RemarkKind:
    turn_queue.is_new(tx, _asked_which(tx, approval, vote))
    prompts.record(tx, approval, "vote.refused", voter=_evidence(tx, approval, vote), why="which_one")
    options = approval.prompt.options or ()
    text = f"{vote.sender.name}, {vote.choice} could mean more than one option. Reply with the code too:"
    replies = [f"{position} {approval.code} for: {options[position - 1]}" for position in positions]
    outbox.post(tx, tx.conversation(vote.place), Notice(text, "\n".join(replies)))
    return "which_one"


def _asked_which(tx: Tx, approval: Approval, vote: Vote) -> str:
    """Return the inbox key which records that this person was told how to name an option's position."""
    return f"asked which:{approval.id}:{tx.app.access.person(vote.sender)}"


def _count(tx: Tx, approval: Approval, vote: Vote, nearby: bool) -> None:
    call = prompts.origin(tx, approval)[0]
    voter = _evidence(tx, approval, vote)
    prompts.record(tx, approval, "vote.counted", voter=voter)
    call.evidence = call.evidence | {"votes": [*call.evidence.get("votes", ()), voter]}
    if vote.choice == Choice.DENY:
        prompts.close(tx, approval, "denied", vote.sender, vote.reason)
    else:
        approval.votes = [*approval.votes, vote]
        approvers = prompts.approvers_of(tx, approval)
        names = tuple(each.sender.name for each in approvers.valid(approval.votes))
        approval.prompt = replace(approval.prompt, quorums=approvers.tally(approval.votes), approved_by=names)
        if not approvers.satisfied(approval.votes):
            prompts.update(tx, approval)
            return _remark(tx, vote, "counted", approval)
        prompts.close(tx, approval, "approved", vote.sender)
    if vote.choice == Choice.REMEMBER:
        _remember(tx, approval, vote)
    return None if nearby else _remark(tx, vote, "settled", approval)


def _remember(tx: Tx, approval: Approval, vote: Vote) -> None:
    call, turn = prompts.origin(tx, approval)
    change = grants.Change(None, "allow", call.tool, call.evidence["subject"], grants.REMEMBERED_FOR)
    witnesses = list(call.witnesses.items())
    grant = grants.add(
        tx, tx.conversation_of(turn).place, vote.sender, change, digest=call.digest, witnesses=witnesses
    )
    text = (
        f"{vote.sender.name} allowed exactly this call here for an hour. To undo: !policy remove {grant.id}"
    )
    outbox.post(tx, turn, Notice(text))


def _copy_for(tx: Tx, approval: Approval, place: Place) -> tuple[PromptCopy, bool]:
    """Return the copy that an answer refers to, and whether it is in the channel where they answered."""
    copies = prompts.copies(tx, approval)
    for copy in copies:
        if tx.db.get_one(Conversation, copy.conversation_id).channel == place.channel and not copy.closed_at:
            return copy, True
    return max(copies, key=lambda copy: (bool(copy.delivered_at), not copy.closed_at)), False


def _could_have_read(tx: Tx, copy: PromptCopy, vote: Vote) -> bool:
    assert copy.ref and copy.delivered_at
    if not vote.ref:
        return True  # The buttons are on the prompt's last bubble, so a press follows all of it.
    if vote.ref.order <= copy.ref.order:
        return False
    if not vote.bare:
        return True
    # Use the shorter time of two clocks. The platform's may be coarse, and ours misses a late delivery.
    took = min(vote.ref.at - copy.ref.at, vote.received_at - copy.delivered_at)
    if took < READING_TIME and _came_close_behind(tx, copy):
        return False
    # With two prompts open, it may have been typed for the one that someone else just closed.
    since = max(copy.delivered_at, copy.delivered_at + took - READING_TIME)
    closed = _closed_beside(
        tx, copy, and_(col(PromptCopy.closed_at) > since, col(PromptCopy.closed_at) <= tx.now)
    )
    return all(rival.closed_by == tx.app.access.person(vote.sender) for rival in closed)


def _came_close_behind(tx: Tx, copy: PromptCopy) -> bool:
    assert copy.delivered_at
    just_before = col(PromptCopy.closed_at).between(copy.delivered_at - _CLOSE_BEHIND, copy.delivered_at)
    return bool(_closed_beside(tx, copy, just_before))


def _closed_beside(tx: Tx, copy: PromptCopy, when: ColumnElement[bool]) -> list[Approval]:
    place = tx.db.get_one(Conversation, copy.conversation_id).place
    return tx.all(_RIVALS.where(threads.shown_together(place), when))


def _refuse(tx: Tx, approval: Approval, vote: Vote, why: RemarkKind) -> RemarkKind:
    if why != "not_approver" or turn_queue.may_refuse_aloud(tx, vote.sender, vote.place):
        prompts.record(tx, approval, "vote.refused", voter=_evidence(tx, approval, vote), why=why)
        _remark(tx, vote, why, approval)
        if why == "not_approver" and not vote.has_read:
            for name in tx.app.access.unknown_groups(approval.terms.entries):
                text = f"I cannot look up the group {name} now, so being in it does not count."
                outbox.post(tx, tx.conversation(vote.place), Notice(text))
    return why


def _unplaced(tx: Tx, vote: Vote, why: RemarkKind, *maybe: Approval) -> None:
    """Refuse an answer that cannot be matched to exactly one prompt."""
    if turn_queue.may_refuse_aloud(tx, vote.sender, vote.place):
        audit_log.record(tx, "vote.refused", vote.place.channel, voter=_evidence(tx, None, vote), why=why)
        _remark(tx, vote, why, *maybe)


def _remark(tx: Tx, vote: Vote, kind: RemarkKind, *about: Approval) -> None:
    if vote.has_read:
        return  # They voted through the API or the console, which answers them directly.
    remark = Remark(kind, vote.sender.name, tuple(_seen_from(tx, approval, vote.place) for approval in about))
    outbox.post(tx, tx.conversation(vote.place), remark)


def _seen_from(tx: Tx, approval: Approval, place: Place) -> Prompt:
    """Words from a direct chat, such as the reason for a denial, stay in that chat."""
    turn = prompts.origin(tx, approval)[1]
    is_private = turn.direct and tx.conversation_of(turn).channel != place.channel
    return prompt_copies.for_elsewhere(tx, approval, approval.prompt) if is_private else approval.prompt


def _evidence(tx: Tx, approval: Approval | None, vote: Vote) -> dict[str, str]:
    names = {
        int(choice): choice.name.lower()
        for choice in Choice
        if not approval or approval.prompt.options is None
    }
    return audit_log.identity(tx, vote.sender) | {
        "choice": names.get(vote.choice, str(vote.choice)),
        "reason": vote.reason,
        "in": vote.place.channel,
        "message": vote.ref.id if vote.ref else "button",
        "at": vote.received_at.isoformat(),
    }
