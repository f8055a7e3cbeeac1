"""A person's turns or, for an admin, everyone's."""

from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from typing import Any

from pydantic import BaseModel, Field
from sqlmodel import col, select

from runtime import calls
from runtime.conversations import outbox
from runtime.service.base import NotFound, reading
from runtime.service.console.audited_people import audited_people
from runtime.service.console.base import ConsoleService
from runtime.service.console.names import Named
from runtime.service.console.policy import Verdict
from runtime.service.console.turn_outcomes import OUTCOME, Outcome, has_outcome
from runtime.store import tables
from runtime.store.tables import Conversation, TurnKind
from runtime.store.transactions import Tx
from runtime.turns import turn_report
from runtime.turns.timeline import Stretch

_TURN_ID = col(tables.Turn.id)


class TurnFailure(BaseModel):
    layer: str
    what: str
    fix: str


class Turn(BaseModel):
    id: int
    channel: str
    requester: str
    person: str
    request: str | None = Field(description="Null for someone else's direct chat")
    state: str
    outcome: Outcome
    ending: str
    failures: list[TurnFailure] = Field(description="As chat gave them, and then any failure to deliver")
    created_at: datetime
    ended_at: datetime | None


class Call(BaseModel):
    tool: str
    step: str = Field(description='Its place in a plan, such as "step 2 of 6", or the tool that asked for it')
    summary: str
    call: str = Field(description="The whole command, or else the arguments as JSON")
    state: str
    note: str
    result: str = Field(description="Its output as the model got it. Empty for someone else's direct chat")
    check: str
    verdict: Verdict | None
    voters: list[str]


class TurnDetail(Turn, Named):
    seconds: dict[str, float]
    timeline: list[Stretch]
    context: str
    models: list[str] = Field(description="Those that answered, in order")
    input_tokens: int
    output_tokens: int
    estimated: bool = Field(description="The provider did not count all of these tokens")
    usd: float | None
    calls: list[Call]
    has_timeline: bool = Field(description="You may read its conversation's timeline")


class Filters(Named):
    channels: list[str]
    people: list[str]


class TurnsService(ConsoleService):
    @reading
    def turns(
        self,
        tx: Tx,
        before: int | None,
        limit: int,
        outcome: Outcome | None = None,
        person: str | None = None,
        channel: str | None = None,
    ) -> list[Turn]:
        query = select(_TURN_ID).where(tables.Turn.kind != TurnKind.NEW, *self._visible(tx))
        if before:
            query = query.where(before > _TURN_ID)
        if person:
            query = query.filter_by(person=person)
        if channel:
            query = query.join(Conversation).filter_by(channel=channel)
        if outcome:
            query = query.where(*has_outcome(outcome))
        return self._described(tx, tx.all(query.order_by(_TURN_ID.desc()).limit(limit)))

    @reading
    def filters(self, tx: Tx) -> Filters:
        channels = select(Conversation.channel).distinct()
        if not self._is_admin(tx):
            own = tx.all(channels.join(tables.Turn).where(*self._visible(tx)))
            return Filters(channels=sorted(own), people=[self._person(tx)])
        people = {*tx.all(select(tables.Turn.person).distinct()), *tx.app.settings.people}
        people |= audited_people(tx, [*people, *chain(*map(tx.app.access.accounts_of, people))])
        # A channel that has only seen commands, such as `!login`, has nothing to find.
        known = channels.subquery().c.channel
        has_turn = select(Conversation.id).where(Conversation.channel == known, Conversation.last_turn > 0)
        has_entry = select(tables.AuditEntry.seq).filter_by(channel=known)
        used = tx.all(select(known).where(has_turn.exists() | has_entry.exists()))
        return Filters(channels=sorted(used), people=sorted(people))

    @reading
    def turn(self, tx: Tx, number: int) -> TurnDetail:
        turn = self._find(tx, number)
        report = turn_report.explain(tx, turn)
        prices = [spend.usd for spend in report.spends if spend.usd is not None]
        return TurnDetail(
            **dict(self._described(tx, [number])[0]),
            seconds=report.seconds,
            timeline=report.stretches,
            context=turn.context,
            models=list(dict.fromkeys(spend.model for spend in report.spends)),
            input_tokens=sum(spend.input_tokens for spend in report.spends),
            output_tokens=sum(spend.output_tokens for spend in report.spends),
            estimated=any(spend.estimated for spend in report.spends),
            usd=sum(prices) if len(prices) == len(report.spends) else None,
            calls=[_call(call, _is_private(turn, self._person(tx))) for call in report.calls],
            has_timeline=self._may_read_timeline(tx, turn),
        )

    def _may_read_timeline(self, tx: Tx, turn: tables.Turn) -> bool:
        """Only the platform knows whether a member is still in a channel, so they use `!timeline` there."""
        return not turn.asks_about and (
            turn.person == self._person(tx) if turn.direct else self._is_admin(tx)
        )

    def _visible(self, tx: Tx) -> list[Any]:
        return [] if self._is_admin(tx) else [tables.Turn.person == self._person(tx)]

    def _find(self, tx: Tx, number: int) -> tables.Turn:
        if not (turn := tx.first(select(tables.Turn).filter_by(id=number).where(*self._visible(tx)))):
            raise NotFound("No turn that you can see has that id. Old turns are pruned.")
        return turn

    def _described(self, tx: Tx, ids: Sequence[int]) -> list[Turn]:
        failures = outbox.failures(tx, ids)
        query = select(tables.Turn, Conversation.channel, OUTCOME).join(Conversation).where(_TURN_ID.in_(ids))
        return [
            Turn(
                **turn.model_dump(include={"id", "person", "state", "ending", "created_at", "ended_at"}),
                channel=channel,
                requester=turn.sender.name,
                request=request_of(tx, turn, self._person(tx)),
                outcome=outcome,
                failures=[TurnFailure(**vars(each)) for each in failures[turn.id]] + _delivery_failure(turn),
            )
            for turn, channel, outcome in tx.tuples(query.order_by(_TURN_ID.desc()))
        ]


def _delivery_failure(turn: tables.Turn) -> list[TurnFailure]:
    what = f"A message never reached the chat: {turn.undelivered}."
    fix = "Check that the bot can still write there, and then ask again."
    return [TurnFailure(layer="host", what=what, fix=fix)] if turn.undelivered else []


def _call(call: tables.Call, is_private: bool) -> Call:
    evidence, verdict = call.evidence, call.evidence.get("verdict")
    shown = Call(
        **call.model_dump(include={"tool", "summary", "state", "note", "result", "check"}),
        step=evidence.get("plan_label") or (f"asked for by {evidence['via']}" if "via" in evidence else ""),
        call=(call.tool == "shell" and evidence.get("subject")) or call.args,
        verdict=Verdict(effect=verdict["effect"], why=verdict["why"]) if verdict else None,
        voters=[f"{vote['name']}: {vote['choice']}" for vote in evidence.get("votes", ())],
    )
    hidden = ("result", *("summary", "call") * (call.tool == "ask_user")) if is_private else ()
    return shown.model_copy(update=dict.fromkeys(hidden, ""))


def _is_private(turn: tables.Turn, reader: str) -> bool:
    """A side question may have been asked in a direct chat, whatever the channel of its turn."""
    return bool(turn.direct or turn.asks_about) and turn.person != reader


def request_of(tx: Tx, turn: tables.Turn, reader: str) -> str | None:
    """Someone else's direct chat stays private, although admins can see the calls that it led to."""
    if _is_private(turn, reader):
        return None
    if turn.tool and turn.text:
        return f"{turn.tool}: {calls.summary(tx, turn.tool, turn.text)}"
    return turn.text[:500] or turn.tool
