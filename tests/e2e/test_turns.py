"""The tool loop, stopping, and a model that misbehaves."""

import asyncio

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, rule, shell

both_wires = pytest.mark.parametrize("wire", ["openai", "anthropic"])


async def turn(s, *replies, text="go"):
    s.model.on(text, *replies)
    if not s.app:
        await s.start()
    await s.ask(text)
    await s.idle()


async def still_answers(s):
    await s.ask("hello")
    await s.sees("You said: Ana: hello")


@both_wires
async def test_every_bad_call_gets_one_result_and_no_prompt(slack):
    calls = [
        ("reboot", {}),
        ("shell", '{"command": '),
        ("shell", {"command": 5}),
        ("shell", {"command": "ls", "sudo": True}),
        ("shell", "[]"),
        ("shell", '{"command": "\\ud800\\u0000"}'),
        ("read_file", {"path": "../config.toml"}),
    ]
    await turn(slack, Reply(calls=calls), Reply("Sorry."))
    results = slack.model.requests[-1].results
    assert len(results) == len(calls) and all("Not run." in result for result in results)
    assert "no such tool" in results[0] and "shell, read_file" in results[0]
    assert slack.texts()[0].count("Did not run") == len(calls) and slack.texts()[1:] == ["Sorry."]


async def test_a_model_that_never_finishes_is_cut_short(slack):
    slack.config["limits"]["steps"] = 3
    await turn(slack, Reply(calls=[("list_files", {"path": "."})]))
    assert len(slack.model.requests) == 3 and "its limit of 3 steps" in slack.texts()[-1]
    await still_answers(slack)


@both_wires
async def test_calls_that_share_a_provider_id_are_still_separate(slack):
    slack.config["policy"]["mode"] = "auto"
    step = Reply(calls=[("shell", {"command": "echo x >> count"}, "call_0")] * 2)
    await turn(slack, step, step, Reply("Finished."))
    assert slack.lines() == ["x"] * 4 and slack.texts()[-1] == "Finished."


async def test_file_changes_are_shown_as_a_diff_and_reads_run_unasked(each):
    s = each
    (s.work / "app.conf").write_text("port = 80\nhost = a\n")
    edit = ("edit_file", {"path": "app.conf", "old": "80", "new": "8080"})
    await turn(s, Reply(calls=[("read_file", {"path": "app.conf"}), edit]), Reply("Finished."))
    assert s.texts()[0] == "✓ Ran read_file: app.conf"
    assert "-port = 80\n+port = 8080" in s.texts()[1]
    await s.say("1")
    await s.sees("Finished.")
    assert (s.work / "app.conf").read_text() == "port = 8080\nhost = a\n"
    assert s.audit("call.ok")[-1]["files_changed"] == ["app.conf"]


async def test_a_channel_has_its_own_tools_and_instructions(slack):
    s = slack
    s.channel |= {"tools": ["read_file", "list_*"], "instructions": "This is production."}
    s.config["model"]["instructions"] = "We run Debian."
    await turn(s, shell("id"), Reply("No shell here."))
    await s.say("!sh id")
    await s.idle()
    request = s.model.requests[0]
    assert request.tools == ["read_file", "list_files"] and s.count("no such tool") == 2
    assert "We run Debian.\n\nThis is production." in request.system


async def test_new_forgets_the_history_once_its_turn_comes(telegram):
    s = telegram
    s.config["policy"]["mode"] = "auto"
    await s.start()
    for text in ("one", "!sh echo $((6 * 7))", "two", "!new", "three"):
        await s.ask(text)
    await s.idle()
    assert [len(request.users) for request in s.model.requests] == [1, 3, 1]
    assert "42" in s.model.requests[1].all_results[0]


@both_wires
async def test_stop_ends_a_hanging_stream_and_drops_only_the_senders_requests(each):
    s, other = each, each.chat.thread()
    s.model.on("go", Reply("Half a thou", hang=True))
    await s.start()
    await s.ask("go")
    await s.sees("Half a thou")
    await s.ask("mine")
    await s.ask("theirs", "ben")
    await s.ask("elsewhere", place=other)
    await s.sees("You said", other)
    await s.say("!stop")
    await s.idle()
    assert s.count("Stopped by Ana") == s.count("Dropped 1 waiting request") == s.count("(interrupted)") == 1
    assert s.texts()[-1] == "You said: Ben: theirs" and not s.count("mine")
    assert "Ana stopped it" in s.model.requests[-1].users[-2]
    await until(lambda: not s.model.open_streams)


@both_wires
async def test_stop_reports_what_ran_and_leaves_a_valid_history(slack):
    s = slack
    s.config["policy"]["mode"] = "auto"
    commands = ["touch first", "touch second; echo so' 'far; sleep 300", "touch third"]
    s.model.on("go", Reply(calls=[("shell", {"command": command}) for command in commands]))
    await s.start()
    await s.ask("go")
    await s.sees("so far")
    await s.say("!stop", "ben")
    report = await s.sees("Stopped by Ben")
    assert "Ran shell: touch first" in report.text and "Stopped shell: touch second" in report.text
    assert "third" not in report.text and not (s.work / "third").exists()
    await still_answers(s)
    assert ["Interrupted" in result for result in s.model.requests[-1].all_results] == [False, True, True]
    assert "so far" in s.model.requests[-1].all_results[1] and s.count("so far") == 1


async def test_stop_cancels_an_open_prompt_at_once(each):
    s = each
    await turn(s, shell("touch m"))
    await s.say("!stop")
    await s.say("1")
    await still_answers(s)
    prompt = await s.prompt()
    assert "Cancelled" in prompt.text and not prompt.buttons and not (s.work / "m").exists()


@both_wires
async def test_an_empty_reply_is_retried_and_never_stored(slack):
    slack.model.once(Reply())
    await turn(slack, Reply("Here."))
    await still_answers(slack)
    assert slack.texts()[0] == "Here." and slack.model.requests[-1].assistants == ["Here."]


@both_wires
async def test_a_cut_off_call_is_never_offered_and_retries_are_bounded(slack):
    cut = Reply(calls=[("write_file", '{"path": "a", "content": "half')], finish="length")
    looks_whole = Reply(calls=[("shell", {"command": "rm -r /tmp/x"})], finish="length")
    await turn(slack, cut, looks_whole, cut)
    assert len(slack.model.requests) == 3 and not slack.count(ASKS) and not list(slack.work.iterdir())
    assert all("cut off" in result for result in slack.model.requests[-1].results)
    assert "model: The answer was cut off" in slack.texts()[-1]
    await still_answers(slack)


@pytest.mark.parametrize(
    "reply", [Reply(hang=True), Reply("A few", hang=True), Reply(status=500)], ids=["silent", "stalls", "500"]
)
async def test_a_failing_provider_gives_one_notice_and_spoils_nothing(telegram, reply):
    s = telegram
    s.config["model"] |= {"timeout": "3s", "retries": 0}
    await turn(s, reply)
    assert s.count("⚠ model:") == 1 and s.texts()[-1].startswith("⚠ model:") and s.chat.typing
    await still_answers(s)
    assert not s.model.requests[-1].assistants


async def test_the_fallback_replaces_a_half_written_bubble(each):
    s, shown = each, asyncio.Event()
    s.config["model"] |= {"retries": 0, "fallbacks": [s.model.config(name="openai:spare")]}
    s.model.once(Reply("A wrong start", hold=shown, cut=True))
    s.model.on("go", Reply("The answer."))
    await s.start()
    await s.ask("go")
    await s.sees("A wrong start")
    shown.set()
    await s.idle()
    assert s.texts() == ["The answer."] and s.model.requests[-1].raw["model"] == "spare"


async def test_huge_output_is_cut_and_the_next_turn_fits(slack):
    s = slack
    s.config["policy"]["mode"] = "auto"
    s.config["model"]["context_tokens"] = s.model.window = 32_000
    await turn(s, shell("seq 1 3000000"), Reply("That was long."))
    (result,) = s.model.requests[-1].results
    assert len(result) < 20_000 and "3000000" in result and " in .sayso/output/" in result
    await still_answers(s)


@pytest.mark.only_on("sqlite", to_save_time=True)
async def test_a_long_conversation_always_fits_a_small_window(slack):
    s = slack
    s.config["model"]["context_tokens"] = s.model.window = 6000
    (s.work / "notes").write_text("some words in a file\n" * 100)
    s.model.on("turn", Reply(calls=[("read_file", {"path": "notes"})] * 2), Reply("Read."))
    await s.start()
    for number in range(60):
        await s.ask(f"turn {number}")
        await s.sees("Read.", count=number + 1)
    steps = [request for request in s.model.requests if not request.wants_summary]
    assert [request.request for request in steps[::2]] == [f"Ana: turn {n}" for n in range(60)]
    assert all("You are sayso" in request.system for request in s.model.requests)


async def test_a_bug_in_a_tool_ends_only_its_turn(slack, monkeypatch):
    from runtime.tools.builtin.shell import Shell

    async def broken(*args):
        raise ZeroDivisionError

    monkeypatch.setattr(Shell, "run", broken)
    slack.expects_bug = True
    slack.config["policy"]["rules"] = [rule("allow")]
    await turn(slack, shell("ls"))
    assert slack.count("Outcome unknown") == slack.count("hit a bug") == 1
    await still_answers(slack)
