"""Each limit refuses quickly and by name; and what is pruned."""

import pytest

from tests.fakes.model import Reply
from tests.stage import rule, shell


@pytest.mark.parametrize(("key", "value"), [("message_chars", 500), ("body_mb", 0.001)])
async def test_a_message_that_is_too_long(slack, key, value):
    slack.config["limits"][key] = value
    await slack.start()
    await slack.ask("é" * 600)
    await slack.ask("short")
    await slack.idle()
    assert f"limits.{key}" in slack.texts()[0] and len(slack.model.requests) == 1


async def test_a_full_queue_still_takes_answers(slack):
    s = slack
    s.config["limits"]["queued"] = 2
    await s.start()
    await s.say("!sh true")
    await s.prompt()
    for text in ("one", "two", "three", "1"):  # A turn with no model cannot be steered, so these wait.
        await s.say(text)
    await s.idle()
    assert s.count("waiting here. The limit is 2.") == 1
    assert [request.request for request in s.model.requests] == ["Ana: one", "Ana: two"]


async def test_the_request_rate_is_by_person_across_platforms(both):
    s, other = both, both.chats[1].thread()
    s.config["limits"]["requests_per_minute"] = 2
    await s.start()
    for user, place in (("ana", s.place), ("ana", other), ("ana", other), ("ben", other)):
        await s.ask("hello", user, place)
        await s.idle()
    assert ["limits.requests_per_minute" in text for text in s.texts(other)] == [False, True, False]


async def test_time_spent_waiting_for_people_is_not_work(slack):
    s = slack
    s.config["limits"]["turn_time"] = "4s"
    s.model.on("go", shell("true"), Reply("Finished."))
    s.model.on("ramble", Reply("and on ", endless=True, delay=0.05))
    await s.start()
    await s.ask("go")
    await s.prompt()
    other = s.chat.thread()
    await s.ask("ramble", place=other)
    await s.sees("limit of 4 s of work", other)
    await s.say("1")
    await s.sees("Finished.")


async def test_time_spent_on_a_download_a_preview_or_a_check_is_work(slack):
    s, endless = slack, ["sleep", "600"]
    s.config["limits"]["turn_time"] = "1s"
    s.config["actions"] = {
        "previewed": {"command": ["true"], "preview": endless},
        "checked": {"command": ["true"], "verify": endless},
    }
    s.config["policy"]["rules"] = [rule("allow", tool="checked")]
    s.chat.fail("hang", op="download")
    await s.start()
    places = [s.chat.thread() for _ in range(3)]
    await s.chat.attach(places[0], "ana", "see this", "app.log", b"disk full", mention=True)
    await s.say("!run previewed", place=places[1])
    await s.say("!run checked", place=places[2])
    for place in places:
        await s.sees("limit of 1 s of work", place)
    assert not s.model.requests and not s.query("select 1 from approval")


@pytest.mark.parametrize(("key", "value"), [("daily_tokens", 10), ("daily_usd", 0.001)])
async def test_a_daily_budget_is_by_channel_and_outlasts_a_restart(slack, key, value):
    s, other = slack, slack.chat.thread(2)
    s.config["limits"][key] = value
    s.config["model"]["price"] = {"input": 1000, "output": 1000}
    await s.start()
    await s.ask("one")
    await s.idle()
    await s.restart()
    await s.ask("two")
    await s.ask("three", place=other)
    await s.idle()
    await s.say("!usage")
    usage = await s.sees("Today")
    ((tokens,),) = s.query("select input_tokens + output_tokens from spend order by id limit 1")
    assert f"{tokens:,} tokens" in usage.text and f"${tokens / 1000:.4f}" in usage.text
    assert f"limits.{key}" in s.texts()[1] and len(s.model.requests) == 2


async def test_a_file_that_is_too_big(slack):
    slack.config["limits"]["file_mb"] = 0.001
    slack.model.on("go", Reply(calls=[("write_file", {"path": "a", "content": "x" * 2000})]), Reply("No."))
    await slack.start()
    await slack.ask("go")
    await slack.idle()
    assert "file_mb" in slack.texts()[0] and not list(slack.work.iterdir())


async def test_old_finished_rows_go_and_the_audit_log_and_open_prompts_stay(slack):
    s, waiting = slack, slack.chat.thread()
    s.config["policy"]["timeout"] = "60d"
    s.model.on("go", shell("true"), Reply("Finished."))
    await s.start()
    await s.ask("go")
    await s.answer(await s.prompt(), 1)
    await s.say("!sh touch m", place=waiting)
    await s.sees("Finished.")
    await s.idle()
    logged = s.audit()
    await s.time_passes(days=31)
    await s.app.runtime.housekeeper.tidy()
    tables = ("turn", "step", "call", "approval", "copy", "outgoing", "bubble", "inbox", "spend")
    assert [len(s.query(f"select 1 from {table}")) for table in tables] == [1] * 7 + [0, 0]
    assert s.audit() == logged
    await s.say("1", place=waiting)
    await s.sees("Ran shell", waiting)
    assert "Approved by" in s.texts(waiting)[0]
