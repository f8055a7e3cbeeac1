"""Gives the model a job's result, in a new turn or, if no turn may start, with the next request."""

import json
from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import col, func, select, update

from runtime.background import messages, records
from runtime.conversations import outbox, turn_queue
from runtime.protocol import Notice, Quote
from runtime.store.tables import BackgroundJob, Conversation, Turn, TurnKind, TurnState
from runtime.store.transactions import Tx, param
from runtime.util.text import how_to_raise

UNATTENDED = "the end of a background job started this."
_REQUEST = (
    "[The runtime sent this for me. Background work has ended, and its result is quoted above. Say what came "
    "of it, and go on with my request if anything is left to do.]"
)
_MOST_FACTS, _FACT_CHARS = 10, 300
_HERE = col(Turn.conversation_id) == param("conversation")
_IS_RESULT = select(BackgroundJob.id).where(BackgroundJob.result_turn == Turn.id).correlate(Turn).exists()
_UNTOLD = records.ALL.where(_HERE, Turn.id > Conversation.history_after, BackgroundJob.result_turn == 0)
_UNTOLD = _UNTOLD.order_by(None).order_by(col(BackgroundJob.id).desc()).limit(_MOST_FACTS)


def deliver(tx: Tx, job: BackgroundJob) -> None:
    """Queue a turn with the result of a job that has just ended, as the person who asked for the job."""
    call, turn = records.origin(tx, job)
    conversation, most = tx.conversation_of(turn), tx.app.settings.limits.job_turns
    ending = messages.ending(job, call)
    quote = Quote(messages.name(job), f"{messages.command(call)}\n{ending}\n{call.result}")
    if waiting := next((each for each in queued(tx, conversation) if each.sender == turn.sender), None):
        waiting.earlier, job.result_turn = [*waiting.earlier, quote], waiting.id
    elif not tx.app.settings.model_for(conversation.channel):
        outbox.post(tx, conversation, Notice(ending))  # An edit of the job's message notifies nobody.
    elif _result_turns_in_a_row(tx, conversation) >= most:
        why = f"Jobs have started {most} turns in a row here, so ask me if I should go on."
        why += f" {how_to_raise('job_turns')}"
        outbox.post(tx, conversation, Notice(f"{ending} {why}"))
    else:
        more: dict[str, Any] = {"direct": turn.direct, "earlier": [quote], "unattended": UNATTENDED}
        job.result_turn = turn_queue.enqueue(tx, conversation, turn.sender, TurnKind.SAY, _REQUEST, **more).id


def queued(tx: Tx, conversation: Conversation) -> list[Turn]:
    """Return the turns that are waiting to give the model a result."""
    query = select(Turn).where(_HERE, _IS_RESULT, Turn.state == TurnState.QUEUED)
    return tx.all(query, conversation=conversation.id)


def drop_queued(tx: Tx, conversation: Conversation) -> int:
    """Drop those turns and return their number. The results then go with the next request."""
    turns = queued(tx, conversation)
    for turn in turns:
        turn_queue.drop(tx, turn)
        for job in tx.all(select(BackgroundJob).filter_by(result_turn=turn.id)):
            job.result_turn = 0
    return len(turns)


def unqueue(tx: Tx, of_turns: ColumnElement[bool]) -> None:
    """Let the results go with the next request, because these waiting turns are about to be dropped."""
    waiting = select(Turn.id).filter_by(state=TurnState.QUEUED).where(of_turns)
    tx.run(update(BackgroundJob).where(col(BackgroundJob.result_turn).in_(waiting)).values(result_turn=0))


def facts(tx: Tx, conversation_id: int) -> str:
    """Describe for the model the jobs that are running, and those whose end started no turn."""
    described = []
    for job in reversed(tx.all(_UNTOLD, conversation=conversation_id)):
        call = records.origin(tx, job)[0]
        state = f"{messages.ending(job, call)} {call.result[-_FACT_CHARS:]}" if job.ended_at else "running"
        described.append({"job": job.id, "call": messages.command(call), "state": state})
    listed = json.dumps(described, ensure_ascii=False)
    return f"This conversation's background jobs, as data: {listed}" if described else ""


def _result_turns_in_a_row(tx: Tx, conversation: Conversation) -> int:
    latest_request = select(func.max(Turn.id)).where(_HERE, ~_IS_RESULT)
    after = tx.one(latest_request, conversation=conversation.id) or 0
    return tx.one(select(func.count()).where(_HERE, Turn.id > after), conversation=conversation.id)
