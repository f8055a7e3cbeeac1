"""What a signed-in person may see and decide across channels, each checked against who they are."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlmodel import col, func, select

from runtime.approvals import prompts, votes
from runtime.audit import audit_log
from runtime.protocol import Choice, Message, Place, Ref, RemarkKind, Sender
from runtime.service.conversation import ConversationService, Forbidden, NotFound
from runtime.store.tables import (
    Approval,
    AuditEntry,
    Conversation,
    Grant,
    PromptCopy,
    Spend,
    Turn,
    TurnKind,
    Vote,
)
from runtime.store.transactions import Tx
from runtime.turns import spending, turn_report


class ConsoleService:
    def __init__(self, tx: Tx, sender: Sender, channel: str) -> None:
        """`channel` is the sender's own."""
        self.tx, self.sender, self.channel = tx, sender, channel
        self.person, self.is_admin = tx.app.access.person(sender), tx.app.access.is_admin(sender)

    def conversations(self, most: int) -> list[tuple[str, Turn]]:
        """Their own, latest first, each with its first turn."""
        ids = select(Conversation.thread, func.min(Turn.id)).filter_by(channel=self.channel).join(Turn)
        rows = self.tx.tuples(
            ids.group_by(Conversation.thread).order_by(func.max(Turn.id).desc()).limit(most)
        )
        return [(thread, self.tx.db.get_one(Turn, first)) for thread, first in rows if thread]

    def approvals(self) -> list[Approval]:
        return [approval for approval in prompts.all_open(self.tx) if self._sees(approval)]

    def may(self, approval: Approval, choice: Choice) -> bool:
        return not prompts.approvers_of(self.tx, approval).objection(self.sender, self.channel, choice)

    def has_voted(self, approval: Approval) -> bool:
        return votes.has_voted(self.tx, approval, self.sender)

    def decide(self, code: str, choice: Choice, reason: str) -> tuple[RemarkKind | None, Approval]:
        """Returns why it was refused, if it was, and the approval."""
        tx, approval = self.tx, prompts.by_code(self.tx, code)
        if not approval or not self._sees(approval):
            if approval:
                voter = audit_log.identity(tx, self.sender)
                prompts.record(tx, approval, "vote.refused", voter=voter, why="not_approver")
            raise NotFound("No approval that you can see has that code.")
        reason = tx.app.secrets.mask(reason)
        vote = Vote(self.sender, Place(self.channel), choice, None, tx.now, reason=reason, has_read=True)
        return votes.cast(tx, approval, vote), approval

    def turns(self, before: int | None, most: int) -> Sequence[Turn]:
        query = select(Turn).where(Turn.kind != TurnKind.NEW).order_by(col(Turn.id).desc()).limit(most)
        query = query.where(Turn.id < before) if before else query
        return self.tx.all(query if self.is_admin else query.filter_by(person=self.person))

    def turn(self, number: int) -> turn_report.Report:
        turn = self.tx.db.get(Turn, number)
        if not turn or not (self.is_admin or turn.person == self.person):
            raise NotFound("No turn that you can see has that id.")
        return turn_report.explain(self.tx, turn)

    def request_of(self, turn: Turn) -> str | None:
        """What was said in private stays so. The calls that it led to are on record for admins anyway."""
        return turn.text if turn.person == self.person or not turn.direct else None

    # For admins

    def channels(self) -> list[str]:
        tx = self._admins_only()
        seen = {*tx.all(select(Conversation.channel).distinct()), *tx.all(select(Grant.channel))}
        return sorted(
            c for c in {*seen, *tx.app.settings.channels, self.channel} if Place(c).host in tx.app.hosts
        )

    def desk_in(self, channel: str, doing: str = "") -> ConversationService:
        """As if they had typed `doing` there."""
        message = Message("", Place(channel), self.sender, doing, Ref("", 0, self.tx.now))
        service = ConversationService(self.tx, message)
        if doing and not self.is_admin:
            service.note_refusal("policy.refused", "Only an admin can change the policy.")
        if channel not in self.channels():
            raise NotFound("No channel that I know has that id.")
        return service

    def audit(self, text: str, before: int | None, most: int) -> Sequence[str]:
        query = select(AuditEntry.line).order_by(col(AuditEntry.seq).desc()).limit(most)
        for word in text.split():  # as the log spells it
            query = query.where(col(AuditEntry.line).icontains(json.dumps(word)[1:-1], autoescape=True))
        return self._admins_only().all(query.where(AuditEntry.seq < before) if before else query)

    def audit_page(self, after: int) -> list[tuple[int, str]]:
        return audit_log.page(self._admins_only().db, after)

    def days(self, count: int) -> list[tuple[datetime, int, float, list[float]]]:
        """Each UTC day's start, tokens, dollars, and seconds that its closed prompts had waited."""
        tx, days = self._admins_only(), []
        first = spending.midnight(tx.now) - timedelta(days=count - 1)
        closed = select(func.min(PromptCopy.delivered_at), func.max(PromptCopy.closed_at)).where(
            col(PromptCopy.closed_at) >= first
        )
        waits = [
            (a, b) for a, b in tx.tuples(closed.group_by(col(PromptCopy.approval_id))) if a and b and a <= b
        ]
        sums = select(func.sum(Spend.input_tokens + Spend.output_tokens), func.sum(Spend.usd))
        for start in (first + timedelta(days=number) for number in range(count)):
            end = start + timedelta(days=1)
            ((tokens, usd),) = tx.tuples(sums.where(Spend.at >= start, Spend.at < end))
            days.append(
                (
                    start,
                    tokens or 0,
                    usd or 0,
                    [(b - a).total_seconds() for a, b in waits if start <= b < end],
                )
            )
        return days

    def require_admin(self) -> None:
        self._admins_only()

    def _admins_only(self) -> Tx:
        if not self.is_admin:
            raise Forbidden("Only an admin can do that.")
        return self.tx

    def _sees(self, approval: Approval) -> bool:
        own = prompts.origin(self.tx, approval)[1].person == self.person
        return approval.prompt.options is None and (own or self.may(approval, Choice.DENY))
