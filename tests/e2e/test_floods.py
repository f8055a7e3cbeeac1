"""A very long message or command neither floods its chat nor holds up another, and none of it is lost."""

import re
import threading

import pytest

from runtime.policy import judge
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
