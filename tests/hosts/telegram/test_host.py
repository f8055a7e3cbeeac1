import asyncio
import itertools
import sys
import traceback
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest

from hosts import contract
from hosts.contract import Button, Card, Markdown, Span
from hosts.telegram import host as module
from hosts.telegram import inbound
from hosts.telegram.host import TelegramHost
from runtime.protocol import HeldBack, Moved, Place, Press, Sender, StartupError, StoreUnavailable
from tests.fakes.chat import until
from tests.fakes.telegram import TOKEN

HELLO = Markdown("hello")
PROMPT = Card((Span("Run it?"),), (Button("Approve", "yes", "approve"), Button("Deny", "no", "deny")))


@asynccontextmanager
async def listening(host, check=lambda arrival: None):
    arrivals = []

    async def accept(arrival):
        if not isinstance(arrival, HeldBack):  # That message arrives again in its turn.
            check(arrival)
            arrivals.append(arrival)

    task = asyncio.create_task(host.listen(accept))
    try:
        yield arrivals
    finally:
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task


async def refusal(**config):
    host = TelegramHost(**config)
    with pytest.raises(StartupError) as caught:
        await host.connect()
    await host.close()
    assert TOKEN.partition(":")[2] not in "".join(traceback.format_exception(caught.value))
    return caught.value


# Connecting


async def test_connecting_publishes_the_commands(fake, host):
    assert fake.commands == ["help", "stop"]


async def test_a_pasted_token_and_address_work_even_if_the_menu_fails(fake, caplog):
    fake.broken["setMyCommands"] = (500, "oops")
    host = TelegramHost(f" {TOKEN}\n", f"{fake.url}/")
    await host.connect()
    await host.send(fake.direct("ana"), HELLO, "k")
    await host.close()
    assert fake.texts() == ["hello"]
    assert "command menu" in caplog.text


@pytest.mark.parametrize("token", ["", "nonsense", f"bot{TOKEN}", f'"{TOKEN}"', f"{TOKEN}x"])
async def test_a_bad_token_is_named_with_its_fix(fake, token):
    error = await refusal(token=token, api_url=fake.url)
    assert error.key == "telegram.token"
    assert "@BotFather" in str(error)
    assert set(fake.violations) <= {"getMe: Unauthorized"}
    fake.violations.clear()


@pytest.mark.parametrize("status", [200, 404, 502])
async def test_a_page_that_is_not_the_api_is_named_without_the_token_that_it_quotes(fake, status):
    fake.broken["getMe"] = (status, f"<h1>No route to /bot{TOKEN.replace(':', '%3A')}/getMe</h1>")
    assert (await refusal(**fake.config())).key == "telegram.api_url"


async def test_an_unreachable_api_is_named(fake):
    await fake.go_down()
    error = await refusal(**fake.config())
    assert error.key == "telegram.api_url"
    assert fake.url in str(error)


async def test_a_webhook_is_reported_and_left_alone(fake):
    fake.webhook = "https://example.com/hook"
    assert "deleteWebhook" in str(await refusal(**fake.config()))


# Inbound


async def test_an_update_is_confirmed_only_once_it_is_stored(fake, host):
    first, second, third = [await fake.say(fake.direct("ana"), "ana", text) for text in "abc"]
    down, refused = True, []

    def store(arrival):
        if down and arrival.text == "b":
            refused.append(arrival)
            raise StoreUnavailable("disk full")

    async with listening(host, store) as arrivals:
        await until(lambda: len(refused) >= 3)
        assert (first.acked, second.acked, third.acked, host.listening) == (True, False, False, False)
        down = False
        await until(lambda: third.acked and host.listening)
    assert [arrival.text for arrival in arrivals] == ["a", "b", "c"]
    assert not host.listening


async def test_unreadable_updates_do_not_block_the_rest(fake, host, caplog):
    place = fake.direct("ana")
    fake.push(place, message={"text": "no chat"})
    fake.push(place, callback_query="nonsense")
    fake.push(place, something_new={"id": 1})
    await fake.say(place, "ana", "bad date", date="yesterday")
    last = await fake.say(place, "ana", "fine")
    async with listening(host) as arrivals:
        await until(lambda: last.acked)
    assert [arrival.text for arrival in arrivals] == ["fine"]
    assert caplog.text.count("unreadable") == 3


async def test_dead_polls_are_abandoned_and_the_backlog_arrives(fake, host, monkeypatch, caplog):
    monkeypatch.setattr(inbound, "POLL_GRACE", 0.3)
    fake.hang_polls(3)
    said = await fake.say(fake.direct("ana"), "ana", "still there?")
    async with listening(host) as arrivals:
        await until(lambda: said.acked)
    assert arrivals[0].text == "still there?"
    assert caplog.text.count("Polling Telegram failed: no answer in time") >= 3


async def test_listening_outlasts_an_outage(fake, host):
    async with listening(host) as arrivals:
        await until(lambda: host.listening and fake.polling)
        await fake.go_down()
        await until(lambda: not host.listening)
        said = await fake.say(fake.direct("ana"), "ana", "during")
        await fake.come_back()
        await until(lambda: said.acked and host.listening)
    assert [arrival.text for arrival in arrivals] == ["during"]


async def test_conflicts_are_explained_and_outlasted(fake, host, caplog):
    async with listening(host) as arrivals, aiohttp.ClientSession() as rival:
        await until(lambda: host.listening and fake.polling)
        asked = {"allowed_updates": '["message", "callback_query"]'}
        (await rival.post(f"{fake.url}/bot{TOKEN}/getUpdates", data=asked)).close()
        await until(lambda: "another program is polling" in caplog.text)
        assert "terminated by other getUpdates" in fake.violations.pop()
        await until(lambda: host.listening and fake.polling)
        fake.webhook = "https://example.com/hook"
        said = await fake.say(fake.direct("ana"), "ana", "hi")
        await until(lambda: "someone set a webhook" in caplog.text)
        fake.webhook = ""
        await until(lambda: said.acked)
    assert len(arrivals) == 1


async def test_update_ids_may_start_again_lower(fake, host, monkeypatch):
    monkeypatch.setattr(inbound, "POLL_SECONDS", 1)
    polls = []

    async def count(method, moment):
        polls.append(moment)

    fake.on_request = count
    await fake.say(fake.direct("ana"), "ana", "before")
    async with listening(host) as arrivals:
        await until(lambda: polls.count("before") >= 3)
        fake.update_ids = itertools.count(7)
        said = await fake.say(fake.direct("ana"), "ana", "a week later")
        await until(lambda: said.acked)
    assert [arrival.text for arrival in arrivals] == ["before", "a week later"]


async def test_a_redelivery_has_the_same_key_and_edits_and_bots_are_dropped(fake, host):
    async with listening(host) as arrivals:
        said = await fake.say(fake.group(), "ana", "restart web", mention=True)
        await until(lambda: said.acked)
        await fake.edit(said, "@ops_bot restart db")
        await fake.bot_says(fake.group(), "restart everything")
        await fake.bot_says(fake.direct("ana"), "restart everything")
        await fake.redeliver(said)
        await until(lambda: said.acked)
    assert len(arrivals) == 2
    assert arrivals[0] == arrivals[1]


async def test_a_press_is_answered_without_holding_up_messages(fake, host):
    place, release = fake.thread(), asyncio.Event()
    await host.send(place, PROMPT, "k")

    async def stall(method, moment):
        if method == "answerCallbackQuery":
            await release.wait()

    fake.on_request = stall
    async with listening(host) as arrivals:
        pressed = await fake.press(fake.posts[0], "ben", "Deny")
        await until(lambda: pressed.acked)
        said = await fake.say(place, "ana", "next")
        await until(lambda: said.acked)
        assert fake.answered == []
        release.set()
        await until(lambda: fake.answered == [pressed.id])
    assert arrivals[0] == Press(arrivals[0].key, place, Sender("telegram:1002", "Ben"), "no")


async def test_answers_go_to_general_or_the_topic_that_asked(fake, host):
    topic, general = fake.thread(), fake.group()
    async with listening(host) as arrivals:
        for place in (general, topic):
            await fake.say(place, "ana", "hi", mention=True)
        await until(lambda: len(arrivals) == 2)
    for arrival in arrivals:
        await host.typing(arrival.place)
        sent = await host.send(arrival.place, HELLO, "k")
        assert sent.order > arrival.ref.order
        assert abs(datetime.now(UTC) - sent.at) < timedelta(minutes=5)
    assert [post.place for post in fake.posts] == fake.typing == [general, topic]
    assert "message_thread_id" not in fake.posts[0].raw


async def test_a_migration_is_one_move_and_sends_point_to_the_new_chat(fake, host):
    old = fake.group()
    new = fake.migrate(old)
    async with listening(host) as arrivals:
        await until(lambda: len(arrivals) == 2)
    assert set(arrivals) == {Moved(arrivals[0].key, old.channel, new.channel)}
    with pytest.raises(contract.ChatMoved) as caught:
        await host.send(old, HELLO, "k")
    assert caught.value.channel == new.channel


async def test_privacy_mode_hides_bare_numbers_in_groups(fake):
    fake.privacy = True
    host, group = TelegramHost(**fake.config()), fake.group()
    await host.connect()
    assert host.traits(group).gesture == "reply to this"
    assert not host.traits(fake.direct("ana")).gesture
    sent = await host.send(group, PROMPT, "k")
    async with listening(host) as arrivals:
        await fake.say(group, "ana", "1")
        reply = await fake.say(group, "ana", "2", reply_to=fake.posts[0])
        await until(lambda: reply.acked)
    await host.close()
    assert [(each.text, each.to, each.quotes) for each in arrivals] == [("2", "bot", sent.id)]


# Outbound


async def test_an_edit_replaces_text_and_buttons_and_may_change_nothing(fake, host):
    place = fake.direct("ana")
    sent = await host.send(place, PROMPT, "k")
    (post,) = fake.posts
    assert post.buttons == {"Approve": "yes", "Deny": "no"}
    for _ in range(2):
        await host.edit(place, sent.id, Markdown("🚀 [done](https://example.com)\n```sh\nls\n```"))
    assert (post.versions, post.buttons) == (["Run it?", "🚀 done\n\nls"], {})
    assert (post.links, post.code) == (["https://example.com"], [("sh", "ls")])
    fake.delete(post)
    with pytest.raises(contract.MessageGone):
        await host.edit(place, sent.id, HELLO)


@pytest.mark.parametrize(
    ("fault", "error", "landed"),
    [
        ("429", contract.RateLimited, 0),
        ("500", contract.Doubtful, 0),
        ("drop", contract.Doubtful, 1),
        ("hang", contract.Doubtful, 1),
        ("lose", contract.Doubtful, 0),
        ("markup", contract.BadContent, 0),
        ("gone", contract.ChatGone, 0),
    ],
)
async def test_a_failed_send_is_one_attempt_with_the_right_error(
    fake, host, monkeypatch, fault, error, landed
):
    if fault in ("hang", "lose"):
        monkeypatch.setattr(module, "CALL_TIMEOUT", 0.7)
    fake.fail(fault, seconds=7)
    with pytest.raises(error) as caught:
        await host.send(fake.direct("ana"), HELLO, "k")
    assert (len(fake.attempts), len(fake.posts)) == (1, landed)
    assert fault != "429" or caught.value.retry_after == 7


async def test_other_failures(fake, host):
    place = fake.direct("ana")

    async def fails(error, place=place, bubble=HELLO):
        with pytest.raises(error) as caught:
            await host.send(place, bubble, "k")
        assert fake.secrets[1] not in "".join(traceback.format_exception(caught.value))

    await fails(contract.BadContent, bubble=Markdown("@ana " * 101))
    await fails(contract.ChatGone, Place("telegram:42"))
    await fails(contract.ChatGone, Place(fake.group().channel, "1"))
    fake.token = "7000001:revoked"
    await fails(contract.NotSent)
    assert len(fake.violations) == 3
    fake.violations.clear()
    for page in [(502, f"cannot reach /bot{TOKEN}"), (200, "{}")]:
        fake.broken["sendMessage"] = page
        await fails(contract.Doubtful)
    await fake.go_down()
    await fails(contract.NotSent)
    await host.close()
    await fails(contract.NotSent)
    assert fake.posts == []


async def test_hanging_chats_do_not_hold_up_another(fake, host):
    fake.fail("lose", times=20)
    stuck = [asyncio.create_task(host.send(fake.group(number), HELLO, "k")) for number in range(20)]
    await until(lambda: len(fake.attempts) == 20)
    await host.send(fake.direct("ana"), HELLO, "k")
    assert not any(task.done() for task in stuck)
    for task in stuck:
        task.cancel()
    await asyncio.wait(stuck)


async def test_sends_and_edits_share_limits_across_a_groups_topics(fake, host):
    direct, group, topic = map(host.traits, (fake.direct("ana"), fake.group(), fake.thread()))
    assert group.send_limits == group.edit_limits == topic.send_limits
    assert {(each.calls, each.seconds) for each in group.send_limits} == {(3, 3), (20, 60), (30, 1)}
    assert {(each.calls, each.seconds) for each in direct.send_limits} == {(3, 3), (30, 1)}
    assert len({each.scope for each in (*group.send_limits, *direct.send_limits)}) == 4
    assert not group.gesture


async def test_a_flood_is_rate_limited(fake, host):
    place = fake.direct("ana")
    results = await asyncio.gather(*(host.send(place, HELLO, "k") for _ in range(12)), return_exceptions=True)
    assert sum(isinstance(result, contract.RateLimited) for result in results) == len(fake.violations) == 2
    fake.violations.clear()


LISTENER = """
import asyncio, sys
from hosts.telegram.host import TelegramHost

async def main():
    host = TelegramHost(*sys.argv[1:])
    await host.connect()
    await host.listen(lambda arrival: asyncio.sleep(0))

asyncio.run(main())
"""


async def test_a_message_outlives_a_process_that_is_killed_in_its_poll(fake, host):
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", LISTENER, TOKEN, fake.url)
    try:
        before = await fake.say(fake.direct("ana"), "ana", "before")
        await until(lambda: before.acked and fake.polling)
    finally:
        process.kill()
        await process.wait()
    after = await fake.say(fake.direct("ana"), "ana", "after")
    async with listening(host) as arrivals:
        await until(lambda: after.acked)
    assert [arrival.text for arrival in arrivals] == ["after"]
