"""A person's own conversations in the console."""

from datetime import datetime

from pydantic import BaseModel

from runtime.service.base import reading
from runtime.service.console.base import ConsoleService
from runtime.service.console.turns import request_of
from runtime.service.queries import first_turns
from runtime.store.transactions import Tx


class Conversation(BaseModel):
    id: str
    title: str
    started_at: datetime


class ConversationsService(ConsoleService):
    @reading
    def conversations(self, tx: Tx) -> list[Conversation]:
        return [
            Conversation(
                id=name, title=request_of(tx, first, self._person(tx)) or "", started_at=first.created_at
            )
            for name, first in first_turns(tx.db, self._channel)
        ]
