"""A person's own conversations in the console."""

from dataclasses import dataclass, field
from datetime import datetime

from pydantic import BaseModel, Field
from sqlmodel import select

from runtime.approvals import prompts
from runtime.background import records as job_records
from runtime.conversations import transcripts, turn_queue
from runtime.protocol import Activity, Place
from runtime.service.base import reading
from runtime.service.console.base import ConsoleService
from runtime.service.console.plans import Plan, plan_of
from runtime.service.console.turns import request_of
from runtime.service.queries import first_turns
from runtime.store import tables
from runtime.store.tables import Call, Turn
from runtime.store.transactions import Tx


class Conversation(BaseModel):
    id: str
    title: str
    started_at: datetime


class Progress(BaseModel):
    """What is under way in a conversation, by the records."""

    turn: int | None = Field(default=None, description="The turn that is under way or about to begin")
    queued: int = Field(default=0, description="This many more requests wait for it")
    answering: bool = Field(default=False, description="A question about a prompt is being answered")
    prompts: list[str] = Field(default=[], description="The codes of the prompts that are open here")
    jobs: list[int] = Field(default=[], description="The jobs that began here and have not ended")


@dataclass(frozen=True)
class TranscriptPage:
    entries: list[transcripts.Entry] = field(default_factory=list)
    plans: dict[str, Plan] = field(default_factory=dict)  # These are the plans that entries show, by slot.
    latest: int = 0  # The page holds every change up to the event with this id.
    more: bool = False
    progress: Progress = field(default_factory=Progress)


class ConversationsService(ConsoleService):
    @reading
    def conversations(self, tx: Tx) -> list[Conversation]:
        person = self._person(tx)
        return [
            Conversation(id=name, title=request_of(tx, first, person) or "", started_at=first.created_at)
            for name, first in first_turns(tx.db, self._channel)
        ]

    @reading
    def transcript(
        self, tx: Tx, name: str, before: int | None, after: int | None, most: int
    ) -> TranscriptPage:
        if not (conversation := tx.find(Place(self._channel, name))):
            return TranscriptPage()
        last = transcripts.last_shown(tx, conversation)
        if after is None:
            found = transcripts.placed_before(tx, conversation, last, before or last + 1, most + 1)
            entries, more = found[-most:], len(found) > most
        else:
            entries = transcripts.changed_after(tx, conversation, last, after, most)
            if more := len(entries) == most:
                last = max(entry.id for entry in entries)
        plans = {entry.slot: plan for entry in entries if (plan := _plan_in(tx, entry, self._person(tx)))}
        return TranscriptPage(entries, plans, last, more, _progress(tx, conversation))


def _plan_in(tx: Tx, entry: transcripts.Entry, reader: str) -> Plan | None:
    """The slot of a status message is named for its first call, or for its plan."""
    call = tx.db.get(Call, entry.slot.removeprefix("calls:")) if isinstance(entry.event, Activity) else None
    return plan_of(tx, call, reader) if call else None


def _progress(tx: Tx, conversation: tables.Conversation) -> Progress:
    turn = turn_queue.current(tx, conversation.id)
    waiting = [
        each for each in turn_queue.queued(tx, conversation) if each is not turn and not each.steers_turn
    ]
    side_turns = select(Turn.id).where(turn_queue.LIVE).filter_by(shown_in=conversation.id)
    return Progress(
        turn=turn.id if turn else None,
        queued=len(waiting),
        answering=bool(tx.first(side_turns)),
        prompts=[each.code for each in prompts.open_in(tx, conversation.channel, conversation.thread)],
        jobs=[job.id for job in tx.all(job_records.OPEN.where(Turn.conversation_id == conversation.id))],
    )
