"""Decides where else a prompt is shown: in other channels, and in people's direct chats."""

import logging
from collections.abc import Sequence

from runtime.access import host_of, names_people
from runtime.approvals.requirements import Approvers
from runtime.conversations import outbox, prompt_copies
from runtime.protocol import Notice, Place, Sender
from runtime.store.tables import Approval, Conversation, PromptCopy, Turn
from runtime.store.transactions import Tx
from runtime.util.text import counted, describe_approvers, list_in_words, platform_of

log = logging.getLogger(__name__)

MOST_ACCOUNTS = 50  # One `notify` list or escalation step reaches at most this many direct chats.
_NO_DIRECT_CHATS = ("terminal", "ide", "web")


def add_copies(tx: Tx, approval: Approval, turn: Turn, to: str) -> list[PromptCopy]:
    """Add copies for a channel, or for the people that an entry names. The caller posts them."""
    if names_people(to):
        return add_direct_copies(tx, approval, turn, [to])
    if Place(to).host not in tx.app.hosts:
        log.warning("Cannot ask in %s: this process does not serve that host", to)
        return []
    return add_copy(tx, approval, Place(to))


def add_direct_copies(tx: Tx, approval: Approval, turn: Turn, entries: Sequence[str]) -> list[PromptCopy]:
    asked = {copy.account for copy in prompt_copies.copies(tx, approval)}
    if turn.direct:
        asked.add(turn.sender.account)
    # An account's id addresses its direct chat.
    new = [account for account in _accounts(tx, entries)[:MOST_ACCOUNTS] if account not in asked]
    return [copy for account in new for copy in add_copy(tx, approval, Place(account), account)]


def _accounts(tx: Tx, entries: Sequence[str]) -> list[str]:
    reachable = tx.app.hosts.difference(_NO_DIRECT_CHATS)
    return [account for account in tx.app.access.accounts(entries) if host_of(account) in reachable]


def add_copy(tx: Tx, approval: Approval, place: Place, account: str = "") -> list[PromptCopy]:
    """Add a copy and return it, unless that channel has one already."""
    where = tx.conversation(place)
    shown_in = (
        tx.db.get_one(Conversation, copy.conversation_id) for copy in prompt_copies.copies(tx, approval)
    )
    if any(each.channel == where.channel for each in shown_in):
        return []
    return [tx.add(PromptCopy(approval_id=approval.id, conversation_id=where.id, account=account))]


def is_worth_waiting(tx: Tx, approval: Approval, turn: Turn, approvers: Approvers) -> bool:
    """Whether those who were asked last include a channel, or someone who can approve.

    A copy that is still on its way counts, and one that could not be delivered does not.
    """
    terms, channel = approval.terms, tx.conversation_of(turn).channel
    if not (approval.escalated or terms.notify):
        return True  # So far, the prompt is meant to be only in channels.
    asked = list(terms.notify)
    if approval.escalated:  # Steps with the same time count as one.
        latest = terms.escalations[approval.escalated - 1][0]
        asked = [to for after, to in terms.escalations[: approval.escalated] if after == latest]
    failed = {
        copy.account or tx.db.get_one(Conversation, copy.conversation_id).channel
        for copy in prompt_copies.copies(tx, approval)
        if copy.closed_at
    }
    channels = {to for to in asked if not names_people(to) and Place(to).host in tx.app.hosts}
    accounts = {*_accounts(tx, [to for to in asked if to not in channels])[:MOST_ACCOUNTS]}
    return bool(channels - failed) or any(
        not approvers.objection(Sender(account, "", insider=True), channel) for account in accounts - failed
    )


def report_early_step(tx: Tx, approval: Approval, turn: Turn, to: str) -> None:
    whom = _describe([to]) if names_people(to) else f"in {tx.app.settings.channel_name(to)}"
    verb = "approve" if approval.prompt.options is None else "answer"
    text = f"I reached nobody who can {verb} {approval.code}, so I am asking {whom} now."
    outbox.post(tx, turn, Notice(text))


def report_gaps(tx: Tx, approval: Approval, turn: Turn, entries: Sequence[str]) -> None:
    """Say under the prompt if these entries lead to no direct chat, or to too many."""
    access, count = tx.app.access, len(_accounts(tx, entries))
    if count > MOST_ACCOUNTS:
        text = f"I send at most {MOST_ACCOUNTS} direct messages at once, so "
        _tell(tx, approval, turn, f"{text}{counted(count - MOST_ACCOUNTS, 'account')} got none")
    elif not count:
        if unknown := access.unknown_groups(entries):
            cause = f"I cannot look up the group {list_in_words(unknown, 'or')}"
        elif all(entry.startswith("group:") for entry in entries):
            cause = f"Nobody whom I can reach is in {_describe(entries)} now"
        else:
            cause = f"I found no chat account for {_describe(entries)}"
        _tell(tx, approval, turn, f"{cause}, so I sent no direct message")


def _describe(entries: Sequence[str]) -> str:
    return describe_approvers(entries, "").replace("anyone in ", "the group ")


def report_failure(tx: Tx, approval: Approval, turn: Turn, copy: PromptCopy, where: Conversation) -> None:
    """Tell the prompt's own conversation that a copy did not arrive, so that nobody counts on it."""
    if copy.account:
        name = tx.app.access.name(Sender(copy.account, ""))
        text = f"I could not send {name} a direct message on {platform_of(copy.account)}"
        _tell(tx, approval, turn, text, "They may need to start a chat with me first.")
    else:
        _tell(tx, approval, turn, f"I could not post in {tx.app.settings.channel_name(where.channel)}")


def _tell(tx: Tx, approval: Approval, turn: Turn, problem: str, advice: str = "") -> None:
    outbox.post(tx, turn, Notice(f"{problem} about {approval.code}. {advice}".strip()))
