from itertools import product
from types import SimpleNamespace

import pytest
from alembic import command
from sqlalchemy import create_engine, text

from runtime.conversations import turn_state
from runtime.store.database import migrations
from runtime.store.tables import EndReason, Turn, TurnState

ENDS = ("done", "dropped", "merged")


def test_a_turn_never_goes_back_to_the_queue_or_on_after_its_end():
    for was, to in product(TurnState, repeat=2):
        turn, tx = Turn(state=was), SimpleNamespace(now="now")
        illegal = was in ENDS or to == "queued" or (was, to) == ("queued", "parked")
        if illegal or (to in ("dropped", "merged") and was != "queued"):
            with pytest.raises(turn_state.IllegalMove):
                turn_state.move(tx, turn, to)
        else:
            turn_state.move(tx, turn, to)
            assert turn.state == to and bool(turn.ended_at) == (to in ENDS)


def test_the_migration_finds_the_reason_for_each_stored_sentence():
    expected = {"": "", "That message is too long.": "refused"}
    for reason in set(EndReason) - {EndReason.RESTORED}:  # No older version stored that one.
        turn_state.set_end_reason(turn := Turn(stopped_by="Ana"), reason)
        expected[turn.ending] = reason
    engine = create_engine("sqlite://")
    with engine.begin() as db:
        db.execute(text("create table turn (ending text)"))
        db.execute(text("create table approval (id integer)"))
        db.execute(text("insert into turn values (:ending)"), [{"ending": each} for each in expected])
        command.stamp(migrations(db), "0006")
        command.upgrade(migrations(db), "0007")
        assert dict(db.execute(text("select ending, end_reason from turn")).all()) == expected
    engine.dispose()
