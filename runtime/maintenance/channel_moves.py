"""A channel that gets a new id keeps its policy, history, prompts and files."""

import logging
from functools import partial

from sqlmodel import col, delete, select, union, update

from runtime.app_context import AppContext
from runtime.approvals import freezes, prompts
from runtime.audit import audit_log
from runtime.conversations import threads
from runtime.maintenance import pruning
from runtime.protocol import Place
from runtime.store import daily_totals
from runtime.store.tables import Bubble, Conversation, Grant, Memory, Outgoing, PromptCopy, Rename, Spend
from runtime.store.transactions import Tx

log = logging.getLogger(__name__)


def rename(tx: Tx, old: str, new: str) -> None:
    known = tx.db.get(Rename, old)
    if known or old == new:
        return
    tx.add(Rename(old=old, new=new, moved_at=tx.now))
    audit_log.record(tx, "channel.moved", new, was=old)
    for table in (Grant, Memory):
        tx.db.exec(update(table).filter_by(channel=old).values(channel=new))
    daily_totals.follow_move(tx, old, new)
    freezes.follow_move(tx, old, new)
    for clash in tx.all(select(Conversation).filter_by(channel=new)):
        if conversation := tx.find(Place(old, clash.thread)):
            # A message came from the new id before the news of the move did.
            threads.merge(tx, clash, into=conversation)
            tx.effects.posted.add(Place(new, conversation.thread))
    tx.db.exec(update(Conversation).filter_by(channel=old).values(channel=new))
    # Messages keep neither their ids nor their order, so whatever is unfinished is posted afresh.
    here = select(Conversation.id).filter_by(channel=new)
    waiting = select(Outgoing.slot).filter_by(pending=True)
    tx.run(delete(Bubble).where(col(Bubble.conversation_id).in_(here), col(Bubble.slot).in_(waiting)))
    unfinished = union(
        select(Outgoing.conversation_id).filter_by(pending=True),
        select(PromptCopy.conversation_id).filter_by(closed_at=None),
    )
    _move_records(tx, old)
    for conversation in tx.all(
        select(Conversation).filter_by(channel=new).where(col(Conversation.id).in_(unfinished))
    ):
        prompts.show_again(tx, conversation.place)
        tx.effects.posted.add(conversation.place)
    tx.effects.after_commit += [partial(_inherit, tx.app, old, new), partial(_move_files, tx.app, old, new)]


def _move_records(tx: Tx, old: str) -> None:
    """Move one batch of the channel's spending and forget one of its old messages, and go on later."""
    moved = tx.db.get_one(Rename, old)
    batch = select(Spend.id).filter_by(channel=old).limit(pruning.ROWS_AT_ONCE).correlate(None)
    more = tx.run(update(Spend).where(col(Spend.id).in_(batch)).values(channel=moved.new)).rowcount > 0
    if moved.moved_at:
        here = col(Bubble.conversation_id).in_(select(Conversation.id).filter_by(channel=moved.new))
        if not pruning.delete_some(tx, Bubble, here, col(Bubble.written_at) < moved.moved_at):
            moved.moved_at = None
    if more or moved.moved_at:
        tx.effects.later.append(partial(_move_records, old=old))


def inherit_settings(tx: Tx) -> None:
    """Apply the stored moves to settings that have just been read from the config file."""
    for moved in tx.all(select(Rename)):
        _inherit(tx.app, moved.old, moved.new)


def finish(tx: Tx) -> None:
    """Go on with each move at start-up, in case the process died after it stored one."""
    for moved in tx.all(select(Rename)):
        tx.effects.later.append(partial(_move_records, old=moved.old))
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
