"""Background jobs, watches, and reads that never end."""

import json
from datetime import timedelta

import pytest

from runtime.maintenance import restoring
from runtime.tools.builtin import shell as shell_tool
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.promises import check_audit
from tests.stage import ASKS, rule, shell

ENDED = "Background work has ended"
WAITS = "echo x >> count; echo working; until [ -e go ]; do sleep 0.05; done; echo finished"


def job(command):
    return Reply(calls=[("shell", {"command": command, "background": True})])


def watch(command, every="1m", timeout="1h"):
    return Reply(calls=[("watch", {"command": command, "every": every, "timeout": timeout})])


def runs(s):
    return [state for (state,) in s.query("select state from call where parent_id != '' order by part")]


async def has_run(s, count):
    await until(lambda: len(runs(s)) == count and runs(s)[-1] != "started", why=lambda: runs(s))


def told(s):
    """All that the model's last request held."""
    return json.dumps(s.model.requests[-1].raw)


async def test_a_job_leaves_the_conversation_free_and_its_result_starts_a_turn(each):
    s = each
    s.model.on("migrate", job(WAITS), Reply("It has begun."))
    s.model.on(ENDED, shell("touch after"), Reply("All done."))
    await s.start()
    await s.ask("migrate the data")
    prompt = await s.prompt()
    assert "It runs in the background, for up to 4 h." in prompt.text and "for an hour" not in prompt.text
    assert not s.lines()
    await s.answer(prompt, 1)
    await s.sees("It has begun.")
    started = s.model.requests[-1].results[0]
    assert "job 1" in started
    message = await s.sees("Job 1 is running")
    await until(lambda: message.text.count("working") == 2)  # Once in the command, and once as its output.

    await s.ask("hello", "ben")
    await s.sees("You said: Ben: hello")
    await s.say("!jobs")
    await s.sees("Job 1, for Ana, is running")
    await s.say("!policy mode auto", "dee")
    await s.idle()
    (s.work / "go").touch()
    second = await s.prompt(count=2)
    assert "asked by Ana" in second.text and "the end of a background job" in second.text
    assert message.text.startswith("✓ Job 1 succeeded") and message.text.rstrip().endswith("finished")
    assert "working\\\\nfinished" in told(s) and s.model.requests[-1].all_results == [started]
    await s.answer(second, 1)
    await s.sees("All done.")
    assert s.lines() == ["x"] and list(check_audit(s.audit()).values()) == ["ok", "ok"]
    assert s.audit("call.ok")[0]["job"] == s.audit("job.started")[0]["job"] == 1


async def test_stopping_ends_one_job_or_all_of_a_conversation_and_starts_no_turn(slack):
    s, other = slack, slack.chat.thread()
    s.config["policy"]["mode"], s.config["limits"]["jobs"] = "auto", 4
    forever = "trap 'echo x >> cleaned; exit' TERM; echo x >> count; sleep 600 & wait"
    s.model.on("long", job(forever), Reply("Begun."))
    s.model.on("wait", watch("false"), Reply("Watching."))
    await s.start()
    for count, (text, place) in enumerate([("long", other), ("long", s.place), ("long", s.place)], 1):
        await s.ask(text, place=place)
        await until(lambda count=count: len(s.lines()) == count)
    await s.ask("wait")
    await s.sees("Watching.")
    await s.ask("long")
    await s.sees("limit of 4 jobs and watches")
    await s.idle()
    asked = len(s.model.requests)

    await s.say("!stop 1", "eve")
    await s.say("!stop 99")
    await s.sees("No job or watch 99")
    await s.say("!stop job 2", "ben")
    await s.sees("Job 2 was stopped by Ben")
    assert len(s.query("select 1 from background_job where ended_at is null")) == 3
    await s.say("!stop")
    await s.sees("Job 3 was stopped by Ana")
    await s.sees("Watch 4 was stopped by Ana")
    await s.idle()
    assert s.query("select id from background_job where ended_at is null") == [(1,)]
    assert len(s.model.requests) == asked and not s.count("Nothing is running")
    assert s.lines("cleaned") == ["x", "x"]
    assert [entry["job"] for entry in s.audit("job.stopped")] == [2, 3, 4]
    await s.ask("well?")
    await s.sees("You said: Ana: well?")
    assert "Job 2 was stopped by Ben" in told(s)

    await s.restart()
    await s.sees("Job 1 was interrupted", other)
    await s.sees(ENDED, other)
    assert "Outcome unknown" in told(s) and len(s.lines()) == 3
    # The same command now needs a person, in the foreground too.
    await s.ask(f"!sh {forever}", place=other)
    assert "cut short last time" in (await s.prompt(other)).text
    check_audit(s.audit())


async def test_a_watch_is_approved_once_survives_a_restart_and_calls_no_model_until_it_ends(each):
    s = each
    s.model.on("wait", watch("test -f ready"), Reply("Watching."))
    s.model.on(ENDED, Reply("It is ready."))
    await s.start()
    await s.ask("wait for it")
    prompt = await s.prompt()
    assert "every 1 min until it succeeds, for up to 1 h." in prompt.text
    await s.answer(prompt, 1)
    await s.sees("Watching.")
    await has_run(s, 1)
    await s.restart()
    await s.time_passes(minutes=1)
    await has_run(s, 2)
    assert len(s.model.requests) == 2
    (s.work / "ready").touch()
    await s.time_passes(minutes=1)
    await s.sees("It is ready.")
    assert runs(s) == ["failed", "failed", "ok"] and s.count(ASKS) == s.count("Watch 1") == 1
    assert s.count("✓ Watch 1 succeeded") and len(s.model.requests) == 3
    check_audit(s.audit())
    last = s.audit("call.started")[-1]
    assert (last["tool"], last["via"], last["cleared_by"]) == ("shell", "watch", [s.chat.account("ana")])


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ("script", "Changed since it was approved: check.sh"),
        ("rule", "denies this"),
        ("approvers", "who must approve it"),
        ("member", "no longer a member"),
        ("tools", "no such tool"),
        ("grant", "It needs approval now"),
        ("time", "its time was up"),
    ],
)
async def test_a_watch_is_judged_again_before_each_run(slack, change, why):
    s = slack
    (s.work / "check.sh").write_text("echo x >> count; exit 1")
    s.model.on("wait", watch("sh check.sh"), Reply("Watching."))
    await s.start()
    if change == "grant":
        await s.ask("!policy mode auto", "dee")
        await s.idle()
    await s.ask("wait")
    if change != "grant":
        await s.answer(await s.prompt(), 1)
    await s.sees("Watching.")
    await has_run(s, 1)
    match change:
        case "script":
            (s.work / "check.sh").write_text("echo changed >> count")
        case "rule":
            s.config["policy"]["rules"] = [rule("deny", "sh *")]
        case "approvers":
            s.config["policy"]["approvers"] = ["dee"]
        case "member":
            s.config["access"]["members"] = ["ben"]
        case "tools":
            s.channel["tools"] = ["watch"]
        case "grant":
            await s.ask("!policy reset", "dee")
            await s.idle()
    await s.restart()
    await s.time_passes(minutes=61 if change == "time" else 1)
    assert why in (await s.sees("✗ Watch 1 failed")).text
    assert s.lines() == ["x"]
    check_audit(s.audit())


async def test_rules_and_bad_arguments_refuse_long_work_before_it_starts(slack):
    s = slack
    s.config["policy"] = {"mode": "auto", "rules": [rule("deny", "rm *"), rule("deny", "every=2s", "watch")]}
    refused = {
        "denies this": [job("rm x"), watch("rm x"), watch("true", "2s")],
        "must be at least 1 s": [watch("true", "0.1s", "1m")],
        "must be at least 4 s": [watch("true", 1, "4h")],
        "must be a duration": [watch("true", "often"), watch("true", timeout="0s")],
        "cannot be a background job": [
            Reply(
                calls=[("plan", {"title": "Wait", "steps": [{"tool": "watch", "args": {"command": "true"}}]})]
            )
        ],
        "is empty": [watch(" ")],
        "true or false": [Reply(calls=[("shell", {"command": "true", "background": "no"})])],
    }
    cases = [(why, reply.calls[0]) for why, replies in refused.items() for reply in replies]
    s.model.on("try", *(Reply(calls=[call]) for _, call in cases), Reply("Tried."))
    await s.start()
    await s.ask("try")
    await s.sees("Tried.")
    for (why, _), result in zip(cases, s.model.requests[-1].results, strict=True):
        assert why in result
    assert not s.audit("call.started")


async def test_jobs_cannot_keep_the_model_going_for_ever(telegram):
    s = telegram
    s.config["policy"]["rules"], s.config["limits"]["job_turns"] = [rule("allow", "true")], 2
    s.model.on("", job("true"), Reply("Again."))
    await s.start()
    for count in (1, 2):
        await s.ask("begin")
        await s.sees("limits.job_turns", count=count)
        await s.idle()
        assert len(s.model.requests) == 6 * count


async def test_an_action_runs_in_the_background_with_its_check_and_within_the_limit(telegram):
    s = telegram
    del s.config["model"]
    s.config["policy"]["mode"], s.config["limits"]["job_time"] = "auto", "2s"
    s.config["workspace"]["timeout"] = "0.5s"
    s.config["actions"] = {
        "slow": {"command": ["sleep", "0.8"], "verify": ["echo", "healthy"], "background": True},
        "stuck": {"command": ["sleep", "600"], "background": True},
    }
    await s.start()
    await s.ask("!run stuck")
    await s.ask("!run slow")
    await s.sees("✓ Job 2 succeeded")
    assert "healthy" in (await s.sees("✓ Verified slow")).text
    assert "timed out after 2 s" in (await s.sees("Outcome unknown for stuck")).text
    assert sorted(check_audit(s.audit()).values()) == ["ok", "unknown"]


@pytest.mark.only_on("sqlite")
async def test_a_read_that_follows_does_not_hold_the_turn(slack, monkeypatch):
    s = slack
    monkeypatch.setattr(shell_tool, "FOLLOW_FOR", timedelta(seconds=1.5))
    s.config["policy"]["presets"] = ["unix"]
    (s.work / "api.log").write_text("first line\n")
    s.model.on("log", shell("tail -f api.log"), Reply("Seen."))
    await s.start()
    await s.ask("show the log")
    await s.sees("Seen.")
    (result,) = s.model.requests[-1].results
    assert result.startswith("first line\n[This would never end") and "watch" in result
    assert "timed out" not in result and list(check_audit(s.audit()).values()) == ["ok"]


async def test_a_second_stop_kills_a_job_and_a_restore_ends_a_watch(slack):
    s = slack
    s.config["policy"]["mode"], s.config["workspace"]["stop_grace"] = "auto", "10m"
    s.model.on("long", job("trap '' TERM; echo x > count; sleep 600"), Reply("Begun."))
    s.model.on("wait", watch("false"), Reply("Watching."))
    await s.start()
    await s.ask("long")
    await until(s.lines)
    await s.say("!stop 1")
    await s.sees("Job 1 is being stopped")
    await s.say("!stop 1")
    await s.sees("Job 1 was stopped")
    assert s.audit("call.stopped")[0]["files_changed"] == ["count"]

    await s.ask("wait")
    await s.sees("Watching.")
    await has_run(s, 1)
    await s.app.runtime.store.run(restoring.stop_unfinished)
    await s.sees("Watch 2 was stopped by a restore")
    await s.time_passes(minutes=2)
    assert runs(s) == ["failed"] and not s.count(ENDED)
