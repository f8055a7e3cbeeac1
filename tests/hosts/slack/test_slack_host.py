import asyncio
import logging
import traceback
from datetime import UTC, datetime

import pytest

from hosts import contract
from hosts.contract import Button, Card, Markdown, Span
from hosts.slack import users
from hosts.slack.host import SlackHost
from runtime.protocol import Place, Sender, StartupError, StoreUnavailable
from tests.fakes.chat import until

HELLO = Markdown("hello")
PROMPT = Card((Span("Go?"),), (Button("Approve", "K7Q2:1", "approve"), Button("Deny", "K7Q2:2", "deny")))


class Inbox(list):
    gate = None  # async (arrival): runs before it is stored

    async def accept(self, arrival):
        if self.gate:
            await self.gate(arrival)
        self.append(arrival)


@pytest.fixture
async def inbox(host):
    inbox = Inbox()
    listening = asyncio.create_task(host.listen(inbox.accept))
    await until(lambda: host.listening)
    yield inbox
    listening.cancel()
    with pytest.raises(asyncio.CancelledError):
        await listening
    assert not host.listening


async def settled(slack):
    await until(lambda: not slack.unacked)


def hold(slack, method):
    """Keep `method` from answering until the returned event is set."""
    release = asyncio.Event()

    async def hook(called, moment):
        if called == method:
            await release.wait()

    slack.on_request = hook
    return release


# Starting


@pytest.mark.parametrize(
    ("setting", "value", "advice"),
    [
        ("bot_token", "xoxb-revoked", "invalid_auth"),
        ("bot_token", "xoxp-a-user-token", "xoxb-"),
        ("bot_token", "xapp-swapped", "xoxb-"),
        ("bot_token", "xoxb-cut\nin-two", "xoxb-"),
        ("app_token", "xapp-revoked", "connections:write"),
        ("app_token", "xoxb-swapped", "xapp-"),
        ("api_url", "{url}/elsewhere/", "404"),
        ("api_url", "no url", "Check the URL"),
    ],
)
async def test_a_bad_setting_is_named_with_its_fix(slack, setting, value, advice):
    host = SlackHost(**slack.config() | {setting: value.format(url=slack.url)})
    with pytest.raises(StartupError, match=advice) as caught:
        await host.connect()
    await host.close()
    assert caught.value.key == f"slack.{setting}"
    assert value not in str(caught.value)


async def test_an_unreachable_api_is_not_blamed_on_a_token(slack):
    await slack.go_down()
    with pytest.raises(StartupError) as caught:
        await SlackHost(**slack.config()).connect()
    assert caught.value.key == "slack.api_url"


async def test_missing_scopes_are_named(slack, caplog):
    slack.scopes.remove("groups:history")
    await SlackHost(**slack.config()).connect()
    assert "groups:history" in caplog.text
    slack.scopes.remove("chat:write")
    with pytest.raises(StartupError, match="chat:write"):
        await SlackHost(**slack.config()).connect()


async def test_only_a_second_process_is_warned_about(slack, inbox, caplog, monkeypatch):
    assert not caplog.get_records("setup")
    monkeypatch.setenv("SLACK_BOT_TOKEN", slack.bot_token)
    second = SlackHost(**slack.config())
    await second.connect()
    listening = asyncio.create_task(second.listen(inbox.accept))
    await until(lambda: second.listening)
    await second.close()
    await asyncio.wait([listening])
    (warning,) = caplog.messages
    assert "2 connections" in warning


# Hearing


@pytest.mark.parametrize("mention_first", [False, True])
async def test_both_copies_of_a_mention_are_the_same_message(slack, inbox, mention_first):
    slack.mention_first = mention_first
    said = await slack.say(slack.group(), "ana", "a < b && c", mention=True)
    await settled(slack)
    first, second = inbox
    assert first == second
    assert (first.text, first.to, first.place) == ("a < b && c", "bot", said.place)
    assert first.sender == Sender(slack.account("ana"), "Ana", insider=True)
    assert slack.calls.count("users.info") == 1


async def test_edits_bots_and_echoes_are_acknowledged_and_dropped(slack, host, inbox):
    said = await slack.say(slack.group(), "ana", "restart web", mention=True)
    await settled(slack)
    inbox.clear()
    await slack.edit(said, "restart db")
    for place in (said.place, slack.direct("ana")):
        ref = await host.send(place, HELLO, "key")
        await host.edit(place, ref.id, Markdown("again"))
        await slack.bot_says(place, "1")
    await slack.send_event({"type": "reaction_added", "user": "U0000ANA"})
    await settled(slack)
    assert inbox == []


async def test_nothing_is_acknowledged_until_it_is_stored(slack, inbox):
    slack.redeliver_after = 0.1
    acked_when_tried = []

    async def full_disk(arrival):
        await asyncio.sleep(0.02)
        acked_when_tried.append(said.acked)
        if len(acked_when_tried) < 3:
            raise StoreUnavailable

    inbox.gate = full_disk
    said = await slack.say(slack.direct("ana"), "ana", "hi")
    await until(lambda: said.acked)
    assert acked_when_tried[:3] == [False] * 3
    assert inbox[0].text == "hi"


async def test_a_failing_auth_test_loses_no_event(slack, inbox):
    slack.errors["auth.test"] = "internal_error"
    await slack.say(slack.direct("ana"), "ana", "hi")
    await settled(slack)
    assert [message.text for message in inbox] == ["hi"]


@pytest.mark.parametrize("next_comes", ["a retry", "ana", "ben"])
async def test_a_slow_lookup_loses_no_message_and_keeps_their_order(
    slack, host, inbox, monkeypatch, next_comes
):
    place, slack.redeliver_after = slack.thread(), 600
    await slack.say(place, "ben", "known")
    await settled(slack)
    monkeypatch.setattr(users, "LOOKUP_TIMEOUT", 0.02)
    release = hold(slack, "users.info")
    waiting = [await slack.say(place, "ana", text) for text in "12"]
    await slack.say(place, "ben", "not held up")
    await until(lambda: len(inbox) == 2 and slack.unacked == 2)
    assert not any(said.acked for said in waiting)

    monkeypatch.setattr(users, "LOOKUP_TIMEOUT", 10)
    release.set()
    await until(lambda: host._users.recall(slack.account("ana")))
    await slack.redeliver(waiting[1]) if next_comes == "a retry" else await slack.say(place, next_comes, "3")
    expected = ["1", "2"] if next_comes == "a retry" else ["1", "2", "3"]
    await until(lambda: len(inbox) == 2 + len(expected))
    assert [(message.text, message.sender.insider) for message in inbox[2:]] == [(t, True) for t in expected]
    assert slack.calls.count("users.info") == 2


@pytest.mark.parametrize(("error", "lookups"), [("internal_error", 4), ("missing_scope", 1)])
async def test_someone_unconfirmed_is_no_insider_once_waiting_cannot_help(
    slack, inbox, caplog, error, lookups
):
    slack.errors["users.info"], slack.redeliver_after = error, 600
    said = await slack.say(slack.direct("ana"), "ana", "hi")
    for done in range(1, lookups):
        await until(lambda: caplog.text.count("waits for a retry") == done)  # noqa: B023
        await slack.retry_now()
    await until(lambda: said.acked)
    assert [message.sender.insider for message in inbox] == [False]
    assert slack.calls.count("users.info") == lookups


async def test_a_press_is_never_put_off(slack, host, inbox):
    slack.errors["users.info"], slack.redeliver_after = "internal_error", 600
    await host.send(slack.group(), PROMPT, "key")
    await slack.press(slack.posts[0], "ana", "Deny")
    await settled(slack)
    assert [press.sender.insider for press in inbox] == [False]


async def test_membership_is_checked_again_once_stale(slack, inbox, monkeypatch):
    async def eve():
        await slack.say(slack.direct("eve"), "eve", "hi")
        await settled(slack)
        return inbox[-1].sender.name, inbox[-1].sender.insider

    monkeypatch.setattr(users, "FRESH_FOR", 0)
    assert await eve() == ("Eve", True)
    slack.errors["users.info"] = "internal_error"
    assert await eve() == ("Eve", True)
    with monkeypatch.context() as an_hour_on:
        an_hour_on.setattr(users, "USABLE_FOR", 0)
        slack.errors["users.info"] = "user_not_found"
        assert await eve() == ("Eve", False)
    slack.errors, slack.guests = {}, {"eve"}
    assert await eve() == ("Eve", False)
    slack.guests, slack.strangers = set(), {"eve"}
    assert await eve() == ("Eve", False)


async def test_a_press_names_the_place_of_its_message(slack, host, inbox):
    places = [slack.thread(), slack.group(), slack.direct("ana")]
    for place in places:
        await host.send(place, PROMPT, "key")
        await slack.say(place, "ben", "hm", reply_to=slack.posts[-1])
        await slack.press(slack.posts[-1], "ana", "Deny")
    await settled(slack)
    presses = inbox[1::2]
    assert [(press.place, press.value) for press in presses] == [(place, "K7Q2:2") for place in places]
    assert len({press.key for press in presses}) == 3


async def test_it_hears_the_backlog_after_an_outage(slack, host, inbox):
    await slack.go_down()
    await until(lambda: not host.listening)
    for text in "abc":
        await slack.say(slack.direct("ana"), "ana", text)
    await asyncio.sleep(0.6)  # long enough for an attempt to fail
    await slack.come_back()
    await settled(slack)
    assert [message.text for message in inbox] == list("abc")
    assert host.listening


async def test_it_moves_to_a_new_socket_when_asked(slack, inbox):
    (old,) = slack.sockets
    await slack.refresh()
    await until(lambda: slack.sockets and old not in slack.sockets)
    await slack.say(slack.direct("ana"), "ana", "hi")
    await settled(slack)
    assert inbox[0].text == "hi"
    assert len(slack.sockets) == 1


async def test_closing_abandons_what_is_not_yet_stored(slack, host, inbox):
    entered, release = asyncio.Event(), asyncio.Event()

    async def stall(arrival):
        entered.set()
        await release.wait()

    inbox.gate = stall
    said = await slack.say(slack.direct("ana"), "ana", "hi")
    await entered.wait()
    await host.close()
    release.set()
    await asyncio.sleep(0.05)
    assert (inbox, said.acked) == ([], False)


# Speaking


async def test_an_edit_replaces_text_and_buttons(slack, host):
    place = slack.thread()
    ref = await host.send(place, PROMPT, "key")
    (post,) = slack.seen(place)
    assert (post.id, post.buttons) == (ref.id, {"Approve": "K7Q2:1", "Deny": "K7Q2:2"})
    await host.edit(place, ref.id, Card((Span("Approved by Ana"),)))
    assert (post.versions, post.buttons) == (["Go?", "Approved by Ana"], {})
    slack.delete(post)
    with pytest.raises(contract.MessageGone):
        await host.edit(place, ref.id, HELLO)


@pytest.mark.parametrize("threaded", [True, False])
async def test_find_reads_every_page(slack, host, threaded):
    slack.page_size, slack.enforce_rates = 2, False
    place, since = slack.thread() if threaded else slack.group(), datetime.now(UTC)
    refs = [await host.send(place, HELLO, f"key-{number}") for number in range(7)]
    await host.edit(place, refs[0].id, PROMPT)
    await slack.say(place, "eve", "", metadata={"event_payload": {"key": "copied"}})
    assert await host.find(place, "key-0", since) == refs[0]
    assert await host.find(place, "key-6", since) == refs[6]
    assert await host.find(place, "copied", since) is None


@pytest.mark.parametrize(
    ("fault", "error", "lands"),
    [
        ("429", contract.RateLimited, False),
        ("500", contract.Doubtful, False),
        ("drop", contract.Doubtful, True),
        ("hang", contract.Doubtful, True),
        ("lose", contract.Doubtful, False),
        ("markup", contract.BadContent, False),
        ("gone", contract.ChatGone, False),
    ],
)
async def test_a_failed_send_is_tried_once_and_says_what_happened(
    slack, host, monkeypatch, fault, error, lands
):
    place, since = slack.thread(), datetime.now(UTC)
    slack.fail(fault, seconds=30)
    with monkeypatch.context() as patch, pytest.raises(error) as caught:
        patch.setattr(host._writer, "_timeout", 0.5 if fault in ("hang", "lose") else 15)
        await host.send(place, HELLO, "key")
    assert len(slack.attempts) == 1
    assert bool(await host.find(place, "key", since)) == lands
    assert fault != "429" or caught.value.retry_after == 30


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("token_revoked", contract.NotSent),
        ("never_heard_of_it", contract.BadContent),
        ("fatal_error", contract.Doubtful),
        ("rate_limited", contract.RateLimited),
        ("restricted_action_thread_locked", contract.ChatGone),
        ("msg_blocks_too_long", contract.BadContent),
    ],
)
async def test_error_codes_map_to_the_contract(slack, host, code, error):
    slack.errors["chat.postMessage"] = code
    with pytest.raises(error):
        await host.send(slack.group(), HELLO, "key")


async def test_no_token_reaches_a_log_or_a_traceback(slack, caplog):
    caplog.set_level(logging.DEBUG)
    host = SlackHost(**slack.config())
    await host.connect()
    listening = asyncio.create_task(host.listen(Inbox().accept))
    await slack.say(slack.direct("ana"), "ana", "hi")
    await host.send(slack.group(), HELLO, "key")
    await settled(slack)
    slack.fail("500")
    with pytest.raises(contract.Doubtful) as failed:
        await host.send(slack.group(), HELLO, "key")
    await slack.go_down()
    with pytest.raises(contract.NotSent) as refused:
        await host.send(Place("slack:C1"), HELLO, "key")
    await until(lambda: "Not connected" in caplog.text)
    await host.close()
    await asyncio.wait([listening])
    shown = caplog.text + "".join(
        traceback.format_exception(failed.value) + traceback.format_exception(refused.value)
    )
    assert not [secret for secret in slack.secrets if secret in shown]


async def test_the_fake_refuses_a_flood(slack):
    host = SlackHost(**slack.config())
    results = await asyncio.gather(
        *(host.send(slack.group(), HELLO, "k") for _ in range(20)), return_exceptions=True
    )
    assert any(isinstance(result, contract.RateLimited) for result in results)
    assert "send: ratelimited" in slack.violations
