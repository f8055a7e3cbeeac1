from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hosts.contract import Card, Doubtful, Growing, Markdown, RateLimited, Span, Task
from hosts.slack import render, streams
from hosts.slack.host import SlackHost
from tests.fakes.slack import FakeSlack

ANA = Growing("slack:U0000ANA")
TEXT = "A <!channel> <@U0000BEN>, @here! Use `<div>`, <b> or ![a](http://x.test/a).\n\n```sh\nls <in\n```\nOK"


@pytest.fixture
async def slack():
    async with FakeSlack() as fake:
        fake.enforce_rates = False
        yield fake
    assert fake.violations == []
    assert not [post.pings for _, _, post in fake.attempts if post.pings]


async def connected(slack):
    host = SlackHost(**slack.config())
    await host.connect()
    return host


@pytest.fixture
async def host(slack):
    return await connected(slack)


async def opened(slack, host, text="One"):
    place = slack.thread()
    ref = await host.send(place, Markdown(text, ANA), "key")
    return place, ref.id


async def ends_as_a_plain_post(slack, host, place, message, bubble):
    await host.edit(place, message, bubble)
    await host.send(place, bubble, "plain")
    streamed, plain = slack.seen(place)
    assert (streamed.text, streamed.code, streamed.links) == (plain.text, plain.code, plain.links)
    assert slack.open_streams == []


async def test_text_arrives_as_additions_and_keeps_its_key(slack, host):
    since = datetime.now(UTC)
    place, message = await opened(slack, host, TEXT[:2])
    for cut in range(3, len(TEXT), 3):
        await host.edit(place, message, Markdown(TEXT[:cut], ANA))
    assert slack.open_streams == slack.posts
    await ends_as_a_plain_post(slack, host, place, message, Markdown(TEXT))
    assert slack.calls.count("chat.appendStream") > 10
    assert "chat.update" not in slack.calls
    assert (await (await connected(slack)).find(place, "key", since)).id == message


PIECES = [
    "word",
    "<!here>",
    "<@U01>",
    "&lt;!channel>",
    "@here",
    "@hereby",
    "`<b>`",
    "``a`<i>``",
    "<b>",
    "Hi!",
]
PIECES += ["![](u)", "![a](u)", "<https://x.test>", "\n\n", "\n```\n<b>\n```\n", "\\<b>"]


@settings(max_examples=20)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map(" ".join))
def test_what_is_settled_is_never_taken_back(text):
    whole = render.defused(text)
    assert all(whole.startswith(render.settled(text[:cut])) for cut in range(len(text) + 1))


def test_only_a_doubtful_tail_is_held_back():
    assert render.settled("Tell <!chan") == "Tell"
    assert render.settled("Use `ls -l") == "Use `ls -l"
    assert render.settled("```sh\nls\n```") == "```sh\nls"


async def test_tasks_send_their_changes_and_end_as_the_card(slack, host):
    place, first = slack.thread(), Task("1", "<!here> " + "é" * 300, "running")
    card = Card((Span("Working"),), growing=ANA, tasks=(first,))
    ref = await host.send(place, card, "key")
    for state in ("running", "running", "failed"):
        card = replace(card, tasks=(replace(first, state="done"), Task("2", "ls", state)))
        await host.edit(place, ref.id, card)
    assert [len(post.raw["chunks"]) for _, _, post in slack.attempts] == [1, 2, 1]
    assert slack.posts[0].text.endswith("…\n[error] ls")
    await ends_as_a_plain_post(slack, host, place, ref.id, replace(card, growing=None))


@pytest.mark.parametrize("error", ["unknown_method", "feature_disabled", "missing_scope", "user_not_found"])
async def test_a_refused_stream_is_posted_and_not_offered_again(slack, host, error):
    slack.can_stream = False
    if error != "unknown_method":
        slack.errors["chat.startStream"] = error
    assert host.traits(slack.thread()).streams.seconds == 240
    place, message = await opened(slack, host)
    await host.edit(place, message, Markdown("One two", ANA))
    assert slack.posts[0].versions == ["One", "One two"]
    assert host.traits(place).streams is None
    assert bool(host.traits(slack.thread(2)).streams) == (error == "user_not_found")


async def test_a_stream_needs_a_thread_and_in_a_channel_a_person(slack, host):
    direct, hook = slack.direct("ana"), Markdown("Alert", Growing("hook:alerts"))
    assert host.traits(direct).streams is None
    top = await host.send(direct, Markdown("One", ANA), "a")
    await host.send(slack.thread(), hook, "b")
    await host.send(replace(direct, thread=top.id), hook, "c")
    assert slack.open_streams == slack.posts[2:] != []


async def test_a_stream_names_the_team_of_someone_from_outside(slack, host):
    slack.strangers.add("ana")
    await host._users.name("U0000ANA")
    await opened(slack, host)
    assert slack.open_streams[0].raw["recipient_team_id"] == "T0000AWAY"


@pytest.mark.parametrize(
    "why", ["expired", "old", "stopped", "big", "refused as big", "rewritten", "restart"]
)
async def test_a_stream_that_cannot_go_on_grows_by_edits(slack, host, monkeypatch, why):
    place, message = await opened(slack, host)
    text = {"big": "One " + "é" * 4600, "rewritten": "Two"}.get(why, "One two")
    match why:
        case "expired":
            slack.stream_seconds = 0
        case "old":
            monkeypatch.setattr(streams, "SECONDS", 0)
        case "stopped":
            await slack.press_stop(place, "ana")
        case "refused as big":
            slack.stream_bytes = 5
        case "restart":
            host = await connected(slack)
    await host.edit(place, message, Markdown(text, ANA))
    assert (slack.texts(place), slack.open_streams) == ([text], [])
    assert host.traits(place).streams
    await ends_as_a_plain_post(slack, host, place, message, Markdown(text + " end"))


@pytest.mark.parametrize("growing", [ANA, None])
@pytest.mark.parametrize(("fault", "error"), [("drop", Doubtful), ("500", Doubtful), ("429", RateLimited)])
async def test_a_failed_addition_is_shown_once(slack, host, fault, error, growing):
    place, message = await opened(slack, host)
    slack.fail(fault, op="edit")
    with pytest.raises(error):
        await host.edit(place, message, Markdown("One two", growing))
    await host.edit(place, message, Markdown("One two", growing))
    assert slack.texts(place) == ["One two"]
    assert ("chat.update" in slack.calls) == (error is Doubtful)


@pytest.mark.parametrize("expired", [False, True])
async def test_a_stream_opened_just_before_a_crash_is_found_and_finished(slack, host, expired):
    since, place = datetime.now(UTC), slack.thread()
    slack.fail("drop")
    with pytest.raises(Doubtful):
        await host.send(place, Markdown("One", ANA), "key")
    slack.stream_seconds = 0 if expired else 300
    host = await connected(slack)
    ref = await host.find(place, "key", since)
    await ends_as_a_plain_post(slack, host, place, ref.id, Markdown("One two"))
    assert await (await connected(slack)).find(place, "key", since) == ref


async def test_another_bubbles_stream_or_a_file_is_not_found(slack, host):
    before = datetime.now(UTC)
    place, _ = await opened(slack, host)
    after = datetime.now(UTC)
    await host.upload(place, "a.txt", b"a", "")
    assert await host.find(place, "next", before) is None
    assert await (await connected(slack)).find(place, "next", after) is None


async def test_an_agents_thread_is_no_longer_busy_after_the_stop_button(slack):
    slack.scopes.append("assistant:write")
    host = await connected(slack)
    place, message = await opened(slack, host)
    await slack.press_stop(place, "ana")
    assert slack.statuses[place] == "processing"
    await host.edit(place, message, Markdown("One"))
    assert slack.statuses[place] == "active"


async def test_a_request_gets_eyes_within_the_budget(slack, host):
    place = slack.thread()
    for _ in range(52):
        await host.acknowledge(place, place.thread)
    assert slack.reactions == [(place.channel, place.thread, "eyes")]
    assert slack.calls.count("reactions.add") == 50


@pytest.mark.parametrize("at_start", [False, True])
async def test_a_missing_reaction_scope_is_logged_once(slack, host, caplog, at_start):
    slack.scopes.remove("reactions:write")
    host, place = await connected(slack) if at_start else host, slack.thread()
    for _ in range(2):
        await host.acknowledge(place, place.thread)
    assert caplog.text.count("reactions:write") - at_start == len(caplog.messages) == 1


@pytest.mark.parametrize("growing", [ANA, None])
@pytest.mark.parametrize("restarted", [False, True])
async def test_a_card_can_replace_text_that_slack_holds_as_rich_text(slack, host, growing, restarted):
    place = slack.thread()
    ref = await host.send(place, Markdown("One", growing), "key")
    host = await connected(slack) if restarted else host
    for text in ("*two*", "three"):
        await host.edit(place, ref.id, Card((Span(text),)))
        assert slack.texts(place) == [text]
