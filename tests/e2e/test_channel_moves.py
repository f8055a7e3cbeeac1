"""A channel's folder and settings follow its new id only once the move is stored."""

import pytest

from runtime.maintenance import channel_moves

OLD, NEW = "telegram:-77", "telegram:-10077"


@pytest.mark.only_on("sqlite")
async def test_a_move_that_rolls_back_changes_nothing_and_one_cut_short_is_finished_at_start(telegram):
    s = telegram
    s.config["channels"][OLD] = {"mode": "read-only"}
    await s.start()
    store = s.app.runtime.store
    old, new = (store.app.workspaces.of(channel).folder for channel in (OLD, NEW))
    old.mkdir()
    (old / "notes").touch()

    def failing_move(tx):
        channel_moves.rename(tx, OLD, NEW)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        await store.run(failing_move)
    assert (old / "notes").exists() and not new.exists() and NEW not in store.app.settings.channels

    await s.stop()
    s.query(
        f"insert into rename (old, new) values ('{OLD}', '{NEW}')"
    )  # The process died just after the commit.
    await s.start()
    assert (new / "notes").exists() and not old.exists()
    assert s.app.runtime.store.app.settings.channel(NEW).mode == "read-only"
