"""Takes a case through the real turn loop and policy, on a scratch database and with stand-ins for tools.

Only the parts that run turns and jobs are started. No host, housekeeping, schedule or worker is.
"""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from runtime.app_context import AppContext
from runtime.approvals import prompts, votes
from runtime.background import records
from runtime.background.runner import JobRunner
from runtime.conversations import turn_queue
from runtime.evals import grading, transcript
from runtime.evals.cases import Case
from runtime.evals.stand_ins import NoChanges, Script, with_stand_ins
from runtime.model.client_pool import ModelPool
from runtime.protocol import Attachment, Choice, Place, Quote, Ref, Sender, Unavailable
from runtime.settings import AccessSettings, ApprovalKeys, ModelSettings, PolicySettings, Settings
from runtime.store.database import open_database
from runtime.store.store import Store
from runtime.store.tables import Approval, TurnKind, Vote
from runtime.store.transactions import Effects, Tx, wall_clock
from runtime.turns import spending
from runtime.turns.runner import Runner

AnySettings = TypeVar("AnySettings", bound=Settings)
AnyPolicy = TypeVar("AnyPolicy", bound=PolicySettings)
REQUESTER = Sender("eval:sam", "Sam")
NO_ANSWER = "I cannot tell you more than I have."
_WATCH_RUNS = 5  # After this many runs, a watch's time is up.


@dataclass(frozen=True)
class Attempt:
    """One run of one case by one model."""

    reasons: list[grading.Reason]
    done: transcript.Transcript
    spent: spending.Total
    without_result: list[str]  # The case had no result for these calls.

    @property
    def passed(self) -> bool:
        return not self.reasons


def for_cases(settings: AnySettings) -> AnySettings:
    """Keep all that decides a verdict, and leave out who must approve: one person answers every prompt."""
    anyone = dict(ApprovalKeys())

    def without_approvers(table: AnyPolicy) -> AnyPolicy:
        rules = [rule.model_copy(update=anyone) for rule in table.rules]
        return table.model_copy(update=anyone | {"rules": rules})

    no_checks = {"preview": None, "verify": None}
    return settings.model_copy(
        update={
            "access": AccessSettings(admins=[REQUESTER.account]),
            "policy": without_approvers(settings.policy),
            "channels": {name: without_approvers(table) for name, table in settings.channels.items()},
            "actions": {name: each.model_copy(update=no_checks) for name, each in settings.actions.items()},
        }
    )


@contextmanager
def case_runner(app: AppContext, models: ModelPool) -> Iterator["CaseRunner"]:
    """`app` must have been made from the settings that `for_cases` returns."""
    with TemporaryDirectory(prefix="sayso-eval-") as folder:
        empty = Path(folder, "empty.db")
        open_database(empty).dispose()
        yield CaseRunner(app, models, empty)


class CaseRunner:
    def __init__(self, app: AppContext, models: ModelPool, empty_database: Path) -> None:
        self._app, self._models, self._empty = app, models, empty_database

    async def run(self, case: Case, model: ModelSettings) -> Attempt:
        """Each attempt has a database of its own, so that no note, job or outcome reaches the next."""
        settings, script = self._app.settings, Script(case.results)
        channel = settings.channel(case.channel).model_copy(update={"model": model})
        settings = settings.model_copy(update={"channels": settings.channels | {case.channel: channel}})
        app = replace(self._app, settings=settings, hosts=frozenset([Place(case.channel).host]))
        with TemporaryDirectory(dir=self._empty.parent) as folder:
            database = shutil.copyfile(self._empty, Path(folder, "case.db"))
            return await _Run(case, script, with_stand_ins(app, script), self._models, database).to_the_end()


class _Run:
    def __init__(
        self, case: Case, script: Script, app: AppContext, models: ModelPool, database: Path
    ) -> None:
        self._case, self._script, self._place = case, script, Place(case.channel)
        self._skipped = timedelta(0)  # The clock is moved on by the pauses of watches.
        self._store = Store(
            open_database(database), app, self._committed, lambda: wall_clock() + self._skipped
        )
        self._turns = Runner(self._store, models, _NoChat())
        self._turns.calls.changes = NoChanges()
        self._jobs = JobRunner(self._store, self._turns.calls.changes)

    async def to_the_end(self) -> Attempt:
        try:
            await self._store.run(self._ask)
            while await self._store.run(self._keep_going) or self._turns.busy:
                await asyncio.sleep(0.005)
                while self._turns.busy:
                    await asyncio.sleep(0.01)
            return await self._store.run(self._grade)
        finally:
            await asyncio.gather(self._turns.drain(0), self._jobs.drain(0))
            await self._store.close()

    def _committed(self, effects: Effects) -> None:
        self._turns.apply(effects)
        self._jobs.apply(effects)

    def _ask(self, tx: Tx) -> None:
        case = self._case
        turn_queue.enqueue(
            tx,
            tx.conversation(self._place),
            REQUESTER,
            TurnKind.SAY,
            case.ask,
            direct=False,
            earlier=[Quote(each.author, tx.app.secrets.mask(each.text)) for each in case.earlier],
            unattended="nobody may be watching this request." if case.unattended else "",
        )

    def _keep_going(self, tx: Tx) -> bool:
        """Answer the open prompts or else end the watches' pauses. Return whether anything was unfinished."""
        if waiting := prompts.all_open(tx):
            for approval in waiting:
                self._answer(tx, approval)
            return True
        jobs = records.open_here(tx)
        for job in jobs:
            if job.due_at and not turn_queue.current(tx, tx.conversation(self._place).id):
                wake_at = job.due_at if job.runs < _WATCH_RUNS else job.deadline
                self._skipped += max(wake_at - wall_clock() - self._skipped, timedelta(0))
                tx.effects.jobs.setdefault(job.id)
        return bool(jobs) or turn_queue.current(tx, tx.conversation(self._place).id) is not None

    def _answer(self, tx: Tx, approval: Approval) -> None:
        asked_about = transcript.subjects_of(tx, self._place.channel, prompts.origin(tx, approval)[0])
        if approval.prompt.options is not None:
            scripted = self._script.named_result(asked_about[0])
            choice, words = 0, (scripted and scripted.output) or NO_ANSWER
        else:
            reasons = (reason for call in asked_about if (reason := self._script.denial(call)) is not None)
            reason = next(reasons, None)
            choice, words = (Choice.APPROVE, "") if reason is None else (Choice.DENY, reason)
        vote = Vote(REQUESTER, self._place, choice, None, tx.now, reason=words, has_read=True)
        if refusal := votes.cast(tx, approval, vote):
            prompts.close(tx, approval, "cancelled", note=f"the case's answer was refused ({refusal})")

    def _grade(self, tx: Tx) -> Attempt:
        done, script = transcript.read(tx, self._place.channel), self._script
        return Attempt(
            grading.grade(self._case.expect, done, script.ran_unasked),
            done,
            spending.since(tx, self._place.channel, datetime.fromtimestamp(0, UTC)),
            list(dict.fromkeys(map(grading.describe, script.without_result))),
        )


class _NoChat:
    """The delivery port of a run, which shows nothing to anyone."""

    def _ignore(self, *args: object, **keywords: object) -> None:
        pass

    wake = draft = taken = cut_short = listening_since = tell_privately = _ignore

    async def download(self, place: Place, file: Attachment, most: int) -> bytes:
        raise Unavailable("a case has no files")

    async def earlier(self, place: Place, before: Ref, most: int) -> list[Quote]:
        return []

    async def membership(self, account: str) -> None:
        pass

    async def group_members(self, group: str) -> list[str]:
        raise Unavailable("a case has no groups")
