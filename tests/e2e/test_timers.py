"""Timers survive bad rows, backlogs and a clock that is set back, and bulk work lets chats through."""

import math
from datetime import timedelta

import pytest

from runtime.maintenance import channel_moves, pruning
from runtime.protocol import Place
from tests import growth
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.promises import check_audit
from tests.stage import rule, shell


async def said(s, *texts, **how):
    for text in texts:
        await s.say(text, **how)
        await s.idle()


async def test_a_bad_schedule_is_disabled_alone_and_can_be_removed(slack):
    s = slack
    await s.start()
    await said(s, *(f'!schedule add "*/5 * * * * Asia/Tokyo" task {n}' for n in range(1, 6)))
    await s.stop()
    damage = ["zone = 'Mars/Olympus'", "zone = '../x'", "cron = '61 *'", "\"by\" = '{'"]
    for number, change in enumerate(damage, 1):
        s.query(f"update schedule set {change} where id = {number}")
    s.query(f"update schedule set due_at = {s.moment(seconds=-1)}")
    await s.start()
    await s.sees("You said: Ana: task 5")
    await s.time_passes(minutes=5)
    assert s.count("is disabled, because") == len(s.audit("schedule.disabled")) == 4
    assert s.count("no longer knows the time zone Mars/Olympus")
    assert {entry["schedule"] for entry in s.audit("schedule.fired")} == {5}
    await said(s, "!schedule")
    assert "1: disabled" in s.texts()[-1] and "4: its record cannot be read" in s.texts()[-1]
    await said(s, *(f"!schedule remove {number}" for number in range(1, 5)))
    assert s.query("select id from schedule") == [(5,)]


async def test_damaged_rows_of_other_kinds_stop_neither_a_start_nor_other_timers(slack):
    s, (crashed, healthy, queued) = slack, (slack.chat.thread() for _ in range(3))
    s.expects_bug = True
    await s.start()
    for place in (s.place, crashed, healthy):
        await said(s, "!sh touch m", place=place)
    await said(
        s, "!policy mode read-only for 5m", "!freeze for 5m reasons", user="dee", place=s.chat.direct("dee")
    )
    await s.ask("hi", place=queued)
    await s.idle()
    await s.stop()
    s.query("update turn set state = 'queued', ended_at = null, files = '' where text = 'hi'")
    s.query("update approval set terms = '[' where id = 1")
    s.query("update approval set live = true where id = 2")
    s.query("update turn set state = 'running', sender = '7' where id = 2")
    s.query('update "grant" set "by" = \'\'')
    s.query("update change_freeze set channels = 'x'")
    s.query(f"insert into pass values ('digest', true, '?', {s.moment(days=1)})")
    s.query("update outgoing set event = '{', pending = true where id = 1")
    await s.start()
    await s.time_passes(hours=1)
    assert s.count("not approved in time", healthy)
    assert {entry["table"] for entry in s.audit("row.set_aside")} == {"turn", "grant", "change_freeze"}
    assert not s.query("select 1 from pass") and not s.query("select 1 from outgoing where pending")
    for place in (s.place, crashed, queued):
        assert s.count("I have given it up", place) == 1
        await s.ask("hello", place=place)
        await s.sees("You said: Ana: hello", place)
    assert not (s.work / "m").exists()


async def test_every_timer_keeps_its_time_left_when_the_clock_is_set_back(slack):
    s, admin, watched = slack, slack.chat.direct("dee"), slack.chat.thread()
    s.config["policy"] |= {"timeout": "10m", "rules": [rule("allow", "false")]}
    s.config["limits"]["requests_per_minute"] = 2
    s.channel["escalate"] = {"after": "5m", "to": s.chat.group(2).channel}
    s.model.on(
        "watch it",
        Reply(calls=[("watch", {"command": "false", "every": "5m", "timeout": "1h"})]),
        Reply("On."),
    )
    await s.start()
    daily = s.app.runtime.store.now() + timedelta(minutes=2)
    await said(s, f'!schedule add "{daily.minute} {daily.hour} * * * UTC" daily', user="ben")
    await s.time_passes(minutes=2)
    await s.ask("watch it", place=watched)
    await until(lambda: s.query("select 1 from background_job where runs = 1 and due_at is not null"))
    await said(
        s,
        '!schedule add "*/5 * * * *" often',
        '!schedule add "in 5m" once',
        user="ben",
        place=s.chat.direct("ben"),
    )
    await said(s, "!policy mode read-only for 5m", "!freeze for 5m reasons", user="dee", place=admin)
    await said(s, "!sh touch m")

    await s.time_passes(hours=-3)
    await said(s, "hello", place=s.chat.direct("ana"))
    assert s.count("You said", s.chat.direct("ana")) and len(s.audit("clock.set_back")) == 1
    assert not s.audit("policy.lapsed") and not s.audit("freeze.ended") and not s.audit("prompt.escalated")
    await s.time_passes(minutes=5, seconds=1)
    await until(lambda: s.query("select 1 from background_job where runs = 2"))
    assert [len(s.audit(event)) for event in ("policy.lapsed", "freeze.ended", "prompt.escalated")] == [
        1,
        1,
        1,
    ]
    assert not s.audit("call.expired")
    await s.time_passes(minutes=5)
    assert len(s.audit("call.expired")) == 1
    await s.time_passes(hours=3)
    fired = [entry["schedule"] for entry in s.audit("schedule.fired")]
    assert fired.count(1) == fired.count(3) == 1 and fired.count(2) >= 2


@pytest.mark.only_on("sqlite")
async def test_a_clock_that_was_set_back_while_the_bot_was_down_does_not_stretch_a_prompt(slack):
    s = slack
    await s.start()
    await s.time_passes(days=1)
    await said(s, "!sh touch m")
    await s.restart()
    await s.time_passes(minutes=5)
    assert not s.audit("call.expired")
    await s.time_passes(minutes=6)
    assert s.audit("call.expired")


async def test_an_unknown_outcome_is_not_hidden_by_an_earlier_run_with_a_later_time(slack):
    s, command = slack, "!sh test -e slow && sleep 60; true"
    s.config["policy"]["mode"] = "auto"
    await s.start()
    await s.time_passes(minutes=5)
    await said(s, command)
    await s.time_passes(minutes=-5)
    (s.work / "slow").touch()
    await s.say(command)
    await until(lambda: len(s.audit("call.started")) == 2)
    await s.restart()
    (s.work / "slow").unlink()
    await s.say(command)
    await s.answer(await s.prompt(), 1)
    await s.idle()
    await s.time_passes(minutes=1)
    await said(s, command)
    assert len(s.audit("call.ok")) == 3 and len(s.audit("call.waiting")) == 1


async def test_the_queue_behind_a_prompt_gets_one_notice(slack):
    s = slack
    await s.start()
    await said(s, "!sh touch m")
    for number in range(6):
        await s.ask(f"request {number}", "ben" if number % 2 else "ana")
    await s.idle()
    assert s.count("is still open") == 1
    await s.say("2")
    await s.sees("You said: Ben: request 5")


@pytest.mark.only_on("sqlite")
async def test_delivered_output_leaves_the_database(slack):
    s = slack
    s.config["policy"]["mode"] = "auto"
    await s.start()
    for number in range(3):
        await said(s, f"!sh seq {number} 600000")
    await said(s, "!status")
    assert [len(each.data) > 4_000_000 for each in s.chat.uploads] == [True] * 3
    assert (
        s.query("select page_count * page_size from pragma_page_count(), pragma_page_size()")[0][0]
        < 1_500_000
    )


async def test_a_large_file_outlasts_a_restart_in_parts_and_strays_are_pruned(slack):
    s = slack
    s.config["policy"]["mode"] = "auto"
    s.chat.fail("500", op="upload", times=math.inf)
    await s.start()
    await s.say("!sh seq 200000")
    await until(lambda: s.query("select 1 from outgoing where kind = 'Upload'"))
    await s.app.delivery.close(0)
    await s.stop()
    assert s.query("select max(length(event)) from outgoing")[0][0] < 50_000
    s.query(f"update file_part set written_at = {s.moment(days=-2)}")
    s.query("insert into file_part select 'stray', position, written_at, data from file_part")
    await s.start()
    await s.app.runtime.housekeeper.tidy()
    assert s.query("select count(*) from file_part") == [(5,)]
    s.chat.faults.clear()
    (upload,) = await until(lambda: s.chat.uploads)
    assert upload.data.split() == [b"%d" % n for n in range(1, 200_001)]
    await s.idle()
    assert not s.query("select 1 from file_part")


async def test_pruning_and_a_move_go_in_batches_and_finish(telegram, monkeypatch):
    s, moved = telegram, telegram.chat.group(3)
    monkeypatch.setattr(pruning, "ROWS_AT_ONCE", 30)
    s.model.on("restart it", shell("true"), Reply("Restarted."))
    await s.start()
    await growth.approved_turn(s, s.place)
    await s.stop()
    growth.multiply(s.query, 99, bool(s.url))
    await s.start()
    store = s.app.runtime.store

    def move(tx):
        channel_moves.rename(tx, s.place.channel, moved.channel)
        assert tx.effects.later and tx.find(Place(moved.channel, s.place.thread))

    await store.run(move)
    await s.idle()
    assert s.query("select distinct channel from spend") == [(moved.channel,)]
    assert not s.query("select 1 from bubble")

    def prune_once(tx):
        tx.now += timedelta(days=31)
        for step in pruning.STEPS:
            step(tx)

    await store.run(prune_once)
    assert 70 <= len(s.query("select 1 from turn")) < 100
    await s.time_passes(days=31)
    await s.app.runtime.housekeeper.tidy()
    for table in ("turn", "call", "approval", "history_entry", "outgoing", "spend", "inbox"):
        assert not s.query(f"select 1 from {table}")


async def test_stop_all_marks_everything_at_once_and_finishes_in_batches(slack):
    s, places = slack, [slack.chat.thread() for _ in range(13)]
    s.config["limits"]["requests_per_minute"] = 100
    await s.start()
    for place in places:
        await s.say("!sh touch m", place=place)
        await s.say("!sh touch queued", place=place)
    await s.idle()
    backlog, later = s.app.runtime.backlog, []
    backlog.add, add = later.extend, backlog.add
    await said(s, "!stop all", user="dee")
    assert s.count("Stopping 13 turns and 13 waiting requests") and len(later) >= 3
    await s.answer(await s.prompt(places[-1]), 1)  # Its prompt has not been closed yet.
    await s.idle()
    add(later)
    await s.idle()
    assert all(s.count("Stopped by Dee", at) == s.count("dropped 1 waiting", at) == 1 for at in places)
    assert len(s.audit("turn.stopped")) == 13 and not s.audit("call.started")
    check_audit(s.audit())


async def test_stop_all_finishes_after_a_crash_has_lost_its_batches(slack):
    s, places = slack, [slack.chat.thread() for _ in range(12)]
    await s.start()
    for place in places:
        await s.say("!sh touch m", place=place)
        await s.say("!sh touch queued", place=place)
    await s.idle()
    s.app.runtime.backlog.add = lambda changes: None
    await said(s, "!stop all", user="dee")
    await s.restart()
    await s.idle()
    assert all(s.count("Stopped by Dee", at) == s.count("dropped 1 waiting", at) == 1 for at in places)
    assert len(s.audit("stop.all")[0]["turns"]) == 24 and not s.audit("call.started")
    assert not s.query("select 1 from approval where due_at is not null")
