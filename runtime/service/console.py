"""What a signed-in person may see and decide across channels, with a check of their rights for each."""

import json
from datetime import timedelta
from statistics import median
from typing import Any

from sqlmodel import col, func, select

from runtime import calls
from runtime.approvals import grants, prompts, votes
from runtime.audit import audit_log
from runtime.protocol import Choice, Message, Notice, Place, Ref, Sender
from runtime.service import console_values as values
from runtime.service.base import Conflict, Forbidden, NotFound, Refused, Service, in_transaction
from runtime.service.conversation import ConversationService
from runtime.service.queries import first_turns
from runtime.settings import Effect, Mode
from runtime.store.store import Store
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
from runtime.util.durations import format_duration, parse_duration


class ConsoleService(Service):
    def __init__(self, store: Store, sender: Sender) -> None:
        super().__init__(store)
        self._sender, self._channel = sender, sender.account  # A web account is also its own channel.

    @in_transaction
    def conversations(self, tx: Tx) -> list[values.Conversation]:
        return [
            values.Conversation(id=name, title=self._request(tx, first) or "", started_at=first.created_at)
            for name, first in first_turns(tx.db, self._channel)
        ]

    @in_transaction
    def approvals(self, tx: Tx) -> list[values.Approval]:
        return [self._approval(tx, each) for each in prompts.all_open(tx) if self._sees(tx, each)]

    @in_transaction
    def decide(self, tx: Tx, code: str, choice: Choice, reason: str) -> values.Approval:
        approval = prompts.by_code(tx, code)
        if not approval or not self._sees(tx, approval):
            if approval:
                voter = audit_log.identity(tx, self._sender)
                prompts.record(tx, approval, "vote.refused", voter=voter, why="not_approver")
            raise NotFound("No approval that you can see has that code.")
        reason = tx.app.secrets.mask(reason)
        vote = Vote(self._sender, Place(self._channel), choice, None, tx.now, reason=reason, has_read=True)
        refusal = votes.cast(tx, approval, vote)
        if refusal in ("settled", "already_counted"):
            raise Conflict(f"It is already {approval.prompt.outcome or 'counted'}.")
        if refusal:
            raise Forbidden("You are not entitled to decide this request.")
        return self._approval(tx, approval)

    @in_transaction
    def turns(self, tx: Tx, before: int | None, most: int) -> list[values.Turn]:
        query = select(Turn).where(Turn.kind != TurnKind.NEW).order_by(col(Turn.id).desc()).limit(most)
        query = query.where(Turn.id < before) if before else query
        query = query if self._is_admin(tx) else query.filter_by(person=self._person(tx))
        return [self._turn(tx, turn) for turn in tx.all(query)]

    @in_transaction
    def turn(self, tx: Tx, number: int) -> values.TurnDetail:
        turn = tx.db.get(Turn, number)
        if not turn or not (self._is_admin(tx) or turn.person == self._person(tx)):
            raise NotFound("No turn that you can see has that id.")
        report = turn_report.explain(tx, turn)
        prices = [spend.usd for spend in report.spends if spend.usd is not None]
        return values.TurnDetail(
            **dict(self._turn(tx, turn)),
            seconds=report.seconds,
            timeline=report.stretches,
            context=turn.context,
            input_tokens=sum(spend.input_tokens for spend in report.spends),
            output_tokens=sum(spend.output_tokens for spend in report.spends),
            usd=sum(prices) if len(prices) == len(report.spends) else None,
            calls=[
                values.Call(
                    **call.model_dump(include={"tool", "summary", "state", "note", "check"}),
                    verdict=values.Verdict(effect=found["effect"], why=found["why"])
                    if (found := call.evidence.get("verdict"))
                    else None,
                    voters=[f"{vote['name']}: {vote['choice']}" for vote in call.evidence.get("votes", ())],
                )
                for call in report.calls
            ],
        )

    # Only admins may use the following methods.

    @in_transaction
    def channels(self, tx: Tx) -> values.Channels:
        return values.Channels(channels=self._channels(tx), tools=list(tx.app.tools))

    @in_transaction
    def policy(self, tx: Tx, channel: str) -> values.Policy:
        view = self._in_channel(tx, channel).policy()
        return values.Policy(
            channel=channel,
            mode=view.policy.mode,
            locked=view.locked,
            approvers=list(view.requirements.quorums[0].approvers),
            quorum=view.requirements.quorums[0].needed,
            self_approval=view.requirements.self_approval,
            timeout_seconds=view.requirements.timeout.total_seconds(),
            presets=list(view.policy.presets),
            rules=[values.FileRule(**dict(rule)) for rule in view.policy.rules if rule.from_file],
            grants=[
                values.Grant(
                    **grant.model_dump(include={"id", "expires_at", "uses"}),
                    change=grants.describe(grant),
                    by=grant.by.name,
                    in_force=grant not in view.idle,
                )
                for grant in (*view.grants, *view.idle)
            ],
        )

    @in_transaction
    def grant(
        self,
        tx: Tx,
        channel: str,
        typed: str,
        *,
        mode: Mode | None,
        effect: Effect | None,
        tool: str,
        match: str | None,
        lasts: str | None,
    ) -> int | None:
        """Return the grant's id, or None if it was put to the approvers. `typed` is for the audit log."""
        service = self._in_channel(tx, channel, typed)
        if bool(mode) == bool(effect) or bool(effect) != bool(tool) or (mode and match):
            raise Refused("Give either `mode`, or `effect` and `tool`.")
        try:
            duration = None if lasts is None else parse_duration(lasts)
        except ValueError as error:
            raise Refused(str(error)) from None
        if not (made := service.change(grants.Change(mode, effect, tool, match, duration))):
            return None
        period = f" for {format_duration(duration)}" if duration else ""
        text = f"{self._sender.name} changed this channel's policy{period}:"
        service.reply(Notice(text, grants.describe(made)))
        return made.id

    @in_transaction
    def revoke(self, tx: Tx, channel: str, grant: str) -> bool:
        """Return False if the removal was put to the approvers."""
        service = self._in_channel(tx, channel, f"remove {grant}")
        removed, _ = service.remove(grant)
        if removed:
            text = f"{self._sender.name} removed a change to this channel's policy:"
            service.reply(Notice(text, grants.describe(removed[0])))
        return bool(removed)

    @in_transaction
    def test(self, tx: Tx, channel: str, tool: str, text: str) -> values.Verdict:
        verdict = self._in_channel(tx, channel).test(tool, text)
        return values.Verdict(effect=verdict.effect, why=verdict.why)

    @in_transaction
    def audit(self, tx: Tx, text: str, before: int | None, most: int) -> list[dict[str, Any]]:
        self._require_admin(tx)
        query = select(AuditEntry.line).order_by(col(AuditEntry.seq).desc()).limit(most)
        for word in text.split():  # The log is JSON, so each word is searched for as JSON spells it.
            query = query.where(col(AuditEntry.line).icontains(json.dumps(word)[1:-1], autoescape=True))
        return list(map(json.loads, tx.all(query.where(AuditEntry.seq < before) if before else query)))

    @in_transaction
    def audit_page(self, tx: Tx, after: int) -> list[tuple[int, str]]:
        self._require_admin(tx)
        return audit_log.page(tx.db, after)

    @in_transaction
    def usage(self, tx: Tx, count: int) -> list[values.Day]:
        """Return each UTC day's spending, and how long the prompts that closed on that day had waited."""
        self._require_admin(tx)
        first, days = spending.midnight(tx.now) - timedelta(days=count - 1), []
        closed = select(func.min(PromptCopy.delivered_at), func.max(PromptCopy.closed_at))
        closed = closed.where(col(PromptCopy.closed_at) >= first).group_by(col(PromptCopy.approval_id))
        spans = [(shown, ended) for shown, ended in tx.tuples(closed) if shown and ended and shown <= ended]
        sums = select(func.sum(Spend.input_tokens + Spend.output_tokens), func.sum(Spend.usd))
        for start in (first + timedelta(days=number) for number in range(count)):
            end = start + timedelta(days=1)
            ((tokens, usd),) = tx.tuples(sums.where(Spend.at >= start, Spend.at < end))
            waits = [(ended - shown).total_seconds() for shown, ended in spans if start <= ended < end]
            days.append(
                values.Day(
                    day=start.date(),
                    tokens=tokens or 0,
                    usd=usd or 0,
                    prompts=len(waits),
                    median_wait_seconds=median(waits) if waits else None,
                    longest_wait_seconds=max(waits, default=None),
                )
            )
        return days

    def _person(self, tx: Tx) -> str:
        return tx.app.access.person(self._sender)

    def _is_admin(self, tx: Tx) -> bool:
        return tx.app.access.is_admin(self._sender)

    def _require_admin(self, tx: Tx) -> None:
        if not self._is_admin(tx):
            raise Forbidden("Only an admin can do that.")

    def _channels(self, tx: Tx) -> list[str]:
        self._require_admin(tx)
        seen = {*tx.all(select(Conversation.channel).distinct()), *tx.all(select(Grant.channel))}
        named = {*seen, *tx.app.settings.channels, self._channel}
        return sorted(channel for channel in named if Place(channel).host in tx.app.hosts)

    def _in_channel(self, tx: Tx, channel: str, typed: str = "") -> ConversationService:
        """Act as if the person had typed this text in that channel."""
        service = ConversationService(
            tx, Message("", Place(channel), self._sender, typed, Ref("", 0, tx.now))
        )
        if typed and not self._is_admin(tx):
            service.note_refusal("policy.refused", "Only an admin can change the policy.")
        if channel not in self._channels(tx):
            raise NotFound("No channel that I know has that id.")
        return service

    def _may(self, tx: Tx, approval: Approval, choice: Choice) -> bool:
        return not prompts.approvers_of(tx, approval).objection(self._sender, self._channel, choice)

    def _sees(self, tx: Tx, approval: Approval) -> bool:
        own = prompts.origin(tx, approval)[1].person == self._person(tx)
        return approval.prompt.options is None and (own or self._may(tx, approval, Choice.DENY))

    def _approval(self, tx: Tx, approval: Approval) -> values.Approval:
        is_open, has_voted = approval.due_at is not None, votes.has_voted(tx, approval, self._sender)
        added = {
            "conversation": tx.conversation_of(prompts.origin(tx, approval)[1]).thread,
            "expires_at": approval.deadline,
            "can_approve": is_open and not has_voted and self._may(tx, approval, Choice.APPROVE),
            "can_deny": is_open and self._may(tx, approval, Choice.DENY),
        }
        return values.Approval.model_validate(vars(approval.prompt) | added)

    def _turn(self, tx: Tx, turn: Turn) -> values.Turn:
        return values.Turn(
            **turn.model_dump(include={"id", "state", "ending", "created_at", "ended_at"}),
            channel=tx.conversation_of(turn).channel,
            requester=turn.sender.name,
            request=self._request(tx, turn),
        )

    def _request(self, tx: Tx, turn: Turn) -> str | None:
        """Someone else's direct chat stays private, although admins can see the calls that it led to."""
        if turn.direct and turn.person != self._person(tx):
            return None
        if turn.tool and turn.text:
            return f"{turn.tool}: {calls.summary(tx, turn.tool, turn.text)}"
        return turn.text[:500] or turn.tool
