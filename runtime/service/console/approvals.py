"""The prompts that a person asked for or may decide, from every host."""

from datetime import datetime

from pydantic import BaseModel, Field

from runtime.approvals import prompts, votes
from runtime.audit import audit_log
from runtime.protocol import Choice, Place, Quorum
from runtime.service.base import Conflict, Forbidden, NotFound, in_transaction, reading
from runtime.service.console.base import ConsoleService
from runtime.store import tables
from runtime.store.tables import Vote
from runtime.store.transactions import Tx


class Approval(BaseModel):
    code: str
    requester: str
    channel: str
    conversation: str
    tool: str
    call: str = Field(description="The whole call or diff, with invisible characters spelt out")
    why: str
    changed: list[str]
    quorums: list[Quorum]
    self_approval: bool
    approved_by: list[str]
    veto: bool
    expires_at: datetime
    can_approve: bool
    can_deny: bool
    outcome: str | None
    title: str = Field("", description="A plan's title, in the model's words")


class ApprovalsService(ConsoleService):
    @reading
    def approvals(self, tx: Tx) -> list[Approval]:
        return [self._approval(tx, each) for each in prompts.all_open(tx) if self._sees(tx, each)]

    @in_transaction
    def decide(self, tx: Tx, code: str, choice: Choice, reason: str) -> Approval:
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

    def _may(self, tx: Tx, approval: tables.Approval, choice: Choice) -> bool:
        return not prompts.approvers_of(tx, approval).objection(self._sender, self._channel, choice)

    def _sees(self, tx: Tx, approval: tables.Approval) -> bool:
        own = prompts.origin(tx, approval)[1].person == self._person(tx)
        return approval.prompt.options is None and (own or self._may(tx, approval, Choice.DENY))

    def _approval(self, tx: Tx, approval: tables.Approval) -> Approval:
        is_open, has_voted = approval.due_at is not None, votes.has_voted(tx, approval, self._sender)
        added = {
            "conversation": tx.conversation_of(prompts.origin(tx, approval)[1]).thread,
            "expires_at": approval.deadline,
            "can_approve": is_open and not has_voted and self._may(tx, approval, Choice.APPROVE),
            "can_deny": is_open and self._may(tx, approval, Choice.DENY),
        }
        return Approval.model_validate(vars(approval.prompt) | added)
