"""What a reply looks like, and that it all arrives, in order, whatever the platform does."""

import asyncio
import re

import pytest

from hosts.slack import host as slack_host
from hosts.telegram import host as telegram_host
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, shell


async def replied(s, text, **how):
    s.model.on("go", Reply(text, **{"chunk": 500} | how))
    await s.start()
    await s.ask("go")
    await s.idle()
    return s.chat.seen(s.place)


def bubbles(s, count):
    """Text that makes this many bubbles, each of which starts with its number."""
    size = 9000 if s.chat.name == "slack" else 3000
    return "\n\n".join(f"part{n} " + "w" * size for n in range(1, count + 1))


def parts(s):
    return [re.search(r"part\d", text)[0] + "*" * ("(resent)" in text) for text in s.texts()]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(slack_host, "SEND_TIMEOUT", 3)
    monkeypatch.setattr(telegram_host, "CALL_TIMEOUT", 3)


async def test_a_cut_code_block_is_reopened_with_its_language(each):
    lines = [f"{'  ' * (n % 3)}key_{n}: {'v' * 120}" for n in range(80)]
    prose = "Some plain words. " * 211
    posts = await replied(
        each, f"{prose}\n\n```yaml\n" + "\n".join(lines) + "\n```\n\nThat is all.", delay=0.01
    )
    blocks = [block for post in posts for block in post.code]
    assert len(blocks) > 1 and {language for language, _ in blocks} == {"yaml"}
    assert [line for _, text in blocks for line in text.splitlines()] == lines
    assert posts[-1].text.endswith("That is all.")


async def test_one_endless_code_line_joins_back(each):
    posts = await replied(each, f"```\n{'abc' * 4000}\n```")
    assert "".join(text.strip() for post in posts for _, text in post.code) == "abc" * 4000


async def test_no_emoji_is_cut_or_lost(each):
    assert "".join(post.text for post in await replied(each, "🚀" * 4500)) == "🚀" * 4500


async def test_chinese_is_cut_at_its_full_stops(each):
    posts = await replied(each, "服务已经重新启动。" * 700)
    assert len(posts) > 1 and all(post.text.endswith("。") for post in posts)
    assert "".join(post.text for post in posts) == "服务已经重新启动。" * 700


async def test_underscores_stay_underscores(each):
    text = "Set max_pool_size, then open https://example.com/a_b and https://example.com/c_d"
    (post,) = await replied(each, text)
    assert post.text == text and not post.styles


async def test_a_table_stays_readable(each):
    table = "| Service | State | Where |\n|---|---|---|\n| api | **down** | [logs](https://example.com/l) |"
    (post,) = await replied(each, table)
    assert "https://example.com/l" in post.links and re.search("api.*down.*logs", post.text, re.DOTALL)
    assert not re.search(r"\*\*|\]\(|\|---", post.text)


async def test_model_text_never_pings_even_while_it_grows(each):
    (post,) = await replied(each, "Hey <!channel> <@U0000BEN> @ben_smith @here", chunk=3, delay=0.03)
    assert len(post.versions) > 1 and not post.pings and not post.buttons


async def test_text_and_calls_keep_their_order_behind_a_slow_send(each):
    s = each
    s.config["policy"]["mode"] = "auto"
    s.chat.fail("slow", seconds=1)
    s.model.on("go", shell("echo 1", "A"), shell("echo 2", "B"), Reply("C"))
    await s.start()
    await s.ask("go")
    await s.idle()
    assert s.texts() == ["A", "✓ Ran shell: echo 1", "B", "✓ Ran shell: echo 2", "C"]
    assert s.chat.attempts[1][0] >= s.chat.posts[0].at


async def test_a_rate_limit_is_waited_out_while_messages_are_still_read(each):
    s, sibling, other = each, each.chat.thread(), each.chat.thread(2)
    s.chat.fail("429", seconds=2, when=lambda post: "part2" in post.text)
    s.model.on("go", Reply(bubbles(s, 3), chunk=10**5))
    await s.start()
    await s.ask("go")
    limited = (await until(lambda: [at for at, _, post in s.chat.attempts if "part2" in post.text]))[0]
    await asyncio.sleep(0.2)
    await s.ask("same chat", place=sibling)
    await s.ask("other chat", place=other)
    await s.idle()
    assert parts(s) == ["part1", "part2", "part3"] and s.texts(sibling) and s.texts(other)
    here = [at for at, _, post in s.chat.attempts if post.place.channel == s.place.channel]
    assert not [at for at in here if limited < at < limited + 2]


@pytest.mark.parametrize("fault", ["hang", "drop"])
async def test_a_send_that_may_have_landed_is_looked_up_or_marked(each, fault, impatient):
    each.chat.fail(fault, when=lambda post: "part2" in post.text)
    await replied(each, bubbles(each, 3), chunk=10**5)
    repeat = ["part2*"] if each.chat.name == "telegram" else []
    assert parts(each) == ["part1", "part2", *repeat, "part3"]


@pytest.mark.parametrize("fault", ["lose", "500"])
async def test_a_lost_bubble_is_sent_again_without_those_before_it(each, fault, impatient):
    each.chat.fail(fault, when=lambda post: "part3" in post.text)
    await replied(each, bubbles(each, 5), chunk=10**5)
    third = "part3*" if each.chat.name == "telegram" else "part3"
    assert parts(each) == ["part1", "part2", third, "part4", "part5"]


async def test_a_refused_connection_is_retried_unmarked(each, caplog):
    s, down = each, asyncio.Event()

    async def once_down(request):
        await down.wait()

    s.model.on_request = once_down
    await s.start()
    said = await s.ask("hello")
    await until(lambda: said.acked and s.model.requests)
    await s.chat.go_down()
    down.set()
    await until(lambda: "is tried again" in caplog.text)
    await s.chat.come_back()
    await s.sees("hello")
    assert s.texts() == ["You said: Ana: hello"]


async def test_refused_markup_goes_as_plain_text(each):
    each.chat.fail("markup", times=float("inf"), when=lambda post: "bold" in post.styles)
    posts = await replied(each, "**bold** " + "word " * 1500, chunk=10**5)
    assert " ".join(post.text for post in posts).split() == ["**bold**", *["word"] * 1500]


async def test_plain_text_pieces_are_not_repeated_when_a_later_one_must_wait(slack):
    slack.chat.fail("markup", times=float("inf"), when=lambda post: "bold" in post.styles)
    slack.chat.fail("429", seconds=0.1, when=lambda post: "last" in post.text and "bold" not in post.text)
    posts = await replied(slack, "**bold** " + "word " * 1500 + "last", chunk=10**5)
    assert " ".join(post.text for post in posts).split() == ["**bold**", *["word"] * 1500, "last"]


async def test_a_bubble_refused_in_every_form_is_reported_and_the_rest_follows(each):
    each.chat.fail("markup", times=float("inf"), when=lambda post: "part2" in post.text)
    first, second, third = await replied(each, bubbles(each, 3), chunk=10**5)
    assert "part1" in first.text and "host: Something is missing" in second.text and "part3" in third.text


async def test_a_prompt_refused_in_every_form_is_cancelled(each):
    each.chat.fail("markup", times=float("inf"), when=lambda post: ASKS in post.text)
    await each.start()
    await each.say("!sh touch m")
    await each.idle()
    assert each.audit("call.")[-1]["to"] == "cancelled" and each.count("Something is missing")


@pytest.mark.parametrize("streams", [True, False])
async def test_markup_refused_in_an_edit_goes_as_plain_text_in_the_same_message(slack, streams):
    s, go_on = slack, asyncio.Event()
    s.chat.can_stream = streams
    s.chat.fail("markup", op="edit", times=float("inf"), when=lambda post: "bold" in post.styles)
    s.model.on("go", Reply("The start", after=" and **the end**.", hold=go_on))
    await s.start()
    await s.ask("go")
    await s.sees("The start")
    go_on.set()
    await s.sees("the end")
    await s.idle()
    assert s.texts() == ["The start and **the end**."]


async def test_text_that_cannot_be_edited_in_is_posted_anew(each):
    s, go_on = each, asyncio.Event()
    s.chat.fail("markup", op="edit", times=float("inf"))
    s.model.on("go", Reply("The start", after=" and the end.", hold=go_on))
    await s.start()
    await s.ask("go")
    await s.sees("The start")
    go_on.set()
    await s.sees("the end.")


async def test_a_send_that_slack_will_not_look_up_is_repeated_and_marked(slack):
    slack.chat.errors["conversations.replies"] = "missing_scope"
    slack.chat.fail("drop")
    await slack.start()
    await slack.say("!whoami")
    await slack.sees("(resent)")


async def test_a_bubble_deleted_while_it_grows_is_posted_anew(each):
    s, go_on = each, asyncio.Event()
    s.model.on("go", Reply("The start", after=" and the end.", hold=go_on))
    await s.start()
    await s.ask("go")
    s.chat.delete(await s.sees("The start"))
    go_on.set()
    await s.idle()
    assert len(s.texts()) == 2 and s.texts()[1].split() == ["The", "start", "and", "the", "end."]


async def test_a_closed_chat_cancels_its_prompt_and_can_open_again(each, caplog):
    s = each
    s.chat.fail("gone", when=lambda post: ASKS in post.text)
    await s.start()
    await s.say("!sh touch m")
    await s.idle()
    assert s.audit("call.")[-1]["to"] == "cancelled" and "Gave up on delivery" in caplog.text
    await s.ask("hello")
    await s.sees("You said")


async def test_one_stuck_chat_delays_no_other(each):
    s, other = each, each.chat.thread(2)
    s.chat.fail("lose", when=lambda post: post.place == s.place)
    await s.start()
    await s.ask("stuck")
    await until(lambda: s.chat.attempts)
    await s.ask("free", place=other)
    await s.sees("free", other)
    assert [post.place for _, _, post in s.chat.attempts].count(s.place) == 1 and not s.texts()


async def test_busy_threads_stay_within_the_platforms_rates(each):
    s = each
    s.model.on("go", Reply("word " * 100 + "end", chunk=10, delay=0.04))
    places = [s.chat.thread() for _ in range(7)]
    await s.start(paced=True)  # the fake notes each request that is over a limit
    for place in places:
        await s.ask("go", place=place)
    await s.idle()
    assert [s.texts(place) for place in places] == [["word " * 100 + "end"]] * 7


async def test_a_group_that_becomes_a_supergroup_keeps_everything(telegram):
    s = telegram
    s.place = s.chat.group(2)
    s.config["channels"][s.place.channel] = {"approvers": ["ben"], "workspace": {"path": "work"}}
    await s.start()
    await s.say('!policy allow shell "pwd"', "dee")
    await s.ask("remember this")
    await s.say("!sh touch m")
    await s.prompt()
    await s.idle()
    s.place = s.chat.migrate(s.place)
    await s.prompt()
    await s.idle()
    await s.restart()
    await s.say("1")
    await s.say("1", "ben")
    await s.sees("Ran shell: touch m")
    await s.say("!sh pwd")
    await s.ask("and now?")
    await s.idle()
    assert s.count("Ana, you cannot decide") and s.count(str(s.work)) and (s.work / "m").exists()
    assert "Ana: remember this" in s.model.requests[-1].users
