"""A channel that gets a new id keeps its policy, history, prompts and files."""

import logging

from sqlmodel import col, delete, select, update

from runtime.approvals import prompts
from runtime.audit import audit_log
from runtime.conversations import threads
from runtime.protocol import Place
from runtime.store.tables import Bubble, Conversation, Grant, Memory, Rename, Spend
from runtime.store.transactions import Tx

log = logging.getLogger(__name__)


def rename(tx: Tx, old: str, new: str) -> None:
    known = tx.db.get(Rename, old)
    if known or old == new:
        return
    tx.add(Rename(old=old, new=new))
    audit_log.record(tx, "channel.moved", new, was=old)
    for table in (Grant, Spend, Memory):
        tx.db.exec(update(table).filter_by(channel=old).values(channel=new))
    for conversation in tx.all(select(Conversation).filter_by(channel=old)):
        if clash := tx.find(Place(new, conversation.thread)):
            # A message came from the new id before the news of the move did.
            threads.merge(tx, clash, into=conversation)
        conversation.channel = new
        # Messages keep neither their ids nor their order, so whatever is unfinished is posted afresh.
        tx.db.exec(delete(Bubble).where(col(Bubble.conversation_id) == conversation.id))
        prompts.show_again(tx, conversation.place)
        tx.effects.posted.add(conversation.place)
    tx.app.workspaces.moved(old, new)
    inherit_settings(tx)


def inherit_settings(tx: Tx) -> None:
    """Apply the old id's settings to the new id, until the config file names the new id itself."""
    channels = tx.app.settings.channels
    for moved in tx.all(select(Rename)):
        if moved.old in channels and moved.new not in channels:
            log.warning(
                "%s is now %s. Its settings still apply; rename it in the config", moved.old, moved.new
            )
            channels[moved.new] = channels[moved.old]
            tx.app.workspaces.inherit(moved.old, moved.new)
