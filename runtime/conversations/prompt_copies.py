"""Builds and posts what each copy of a prompt shows, which depends on where it is read.

The stored prompt has only what every reader may see. What a copy adds is read from the records each time.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlmodel
from sqlmodel import col, select

from runtime.access import host_of
from runtime.conversations import outbox
from runtime.protocol import CallResult, CallState, Origin, Place, Prompt, Sender
from runtime.store.tables import (
    Approval,
    Bubble,
    Call,
    Conversation,
    Incident,
    Outgoing,
    PromptCopy,
    Step,
    Turn,
    TurnKind,
)
from runtime.store.transactions import Tx, param

SLOT = "prompt:"
_REQUEST_CHARS, _LAST_WORDS_CHARS = 200, 400

# SQLite would not use the index for `is not null`.
IS_OPEN = col(Approval.due_at).between(datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC))
BY_CODE = select(Approval).filter_by(code=param("code"))
_COPIES = (
    select(PromptCopy).filter_by(approval_id=param("approval")).order_by(col(PromptCopy.conversation_id))
)
_LAST_WORDS = select(Step.text).filter_by(turn_id=param("turn")).order_by(col(Step.number).desc()).limit(1)
_LAST_WORDS = _LAST_WORDS.where(Step.number <= param("step"), Step.text != "")
# Several alerts can wait for one prompt. Their calls have the same digest, and are in the same channel.
_WAITING = select(Call).filter_by(state=CallState.WAITING).join(Turn)
_SAME_CALLS = select(Call).filter_by(digest=param("digest")).where(Call.moved_at >= param("since"))
_ALERTS_WAITING = (
    select(Incident)
    .join(Turn, col(Turn.incident_id) == Incident.id)
    .join(Call)
    .where(Call.digest == param("digest"), Call.state == CallState.WAITING)
    .join(Conversation, col(Conversation.id) == Turn.conversation_id)
    .where(Conversation.channel == param("channel"))
)
_OPEN_FOR_ALERTS = select(Approval).where(IS_OPEN).join(Call)
_OPEN_FOR_ALERTS = _OPEN_FOR_ALERTS.filter_by(digest=param("digest")).join(Turn).where(Turn.incident_id > 0)


def slot_of(approval: Approval) -> str:
    return f"{SLOT}{approval.id}"


def copies(tx: Tx, approval: Approval) -> Sequence[PromptCopy]:
    return tx.all(_COPIES, approval=approval.id)


def as_it_stands(tx: Tx, approval: Approval) -> Prompt:
    return replace(approval.prompt, expires_in=max(approval.deadline - tx.now, timedelta(0)))


def update(tx: Tx, approval: Approval, **changes: Any) -> None:
    """Change the prompt, and post it in each copy that is open."""
    approval.prompt = replace(as_it_stands(tx, approval), **changes)
    post(tx, approval, [copy for copy in copies(tx, approval) if not copy.closed_at])


def post(tx: Tx, approval: Approval, to: Sequence[PromptCopy], result: CallResult | None = None) -> None:
    call = tx.db.get_one(Call, approval.call_id)
    turn = tx.db.get_one(Turn, call.turn_id)
    access, every_copy = tx.app.access, copies(tx, approval)
    for copy in to:
        where = tx.db.get_one(Conversation, copy.conversation_id)
        is_own = where.id == turn.speaks_in
        reader = turn.sender if is_own else Sender(copy.account, "")
        prompt = replace(
            approval.prompt,
            can_remember=approval.prompt.can_remember and access.is_admin(reader),
            mentions=() if copy.account or (is_own and turn.direct) else _mentions(tx, every_copy, where),
            result=result,
        )
        if not is_own:
            prompt = for_elsewhere(tx, approval, prompt)
        elif result:  # The call's own status line follows here, with the details.
            prompt = replace(prompt, result=replace(result, note="", error=""))
        outbox.post(tx, turn if is_own and not turn.ended_at else where, prompt, slot_of(approval))


def for_elsewhere(tx: Tx, approval: Approval, prompt: Prompt) -> Prompt:
    """Return the prompt as it is shown outside the conversation of its request."""
    call = tx.db.get_one(Call, approval.call_id)
    turn = tx.db.get_one(Turn, call.turn_id)
    if not turn.direct:
        title = _alerts_title(tx, call, turn)
        return replace(prompt, origin=_origin(tx, call, turn, title, copies(tx, approval)))
    # A reason for a denial may have been typed in the direct chat, and the call's output belongs there.
    result = prompt.result and replace(prompt.result, note="", error="")
    note = "" if prompt.outcome == "denied" else prompt.note
    return replace(prompt, origin=Origin(None), result=result, note=note)


def _alerts_title(tx: Tx, call: Call, turn: Turn) -> str:
    """Name the alert that led to the call. If several share its prompt, name the gravest."""
    if not (turn.incident_id and (own := tx.db.get(Incident, turn.incident_id))):
        return ""
    alerts = [own]
    if call.evidence.get("is_shared"):
        since = {"digest": call.digest, "since": turn.created_at}
        sharers = (each for each in tx.all(_SAME_CALLS, **since) if each.evidence.get("same_as") == call.id)
        ids = {tx.db.get_one(Turn, each.turn_id).incident_id for each in sharers} - {own.id}
        alerts += filter(None, (tx.db.get(Incident, each) for each in sorted(ids)))
    gravest = max(alerts, key=lambda alert: alert.critical)
    return "several alerts, including " * (len(alerts) > 1) + gravest.title


def _origin(tx: Tx, call: Call, turn: Turn, title: str, every_copy: Sequence[PromptCopy]) -> Origin | None:
    if turn.direct:
        return None
    place = tx.db.get_one(Conversation, turn.speaks_in).place
    shown = (copy.ref.id for copy in every_copy if copy.ref and copy.conversation_id == turn.speaks_in)
    message = next(iter(turn.message_ids), "") or next(shown, "")
    if turn.retry and (first := tx.db.get(Call, turn.retry.call_id)):
        call, turn = first, tx.db.get_one(Turn, first.turn_id)
    # A call that a person typed is its own request.
    typed = turn.text if turn.kind == TurnKind.SAY and not turn.incident_id else ""
    request = " ".join((title or typed)[: 10 * _REQUEST_CHARS].split())
    words = (tx.flush_and_run(_LAST_WORDS, turn=turn.id, step=call.step).scalar() or "").strip()
    return Origin(
        place,
        message,
        request[:_REQUEST_CHARS] + "…" * (len(request) > _REQUEST_CHARS),
        "…" * (len(words) > _LAST_WORDS_CHARS) + words[-_LAST_WORDS_CHARS:],
    )


def _mentions(tx: Tx, every_copy: Sequence[PromptCopy], where: Conversation) -> tuple[Sender, ...]:
    accounts = [copy.account for copy in every_copy if host_of(copy.account) == where.place.host]
    return tuple(Sender(account, tx.app.access.name(Sender(account, ""))) for account in accounts)


def show_result(tx: Tx, code: str, result: CallResult) -> None:
    """Add what became of the call to every copy of the prompt that approved it."""
    approval = tx.first(BY_CODE, code=code)
    if approval and approval.prompt.outcome == "approved":
        every_copy = copies(tx, approval)
        # A copy that closed before the others could not be delivered.
        closed_at = max(copy.closed_at or tx.now for copy in every_copy)
        post(tx, approval, [copy for copy in every_copy if copy.closed_at == closed_at], result)


def alerts_resolved(tx: Tx, call: Call) -> bool:
    """Whether alerts wait for this call, and all have resolved. A storm has no key, and never resolves."""
    turn = tx.db.get_one(Turn, call.turn_id)
    if not turn.incident_id:
        return False
    alerts = tx.all(_ALERTS_WAITING, digest=call.digest, channel=tx.conversation_of(turn).channel)
    return bool(alerts) and all(alert.key and not alert.firing for alert in alerts)


def alert_changed(tx: Tx, incident_id: int) -> None:
    """Show in the prompts that an alert waits for whether it has resolved."""
    for call in tx.all(_WAITING.filter_by(incident_id=incident_id)):
        for approval in tx.all(_OPEN_FOR_ALERTS, digest=call.digest):
            resolved = alerts_resolved(tx, tx.db.get_one(Call, approval.call_id))
            if resolved != approval.prompt.alert_resolved:
                update(tx, approval, alert_resolved=resolved)


def follow_to(tx: Tx, approval: Approval, sent_to: Conversation, channel: str) -> Conversation:
    """Move a copy that was addressed to an account into the direct chat where it arrived, and return that.

    Answers come from that chat, and on Slack its id is known only once a message has been sent.
    """
    chat = tx.conversation(Place(channel))
    copy = tx.db.get(PromptCopy, (approval.id, sent_to.id))
    if not copy or any(each.conversation_id == chat.id for each in copies(tx, approval)):
        return sent_to
    copy.conversation_id = chat.id
    for table in (Outgoing, Bubble):
        rows = sqlmodel.update(table).filter_by(conversation_id=sent_to.id, slot=slot_of(approval))
        tx.db.exec(rows.values(conversation_id=chat.id))
    tx.db.flush()
    tx.effects.posted.add(chat.place)
    return chat
