"""Carries out a `!stop` that the database does not take in time, from what this process knows without it.

The message is then owed to the database, so it is stored before anything else can commit.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from runtime.background import jobs
from runtime.background.runner import JobRunner
from runtime.conversations import outbox, turn_queue
from runtime.protocol import Message, Notice, Place
from runtime.service import router
from runtime.service.commands.work import jobs_named, means_everything
from runtime.store.backlog import Backlog
from runtime.store.store import Store
from runtime.store.tables import BackgroundJob, Turn
from runtime.store.transactions import Tx
from runtime.turns import next_step
from runtime.turns.runner import Runner

# These are the seconds before a stop goes ahead without the database, and then before people are told so.
PATIENCE, TELL_AFTER = 1.0, 2.0
_REMEMBERED = 1000


@dataclass
class _Stop:
    message: Message
    is_stored: bool = False
    went_ahead: bool = False


class EarlyStops:
    def __init__(
        self,
        store: Store,
        backlog: Backlog,
        runner: Runner,
        job_runner: JobRunner,
        receive: Callable[[Tx, Message], object],
    ) -> None:
        self._store, self._runner, self._job_runner, self._receive = store, runner, job_runner, receive
        self._backlog = backlog
        self._stops: dict[str, _Stop] = {}  # The key is the message's. The oldest comes first.
        self.tell: Callable[[Place], None] = lambda place: None
        self.closed = False

    def watch(self, message: Message) -> None:
        """If this is a stop that its sender may give, start the time within which it must be stored."""
        if message.key in self._stops or not self._is_entitled_stop(message):
            return
        stop = self._stops[message.key] = _Stop(message)
        asyncio.get_running_loop().call_later(PATIENCE, self._go_ahead, stop)
        if len(self._stops) > _REMEMBERED:
            del self._stops[next(iter(self._stops))]

    def is_watched(self, key: str) -> bool:
        return key in self._stops

    def stored(self, tx: Tx, message: Message, place: Place | None) -> None:
        """Run this in the transaction that stores any message. `place` is where it went, if it is new."""
        if stop := self._stops.get(message.key):
            tx.effects.after_commit.append(lambda: setattr(stop, "is_stored", True))
        elif place and (notice := self._why_dropped(message)) and (conversation := tx.find(place)):
            for turn in turn_queue.queued(tx, conversation):
                if message.ref.id in turn.message_ids:
                    turn_queue.drop(tx, turn)
                    outbox.post(tx, turn, Notice(notice))

    def _why_dropped(self, message: Message) -> str:
        """A stop that went ahead of a request also drops it, as it would have done in its turn."""
        for stop in [stop.message for stop in list(self._stops.values()) if stop.went_ahead]:
            text, is_here = router.stop_command_in(stop) or "", stop.place == message.place
            # Only their times can order the messages of two chats. A tie counts as before.
            is_earlier = message.ref.order < stop.ref.order if is_here else message.ref.at <= stop.ref.at
            is_own = is_here and stop.sender.account == message.sender.account
            if is_earlier and means_everything(text):
                return f"{stop.sender.name} stopped all work, so I dropped a request from before that."
            if is_earlier and is_own and not jobs_named(text):
                return "Dropped a request that you sent before your !stop."
        return ""

    def _is_entitled_stop(self, message: Message) -> bool:
        text, is_bare = router.stop_command_in(message), router.is_bare_stop(message)
        if text is None and not is_bare:
            return False
        access, sender = self._store.app.at(self._store.now()).access, message.sender
        if not access.admits(sender, message.place.channel):
            return False
        if text is None:
            own = (
                turn.person == access.person(sender)
                for turn, at in self._runner.working
                if at == message.place
            )
            return any(own)
        return access.is_admin(sender) or not means_everything(text)

    def _go_ahead(self, stop: _Stop) -> None:
        if stop.is_stored or self.closed:
            return
        stop.went_ahead, message = True, stop.message
        turns, running_jobs = self._meant_by(message)
        self._store.owe(lambda tx: self._record(tx, message, [turn.id for turn in turns], running_jobs))
        for turn in turns:
            self._runner.stops.stop_now(turn)
        for job in running_jobs:
            self._job_runner.stop_now(job)
        self._backlog.add([lambda tx: None])  # What is owed commits with the next transaction of any kind.
        asyncio.get_running_loop().call_later(TELL_AFTER, self._tell_unless_stored, stop)

    def _tell_unless_stored(self, stop: _Stop) -> None:
        if not (stop.is_stored or self.closed):
            self.tell(stop.message.place)

    def _meant_by(self, message: Message) -> tuple[list[Turn], list[int]]:
        text, place = router.stop_command_in(message) or "", message.place
        turns, running_jobs = self._runner.working, self._job_runner.working
        if means_everything(text):
            return [turn for turn, _ in turns], list(running_jobs)
        if named := jobs_named(text):
            return [], [
                job for job, at in running_jobs.items() if job in named and at.channel == place.channel
            ]
        if message.quotes and not place.thread:
            alert = place.replies_to(message.quotes)
            place = alert if any(at == alert for _, at in turns) else place
        here = [turn for turn, at in turns if at == place]
        # A chat with no threads shows its alerts' turns beside its own.
        beside = [turn for turn, at in turns if at.is_replies and Place(at.channel) == place]
        return here or beside, [job for job, at in running_jobs.items() if at == place]

    def _record(self, tx: Tx, message: Message, turns: list[int], stopped_jobs: list[int]) -> None:
        """Store the message. Whatever it turns out to mean, what was ended for it counts as stopped."""
        self._receive(tx, message)
        for turn in (tx.db.get_one(Turn, number) for number in turns):
            if not (turn.stopped_by or turn.ended_at):
                next_step.stop_as(tx, turn, message.sender)
        for job in (tx.db.get_one(BackgroundJob, number) for number in stopped_jobs):
            if not (job.stopped_by or job.ended_at):
                jobs.stop(tx, job, message.sender)
