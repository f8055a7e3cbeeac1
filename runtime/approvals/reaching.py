"""Decides where else a prompt is shown: in other channels, and in people's direct chats."""

import logging
from collections.abc import Sequence

from runtime.access import host_of, names_people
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
    reachable = tx.app.hosts.difference(_NO_DIRECT_CHATS)
    accounts = [account for account in tx.app.access.accounts(entries) if host_of(account) in reachable]
    if not accounts:
        whom = describe_approvers(entries, "")
        unknown = list_in_words(tx.app.access.unknown_groups(entries), "or")
        cause = f"I cannot look up the group {unknown}" if unknown else f"I found no chat account for {whom}"
        _tell(tx, approval, turn, f"{cause}, so I sent them no direct message")
    elif (left_out := len(accounts) - MOST_ACCOUNTS) > 0:
        text = f"I send at most {MOST_ACCOUNTS} direct messages at once, so {counted(left_out, 'account')}"
        _tell(tx, approval, turn, f"{text} got none")
    asked = {copy.account for copy in prompt_copies.copies(tx, approval)}
    if turn.direct:
        asked.add(turn.sender.account)
    # An account's id addresses its direct chat.
    new = [account for account in accounts[:MOST_ACCOUNTS] if account not in asked]
    return [copy for account in new for copy in add_copy(tx, approval, Place(account), account)]


def add_copy(tx: Tx, approval: Approval, place: Place, account: str = "") -> list[PromptCopy]:
    """Add a copy and return it, unless that channel has one already."""
    where = tx.conversation(place)
    shown_in = (
        tx.db.get_one(Conversation, copy.conversation_id) for copy in prompt_copies.copies(tx, approval)
    )
    if any(each.channel == where.channel for each in shown_in):
        return []
    return [tx.add(PromptCopy(approval_id=approval.id, conversation_id=where.id, account=account))]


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
