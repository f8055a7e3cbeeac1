"""Health says what works now, and a platform that fails at the start takes no other with it."""

import asyncio
import os
import signal
import sqlite3
import sys
from contextlib import closing
from datetime import timedelta

import pytest

from bot import connecting
from bot.health import checks, monitor
from hosts.delivery import bubble_sender
from runtime.mcp import connection
from runtime.model import health as model_health
from runtime.protocol import StartupError
from tests.e2e.test_workers import crew as crew
from tests.fakes.chat import until
from tests.fakes.model import FakeModel, Reply
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.wecom import FakeWeCom
from tests.web import served

quick = pytest.mark.only_on("sqlite", to_save_time=True)
FLAGS = {"model": "models", "group": "groups"}


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(monitor, "_TICK", 0.05)
    monkeypatch.setattr(monitor, "EVERY", 0.2)
    monkeypatch.setattr(monitor, "FAILING_EVERY", 0.1)
    monkeypatch.setattr(connecting, "LONGEST_RETRY", 0.1)


@pytest.fixture
def s(both):
    return both


@pytest.fixture
async def api(s):
    async with served(s) as api:
        yield api


async def failing(api, now=False):
    answer = await (api("dee", "POST", "/v1/health/check") if now else api("dee", "GET", "/v1/health"))
    return {part["setting"] or part["name"]: part for part in answer.json["parts"] if not part["ok"]}


async def only_failing(api, *names):
    """Wait until just these parts fail, and check that /readyz agrees. Return their details."""
    async with asyncio.timeout(30):
        while set(parts := await failing(api)) != set(names):
            await asyncio.sleep(0.05)
    ready, strict = await api(None, "GET", "/readyz"), await api(None, "GET", "/readyz?all")
    kinds = {
        p["name"] if p["kind"] == "platform" else FLAGS.get(p["kind"], p["kind"]) for p in parts.values()
    }
    assert {name for name, ok in ready.json.items() if not ok} == kinds
    assert (ready.status, strict.status) == (200, 503 if names else 200)
    return " ".join(part["detail"] for part in parts.values())


@quick
@pytest.mark.parametrize("down", [FakeSlack, FakeTelegram, FakeWeCom])
async def test_a_platform_that_is_down_at_the_start_is_retried_while_the_other_is_served(staged, down):
    async with staged(down, FakeSlack if down is FakeTelegram else FakeTelegram) as s, served(s) as api:
        away, other = s.chats
        s.config["hooks"] = {"alerts": {"channel": away.group().channel, "token": "hook-token-" * 3}}
        await away.go_down()
        await s.start(without=[away.name])
        await s.say("!whoami", place=other.direct("ana"))
        await s.sees("You are", other.direct("ana"))
        assert f"{away.name}.api_url" in await only_failing(api, away.name)
        sent = await api(
            None, "POST", "/hooks/alerts", {"title": "Disk full"}, Authorization=f"Bearer {'hook-token-' * 3}"
        )
        assert sent.status == 202

        await away.come_back()
        if down is not FakeWeCom:  # WeCom lets a robot post only where someone has written to it.
            await away.wait(None, "Disk full")
            await only_failing(api)
        await until(lambda: s.app.delivery.listening_since(away.name))
        await s.say("!whoami", place=away.direct("ana"))
        await s.sees("You are", away.direct("ana"))


@quick
async def test_a_platform_that_hangs_at_the_start_holds_up_no_other(s, api, monkeypatch):
    monkeypatch.setattr(connecting, "FIRST_ATTEMPTS", 0.1)
    answers = asyncio.Event()
    s.chat.on_request = lambda method, moment: answers.wait()
    await s.start(without=["slack"])
    assert "not answered yet" in await only_failing(api, "slack")
    answers.set()
    await only_failing(api)


@quick
async def test_a_rejected_token_ends_the_start_only_if_no_platform_is_left(s, api):
    s.chat.errors["auth.test"] = "token_revoked"
    s.config["access"]["members"].append("slack:*")  # The console then asks Slack about its callers.
    await s.start(without=["slack"])
    assert "slack.bot_token: The token was rejected" in await only_failing(api, "slack")
    assert (await api("ana", "GET", "/v1/approvals")).status == 200
    await s.stop()
    s.config["telegram"]["token"] = "1:wrong"
    with pytest.raises(StartupError, match="rejected"):
        await s.start()
    s.chats[1].violations.clear()


@quick
async def test_a_token_that_is_revoked_while_connected(s, api):
    await s.start()
    await only_failing(api)
    s.chat.errors["auth.test"] = "token_revoked"
    assert "token_revoked" in await only_failing(api, "slack")
    s.chat.errors.clear()
    await s.chats[1].go_down()
    await only_failing(api, "telegram")
    await s.chats[1].come_back()
    await only_failing(api)


@quick
async def test_each_model_is_checked_on_its_own_and_seldom_asked(s, api, monkeypatch):
    async with FakeModel() as fallback, FakeModel() as own:
        s.config["model"] |= {"retries": 0, "fallbacks": [fallback.config()]}
        s.channel["model"], every = own.config(), (s.model, fallback, own)
        await s.start()
        await api(None, "GET", "/readyz")
        assert not any(model.requests for model in every)
        await until(lambda: s.chat.calls.count("auth.test") > 2)
        await only_failing(api)
        await until(lambda: s.chat.calls.count("auth.test") > 6)
        assert [len(model.requests) for model in every] == [1, 1, 1]

        own.once(Reply(status=401))
        (part,) = (await failing(api, now=True)).values()
        assert part["channels"] == [s.place.channel] and "refused the API key" in part["detail"]
        assert not await failing(api, now=True)

        monkeypatch.setattr(model_health, "ASK_AGAIN", 0.1)
        s.model.on("", Reply(status=500))
        await s.say("hello", place=s.chat.direct("ana"))
        await s.sees("You said", s.chat.direct("ana"))
        assert "HTTP 500" in await only_failing(api, "model")
        s.model.on("", Reply("ok"))
        await only_failing(api)

        await fallback.go_down()
        assert "could not be reached" in await only_failing(api, "model.fallbacks.0")
        await fallback.come_back()
        await only_failing(api)
        ready = await api(None, "GET", "/readyz")
        assert set(ready.json.values()) == {True} and fallback.model not in ready.text

        own.on("", Reply(status=404))
        s.channel["model"]["retries"] = 0
        s.write_config()
        await s.app.reload()
        assert "was not found" in await only_failing(api, f'channels."{s.place.channel}".model')


@quick
async def test_a_frozen_mcp_server_and_a_failing_group(s, api, monkeypatch):
    monkeypatch.setattr(connection, "PING_TIME", 1)
    server = os.path.join(os.path.dirname(__file__), "../fakes/mcp_server.py")
    start = f"echo $$ > {s.folder}/pid; exec {sys.executable} {server} {s.folder}/journal"
    s.config["mcp"] = {"tickets": {"command": ["sh", "-c", start]}}
    (rota := s.folder / "rota").write_text("ana\n")
    s.config["groups"] = {"oncall": {"command": ["cat", str(rota)]}}
    await s.start()
    await only_failing(api)
    pid = int((s.folder / "pid").read_text())
    os.kill(pid, signal.SIGSTOP)
    try:
        assert "did not answer" in await only_failing(api, "tickets")
    finally:
        os.kill(pid, signal.SIGCONT)
    rota.unlink()
    assert "Its last list still counts" in (await failing(api, now=True))["oncall"]["detail"]
    await only_failing(api, "oncall")
    rota.write_text("ben\n")
    assert not await failing(api, now=True)


async def test_a_message_that_is_late_or_given_up(s, api, monkeypatch):
    monkeypatch.setattr(checks, "LATE_AFTER", timedelta(seconds=0.2))
    monkeypatch.setattr(bubble_sender, "LONGEST_BACKOFF", 0.1)
    s.chat.fail("500", times=float("inf"), when=lambda post: "You are" in post.text)
    s.chat.fail("500", op="upload", times=float("inf"))
    await s.start()
    await s.ask("!whoami")
    assert "has waited" in await only_failing(api, "delivery")
    monkeypatch.setattr(bubble_sender, "DEADLINE", 0)
    await s.sees("Something is missing")
    await s.idle()
    assert "was given up" in await only_failing(api, "delivery")
    assert (await failing(api))["delivery"]["channels"] == [s.place.channel]
    monkeypatch.setattr(checks, "LOSS_SHOWN_FOR", timedelta(0))
    await only_failing(api)


@pytest.mark.only_on("postgres")
async def test_a_queue_is_healthy_while_a_worker_answers(s, api, crew, monkeypatch):
    monkeypatch.setattr("runtime.workers.roll_call.ANSWER_WITHIN", 1)
    await s.start()
    assert "sayso worker --queue prod" in await only_failing(api, "prod")
    worker = await crew.start()
    await only_failing(api)
    worker.send_signal(signal.SIGSTOP)
    await only_failing(api, "prod")


@pytest.mark.only_on("sqlite")
async def test_only_the_database_makes_the_process_unready(s, api, monkeypatch):
    monkeypatch.setattr("runtime.service.runtime._READY_WITHIN", 0.2)
    await s.start()
    with closing(sqlite3.connect(s.folder / "sayso.db", timeout=10)) as db:
        db.execute("begin immediate")
        ready = await api(None, "GET", "/readyz")
        assert (ready.status, ready.json["database"]) == (503, False)
        assert "database" in await failing(api)
    monkeypatch.setattr("runtime.service.runtime._READY_WITHIN", 5)
    await only_failing(api)
