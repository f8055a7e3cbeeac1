"""Several real processes on one PostgreSQL database, which itself may go away."""

import asyncio
import signal

import aiohttp
import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.faults import CommitCutter, freeze_once_a_call_is_started
from tests.promises import as_read, check_audit
from tests.stage import Logged, free_port, shell

pytestmark = pytest.mark.only_on("postgres")

WAITS = "echo x >> count; until [ -e go ]; do sleep 0.05; done"


@pytest.fixture
async def bots():
    """Starts one, and kills it after the test."""
    started = []

    def start(s, **how):
        s.chat.enforce_rates = False
        started.append(Logged(s, f"bot{len(started)}", "run", **how))
        return started[-1]

    yield start
    for bot in started:
        bot.send_signal(signal.SIGKILL)
        await bot.wait()
        assert "Traceback" not in bot.log


async def test_of_two_that_start_together_one_leads_and_the_other_takes_over_its_prompt(each, bots, postgres):
    s = each
    s.url = postgres.database(empty=True)
    s.config["storage"]["url"] = s.url
    s.model.on("go", shell("echo x >> count"), Reply("Done."))
    pair = [bots(s), bots(s)]
    await s.ask("go")
    prompt = await s.prompt()
    await until(lambda: s.audit("prompt.shown"))
    standby, leader = sorted(pair, key=lambda bot: "Serving" in bot.log)
    await standby.says("Standing by")
    assert "Serving" not in standby.log
    leader.send_signal(signal.SIGKILL)
    await s.answer(prompt, 1)
    await s.sees("Done.")
    assert s.lines() == ["x"] and s.count("Approval needed") == 1


async def test_sigterm_hands_over_without_waiting_for_a_long_call(telegram, bots):
    s, port = telegram, free_port()
    s.config["policy"]["mode"] = "auto"
    leader = await bots(s).says("Serving")
    s.config["http"] = {"listen": f"127.0.0.1:{port}"}
    standby = await bots(s).says("Standing by")
    await s.say(f"!sh {WAITS}")
    await until(s.lines)

    async def statuses():
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as http:
            return [(await http.get(path)).status for path in ("/healthz", "/readyz", "/v1/approvals")]

    assert await statuses() == [200, 503, 503]
    leader.send_signal(signal.SIGTERM)
    await leader.says("A standby is waiting")
    assert await leader.wait() == 0
    await s.sees("Outcome unknown")
    await s.ask("hello")
    await s.sees("You said: Ana: hello")
    assert "Serving" in standby.log and await statuses() == [200, 200, 401] and s.lines() == ["x"]


async def test_a_frozen_leader_is_replaced_and_when_it_wakes_starts_nothing_and_stands_by(telegram, bots):
    s = telegram
    s.config["policy"]["mode"] = "auto"
    frozen = await bots(s, before=freeze_once_a_call_is_started).says("Serving")
    second = await bots(s).says("Standing by")
    await s.say("!sh echo x >> count")
    await s.sees("Outcome unknown")
    await until(lambda: not s.query("select 1 from outgoing where pending"))
    entries, texts = s.audit(), s.texts()
    frozen.send_signal(signal.SIGCONT)
    await frozen.says("Standing by")
    assert s.lines() == [] and s.audit() == entries and s.texts() == texts
    second.send_signal(signal.SIGKILL)
    await s.ask("hello")
    await s.sees("You said: Ana: hello")
    # The frozen one's long poll was still open.
    s.chat.violations[:] = [each for each in s.chat.violations if "Conflict" not in each]


async def test_the_leader_keeps_its_running_call_through_a_crash_of_the_database(telegram, bots, postgres):
    s = telegram
    s.config["policy"]["mode"] = "auto"
    s.model.on("go", shell(WAITS), Reply("Done."))
    await bots(s).says("Serving")
    standby = await bots(s).says("Standing by")
    await s.ask("go")
    await until(s.lines)
    await asyncio.to_thread(postgres.stop, "immediate")
    try:
        (s.work / "go").touch()
        said = await s.ask("!sh echo later")  # Plain words would steer the turn.
        await s.sees("cannot write to my database")
        assert not said.acked
    finally:
        await asyncio.to_thread(postgres.start)
    await s.sees("Ran shell: echo later")
    assert s.count("Done.") == 1 and s.lines() == ["x"] and "Taking over" not in standby.log
    assert set(check_audit(s.audit()).values()) == {"ok"}


@pytest.mark.parametrize("lands", [True, False])
async def test_a_commit_that_gets_no_answer_takes_effect_once(slack, postgres, lands):
    s = slack
    async with CommitCutter(postgres.port, lands) as cutter:
        s.config["storage"]["url"] = s.url.replace(f":{postgres.port}/", f":{cutter.port}/")
        s.config["policy"]["mode"] = "auto"
        s.model.on("go", shell("echo x >> count", "Starting."), Reply("Done."))
        await s.start()
        await s.ask("go")
        await until(lambda: s.model.requests)
        cutter.armed = True
        await s.sees("Done.")
        cutter.armed = False
        await s.idle()
        await s.stop()
    assert cutter.cuts >= 8 and s.lines() == ["x"] and len(s.model.requests) == 2
    assert list(check_audit(s.audit()).values()) == ["ok"]
    assert [text[:9] for _, text in as_read(s.chat.seen(s.place))] == ["Starting.", "✓ Ran she", "Done."]


async def test_a_database_that_has_lost_recent_writes_is_read_afresh(telegram, bots):
    s = telegram
    bot = await bots(s).says("Serving")
    s.query("update lease set mark = 'as it was a minute ago'")
    await s.ask("hello")
    await bot.says("starting over")
    await s.sees("You said: Ana: hello")


async def test_a_standby_does_not_give_back_rights_that_a_refused_file_took_away(telegram, bots):
    s, admins_chat = telegram, telegram.chat.direct("dee")
    leader = await bots(s).says("Serving")
    standby = await bots(s).says("Standing by")
    s.config["access"]["members"] = ["ana"]
    s.config["policy"]["moed"] = "auto"
    s.write_config()
    leader.send_signal(signal.SIGKILL)
    await standby.says("Serving")
    await s.say("!sh touch asked", "ben", s.chat.direct("ben"))
    await s.sees("You do not have access", s.chat.direct("ben"))
    await s.sees("I refused to reload", admins_chat)


async def test_a_standby_takes_over_under_the_file_as_it_is_and_outlasts_the_platform(telegram, bots):
    s = telegram
    leader = await bots(s).says("Serving")
    standby = await bots(s).says("Standing by")
    s.config["policy"]["mode"] = "read-only"
    s.write_config()
    await s.chat.go_down()
    leader.send_signal(signal.SIGKILL)
    await standby.says("Going on without telegram")
    await s.chat.come_back()
    await s.say("!sh touch m")
    await s.sees("read-only")


async def test_a_leader_that_cannot_write_lets_go_of_the_platform_but_not_of_its_call(each, monkeypatch):
    s = each
    monkeypatch.setattr("bot.app.CUT_OFF", 1.5)
    s.config["policy"]["mode"] = "auto"
    await s.start()
    await s.say(f"!sh {WAITS}")
    await until(s.lines)
    (host,) = s.app._hosts
    try:
        s.query("alter system set default_transaction_read_only = on")
        s.query("select pg_reload_conf()")
        await until(lambda: s.app.runtime.store.silence > 1.5 and not host.listening)
        (s.work / "go").touch()
        await s.ask("hello")
    finally:
        s.query("alter system reset default_transaction_read_only")
        s.query("select pg_reload_conf()")
    await s.sees("You said: Ana: hello")
    assert s.count("Ran shell") == 1 and not s.count("cannot write")


async def test_output_with_a_nul_is_stored(telegram):
    s = telegram
    s.config["policy"]["mode"] = "auto"
    s.model.on("go", shell(r"printf 'a\0b'", "x\0y"), Reply("Done."))
    await s.start()
    await s.ask("go")
    await s.sees("Done.")
    assert s.query("select result from call") == [("a\ufffdb",)]
    assert s.query("select text from step order by number")[0] == ("x\ufffdy",)
