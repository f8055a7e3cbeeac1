"""The real process under signals, a failing database and the most verbose logging."""

import json
import os
import resource
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.postgres import PASSWORD
from tests.processes import sleeping
from tests.stage import ASKS, shell

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and prlimit")


async def flushed(s):
    await until(lambda: not s.query("select 1 from outgoing where pending"))


async def test_a_call_caught_mid_run_is_unknown_and_needs_a_person_even_in_auto(each):
    s, command = each, "echo x >> count; sleep 30"
    s.config["policy"]["mode"] = "auto"
    s.model.on("go", shell(command), shell(command), shell(f"{command} # again"), Reply("I will leave it."))
    s.fork()
    await s.ask("go")
    await until(s.lines)
    await s.kill()
    s.fork()
    await s.sees("Outcome unknown")
    for count in (1, 2):
        await s.answer(await s.prompt(count=count), 2)
    await s.sees("I will leave it.")
    assert "Outcome unknown" in s.model.requests[-1].results[0]
    later = s.chat.thread()
    await s.say(f"!sh {command}", place=later)
    assert "may already have taken effect" in (await s.prompt(later)).text
    assert s.lines() == ["x"]


async def test_a_crash_while_streaming_replaces_the_half_written_bubble(each):
    s = each
    s.model.once(Reply("The first try", hang=True))
    s.model.on("go", Reply("The second try."))
    s.fork()
    await s.ask("go")
    await s.sees("The first try")
    await until(lambda: s.query("select 1 from bubble where message != ''"))
    await s.kill()
    s.fork()
    await s.sees("The second try.")
    assert s.texts() == ["The second try."]


async def test_a_turn_that_crashes_us_three_times_fails(telegram):
    s = telegram
    s.model.on("go", Reply("Half", hang=True))
    await s.ask("go")
    for attempt in (1, 2, 3):
        s.fork()
        await until(lambda: len(s.model.requests) == attempt)  # noqa: B023
        await until(lambda: s.query("select 1 from bubble where message != ''"))
        await s.kill()
    s.fork()
    await s.sees("crashed 3 times")
    assert s.texts()[0] == "(interrupted)" and len(s.model.requests) == 3


async def test_a_message_is_answered_once_across_restarts(each):
    s = each
    s.chat.enforce_rates = False
    s.fork()
    first = await s.ask("first")
    await s.sees("first")
    await until(lambda: s.query("select 1 from turn where ended_at is not null"))
    await flushed(s)
    await s.kill()
    second = await s.ask("second")
    for _ in range(3):
        await s.chat.redeliver(first)
        s.fork()
        await until(lambda: first.acked and second.acked)
        await s.kill(signal.SIGTERM)
    await s.start()
    await s.idle()
    assert s.texts() == ["You said: Ana: first", "You said: Ana: second"]


async def test_sigterm_lets_running_work_finish_and_keeps_the_rest(each):
    s = each
    s.config["policy"]["mode"] = "auto"
    s.model.on("go", shell("touch began; until [ -e go ]; do sleep 0.05; done"), Reply("Finished."))
    s.fork()
    await s.ask("go")
    queued = await s.ask("queued", "ben")
    await until(lambda: queued.acked and (s.work / "began").exists())
    s.process.send_signal(signal.SIGTERM)
    await until(lambda: "Stopping" in s.log)
    late = await s.ask("late")
    (s.work / "go").touch()
    assert await s.process.wait() == 0
    assert s.texts()[-1] == "Finished." and not late.acked
    s.fork()
    await s.sees("late")
    assert s.texts()[-2:] == ["You said: Ben: queued", "You said: Ana: late"]


@linux
@pytest.mark.parametrize("sandbox", ["required", "off"])
@pytest.mark.parametrize("ending", ["stop", "timeout", "turn_time", "shutdown", "kill"])
async def test_no_descendant_outlives_its_call(telegram, request, sandbox, ending):
    if sandbox == "required":
        request.getfixturevalue("bubblewrap")
    s, marker = telegram, f"300.{os.getpid()}"
    s.config["policy"]["mode"] = "auto"
    s.config["workspace"] = {"sandbox": sandbox, "timeout": "4s" if ending == "timeout" else "5m"}
    s.config["limits"]["turn_time"] = "4s" if ending == "turn_time" else "30m"
    nap = f"sleep {marker}"
    s.fork() if ending == "kill" else await s.start(grace=0.2)
    await s.say(f"!sh {nap} & nohup {nap} & setsid {nap} & sh -c '{nap}; touch late' | cat")
    await until(lambda: len(sleeping(marker)) == 4)
    if ending == "stop":
        await s.say("!stop")
    elif ending in ("shutdown", "kill"):
        await s.stop()
    await until(lambda: not sleeping(marker))
    told = {
        "stop": "Stopped by",
        "timeout": "timed out",
        "turn_time": "turn_time",
        "shutdown": "Outcome unknown",
    }
    if ending in told:
        await s.sees(told[ending])
    assert not (s.work / "late").exists()


@pytest.mark.only_on("sqlite")
async def test_a_locked_database_acknowledges_nothing_and_loses_nothing(each, caplog):
    s = each
    await s.start()
    await s.idle()
    with closing(sqlite3.connect(s.folder / "sayso.db", isolation_level=None, timeout=10)) as db:
        db.execute("begin immediate")
        said = await s.ask("hello")
        await s.sees("cannot write to my database")
        assert not said.acked and not s.model.requests and "database is locked" in caplog.text
    await s.sees("You said: Ana: hello")


@linux
@pytest.mark.only_on("sqlite")
async def test_a_full_disk_starts_no_call_and_acknowledges_nothing(telegram):
    s, unlimited = telegram, resource.RLIM_INFINITY
    s.fork()
    await s.say("!sh echo x >> count")
    await s.prompt()
    await until(lambda: s.audit("prompt.shown"))
    resource.prlimit(s.process.pid, resource.RLIMIT_FSIZE, (16_384, unlimited))  # the log still fits
    said = await s.say("1", reply_to=await s.prompt())
    await s.sees("cannot write to my database")
    assert not said.acked and s.lines() == [] and "takes no writes" in s.log
    resource.prlimit(s.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    await s.sees("Ran shell")
    assert s.lines() == ["x"]


async def test_a_second_run_refuses_and_a_chat_beside_it_keeps_to_itself(telegram):
    s = telegram
    s.config["policy"]["mode"] = "auto"
    s.fork()
    await s.say("!sh touch began; until [ -e go ]; do sleep 0.05; done")
    await until((s.work / "began").exists)
    if not s.url:  # on PostgreSQL it stands by
        code, _, error = await s.cli("run")
        assert code == 2 and "another `sayso run`" in error
    del s.config["model"]
    code, out, _ = await s.cli("chat", stdin="!sh echo beside\n")
    assert code == 0 and "Ran shell" in out
    (s.work / "go").touch()
    await s.sees("Ran shell")
    assert [entry["channel"] for entry in s.audit("call.ok")] == ["terminal:local", s.place.channel]


async def test_secrets_reach_no_chat_log_record_model_or_child(both):
    s = both
    secrets = [secret for fake in (*s.chats, s.model) for secret in fake.secrets] + [PASSWORD]
    key, places = s.model.api_key, [chat.thread() for chat in s.chats]
    s.config["model"]["retries"] = 0
    s.config["workspace"]["env"] = ["DEPLOY_REGION"]
    s.config["policy"]["rules"] = [{"effect": "allow", "tool": "shell", "match": "env"}]
    s.model.on("leak", Reply(f"The key is {key} and that is all.", chunk=3, delay=0.1))
    s.model.on("break", Reply(status=500, error=f"bad key {key}"))
    s.model.on("environment", shell("env"), Reply("Listed."))
    s.model.on("use it", shell(f"echo {key} [secret] | tee used"), Reply("Used."))
    s.fork("--log-level", "debug", env={"DEPLOY_REGION": "north", "OPENAI_API_KEY": key})
    for chat, place in zip(s.chats, places, strict=True):
        chat.fail("500")
        await s.ask(f"my token is {chat.secrets[0]}", place=place)
        await s.sees("my token is [secret]", place)
    for request, last_words in (("leak", "that is all"), ("break", "HTTP 500"), ("environment", "Listed.")):
        await until(lambda: not s.query("select 1 from turn where ended_at is null"))  # Or it would steer.
        await s.ask(request)
        await s.sees(last_words)
    await until(lambda: not s.query("select 1 from turn where ended_at is null"))
    await s.ask("use it")
    assert "echo [secret] [secret] | tee used" in (await s.prompt()).text
    await s.say("1")
    await s.sees("Used.")
    for chat in s.chats:
        await chat.go_down()
    await until(lambda: all(f'"logger": "hosts.{chat.name}' in s.log for chat in s.chats))
    await s.kill()

    assert s.lines("used") == [key, "[secret]"]
    assert any("DEPLOY_REGION=north" in result for result in s.model.requests[-1].all_results)
    assert "OPENAI_API_KEY" not in str(s.model.requests[-1].all_results)
    assert not any("sk-" in text for post in s.chat.posts for text in post.versions)
    shown = str([post.versions for chat in s.chats for post in chat.posts])
    everything = s.log + s.stored() + shown + str([request.raw for request in s.model.requests])
    assert [secret for secret in secrets if secret in everything] == []

    entries = [json.loads(line) for line in s.log.splitlines()]
    (failed,) = [entry for entry in entries if entry["message"].startswith("Turn failed")]
    assert failed["layer"] == "model" and isinstance(failed["turn"], int)
    assert any(entry["layer"] == "host" and entry["level"] == "warning" for entry in entries)
    assert s.count(ASKS) == 1


@pytest.mark.only_on("sqlite")
async def test_a_second_stop_kills_a_sandboxed_command_that_outlasts_sigterm(telegram, bubblewrap):
    s = telegram
    s.config["policy"]["mode"] = "auto"
    s.config["workspace"] = {"sandbox": "required", "stop_grace": "5m"}
    await s.start()
    await s.say("!sh sh -c \"trap 'touch asked' TERM; touch up; while :; do sleep 0.05; done\"; touch next")
    await until((s.work / "up").exists)
    await s.say("!stop")
    await until((s.work / "asked").exists)
    assert not s.count("Stopped by")
    await s.say("!stop")
    await s.sees("Stopped by")
    assert not (s.work / "next").exists()
