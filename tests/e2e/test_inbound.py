"""What starts a turn, and what does not."""

import asyncio
import re

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply


@pytest.mark.parametrize("mention_first", [False, True])
async def test_both_copies_of_a_mention_are_one_turn(slack, mention_first):
    slack.chat.mention_first = mention_first
    await slack.start()
    said = await slack.ask("hello", place=slack.chat.group())
    await slack.idle()
    assert slack.chat.texts() == slack.texts(said.place) == ["You said: Ana: hello"]


async def test_redeliveries_are_acknowledged_and_dropped(each):
    s, done = each, asyncio.Event()
    s.model.on("slow", Reply("Done.", hold=done))
    await s.start()
    said = await s.ask("slow")
    await until(lambda: s.model.requests)
    await s.chat.redeliver(said)
    await until(lambda: said.acked)
    done.set()
    await s.idle()
    await s.restart()
    await s.chat.redeliver(said)
    await s.idle()
    assert len(s.model.requests) == 1 and s.texts() == ["Done."]


async def test_edits_and_other_bots_start_nothing(each):
    s, direct = each, each.chat.direct("ana")
    await s.start()
    said = await s.ask("restart web")
    await s.idle()
    await s.chat.edit(said, "restart web!")
    await s.chat.bot_says(s.place, "restart web")
    await s.chat.bot_says(direct, "restart web")
    await s.idle()
    assert len(s.model.requests) == len(s.chat.posts) == 1


async def test_general_and_a_topic_each_get_their_own_answers(telegram):
    s = telegram
    await s.start()
    await s.ask("first", place=s.chat.group())
    await s.ask("second")
    await s.idle()
    assert {post.place: post.text for post in s.chat.posts} == {
        s.chat.group(): "You said: Ana: first",
        s.place: "You said: Ana: second",
    }
    assert [len(request.users) for request in s.model.requests] == [1, 1]


async def test_a_mention_after_emoji_leaves_the_text_whole(telegram):
    await telegram.start()
    await telegram.say("🔥🔥 @ops_bot check disk")
    await telegram.idle()
    assert [request.request for request in telegram.model.requests] == ["Ana: 🔥🔥 check disk"]


async def test_the_model_gets_what_was_typed(slack):
    await slack.start()
    wire = "fetch <https://example.com/?a=1&amp;b=2> &amp;&amp; ping <http://db.example.com|db.example.com>"
    await slack.say("", place=slack.chat.direct("ana"), wire=wire)
    await slack.idle()
    assert slack.model.requests[0].request == "fetch https://example.com/?a=1&b=2 && ping db.example.com"


async def test_requests_during_another_persons_turn_wait_in_order_without_a_notice(each):
    s, done, overlaps = each, asyncio.Event(), []
    s.model.on("first", Reply("One.", hold=done))

    async def watch(request):
        overlaps.append(s.model.open_streams)

    async def as_the_answer_goes_out(method, when):
        if s.count("second"):
            s.chat.on_request = None
            await s.ask("third")

    s.model.on_request, s.chat.on_request = watch, as_the_answer_goes_out
    await s.start()
    await s.ask("first")
    said = await s.ask("second", "ben")
    await until(lambda: said.acked)
    done.set()
    await s.sees("third")
    assert s.texts() == ["One.", "You said: Ben: second", "You said: Ana: third"]
    assert overlaps == [0, 0, 0]


async def test_it_follows_a_thread_only_once_it_is_in_it(slack):
    s = slack
    await s.start()
    await s.say("just us")
    await s.say("just us", place=s.chat.group())
    await s.ask("join us")
    await s.say("@ben what do you think?")
    await s.say("and then?", "ben")
    await s.idle()
    assert s.chat.texts() == ["You said: Ana: join us", "You said: Ben: and then?"]


async def test_a_direct_chat_is_answered_where_it_was_asked(slack):
    s, direct = slack, slack.chat.direct("ana")
    await s.start()
    top = await s.say("top", place=direct)
    nested = await s.say("nested", place=direct, reply_to=top)
    await s.idle()
    assert s.texts(direct) == ["You said: top"] and s.texts(nested.place) == ["You said: nested"]


async def test_an_outsider_gets_their_id_and_nothing_else(each, caplog):
    s, direct = each, each.chat.direct("eve")
    del s.config["people"]["eve"]
    s.chat.guests = {"eve"}
    await s.start()
    await s.say("hello", "eve", direct)
    await s.ask("hello", "eve")
    await s.say("!sh id", "eve")
    await s.idle()
    (line,) = s.chat.texts()
    assert s.chat.account("eve") in line and "\n" not in line and "dee" not in line and not s.model.requests
    assert f"{s.chat.account('eve')} in {direct.channel} is neither a member" in caplog.text
    assert s.audit("access.refused")[0]["text"] == "!sh id" and not s.audit("call.")


async def test_the_workspace_wildcard_admits_full_members_only(slack):
    s = slack
    s.config["access"]["members"] = ["slack:*"]
    s.chat.guests.add("eve")
    await s.start()
    await s.ask("hello", "ben")
    await s.ask("hello", "eve")
    await s.idle()
    assert s.texts() == ["You said: Ben: hello"]


async def test_a_channel_can_admit_everyone_in_it_or_only_a_few(telegram):
    s, strict = telegram, telegram.chat.group(2)
    s.channel["members"] = ["*"]
    s.config["channels"][strict.channel] = {"members": ["ben"]}
    await s.start()
    await s.ask("hello", "eve")
    for user in ("ana", "ben", "dee"):
        await s.ask("hello", user, strict)
    await s.idle()
    assert s.texts() == ["You said: Eve: hello"]
    assert s.texts(strict) == ["You said: Ben: hello", "You said: Dee: hello"]


async def test_a_paste_that_the_client_split_is_one_request(each):
    s = each
    s.model.on("tail", Reply("Read it."))
    await s.start()
    await s.ask("a" * 4000, place=s.chat.group())
    await s.say("b" * 4000, place=s.chat.group())
    await s.say("tail", place=s.chat.group())
    await s.idle()
    assert [request.request for request in s.model.requests] == [f"Ana: {'a' * 4000}\n{'b' * 4000}\ntail"]


async def test_half_of_a_split_command_never_runs(telegram):
    s = telegram
    s.config["policy"]["mode"] = "auto"
    await s.start()
    await s.say("!sh touch " + "a " * 2040)
    await s.say("b")
    await s.sees("split that command")
    await s.idle()
    assert not s.audit("call.") and len(s.texts()) == 1


async def test_forwarded_text_is_never_a_command(each):
    s, direct = each, each.chat.direct("ana")
    s.config["policy"]["mode"] = "auto"
    await s.start()
    await s.say("!sh touch m", place=direct, forwarded=True)
    await s.idle()
    assert "Forwarded" in s.model.requests[0].request and not s.audit("call.")


async def test_an_outsider_cannot_flood_the_chat_or_the_audit_log(telegram):
    s, direct = telegram, telegram.chat.direct("eve")
    await s.start()
    for number in range(20):
        await s.say(f"!approve K{number % 10}Q2", "eve", direct)
    await s.idle()
    assert 5 <= len(s.audit("access.refused")) == s.count("do not have access", direct) <= 10


async def test_a_number_and_a_word_is_a_request_while_no_prompt_is_open(each):
    await each.start()
    await each.say("1 h100", place=each.chat.group())
    await each.ask("2 t3micro")
    await each.idle()
    assert each.chat.texts() == ["You said: Ana: 2 t3micro"]


async def test_the_help_and_telegrams_menu_list_the_same_commands(telegram):
    s = telegram
    await s.start()
    await s.say("!help")
    await s.idle()
    assert {"approve", "mcp", "sh"} <= set(s.chat.commands)
    assert set(re.findall(r"^!(\w+)", s.texts()[0], re.MULTILINE)) == set(s.chat.commands)


async def test_a_message_that_hits_a_bug_does_not_hold_up_the_rest(telegram, monkeypatch):
    from runtime.service.commands import COMMANDS, Command

    s = telegram
    s.expects_bug = True
    monkeypatch.setitem(COMMANDS, "status", Command(lambda service, text: 1 / 0, "Fail"))
    await s.start()
    await s.say("!status")
    await s.ask("hello")
    await s.idle()
    assert "runtime" in s.texts()[0] and s.texts()[1] == "You said: Ana: hello"
