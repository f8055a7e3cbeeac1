"""Finds out that a platform has deactivated an account, or has activated it again."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace

from runtime.audit import audit_log
from runtime.protocol import AccountChanged, DeliveryPort, Sender, Unavailable
from runtime.store.store import Store
from runtime.store.tables import Call, DeactivatedAccount, Turn
from runtime.store.transactions import Tx

log = logging.getLogger(__name__)

_SECONDS = 2.0  # An approved call, or the acknowledgement of an event, waits at most this long.


async def check_before_start(store: Store, delivery_port: DeliveryPort, turn: Turn, call: Call) -> None:
    """Ask about the requester and the approvers of a call, because they may have left while it waited."""
    voters = call.evidence.get("cleared_by", [])
    # The account of someone who voted in the console is "web:" and their name, or their account elsewhere.
    senders = [Sender(each.removeprefix("web:"), "") for each in voters] if isinstance(voters, list) else []
    await _check(store, delivery_port, [turn.sender, *senders])


async def check_reported(store: Store, delivery_port: DeliveryPort, change: AccountChanged) -> None:
    """Ask about an account if the report is news, and concerns someone who has or had a right here."""
    access, sender = store.app.access, Sender(change.account, "", insider=True)
    if change.deactivated == (change.account in access.looked_up.deactivated):
        return
    if not change.deactivated or access.knows(sender) or change.account in access.named_accounts():
        await _check(store, delivery_port, [sender])


async def _check(store: Store, delivery_port: DeliveryPort, senders: Iterable[Sender]) -> None:
    """A platform's last answer stands if it gives none now, so that its outage blocks no approval."""
    access = store.app.access
    news: dict[str, bool] = {}

    async def ask(account: str) -> None:
        try:
            membership = await asyncio.wait_for(delivery_port.membership(account), _SECONDS)
        except (Unavailable, TimeoutError) as error:
            log.warning("Could not check that %s is still active: %s", account, str(error) or "no answer")
            return
        is_deactivated = membership == "deactivated"
        if membership and is_deactivated != (account in access.looked_up.deactivated):
            news[account] = is_deactivated

    accounts = {account for sender in senders for account in access.accounts_of(access.person(sender))}
    await asyncio.gather(*map(ask, accounts))
    if news:
        await store.run_until_committed(_record, news)


def _record(tx: Tx, news: Mapping[str, bool]) -> None:
    access = tx.app.access
    for account, is_deactivated in news.items():
        row, person = tx.db.get(DeactivatedAccount, account), access.person(Sender(account, ""))
        if is_deactivated and not row:
            tx.add(DeactivatedAccount(account=account))
            audit_log.record(tx, "account.deactivated", None, account=account, person=person)
        elif row and not is_deactivated:
            tx.db.delete(row)
            audit_log.record(tx, "account.reactivated", None, account=account, person=person)
    gone = access.looked_up.deactivated.difference(news).union(filter(news.__getitem__, news))
    tx.app = replace(tx.app, access=access.using(replace(access.looked_up, deactivated=gone)))
    tx.effects.adopted = True
