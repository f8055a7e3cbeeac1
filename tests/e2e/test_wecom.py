"""A platform with no buttons, edits, acknowledgements or order."""

import asyncio

import pytest

from hosts.wecom import connection, host
from tests.e2e.test_plans import plan, sh, step
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.wecom import FakeWeCom
from tests.stage import code_of, shell

INTRO = "I will restart the api now, and then check that it has come back up."
on_sqlite = pytest.mark.only_on("sqlite")


@pytest.fixture
async def s(staged, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_BACKOFF", 0.02)
    async with staged(FakeWeCom) as stage:
        yield stage


async def serving(s):
    before = s.chat.subscriptions
    s.fork()
    await until(lambda: s.chat.subscriptions > before, timeout=90, why=lambda: s.log)


async def test_ask_kill_restart_and_approve(s):
    restart, written = "echo restarted >> count", asyncio.Event()
    first = Reply(INTRO, calls=[("shell", {"command": restart})], hold=written, chunk=8, delay=0.05)
    s.model.on("restart the api", first, Reply("The api is back."))
    await serving(s)
    await s.ask("restart the api")
    growing = await s.sees("I will")
    written.set()
    prompt = await s.prompt()
    assert growing.versions[0] != INTRO == growing.text
    assert prompt.code == [("", restart)] and "can @mention me with a number." in prompt.text.splitlines()[-1]
    await until(lambda: s.audit("prompt.shown"))

    await s.kill()
    assert s.lines() == []
    await serving(s)
    await s.say("1 @Ops Robot\u2005")
    await s.sees("The api is back.")
    await until(lambda: not s.chat.spinning)
    closed = f"{code_of(prompt)}: Approved by Ana."
    assert s.texts() == [INTRO, prompt.text, closed, f"✓ Ran shell: {restart}", "The api is back."]
    assert s.lines() == ["restarted"] and len(s.model.requests) == 2
    assert "Traceback" not in s.log and s.chat.secret not in s.log + s.stored()


@on_sqlite
@pytest.mark.parametrize("still_open", [True, False])
async def test_after_a_crash_the_half_written_answer_is_closed_or_its_repeat_is_marked(s, still_open):
    written = asyncio.Event()
    s.model.on("go", Reply(INTRO, hold=written))
    await serving(s)
    await s.ask("go")
    half = await s.sees("I will")
    await until(lambda: s.query("select 1 from bubble where message != ''"))
    await s.kill()
    if not still_open:
        s.chat.forget_requests()
    written.set()
    await s.start()
    await until(lambda: len(s.texts()) == 2)
    await s.idle()
    assert s.texts() == (
        ["(interrupted)", INTRO] if still_open else [half.versions[-1], f"(resent)\n{INTRO}"]
    )
    assert s.chat.posts[1].raw["msgtype"] == "markdown" and bool(s.chat.spinning) != still_open


@on_sqlite
async def test_streams_are_sealed_for_size_and_age_with_nothing_lost_or_repeated(s, monkeypatch):
    text, written = "\n\n" + " ".join(f"第{n}项。" for n in range(2200)), asyncio.Event()
    s.model.on("go", Reply(text, hold=written, after=" The end.", chunk=500, delay=0.02))
    await s.start()
    await s.ask("go")
    await s.sees("第2199项")
    assert len(s.texts()) == 2 and s.chat.spinning == s.chat.posts[1:] and len(s.chat.posts[0].versions) > 2

    def sealed_once_old():
        """It is aged each time, because the record of its latest edit may come after that edit is seen."""
        aged = "json_set(posted, '$.tried_at', '2020-01-01T00:00:00Z')"
        s.query(f"update bubble set posted = {aged} where position = 1")
        s.app.delivery._senders[s.place]._nudge.set()  # This stands in for its next periodic check.
        return len(s.texts()) == 3

    await until(sealed_once_old)
    assert s.chat.spinning == s.chat.posts[2:]
    written.set()
    await s.sees("The end.")
    await s.idle()
    assert " ".join(s.texts()).split() == f"{text} The end.".split() and not s.chat.spinning


@on_sqlite
async def test_a_stream_ends_when_it_is_stopped_and_is_repeated_with_a_mark_if_it_lapsed(s):
    written = asyncio.Event()
    s.model.on("go", Reply("Half", hold=written, after=" and whole."))
    await s.start()
    await s.ask("go")
    await s.sees("Half")
    await s.ask("!stop")
    await s.sees("Stopped by")
    assert s.texts()[:2] == ["Half", "(interrupted)"] and not s.chat.spinning
    await s.ask("go")
    await s.sees("Half", count=2)
    s.chat.stream_seconds = 0
    written.set()
    await s.sees("and whole.")
    s.chat.stream_seconds = 360
    await s.idle()
    assert s.texts()[3:] == ["Half", "(resent)\nHalf and whole."]


@on_sqlite
async def test_a_number_counts_only_after_the_prompt_and_not_in_reply_to_something_else(s, monkeypatch):
    monkeypatch.setattr(host, "LIMITED_FOR", 0.02)
    s.place = s.chat.direct("ana")
    s.model.on("go", shell("echo '<@Ben>' >> count", "Ask <@Ben>."), Reply("Done."))
    await s.start()
    s.chat.fail("429", times=float("inf"), when=lambda post: "Approval needed" in post.text)
    await s.say("go")
    await until(lambda: any("Approval needed" in post.text for *_, post in s.chat.attempts))
    await s.say("1")
    s.chat.faults.clear()
    prompt = await s.prompt()
    await s.sees("may have been typed before")
    await s.say("1", reply_to=s.chat.posts[0])
    await s.sees("replied to another message")
    assert not s.lines() and "can reply with a number." in prompt.text
    await s.say("1", reply_to=prompt)
    await s.sees("Done.")
    assert s.lines() == ["<@Ben>"]


@on_sqlite
async def test_a_vote_from_elsewhere_does_not_cost_a_prompt_that_is_not_yet_whole(s, monkeypatch):
    monkeypatch.setattr(host, "LIMITED_FOR", 0.02)
    other = s.chat.group(2)
    s.channel |= {"approvers": ["members"], "quorum": 2, "route": other.channel}
    await s.start()
    await s.ask("!whoami", place=other)
    s.chat.fail("429", times=float("inf"), when=lambda post: post.place == other and "tail" in post.text)
    await s.ask(f"!sh true {'x ' * 11_000}; echo tail >> count")
    await until(lambda: s.audit("prompt.shown") and any("Approval" in text for text in s.texts(other)))
    await s.ask("1")
    await s.sees("Counted Ana")
    s.chat.faults.clear()
    await until(lambda: len(s.audit("prompt.shown")) == 2)
    assert "echo tail" in s.texts(other)[-1] and s.count("Approval needed") == 1
    await s.ask("1", "ben", other)
    await until(s.lines)


@pytest.mark.only_on("postgres")
async def test_a_process_that_may_no_longer_lead_does_not_reconnect(s, caplog, monkeypatch):
    leads = True

    async def can_write(self):
        return leads

    monkeypatch.setattr("runtime.service.runtime.Runtime.can_write", can_write)
    await s.start()
    leads = False
    s.chat.cut()
    await until(lambda: "still leads" in caplog.text)
    assert s.chat.subscriptions == 1 and not next(h for h in s.app._hosts if h.name == "wecom").listening
    leads = True
    await until(lambda: s.chat.subscriptions == 2)


@on_sqlite
async def test_each_line_of_a_plan_comes_once_and_in_order(s):
    s.model.on("move", plan(step(1), sh("false"), step(3)), Reply("That is all."))
    await s.start()
    await s.ask("move the api")
    await s.prompt()
    await s.idle()
    await s.ask("1")
    await s.sees("That is all.")
    assert [text.partition(":")[0] for text in s.texts()[2:-1]] == [
        "✓ Ran step 1 of 3, shell",
        "✗ step 2 of 3, shell failed",
        "✗ Did not run step 3 of 3, shell",
        "✓ Ran undo of step 1, shell",
        "✗ plan failed",
    ]
