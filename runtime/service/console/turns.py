"""A person's turns or, for an admin, everyone's."""

from datetime import datetime

from pydantic import BaseModel, Field
from sqlmodel import col, select

from runtime import calls
from runtime.service.base import NotFound, reading
from runtime.service.console.base import ConsoleService
from runtime.service.console.names import Named
from runtime.service.console.policy import Verdict
from runtime.store import tables
from runtime.store.tables import TurnKind
from runtime.store.transactions import Tx
from runtime.turns import turn_report
from runtime.turns.timeline import Stretch


class Turn(BaseModel):
    id: int
    channel: str
    requester: str
    request: str | None = Field(description="Null for someone else's direct chat")
    state: str
    ending: str
    created_at: datetime
    ended_at: datetime | None


class Call(BaseModel):
    tool: str
    summary: str
    state: str
    note: str
    check: str
    verdict: Verdict | None
    voters: list[str]


class TurnDetail(Turn, Named):
    seconds: dict[str, float]
    timeline: list[Stretch]
    context: str
    input_tokens: int
    output_tokens: int
    usd: float | None
    calls: list[Call]


class TurnsService(ConsoleService):
    @reading
    def turns(self, tx: Tx, before: int | None, most: int) -> list[Turn]:
        query = (
            select(tables.Turn)
            .where(tables.Turn.kind != TurnKind.NEW)
            .order_by(col(tables.Turn.id).desc())
            .limit(most)
        )
        query = query.where(tables.Turn.id < before) if before else query
        query = query if self._is_admin(tx) else query.filter_by(person=self._person(tx))
        return [self._turn(tx, turn) for turn in tx.all(query)]

    @reading
    def turn(self, tx: Tx, number: int) -> TurnDetail:
        turn = tx.db.get(tables.Turn, number)
        if not turn or not (self._is_admin(tx) or turn.person == self._person(tx)):
            raise NotFound("No turn that you can see has that id.")
        report = turn_report.explain(tx, turn)
        prices = [spend.usd for spend in report.spends if spend.usd is not None]
        return TurnDetail(
            **dict(self._turn(tx, turn)),
            seconds=report.seconds,
            timeline=report.stretches,
            context=turn.context,
            input_tokens=sum(spend.input_tokens for spend in report.spends),
            output_tokens=sum(spend.output_tokens for spend in report.spends),
            usd=sum(prices) if len(prices) == len(report.spends) else None,
            calls=[
                Call(
                    **call.model_dump(include={"tool", "summary", "state", "note", "check"}),
                    verdict=Verdict(effect=found["effect"], why=found["why"])
                    if (found := call.evidence.get("verdict"))
                    else None,
                    voters=[f"{vote['name']}: {vote['choice']}" for vote in call.evidence.get("votes", ())],
                )
                for call in report.calls
            ],
        )

    def _turn(self, tx: Tx, turn: tables.Turn) -> Turn:
        return Turn(
            **turn.model_dump(include={"id", "state", "ending", "created_at", "ended_at"}),
            channel=tx.conversation_of(turn).channel,
            requester=turn.sender.name,
            request=request_of(tx, turn, self._person(tx)),
        )


def request_of(tx: Tx, turn: tables.Turn, reader: str) -> str | None:
    """Someone else's direct chat stays private, although admins can see the calls that it led to."""
    if turn.direct and turn.person != reader:
        return None
    if turn.tool and turn.text:
        return f"{turn.tool}: {calls.summary(tx, turn.tool, turn.text)}"
    return turn.text[:500] or turn.tool
