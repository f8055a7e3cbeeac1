"""A very long message or command neither floods its chat nor holds up another, and none of it is lost."""

import asyncio
import math
import re
import threading

import pytest

from runtime.conversations import attachments, outbox, quotes
from runtime.policy import judge
from runtime.protocol import Notice
from runtime.store.tables import Turn
from runtime.util.large_work import outside_transaction
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.wecom import FakeWeCom
from tests.stage import shell


def numbered(count, width=1000):
    return "\n\n".join(f"line{n} " + "w" * width for n in range(count))


def numbers(s):
    """Those of the lines that arrived, in bubbles and then in files."""
    texts = [*s.texts(), *(upload.data.decode() for upload in s.chat.uploads)]
    return [int(number) for number in re.findall(r"line(\d+) ", "\n".join(texts))]


async def test_the_rest_of_a_long_reply_is_one_file(each):
    each.model.on("go", Reply(numbered(170), chunk=20_000))
    await each.start()
    await each.ask("go")
    await each.idle()
    assert len(each.texts()) == 9 and [upload.name for upload in each.chat.uploads] == ["reply.md"]
    assert numbers(each) == list(range(170))


@pytest.mark.only_on("sqlite")
async def test_wecom_gets_the_rest_as_a_file_too(staged):
    async with staged(FakeWeCom) as s:
        s.model.on("go", Reply(numbered(260), chunk=20_000))
        await s.start()
        await s.ask("go")
        await until(lambda: s.chat.uploads)
        await s.idle()
        assert len(s.texts()) == 9 and len(s.chat.uploads) == 1
        assert numbers(s) == list(range(260))


async def test_a_refused_file_goes_in_bubbles(each):
    each.chat.fail("markup", op="upload")
    each.model.on("go", Reply(numbered(130), chunk=200_000))
    await each.start()
    await each.ask("go")
    await each.idle()
    assert numbers(each) == list(range(130)) and not each.chat.uploads


@pytest.mark.parametrize("still_writing", [False, True])
async def test_a_stop_ends_a_flood(each, still_writing):
    each.model.on("go", Reply(numbered(170) + "\n\nMore follows. ", chunk=200_000, hang=still_writing))
    await each.start(paced=True)
    await each.ask("go")
    await until(each.texts)
    await each.say("!stop")
    await each.sees("Stopped by" if still_writing else "stopped posting")
    assert each.count("line") <= 6 and len(each.chat.uploads) == 1
    assert numbers(each) == list(range(170))


async def test_a_stop_ends_a_flood_whose_file_is_refused(each):
    each.chat.fail("markup", op="upload", times=math.inf)
    each.model.on("go", Reply(numbered(170) + "\n\nMore follows. ", chunk=200_000, hang=True))
    await each.start(paced=True)
    await each.ask("go")
    await until(each.texts)
    await each.say("!stop")
    await each.sees("Stopped by")
    assert each.count("line") <= 6 and each.count("I left out the last") == 1


async def test_retries_of_the_file_of_a_stopped_reply_post_no_more_bubbles(telegram):
    s, shown = telegram, []
    s.chat.fail("500", op="upload", times=2, when=lambda post: not shown.append(len(s.texts())))
    s.model.on("go", Reply(numbered(170) + "\n\nMore follows. ", chunk=200_000, hang=True))
    await s.start(paced=True)
    await s.ask("go")
    await until(s.texts)
    await s.say("!stop")
    await s.sees("Stopped by")
    assert shown == [len(s.texts()) - 1] * 2 and numbers(s) == list(range(170))
    assert s.chat.uploads[0].data.endswith(b"(interrupted)")


async def test_a_stop_ends_a_prompt_of_many_bubbles(each):
    each.model.on("go", shell(f"touch made # {'word ' * 16_000}"))
    await each.start(paced=True)
    await each.ask("go")
    await until(each.texts)
    await each.say("!stop")
    await each.sees("Stopped by")
    assert each.count("word word") <= 7 and len(each.chat.uploads) == 1


async def test_a_long_command_is_judged_aside_and_under_the_rules_of_its_start(slack, monkeypatch):
    s, judging, go_on = slack, threading.Event(), threading.Event()

    def slowly(subject, *rest, judge=judge._judge):
        if len(subject.command or "") > 1000:
            judging.set()
            go_on.wait(60)
        return judge(subject, *rest)

    monkeypatch.setattr(judge, "_judge", slowly)
    s.config["policy"] = {"mode": "auto"}
    s.model.on("go", shell(f"echo ran >> count # {'word ' * 500}"), Reply("That is all."))
    await s.start()
    await s.ask("go")
    try:
        await until(judging.is_set)
        await s.ask("!policy deny shell", "dee", other := s.chat.thread())
        await s.sees("Policy changed", other)
    finally:
        go_on.set()
    await s.sees("That is all.")
    assert s.lines() == [] and s.count("denies this")


async def test_a_change_does_not_start_again_after_its_caller_is_cancelled(slack):
    s, working, go_on, ended = slack, threading.Event(), threading.Event(), threading.Event()

    def change(tx):
        outside_transaction("x", lambda: (working.set(), go_on.wait(60), ended.set()), if_large=True)
        outbox.post(tx, tx.conversation(s.place), Notice("Too late."))

    await s.start()
    caller = asyncio.create_task(s.app.runtime.store.run(change))
    await until(working.is_set)
    caller.cancel()
    await asyncio.wait([caller])
    go_on.set()
    await until(ended.is_set)
    await s.say("!whoami")
    await s.sees("You are")
    await s.idle()
    assert not s.count("Too late.")


async def test_an_attachment_is_stored_by_a_transaction_that_starts_again(slack, monkeypatch):
    s, working, go_on = slack, threading.Event(), threading.Event()

    def store(tx, turn, found, store=attachments.store):
        stored = store(tx, turn, found)
        tx.db.flush()
        if turn.text == "first":
            outside_transaction("x", lambda: (working.set(), go_on.wait(60)), if_large=True)
        return stored

    monkeypatch.setattr(attachments, "store", store)
    await s.start()
    await s.chat.attach(s.place, "ana", "first", "a.log", b"disk full", mention=True)
    try:
        await until(working.is_set)
        await s.chat.attach(other := s.chat.thread(), "ben", "second", "b.log", b"no route", mention=True)
        await s.sees("no route", other)
    finally:
        go_on.set()
    await s.sees("disk full")


async def test_too_many_calls_and_too_long_a_rule_are_refused(slack):
    s = slack
    s.config["policy"] = {"mode": "auto"}
    s.model.on(
        "go", Reply(calls=[("shell", {"command": f"echo {n} >> count"}) for n in range(101)], chunk=99)
    )
    await s.start()
    await s.ask("go")
    await s.sees("more than 100 calls")
    for count, command in enumerate(("test", "deny"), 1):
        await s.ask(f'!policy {command} shell "echo {"a" * 4000}"', "dee")
        await s.sees("The limit is 4,000 characters", count=count)
    assert s.lines() == []


async def test_only_the_latest_turns_are_read_to_choose_what_to_quote(slack, monkeypatch):
    s = slack
    monkeypatch.setattr(quotes, "_MOST_TURNS", 2)
    s.config["policy"] = {"mode": "auto"}
    await s.start()
    for text in ("one", "two", "!sh true", "!sh true", "!sh true"):
        await s.ask(text)
        await s.idle()
    seen = await s.app.runtime.store.run(lambda tx: quotes.seen_before(tx, tx.db.get_one(Turn, 5)))
    (ids,) = s.query("select message_ids from turn where id = 2")
    assert len(seen.requests) == 3 and seen.answered
    assert [each in ids[0] for each in seen.read_up_to] == [True]
