"""What an admin can do beyond one channel: freeze changes, stop everything, and sign in to MCP servers."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlmodel import col, select, update

from runtime.approvals import freezes
from runtime.audit import audit_log
from runtime.background import jobs
from runtime.background import messages as job_messages
from runtime.background import records as job_records
from runtime.background import results as job_results
from runtime.conversations import outbox, turn_queue
from runtime.execution import unfreezing
from runtime.mcp import sign_ins
from runtime.protocol import Notice, Place, Sender
from runtime.service.base import NotFound, Refused
from runtime.store.tables import Freeze, Turn, TurnState
from runtime.store.transactions import Tx
from runtime.turns import next_step
from runtime.util.text import counted

LONGEST_FREEZE = timedelta(days=90)
MOST_LISTED = 30
_MOST_FREEZES = 20
_REASON_CHARS = 300
_ENDED_AT_ONCE = 2  # Each takes about ten queries, during which every other chat waits.


@dataclass
class Ended:
    """What `stop_all` ended."""

    lines: list[str] = field(default_factory=list)  # Each names some work, who asked for it, and its channel.
    turns: int = 0
    jobs: int = 0
    dropped: int = 0  # This many requests had not begun.


class AdminControls:
    """Whoever creates this has checked that the sender is an admin."""

    def __init__(self, tx: Tx, admin: Sender, place: Place, direct: bool = False) -> None:
        self._tx, self._admin, self._place, self._direct = tx, admin, place, direct
        self.zone = tx.app.settings.schedules.timezone

    def freeze(self, scope: str, ends_at: datetime, reason: str) -> Freeze:
        """`scope` is a label, "all", or empty for this channel."""
        tx, reason = self._tx, " ".join(reason.split())
        if scope and scope.casefold() != freezes.ALL and not tx.app.settings.labelled(scope):
            labels = sorted({own.label for own in tx.app.settings.channels.values() if own.label})
            known = f"The labels are: {', '.join(labels)}." if labels else "No channel has a label yet."
            raise NotFound(f"Nothing was frozen, because no channel has the label {scope[:40]}. {known}")
        if problem := self._problem(ends_at, reason):
            raise Refused(f"Nothing was frozen. {problem}")
        return freezes.start(tx, self._place, self._admin, scope, ends_at, reason)

    def _problem(self, ends_at: datetime, reason: str) -> str:
        if ends_at <= self._tx.now:
            return "That time has passed."
        if ends_at - self._tx.now > LONGEST_FREEZE:
            return f"A freeze can last up to {LONGEST_FREEZE.days} days."
        if not reason:
            return "Add a reason at the end, which everyone will see, as in: !freeze for 3d holiday weekend"
        if len(reason) > _REASON_CHARS:
            return f"The reason can have up to {_REASON_CHARS} characters."
        if len(freezes.in_force(self._tx)) >= _MOST_FREEZES:
            return f"There are already {_MOST_FREEZES} freezes, which is the most."
        return ""

    def left_out_of(self, freeze: Freeze) -> str:
        """If a freeze of one channel leaves others with the same label unfrozen, return that label."""
        settings = self._tx.app.settings
        label = "" if freeze.scope else settings.channel(self._place.channel).label or ""
        return label if any(not freezes.covering(self._tx, each) for each in settings.labelled(label)) else ""

    def describe_freezes(self) -> list[str]:
        return [freezes.describe(self._tx, each, self._place.channel) for each in freezes.in_force(self._tx)]

    def freezes_named(self, scope: str) -> list[Freeze]:
        """With no scope, return the freezes that cover this channel or, failing that, the only one."""
        every, scope = freezes.in_force(self._tx), scope.casefold()
        if not scope:
            return freezes.covering(self._tx, self._place.channel) or (every if len(every) == 1 else [])
        labelled = set(self._tx.app.settings.labelled(scope))
        return [
            freeze
            for freeze in every
            if scope in (freezes.ALL, freeze.scope) or (not freeze.scope and freeze.channels[0] in labelled)
        ]

    def lift_alone(self, chosen: list[Freeze]) -> bool:
        """Lift the freezes if there is no second admin to ask, and return whether that was so."""
        if unfreezing.has_other_admin(self._tx, self._admin):
            return False
        freezes.lift(self._tx, chosen, [self._admin])
        return True

    def code_for_lifting(self, chosen: list[Freeze]) -> str:
        """Return the code of the open prompt that asks to lift these freezes, if there is one."""
        return approval.code if (approval := unfreezing.waiting_for(self._tx, chosen)) else ""

    def stop_all(self) -> Ended:
        """Stop every turn and job of this process, and drop every request that is waiting."""
        tx, ended, name = self._tx, Ended(), self._admin.name
        stopped_jobs = self._stop_jobs(ended)
        ours = turn_queue.is_served(tx)
        query = select(Turn.id, Turn.state, Turn.conversation_id).where(turn_queue.LIVE)
        live = sorted(tx.tuples(query.where(ours)))
        # Running turns come first, because a worker may have their commands.
        begun = [
            n for wanted in (TurnState.RUNNING, TurnState.PARKED) for n, state, _ in live if state == wanted
        ]
        waiting = Counter(conversation for _, state, conversation in live if state == TurnState.QUEUED)
        ended.turns, ended.dropped = len(begun), waiting.total()
        ended.lines[:0] = [self._line(f"Turn {n}", tx.db.get_one(Turn, n)) for n in begun[:MOST_LISTED]]
        # Everything is marked at once, so that nothing more can start. The rest can follow in batches.
        tx.effects.stopped += tx.all(select(Turn).filter_by(state=TurnState.RUNNING).where(ours))
        again = set(tx.all(select(Turn.id).where(turn_queue.LIVE, Turn.stopped_by != "")))
        of_ours = update(Turn).where(ours).execution_options(synchronize_session="fetch")
        job_results.unqueue(tx, ours)
        tx.db.exec(of_ours.filter_by(state=TurnState.QUEUED).values(state=TurnState.DROPPED, ended_at=tx.now))
        tx.db.exec(of_ours.where(turn_queue.LIVE).filter_by(stopped_by="").values(stopped_by=name))
        tx.in_batches(lambda tx, number: self._stop_turn(tx, number, number in again), begun, _ENDED_AT_ONCE)
        for conversation, count in waiting.items():  # After a crash, nothing else would tell of these.
            self._say_dropped(conversation, count)
        by, turns = audit_log.identity(tx, self._admin), [number for number, _, _ in live]
        audit_log.record(tx, "stop.all", self._place.channel, by=by, turns=turns, jobs=stopped_jobs)
        return ended

    def _stop_jobs(self, ended: Ended) -> list[int]:
        tx, running = self._tx, job_records.open_here(self._tx)
        ended.jobs = len(running)
        for job in running[:MOST_LISTED]:
            ended.lines.append(self._line(job_messages.name(job), job_records.origin(tx, job)[1]))
        for job in running:
            jobs.mark_stopped(tx, job, self._admin.name)
        numbers = [job.id for job in running]
        tx.in_batches(lambda tx, number: jobs.report_stop(tx, number, self._admin), numbers, _ENDED_AT_ONCE)
        return numbers

    def _stop_turn(self, tx: Tx, number: int, again: bool) -> None:
        turn = tx.db.get_one(Turn, number)
        next_step.audit_stop(tx, turn, self._admin)
        if again:
            tx.effects.stopped_again.append(turn)
        if not turn.ended_at:
            next_step.wind_up(tx, turn)

    def _say_dropped(self, conversation: int, count: int) -> None:
        query = select(Turn).filter_by(conversation_id=conversation, state=TurnState.DROPPED)
        if turn := self._tx.first(query.order_by(col(Turn.id).desc()).limit(1)):
            text = f"{self._admin.name} stopped all work, so I dropped {counted(count, 'waiting request')}."
            outbox.post(self._tx, turn, Notice(text))

    def _line(self, what: str, turn: Turn) -> str:
        channel = self._tx.conversation_of(turn).channel
        where = "a direct chat" if turn.direct else self._tx.app.settings.channel_name(channel)
        return f"{what} in {where}, asked by {turn.sender.name}"

    def mcp_link(self, server: str) -> str:
        attempt, app = self._sign_in_attempt(server), self._tx.app
        if not self._direct:
            raise Refused(f"The link is for you alone, so send !mcp login {server} in a direct chat with me.")
        # An API token must not create access that outlives it, and only `sayso run` serves the pages.
        if self._admin.person or "web" not in app.hosts:
            raise Refused(f"Send !mcp login {server} in a direct chat with me on Slack, Telegram or WeCom.")
        return sign_ins.link(self._tx, attempt)

    def mcp_sign_out(self, server: str) -> bool:
        return sign_ins.sign_out(self._tx, self._sign_in_attempt(server))

    def _sign_in_attempt(self, server: str) -> sign_ins.Attempt:
        if not (table := self._tx.app.settings.mcp.get(server)):
            raise NotFound("There is no MCP server of that name. !mcp lists them.")
        if not table.oauth:
            raise Refused(
                f"{server} has no sign-in set up. Add [mcp.{server}.oauth] to the config, and reload."
            )
        if not table.oauth.signs_in:
            raise Refused(f"{server} uses client credentials, so nobody signs in to it.")
        return sign_ins.Attempt(server, self._admin, self._place)
