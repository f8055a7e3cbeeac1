"""Reports from a turn's records where its time and tokens went."""

from dataclasses import dataclass

from sqlmodel import col, select

from runtime.protocol import Place
from runtime.store.tables import Call, Spend, Turn, TurnKind
from runtime.store.transactions import Tx, in_channel
from runtime.turns import timeline


@dataclass(frozen=True)
class Report:
    turn: Turn
    seconds: dict[str, float]
    stretches: list[timeline.Stretch]
    spends: list[Spend]
    calls: list[Call]

    @property
    def input_tokens(self) -> int:
        """The number of input tokens in the turn's last model request."""
        return self.spends[-1].input_tokens if self.spends else 0


def report(tx: Tx, place: Place, person: str) -> Report | None:
    """Report on this conversation's last turn or, if it has none, on that person's last in the channel."""
    begun = select(Turn).where(col(Turn.began_at).is_not(None), Turn.kind != TurnKind.NEW)
    begun = begun.order_by(col(Turn.id).desc()).limit(1)
    here = tx.find(place)
    turn = tx.first(begun.filter_by(conversation_id=here.id)) if here else None
    turn = turn or tx.first(
        begun.where(Turn.person == person, in_channel(Turn.conversation_id, place.channel))
    )
    return explain(tx, turn) if turn else None


def explain(tx: Tx, turn: Turn) -> Report:
    stretches = timeline.stretches(tx, turn)

    def lengths(layer: str) -> list[float]:
        return [(each.end - each.start).total_seconds() for each in stretches if each.layer == layer]

    seconds = {
        "queue": sum(lengths("runtime")),
        "model": turn.thought,
        "tools": turn.worked - turn.thought,
        "waiting for people": sum(lengths("people")),
        "slowest delivery": max(lengths("host"), default=0),
    }
    spends = tx.all(select(Spend).filter_by(turn_id=turn.id).order_by(col(Spend.id)))
    return Report(turn, seconds, stretches, spends, timeline.calls_of(tx, turn))
