"""A message that the platform always fails to take holds up no other, and an outage loses none."""

import pytest

from hosts.delivery import bubble_sender
from runtime.conversations import threads
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, rule

ALWAYS = float("inf")
MISSING = "Something is missing here"


@pytest.fixture(autouse=True)
def _short_deadline(monkeypatch):
    monkeypatch.setattr(bubble_sender, "DEADLINE", 0.1)
    monkeypatch.setattr(bubble_sender, "LONGEST_BACKOFF", 0.1)


def fail_posts(s, when, ops=("send", "edit")):
    for op in ops:
        s.chat.fail("500", op=op, times=ALWAYS, when=when)


async def later_messages_arrive(s):
    await s.ask("!whoami")
    await s.sees("You are")
    await s.idle()


async def test_it_goes_as_plain_text(each):
    fail_posts(each, lambda post: "bold" in post.styles)
    each.model.on("go", Reply("It is **done**."))
    await each.start()
    await each.ask("go")
    await each.sees("It is **done**.")
    await later_messages_arrive(each)
    assert not each.chat.uploads and not each.audit("delivery.failed")


async def test_it_goes_as_a_file(each):
    fail_posts(each, lambda post: "poison" in post.text)
    each.model.on("go", Reply("poison here"))
    await each.start()
    await each.ask("go")
    await each.sees("its text is in message.txt")
    await later_messages_arrive(each)
    assert [upload.data for upload in each.chat.uploads] == [b"poison here"]
    assert not each.audit("delivery.failed")


@pytest.mark.parametrize("markup_is_refused", [False, True])
async def test_one_bubble_of_several_is_given_up_with_a_notice(telegram, markup_is_refused):
    s = telegram
    if markup_is_refused:
        s.chat.fail("markup", times=ALWAYS, when=lambda post: "bold" in post.styles)
    fail_posts(s, lambda post: "poison" in post.text)
    fail_posts(s, lambda post: True, ["upload"])
    parts = [f"{word} {'x ' * 1500}" for word in ("first", "**poison**", "last")]
    s.model.on("go", Reply("\n\n".join(parts), chunk=20_000))
    await s.start()
    await s.ask("go")
    await s.sees("last x")
    await later_messages_arrive(s)
    assert [s.count(text) for text in ("first x", MISSING, "last x")] == [1, 1, 1]
    (entry,) = s.audit("delivery.failed")
    assert entry["turn"] == 1 and "kept failing" in entry["why"]
    assert "kept failing" in s.query("select undelivered from turn where id = 1")[0][0]


async def test_an_edit_that_always_fails_is_posted_instead(telegram):
    s = telegram
    await s.start()
    await s.ask("!sh true")
    prompt = await s.prompt()
    fail_posts(s, lambda post: True, ["edit"])
    await s.answer(prompt, 2)
    await s.sees("Denied by Ana")
    await later_messages_arrive(s)


async def test_a_prompt_that_cannot_be_shown_is_cancelled(each):
    fail_posts(each, lambda post: ASKS in post.text)
    await each.start()
    await each.ask("!sh echo x >> count")
    await each.sees(MISSING)
    await later_messages_arrive(each)
    assert each.audit("call.cancelled") and not each.lines() and not each.chat.uploads


async def test_a_file_that_always_fails_is_given_up(each):
    each.config["policy"]["rules"] = [rule("allow", tool="send_file")]
    (each.work / "a.txt").write_text("a")
    fail_posts(each, lambda post: True, ["upload"])
    each.model.on("go", Reply(calls=[("send_file", {"path": "a.txt"})]), Reply("Sent."))
    await each.start()
    await each.ask("go")
    await each.sees("Sent.")
    assert each.count(MISSING) == 1 and each.audit("delivery.failed")


async def test_the_rest_of_a_long_reply_goes_in_bubbles_if_its_file_always_fails(telegram, monkeypatch):
    monkeypatch.setattr("hosts.delivery.flood_guard.BUBBLES_BEFORE_FILE", 1)
    fail_posts(telegram, lambda post: True, ["upload"])
    telegram.model.on("go", Reply("x " * 6000 + "the end", chunk=20_000))
    await telegram.start()
    await telegram.ask("go")
    await telegram.sees("the end")


async def test_an_outage_loses_nothing_even_if_it_ends_just_before_the_notice(each):
    notices = []

    def is_down(post):
        notices.extend([post] * bool(post and MISSING in post.text))
        return len(notices) < 3

    each.chat.fail("500", times=ALWAYS, when=is_down)
    each.chat.fail("500", op="upload", times=ALWAYS)
    await each.start()
    await each.ask("!whoami")
    await each.sees("You are")
    await each.idle()
    assert len(notices) == 3 and not each.audit("delivery.failed")


async def test_a_reply_to_a_closed_chat_is_recorded(each):
    each.chat.fail("gone", times=ALWAYS)
    await each.start()
    await each.ask("hello")
    assert (await until(lambda: each.audit("delivery.failed")))[0]["turn"] == 1


async def test_a_message_that_was_sent_is_not_repeated_if_settling_it_hits_a_bug(telegram, monkeypatch):
    s = telegram
    s.model.on("first", Reply("The first answer."))
    s.place = s.chat.direct("ana")
    await s.start()
    with monkeypatch.context() as patch:
        patch.setattr(threads, "opened", lambda *_: 1 / 0)
        await s.ask("first")
        await until(lambda: s.query("select 1 from bubble") and not s.app.delivery.busy)
    await s.ask("second")
    await s.sees("You said")
    assert s.count("The first answer.") == 1
