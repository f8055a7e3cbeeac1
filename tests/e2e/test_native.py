"""Streams, drafts, stop buttons, HTTP transports and reloading."""

import os
import signal
from dataclasses import replace

import pytest

from hosts.contract import Limit
from hosts.delivery import draft_streamer
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, free_port, rule, shell

WORDS = "".join(f"word{n} " for n in range(40)) + "**end**"
SHOWN = WORDS.replace("*", "")


def with_streams(s, **changes):
    (host,) = s.app._hosts
    traits = host.traits

    def changed(place):
        usual = traits(place)
        return replace(usual, streams=usual.streams and replace(usual.streams, **changes))

    host.traits = changed


@pytest.mark.parametrize("how", ["native", "refused", "old", "no budget"])
async def test_slack_text_ends_the_same_however_it_grew(slack, how):
    s = slack
    s.chat.can_stream = how != "refused"
    s.model.on("go", Reply(WORDS, chunk=10, delay=0.03))
    await s.start()
    if how == "old":
        with_streams(s, seconds=0.3)
    if how == "no budget":
        with_streams(s, open_limits=[spent := Limit("streams", 1, 60)])
        s.app.delivery._pacers["slack"].spend([spent])
    await s.ask("go")
    await s.idle()
    (post,) = s.chat.posts
    assert post.text == SHOWN and len(post.versions) > 3 and not s.chat.open_streams and s.chat.reactions
    if how == "old":  # On a busy machine, the stream is too old before its first append.
        assert "chat.startStream" in s.chat.calls
    else:
        assert ("chat.appendStream" in s.chat.calls) == (how == "native")
    assert how == "native" or s.chat.calls.count("chat.update") > 1


async def test_a_rate_limit_on_streams_delays_nothing_and_a_blip_does_not_freeze_the_text(slack, monkeypatch):
    s = slack
    monkeypatch.setattr(draft_streamer, "_AFTER_FAILURE", 0.05)
    s.chat.fail("429", seconds=60)
    s.chat.fail("500", op="edit")
    s.model.on("go", Reply(WORDS, chunk=10, delay=0.03))
    await s.start()
    await s.ask("go")
    await s.idle()
    (post,) = s.chat.posts
    assert post.text == SHOWN and len(post.versions) > 3


async def test_an_orderly_stop_leaves_no_stream_open(slack):
    slack.model.on("go", Reply("Half a thought and ", chunk=20, hang=True))
    await slack.start()
    await slack.ask("go")
    await until(lambda: slack.query("select 1 from bubble where message != ''"))
    assert slack.chat.open_streams
    await slack.stop()
    assert not slack.chat.open_streams


@pytest.mark.parametrize("can_draft", [True, False])
async def test_telegram_drafts_in_private_and_else_edits(telegram, can_draft):
    s, direct = telegram, telegram.chat.direct("ana")
    s.chat.can_draft = can_draft
    s.model.on("go", Reply(WORDS, chunk=20, delay=0.04))
    await s.start()
    await s.say("go", place=direct)
    await s.idle()
    (post,) = s.chat.posts
    assert post.text == SHOWN and s.chat.typing
    assert (len(s.chat.drafts) > 1, len(post.versions) > 1) == (can_draft, not can_draft)


async def test_the_platforms_own_stop_button_stops_the_turn(each):
    s = each
    s.place = s.place if s.chat.name == "slack" else s.chat.direct("ana")
    s.model.on("go", Reply("Half a thought and ", chunk=20, hang=True))
    await s.start()
    await s.ask("go")
    await until(lambda: s.chat.open_streams if s.chat.name == "slack" else s.chat.drafts)
    await s.chat.press_stop(s.place, "ana")
    await s.sees("Stopped by Ana")
    assert s.texts()[:2] == ["Half a thought and", "(interrupted)"]


async def test_calls_in_a_row_are_one_status_and_no_stream_waits_on_a_prompt(each):
    s = each
    s.config["policy"]["rules"] = [rule("allow", "echo *"), rule("allow", "sleep *")]
    s.model.on("go", shell("sleep 1"), shell("echo 2"), shell("echo 3"), shell("touch m", "Now a change."))
    await s.start()
    await s.ask("go")
    await s.prompt()
    status, text, _ = s.chat.posts
    assert status.text == "✓ Ran shell: sleep 1\n✓ Ran shell: echo 2\n✓ Ran shell: echo 3"
    assert "sleep 1" in status.versions[0] and text.text == "Now a change."
    assert s.chat.name != "slack" or ("chat.startStream" in s.chat.calls and not s.chat.open_streams)


@pytest.mark.only_on("sqlite", to_save_time=True)
async def test_both_platforms_over_http_across_a_kill(both):
    s, port = both, free_port()
    for chat, path in zip(s.chats, ("slack/events", "telegram/webhook"), strict=True):
        chat.over_http(f"http://127.0.0.1:{port}/{path}")
        s.config[chat.name] = chat.config()
    s.config["http"] = {"listen": f"127.0.0.1:{port}"}
    places = [chat.thread() for chat in s.chats]
    s.fork()
    for place in places:
        await s.say(f"!sh echo {place.host} >> count", place=place)
    prompts = [await s.prompt(place) for place in places]
    await until(lambda: len(s.audit("prompt.shown")) == 2)
    await s.kill()
    await s.say("1", place=places[1])
    s.fork()
    await s.chats[0].press(prompts[0], "ana", "Approve")
    for place in places:
        await s.sees("Ran shell", place)
    assert sorted(s.lines()) == ["slack", "telegram"]


async def test_sighup_reloads_access_and_policy_and_a_bad_file_is_refused(telegram):
    s = telegram
    s.chat.enforce_rates = False
    admins_chat = s.chat.direct("dee")

    async def reloaded(says, count=1):
        s.write_config()
        os.kill(s.process.pid, signal.SIGHUP)
        await until(lambda: s.log.count(says) == count)

    s.fork()
    await s.say("!sh touch a")
    await s.prompt()
    s.config["access"]["members"] = ["ana", "eve"]
    s.config["policy"]["rules"] = [rule("allow", "touch *")]
    await reloaded("Reloaded")
    s.config["policy"] = {"moed": "auto"}
    await reloaded("Kept the old config")
    s.config["policy"] = {"approvers": ["ana"], "quorum": 2}
    await reloaded("Kept the old config", 2)
    assert "moed" in s.log and "nobody could approve" in s.log
    await s.sees("I refused to reload", admins_chat, count=2)
    other = s.chat.thread()
    await s.say("!sh touch b", "ben", other)
    await s.say("!sh touch e", "eve", other)
    await s.sees("Ran shell", other)
    assert [path.name for path in s.work.iterdir()] == ["e"] and s.count(ASKS) == 1
    assert len({entry["policy_version"] for entry in s.audit("policy.loaded")}) == 2
