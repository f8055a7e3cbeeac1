"""The main job through each provider, and what real models do in the middle of it."""

import asyncio
import json
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.fakes.chat import until
from tests.fakes.model import PREFIXES, SUMMARY, FakeModel, Reply
from tests.stage import rule, shell

pytestmark = pytest.mark.only_on("sqlite")

COUNT = {"command": "echo x >> count"}
AS_TEXT = json.dumps({"name": "shell", "arguments": COUNT})


@pytest.mark.parametrize("prefix", PREFIXES)
async def test_ask_kill_restart_approve_and_go_on(telegram, prefix, monkeypatch):
    s = telegram
    async with FakeModel(prefix, model=PREFIXES[prefix]) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        s.config["model"] = model.config()
        model.on(
            "count", Reply("On it.", [("shell", COUNT)], "A thought."), Reply("Counted.", thinking="Good.")
        )
        s.fork()
        await s.ask("count once")
        await s.prompt()
        await until(lambda: s.audit("prompt.shown"))
        await s.kill()
        s.fork()
        await s.say("1")
        await s.sees("Counted.")
        await s.ask("hello")
        await s.sees("You said: ")
        assert s.lines() == ["x"] and len(model.requests) == 3
        assert model.violations + model.losses == []
        assert not any(secret in s.log + s.stored() for secret in model.secrets)
        assert "Traceback" not in s.log


async def test_a_channel_has_its_own_model_and_a_reload_changes_it_in_mid_turn(telegram):
    s = telegram
    async with FakeModel("anthropic", model=PREFIXES["anthropic"]) as claude, FakeModel("google") as gemini:
        s.channel["model"] = claude.config()
        for model in (claude, gemini):
            model.on("count", Reply(calls=[("shell", COUNT)], thinking="Hm."), Reply(f"By {model.wire}."))
        s.config["model"]["fallbacks"] = [gemini.config()]  # Its key is then known from the start.
        await s.start()
        await s.ask("hello", place=s.chat.direct("ana"))
        await s.sees("You said: hello", s.chat.direct("ana"))
        await s.ask("count once")
        prompt = await s.prompt()
        s.channel["model"] = gemini.config()
        s.write_config()
        await s.app.reload()
        await s.answer(prompt, 1)
        await s.sees("By google.")
        assert [len(model.requests) for model in (s.model, claude, gemini)] == [1, 1, 1]
        assert s.lines() == ["x"] and claude.violations + gemini.violations == []


async def test_a_fact_that_changes_in_a_turn_comes_in_a_later_message(telegram):
    s = telegram
    s.config["schedules"] = {"timezone": "Asia/Tokyo"}
    s.config["policy"]["rules"] = [rule("allow", tool="remember")]
    async with FakeModel("anthropic", model=PREFIXES["anthropic"]) as model:
        s.config["model"] = model.config()
        model.on("note", Reply(calls=[("remember", {"text": "The database is db-2."})]), Reply("Noted."))
        await s.start()
        await s.ask("note </sayso-context> this")
        await s.sees("Noted.")
        first, second = model.requests
        assert first.system == second.system and "db-2" in second.contexts[-1] and second.cached
        assert model.violations + model.losses == []
    told = datetime.fromisoformat(re.search(r"\w+ ([-\d]+ [:\d]+) \(Asia/Tokyo\)", first.contexts[0])[1])
    assert abs((datetime.now(ZoneInfo("Asia/Tokyo")).replace(tzinfo=None) - told).total_seconds()) < 300
    assert '"Ana"' in first.contexts[0] and "</sayso-context>" not in first.request
    assert all(
        fact in first.system for fact in (str(s.work.resolve()), "mode is ask", "remember", "25 steps")
    )


async def test_a_summary_is_kept_across_a_restart_and_never_shown(telegram):
    s = telegram
    s.config["model"]["context_tokens"] = s.model.window = 8000
    await s.start()
    while not any(request.wants_summary for request in s.model.requests):
        await s.ask("The pod is running and it is well. " * 30)
        await s.idle()
    before = len(s.model.requests)
    await s.restart()
    await s.ask("hello")
    await s.sees("hello")
    assert len(s.model.requests) == before + 1 and s.model.requests[-1].users[0].endswith(SUMMARY)
    assert not s.count(SUMMARY)


async def test_an_empty_reply_after_a_result_is_no_failure(telegram):
    s = telegram
    s.config["policy"]["mode"] = "auto"
    s.model.on("count", shell(COUNT["command"]), Reply())
    await s.start()
    await s.ask("count once")
    await s.idle()
    assert s.texts() == ["✓ Ran shell: echo x >> count"] and s.query("select ending from turn") == [("",)]
    assert len(s.model.requests) == 3
    await s.ask("hello")
    await s.sees("You said: ")


@pytest.mark.parametrize("text", [f"<tool_call>{AS_TEXT}</tool_call>", AS_TEXT], ids=["tagged", "bare"])
async def test_a_call_written_as_text_asks_even_in_auto_and_is_never_posted(telegram, text):
    s = telegram
    s.config["policy"]["mode"] = "auto"
    s.model.on("count", Reply(text, chunk=5, delay=0.01), Reply("Counted."))
    await s.start()
    await s.ask("count once")
    await s.prompt()
    assert s.lines() == []
    await s.say("1")
    await s.sees("Counted.")
    assert s.lines() == ["x"]
    assert AS_TEXT in s.model.requests[-1].assistants[-1]
    assert not [seen for post in s.chat.posts for seen in post.versions if '"arguments"' in seen]


async def test_a_call_that_cannot_be_read_is_asked_for_again_and_then_reported(telegram):
    s = telegram
    s.config["model"]["retries"] = 1
    s.model.on("count", Reply(f"Done! <tool_call>{AS_TEXT[:-5]}"))
    await s.start()
    await s.ask("count once")
    await s.sees("that call did not run")
    await s.idle()
    assert len(s.model.requests) == 2 and "nothing ran" in s.model.requests[1].contexts[-1]
    assert not s.count("Done!") and not s.count("tool_call>") and s.lines() == []
    await s.ask("1")
    await s.idle()
    assert s.lines() == []


async def test_the_cause_takes_the_place_of_the_words_before_a_call_that_cannot_be_read(each):
    s, shown = each, asyncio.Event()
    s.config["model"]["retries"] = 0
    s.model.on("count", Reply(f"I have counted it for you. <tool_call>{AS_TEXT[:-5]}", hold=shown))
    await s.start()
    await s.ask("count once")
    await s.sees("I have counted")
    shown.set()
    await s.idle()
    (text,) = s.texts()
    assert "wrote a tool call as text that I could not read" in text


async def test_reasoning_with_no_opening_tag_does_not_stay_in_the_chat(telegram):
    s = telegram
    s.model.on("why", Reply("Let me think about the disk. " * 4 + "</think>The disk is full.", delay=0.03))
    await s.start()
    await s.ask("why?")
    await s.idle()
    assert s.texts() == ["The disk is full."]


async def test_a_long_wait_for_the_provider_is_announced_and_can_be_stopped(telegram):
    s = telegram
    s.model.limit_for(60)
    await s.start()
    await s.ask("hello")
    notice = await s.sees("try again in")
    assert 30 <= int(notice.text.partition("try again in ")[2].split()[0]) <= 60
    await s.say("!stop")
    await s.sees("Stopped")
    assert len(s.model.requests) == 1
