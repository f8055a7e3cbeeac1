"""The real `sayso run` process, with the platforms' rate limits on."""

import asyncio

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, shell

INTRO = "I will restart the api now, and then check that it has come back up."


@pytest.fixture
def wire(platform):
    return "openai" if platform.name == "slack" else "anthropic"


async def test_ask_kill_restart_approve_and_then_allow(each, has_bubblewrap):
    s, restart = each, "echo restarted >> count"
    s.config["workspace"]["sandbox"] = "required" if has_bubblewrap else "off"
    written = asyncio.Event()
    first = Reply(INTRO, calls=[("shell", {"command": restart})], hold=written, chunk=8, delay=0.05)
    s.model.on("restart the api", first, Reply("The api is back."))
    s.model.on("is it up", shell("systemctl status api"), Reply("Checked."))
    await s.spawn()

    await s.ask("restart the api")
    growing = await s.sees("I will", timeout=90)  # a cold start, on a machine that may be busy
    written.set()
    prompt = await s.prompt()
    assert growing.versions[0] != INTRO == growing.text
    assert prompt.text.startswith(ASKS) and "asked by Ana" in prompt.text and restart in prompt.text
    assert list(prompt.buttons)[:2] == ["Approve", "Deny"]
    await until(lambda: s.audit("prompt.shown"))

    await s.kill()
    assert s.lines() == []
    await s.spawn()
    await s.say("1")
    await s.sees("The api is back.", timeout=90)
    assert s.lines() == ["restarted"]
    assert "Approved by Ana" in prompt.text and restart in prompt.text and not prompt.buttons
    assert s.texts() == [INTRO, prompt.text, f"✓ Ran shell: {restart}", "The api is back."]
    assert len(s.model.requests) == 2
    moves = [entry["to"] for entry in s.audit("call.")]
    assert moves == ["proposed", "waiting", "cleared", "started", "ok"]

    await s.say('!policy allow shell "systemctl status *"', "dee")
    await s.sees("Policy changed")
    await s.ask("is it up?")
    await s.sees("Checked.")
    assert s.count(ASKS) == 1 and s.audit("call.started")[-1]["verdict"]["effect"] == "allow"

    elsewhere = s.chat.thread(2)
    await s.ask("is it up?", place=elsewhere)
    await s.prompt(elsewhere)
    assert "Traceback" not in s.log
