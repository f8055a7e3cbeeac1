"""Takes questions about open prompts. An approver may ask without being a member where they speak."""

from runtime.approvals import prompts, side_questions
from runtime.protocol import Message, Place
from runtime.service.base import NotMember, Refused
from runtime.store.tables import Approval
from runtime.store.transactions import Tx
from runtime.turns import intake, next_step
from runtime.util.text import list_in_words

_QUESTION_CHARS = 2000
_MOST_LISTED = 10


class AskingService:
    def __init__(self, tx: Tx, message: Message) -> None:
        self._tx, self._message, self._sender, self._place = tx, message, message.sender, message.place

    def ask(self, code: str, question: str) -> None:
        """Start a side turn. With no code, exactly one prompt must be open here."""
        tx, approval = self._tx, self._only_one(self._by_code(code) if code else self._nearby(), code)
        if not question:
            raise Refused("Add your question, as in: !ask what will this change?")
        if len(question) > _QUESTION_CHARS:
            raise Refused(f"A question can have up to {_QUESTION_CHARS:,} characters. Send a shorter one.")
        if not tx.app.settings.model_for(tx.conversation_of(prompts.origin(tx, approval)[1]).channel):
            raise Refused("No model is set up, so I cannot answer questions.")
        # The answer goes beside a prompt at the top of the channel, so that a bare number can follow it.
        beside = self._message.opens_thread and approval in prompts.open_in(tx, self._place.channel, "")
        where = tx.conversation(Place(self._place.channel) if beside else self._place)
        intake.submit_side_question(tx, self._message, approval, question, where)

    def codes_here(self) -> list[str]:
        """Return the codes of the prompts in this conversation that the sender may ask about."""
        return [each.code for each in self._allowed(side_questions.open_at(self._tx, self._message))]

    def _nearby(self) -> list[Approval]:
        at_top = self._message.opens_thread or not self._place.thread
        here = side_questions.open_at(self._tx, self._message)
        return here or (prompts.open_in(self._tx, self._place.channel) if at_top else [])

    def _by_code(self, code: str) -> list[Approval]:
        """An answer must not reach a channel in which the prompt was never shown."""
        approval = prompts.by_code(self._tx, code)
        if not (approval and approval.due_at):
            return []
        is_shown_here = approval in prompts.open_in(self._tx, self._place.channel)
        return [approval] if is_shown_here or self._message.direct else []

    def _allowed(self, found: list[Approval]) -> list[Approval]:
        tx, channel = self._tx, self._place.channel
        return [each for each in found if side_questions.may_ask(tx, each, self._sender, channel)]

    def _only_one(self, found: list[Approval], code: str) -> Approval:
        allowed = self._allowed(found)
        if len(allowed) == 1:
            return allowed[0]
        if allowed:
            codes = list_in_words([each.code for each in allowed[:_MOST_LISTED]], "or")
            raise Refused(f"Several prompts are open. Name {codes}, as in: !ask {allowed[0].code} QUESTION")
        if not self._tx.app.access.admits(self._sender, self._place.channel):
            raise NotMember
        if code:
            raise Refused(f"No prompt {code} that you may ask about is open here. !pending lists them.")
        if found:
            raise Refused("Only a prompt's approvers, and the members of its channel, can ask about it.")
        raise Refused("No prompt is open here, so ask in plain words, without !ask.")

    def stop(self, *, only_own: bool) -> bool:
        """Stop the side turns here, and return whether there were any. Their prompts stay open."""
        tx, person = self._tx, self._tx.app.access.person(self._sender)
        here = side_questions.unfinished_at(tx, self._message)
        turns = [turn for turn in here if turn.person == person or not only_own]
        for turn in turns:
            next_step.stop_as(tx, turn, self._sender)
        return bool(turns)
