"""Finds jobs in the database. A watch is a job too."""

from sqlmodel import col, select

from runtime.store.tables import BackgroundJob, Call, Conversation, Turn
from runtime.store.transactions import Tx

ALL = select(BackgroundJob).join(Call).join(Turn).join(Conversation).order_by(col(BackgroundJob.id))
OPEN = ALL.where(col(BackgroundJob.ended_at).is_(None))


def origin(tx: Tx, job: BackgroundJob) -> tuple[Call, Turn]:
    """Return the call that became the job, and the turn that made that call."""
    call = tx.db.get_one(Call, job.call_id)
    return call, tx.db.get_one(Turn, call.turn_id)


def open_in(tx: Tx, channel: str) -> list[BackgroundJob]:
    return tx.all(OPEN.where(Conversation.channel == channel))


def open_here(tx: Tx) -> list[BackgroundJob]:
    """Return the unfinished jobs of the hosts that this process serves."""
    return tx.all(OPEN.where(col(Conversation.host).in_(tx.app.hosts)))


def open_ids(tx: Tx) -> list[int]:
    """Like `open_here`, but it loads no row."""
    ours = OPEN.where(col(Conversation.host).in_(tx.app.hosts))
    return list(tx.flush_and_run(ours.with_only_columns(col(BackgroundJob.id))).scalars())


def calls_of(tx: Tx, turn: Turn) -> list[Call]:
    """Return the turn's calls that became jobs."""
    return tx.all(select(Call).filter_by(turn_id=turn.id).join(BackgroundJob).order_by(col(BackgroundJob.id)))


def runs_in_state(tx: Tx, job: BackgroundJob, state: str) -> list[Call]:
    return tx.all(select(Call).filter_by(turn_id=origin(tx, job)[1].id, parent_id=job.call_id, state=state))


def channel_of(tx: Tx, call: Call) -> str:
    return tx.conversation_of(tx.db.get_one(Turn, call.turn_id)).channel
