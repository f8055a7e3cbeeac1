"""Tells the admins about something that concerns the whole bot, in their direct chats."""

from collections.abc import Sequence

from sqlmodel import col, select

from runtime.access import host_of
from runtime.app_context import AppContext
from runtime.conversations import outbox
from runtime.protocol import Notice, Place, Sender
from runtime.store.tables import Conversation, Turn
from runtime.store.transactions import Tx


def admins(app: AppContext) -> list[Sender]:
    served = [account for account in app.access.named_accounts() if host_of(account) in app.hosts]
    return [sender for account in served if app.access.is_admin(sender := Sender(account, ""))]


def tell(tx: Tx, admins: Sequence[Sender], notice: Notice) -> None:
    """Post in each admin's direct chat. Where that is not known yet, the account's id addresses it."""
    direct = select(Conversation.channel).join(Turn).filter_by(direct=True).order_by(col(Turn.id).desc())
    for admin in admins:
        own = direct.where(
            Turn.person == tx.app.access.person(admin), Conversation.host == host_of(admin.account)
        )
        outbox.post(tx, tx.conversation(Place(tx.first(own.limit(1)) or admin.account)), notice)
