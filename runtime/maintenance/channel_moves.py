"""A channel that gets a new id keeps its policy, history, prompts and files."""

import logging
from functools import partial

from sqlmodel import col, delete, select, update

from runtime.app_context import AppContext
from runtime.approvals import freezes, prompts
from runtime.audit import audit_log
from runtime.conversations import threads
from runtime.protocol import Place
from runtime.store import daily_totals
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
    daily_totals.follow_move(tx, old, new)
    freezes.follow_move(tx, old, new)
    for conversation in tx.all(select(Conversation).filter_by(channel=old)):
        if clash := tx.find(Place(new, conversation.thread)):
            # A message came from the new id before the news of the move did.
            threads.merge(tx, clash, into=conversation)
        conversation.channel = new
        # Messages keep neither their ids nor their order, so whatever is unfinished is posted afresh.
        tx.db.exec(delete(Bubble).where(col(Bubble.conversation_id) == conversation.id))
        prompts.show_again(tx, conversation.place)
        tx.effects.posted.add(conversation.place)
    tx.effects.after_commit += [partial(_inherit, tx.app, old, new), partial(_move_files, tx.app, old, new)]


def inherit_settings(tx: Tx) -> None:
    """Apply the stored moves to settings that have just been read from the config file."""
    for moved in tx.all(select(Rename)):
        _inherit(tx.app, moved.old, moved.new)


def finish_moving_files(tx: Tx) -> None:
    """Repeat the moves of files at start-up, in case the process died just after it stored one."""
    for moved in tx.all(select(Rename)):
        tx.effects.after_commit.append(partial(_move_files, tx.app, moved.old, moved.new))


def _inherit(app: AppContext, old: str, new: str) -> None:
    """Apply the old id's settings to the new id, until the config file names the new id itself."""
    channels = app.settings.channels
    if old in channels and new not in channels:
        log.warning("%s is now %s. Its settings still apply; rename it in the config", old, new)
        channels[new] = channels[old]
        app.workspaces.inherit(old, new)


def _move_files(app: AppContext, old: str, new: str) -> None:
    try:
        app.workspaces.moved(old, new)
    except OSError as error:
        log.error("Could not move the files of %s to %s; the next start tries again: %s", old, new, error)
