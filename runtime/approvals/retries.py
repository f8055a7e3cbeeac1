"""Asks again about a call whose prompt expired. The new call takes the ordinary way through the gate."""

from runtime.access import HOOK
from runtime.approvals import freezes, prompts
from runtime.audit import audit_log
from runtime.conversations import turn_queue
from runtime.protocol import CallState, Place, Sender
from runtime.store.tables import Approval, Conversation, Retry, TurnKind
from runtime.store.transactions import Tx


class CannotRetry(Exception):
    """The message is written for the person who asked."""


def find(tx: Tx, code: str, sender: Sender, place: Place) -> Approval | None:
    """Return the prompt with this code, if the sender asked for its call or may decide it."""
    if not (approval := prompts.by_code(tx, code)):
        return None
    turn = prompts.origin(tx, approval)[1]
    is_own = turn.person == tx.app.access.person(sender) and tx.app.access.admits(sender, place.channel)
    may_decide = prompts.approvers_of(tx, approval).objection(sender, place.channel) != "not_approver"
    return approval if is_own or may_decide else None


def was_retried(tx: Tx, approval: Approval) -> bool:
    return turn_queue.was_seen(tx, _retried(approval))


def _retried(approval: Approval) -> str:
    """Return the inbox key which records that the prompt has been asked again."""
    return f"retried:{approval.id}"


def retry(tx: Tx, approval: Approval, by: Sender, place: Place) -> Conversation:
    """Queue the call again in its own conversation, and return that conversation.

    It keeps its first requester. Otherwise a retry by someone else would let that requester approve it.
    """
    call, turn = prompts.origin(tx, approval)
    code, conversation = approval.code, tx.conversation_of(turn)
    if approval.due_at:
        raise CannotRetry(f"{code} is still open.")
    if call.state != CallState.EXPIRED:
        raise CannotRetry(f"{code} is not an approval that expired, so I cannot ask it again.")
    if not prompts.stands_alone(call):
        raise CannotRetry(f"{code} was part of other work, which has ended. Send that request again.")
    if turn.person != tx.app.access.person(by) and (why := _left_to_requester(tx, approval)):
        raise CannotRetry(f"{why}, so only {turn.sender.name} can ask it again. Send your own request.")
    if len(turn_queue.queued(tx, conversation)) >= tx.app.settings.limits.queued:
        raise CannotRetry("Too many requests are waiting in that conversation. Try again later.")
    if not turn_queue.is_new(tx, _retried(approval)):
        raise CannotRetry(f"{code} has been asked again already. !pending lists the open prompts.")
    # Whoever asks again from a copy gets the new prompt there too, without waiting for an escalation.
    copies = (c for c in prompts.copies(tx, approval) if c.conversation_id != turn.speaks_in)
    here = next((c for c in copies if tx.db.get_one(Conversation, c.conversation_id).place == place), None)
    first_call = turn.retry.call_id if turn.retry else call.id
    again = turn_queue.enqueue(
        tx,
        conversation,
        turn.sender,
        TurnKind.GRANT if turn.kind == TurnKind.GRANT else TurnKind.TOOL,
        "",
        call.tool,
        direct=turn.direct,
        echo=turn.echo,
        shown_in=turn.shown_in,
        unattended=turn.unattended,
        incident_id=turn.incident_id,
        retry=Retry(first_call, code, by.name, place if here else None, here.account if here else ""),
    )
    again.text, again.seals = call.args, call.seals
    prompts.record(tx, approval, "prompt.retried", by=audit_log.identity(tx, by), new_turn=again.id)
    return tx.db.get_one(Conversation, turn.speaks_in)


def _left_to_requester(tx: Tx, approval: Approval) -> str:
    """Say why nobody else may ask again, if one person could then get past a freeze with an old request."""
    call, turn = prompts.origin(tx, approval)
    if turn.kind == TurnKind.GRANT and call.tool == freezes.LIFT_TOOL:
        return "Lifting a freeze takes two admins who want it now"
    if turn.sender.account.startswith(HOOK) or not freezes.is_change(call, turn):
        return ""
    channel = tx.conversation_of(turn).channel
    now = [freezes.describe(tx, freeze, channel) for freeze in freezes.covering(tx, channel)]
    return (
        f"{approval.code} expired before this freeze began"
        if now and approval.terms.freeze not in now
        else ""
    )
