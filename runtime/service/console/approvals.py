"""The prompts that a person asked for or may decide, from every host."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any

from pydantic import BaseModel, Field
from sqlmodel import col, select

from runtime import calls
from runtime.approvals import prompts, retries, votes
from runtime.audit import audit_log
from runtime.conversations import prompt_copies
from runtime.protocol import CallResult, CallState, Choice, Place, Quorum, RemarkKind
from runtime.service.base import Conflict, Forbidden, NotFound, Refused, in_transaction, reading
from runtime.service.console.base import ConsoleService
from runtime.store import tables
from runtime.store.tables import Call, Conversation, Turn, Vote
from runtime.store.transactions import Tx

_MOST_CLOSED, _MOST_SEARCHED = 20, 200
_OBJECTIONS = {
    "own_request": "You cannot approve your own request here.",
    "unlinked_account": "To vote from another platform than the request's, an admin must link your account "
    "to you, under [people] in the config.",
    "not_approver": "You are not entitled to decide this request.",
    "already_counted": "Your approval is counted.",
}


class Approval(BaseModel):
    """A request for approval or, with `options`, a question."""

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
    approved_by: list[str] = Field(description="While it is open, only the votes that still count")
    veto: bool
    expires_at: datetime
    can_approve: bool
    can_deny: bool
    outcome: str | None
    title: str = Field("", description="A plan's title, in the model's words")
    label: str = Field("", description="The label of the request's channel")
    purpose: str = Field("", description="The request or alert that it is for, unless that is private")
    last_words: str = Field("", description="What the model wrote before the call. Nothing has checked it")
    alert_resolved: bool = False
    why_not: str = Field("", description="Why you cannot approve it, while it is open")
    closed_by: str = ""
    note: str = Field("", description="Why it closed, or a question's answer")
    result: CallResult | None = Field(None, description="What became of an approved call, once it has ended")
    can_retry: bool = False
    options: list[str] | None = None
    takes_text: bool = False
    html: str = Field("", description="A question's Markdown as HTML, without raw markup or images")


class ApprovalsService(ConsoleService):
    @reading
    def open(self, tx: Tx) -> list[Approval]:
        found = _with_origins(tx, prompts.all_open(tx))
        return [self._approval(tx, each) for each in found if self._sees(tx, each)]

    @reading
    def closed(self, tx: Tx) -> list[Approval]:
        latest = select(tables.Approval).order_by(col(tables.Approval.id).desc()).limit(_MOST_SEARCHED)
        closed = [each for each in tx.all(latest) if not each.due_at and each.host in tx.app.hosts]
        seen = (self._approval(tx, each) for each in _with_origins(tx, closed) if self._sees(tx, each))
        return list(islice(seen, _MOST_CLOSED))

    @reading
    def one(self, tx: Tx, code: str) -> Approval:
        return self._approval(tx, self._find(tx, code))

    @in_transaction
    def decide(self, tx: Tx, code: str, choice: Choice, reason: str) -> Approval:
        approval = self._find(tx, code, to_vote=True)
        if approval.prompt.options is not None:
            raise NotFound("That is a question, so it is answered, and not approved or denied.")
        return self._cast(tx, approval, choice, reason)

    @in_transaction
    def answer(self, tx: Tx, code: str, option: int | None, text: str) -> Approval:
        question = self._find(tx, code, to_vote=True)
        if question.prompt.options is None:
            raise NotFound("That is not a question, so it is approved or denied, and not answered.")
        if bool(option) == bool(text.strip()):
            raise Refused("Give either `option` or `text`.")
        if option and option > len(question.prompt.options):
            raise Refused("The question has no such option.")
        return self._cast(tx, question, option or 0, text)

    @in_transaction
    def retry(self, tx: Tx, code: str) -> None:
        approval, place = self._find(tx, code), Place(self._channel)
        if not retries.find(tx, code, self._sender, place):
            raise Forbidden("You are not entitled to ask for this again.")
        try:
            retries.retry(tx, approval, self._sender, place)
        except retries.CannotRetry as error:
            raise Conflict(str(error)) from None

    def _find(self, tx: Tx, code: str, *, to_vote: bool = False) -> tables.Approval:
        approval = prompts.by_code(tx, code)
        if approval and self._sees(tx, approval):
            return approval
        if approval and to_vote:
            voter = audit_log.identity(tx, self._sender)
            prompts.record(tx, approval, "vote.refused", voter=voter, why="not_approver")
        raise NotFound("No approval that you can see has that code.")

    def _cast(self, tx: Tx, approval: tables.Approval, choice: int, words: str) -> Approval:
        words = tx.app.secrets.mask(words)
        vote = Vote(self._sender, Place(self._channel), choice, None, tx.now, reason=words, has_read=True)
        refusal = votes.cast(tx, approval, vote)
        if refusal in ("settled", "already_counted"):
            raise Conflict(f"It is already {approval.prompt.outcome or 'counted'}.")
        if refusal == "not_offered":
            raise Refused("This question takes only one of its options.")
        if refusal:
            raise Forbidden(_OBJECTIONS[refusal])
        return self._approval(tx, approval)

    def _objection(self, tx: Tx, approval: tables.Approval, choice: Choice) -> RemarkKind | None:
        return prompts.approvers_of(tx, approval).objection(self._sender, self._channel, choice)

    def _sees(self, tx: Tx, approval: tables.Approval) -> bool:
        turn = prompts.origin(tx, approval)[1]
        if turn.person == self._person(tx):
            return True
        # A question is in the model's words, which stay in a direct chat.
        is_private = turn.direct and approval.prompt.options is not None
        return not is_private and self._objection(tx, approval, Choice.DENY) != "not_approver"

    def _approval(self, tx: Tx, approval: tables.Approval) -> Approval:
        call, turn = prompts.origin(tx, approval)
        was_approved = approval.prompt.outcome == "approved"
        result = calls.result_of(call) if was_approved and call.state not in calls.MOVES else None
        prompt = replace(approval.prompt, result=result)
        if not (turn.direct and turn.person == self._person(tx)):
            prompt = prompt_copies.for_elsewhere(tx, approval, prompt)
        fields = vars(prompt) | {
            "conversation": tx.conversation_of(turn).thread,
            "expires_at": approval.deadline,
            "purpose": prompt.origin.request if prompt.origin else "",
            "last_words": prompt.origin.last_words if prompt.origin else "",
            "can_approve": False,
            "can_deny": False,
            "can_retry": prompt.can_retry
            and call.state == CallState.EXPIRED
            and not retries.was_retried(tx, approval),
        }
        if approval.due_at:
            fields |= self._while_open(tx, approval)
        elif not was_approved:
            fields["approved_by"] = []  # These votes lapsed with the prompt.
        return Approval.model_validate(fields)

    def _while_open(self, tx: Tx, approval: tables.Approval) -> dict[str, Any]:
        """The votes are counted afresh, because a voter may have lost the right since."""
        approvers, objection = (
            prompts.approvers_of(tx, approval),
            self._objection(tx, approval, Choice.APPROVE),
        )
        if not objection and votes.has_voted(tx, approval, self._sender):
            objection = "already_counted"
        return {
            "quorums": approvers.tally(approval.votes),
            "approved_by": [vote.sender.name for vote in approvers.valid(approval.votes)],
            "can_approve": not objection,
            "can_deny": not self._objection(tx, approval, Choice.DENY),
            "why_not": _OBJECTIONS[objection] if objection else "",
        }


def _with_origins(tx: Tx, approvals: Sequence[tables.Approval]) -> Sequence[tables.Approval]:
    """Load the calls, turns and conversations of all of these in one query. The session then holds them."""
    origins = select(Call, Turn, Conversation).select_from(Call).join(Turn).join(Conversation)
    tx.db.exec(origins.where(col(Call.id).in_([each.call_id for each in approvals]))).all()
    return approvals
