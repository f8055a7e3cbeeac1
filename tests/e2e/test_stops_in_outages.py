"""A stop ends a command whatever the database does, and a shutdown does not wait for a long `stop_grace`."""

import asyncio
import os
import resource
import sqlite3
from contextlib import closing, contextmanager

import psycopg
import pytest

from bot import app
from runtime.service import early_stops
from runtime.store.postgres import lock_key
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.promises import check_audit
from tests.stage import shell

SLEEPS = "echo $$ >> count; sleep 60"
IGNORES_TERM = "trap 'echo term >> terms' TERM; echo $$ >> count; while :; do sleep 0.1; done"
ANYWAY = "stopping that work anyway"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(early_stops, "PATIENCE", 0.2)
    monkeypatch.setattr(early_stops, "TELL_AFTER", 0.2)


@contextmanager
def locked(s):
    if s.url:
        with psycopg.connect(s.url) as link:
            link.execute("select pg_advisory_xact_lock(%s)", [lock_key("write")])
            yield
    else:
        with closing(sqlite3.connect(s.folder / "sayso.db", isolation_level=None, timeout=10)) as db:
            db.execute("begin immediate")
            yield


def alive(s):
    return [pid for pid in s.lines() if os.path.exists(f"/proc/{pid}")]


async def running(s, *replies):
    s.config["policy"]["mode"] = "auto"
    s.config["workspace"]["stop_grace"] = "5m"
    s.model.on("go", *replies)
    await s.start()
    await s.ask("go")
    await until(s.lines)


async def test_a_stop_behind_another_message_ends_a_turn_and_a_job_in_a_locked_database(each):
    s = each
    job = Reply(calls=[("shell", {"command": SLEEPS, "background": True})])
    await running(s, job, shell(f"true; {SLEEPS}"), shell("touch after"))
    await until(lambda: len(alive(s)) == 2 and not s.chat.unacked)
    with locked(s):
        await s.say("!sh touch earlier")
        await s.say("!stop")
        await s.sees(ANYWAY)
        await until(lambda: not alive(s))
    await s.sees("Stopped by Ana")
    await until(lambda: len(s.audit("call.stopped")) == 2)
    await s.idle()
    assert [len(s.audit(event)) for event in ("turn.stopped", "job.stopped")] == [1, 1]
    assert not (s.work / "after").exists() and not (s.work / "earlier").exists()
    assert not s.count("Nothing is running")
    check_audit(s.audit())


@pytest.mark.only_on("postgres")
async def test_with_the_database_away_only_those_entitled_stop_and_a_second_stop_kills(telegram, postgres):
    s = telegram
    await running(s, shell(IGNORES_TERM))
    await until(lambda: not s.chat.unacked)
    postgres.stop()
    try:
        await s.say("!stop", "eve")
        await s.say("!stop all", "ben")
        await s.say("stop", "ben")
        await s.say("!stop", "ben", s.chat.direct("ben"))
        await s.sees(ANYWAY, s.chat.direct("ben"))
        assert not s.lines("terms")
        await s.say("stop")
        await until(lambda: s.lines("terms"))
        await asyncio.sleep(2.5)  # The platform offers that message again meanwhile, which is no second stop.
        assert alive(s)
        await s.say("!stop all", "dee", s.chat.direct("dee"))
        await until(lambda: not alive(s))
    finally:
        postgres.start()
    await s.sees("Stopped by Ana")
    assert len(s.audit("stop.all")) == 1


@pytest.mark.only_on("sqlite")
async def test_a_stop_ends_a_command_when_the_disk_is_full(slack):
    s, unlimited = slack, resource.RLIM_INFINITY
    s.config["policy"]["mode"] = "auto"
    s.fork()
    await s.say(f"!sh {SLEEPS}")
    await until(s.lines)
    resource.prlimit(s.process.pid, resource.RLIMIT_FSIZE, (16_384, unlimited))
    await s.say("!stop", "ben")
    await until(lambda: not alive(s))
    assert not s.audit("turn.stopped")
    resource.prlimit(s.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    await s.sees("Stopped by Ben")
    assert len(s.audit("turn.stopped")) == len(s.audit("call.stopped")) == 1


@pytest.mark.only_on("sqlite")
async def test_a_shutdown_kills_what_is_still_cleaning_up_and_records_it(slack, monkeypatch):
    s = slack
    monkeypatch.setattr(app, "CLEAN_UP_GRACE", 1)
    job = Reply(calls=[("shell", {"command": IGNORES_TERM, "background": True})])
    await running(s, job, shell(f"true; {IGNORES_TERM}"))
    await until(lambda: len(alive(s)) == 2)
    await asyncio.wait_for(s.stop(), 30)
    assert not alive(s) and len(s.lines("terms")) == len(s.audit("call.unknown")) == 2


@pytest.mark.only_on("sqlite")
@pytest.mark.parametrize(("stop", "runs"), [("!stop all", False), ("!stop 7", True)])
async def test_a_stop_that_goes_ahead_drops_just_the_requests_that_it_would_have(telegram, stop, runs):
    s = telegram
    s.config["policy"]["mode"] = "auto"
    await s.start()
    with locked(s):
        await s.say("!sh touch here", "dee")
        await s.say("!sh touch elsewhere", "ana", s.chat.direct("ana"))
        await s.say(stop, "dee")
        await s.sees(ANYWAY)
    await s.idle()
    assert (s.work / "here").exists() == (s.work / "elsewhere").exists() == runs
    assert s.count("dropped a request", s.chat.direct("ana")) == (not runs)


@pytest.mark.only_on("sqlite")
async def test_a_message_behind_another_is_told_of_a_locked_database_too(telegram):
    s, other = telegram, telegram.chat.direct("ben")
    await s.start()
    with locked(s):
        await s.say("!status")
        await s.say("!whoami", "ben", other)
        await s.sees("cannot write to my database", other)
    await s.sees("You are", other)
    assert s.count("cannot write to my database", other) == 1
