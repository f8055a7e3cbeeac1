"""The postmortem timeline of a turn's conversation."""

from datetime import timedelta

from pydantic import Field

from runtime.records import postmortem
from runtime.service.base import Forbidden, reading
from runtime.service.console.names import Named
from runtime.service.console.turns import TurnsService
from runtime.store.transactions import Tx


class Timeline(Named):
    channel: str
    markdown: str = Field(description="As `!timeline` gives it, or empty if nothing is recorded")


class TimelinesService(TurnsService):
    @reading
    def timeline(self, tx: Tx, number: int, span: timedelta | None) -> Timeline:
        turn = self._find(tx, number)
        if not self._may_read_timeline(tx, turn):
            raise Forbidden("A timeline has other people's words. Send !timeline in that conversation.")
        conversation = tx.conversation_of(turn)
        if not span and turn.id < conversation.history_after:  # It is from before the last `!new`.
            span = tx.now - turn.created_at
        return Timeline(channel=conversation.channel, markdown=postmortem.write(tx, conversation, span))
