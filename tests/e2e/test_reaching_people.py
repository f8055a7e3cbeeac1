"""Prompts that reach whoever is on call, and that can be judged where they arrive."""

from runtime.protocol import Alert, Place
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.telegram import FakeTelegram
from tests.fakes.wecom import FakeWeCom
from tests.stage import ASKS, code_of, free_port, rule, shell

COUNT = "echo x >> count"
FAILS = "printf 'private %s\\n' rows; printf 'Error: no %s 41\\nbye\\n' release; exit 3"


async def test_an_alerts_prompt_reaches_the_rota_escalates_and_shows_its_result_everywhere(both):
    s, (slack, telegram) = both, both.chats
    s.config["people"]["ben"]["groups"] = ["oncall"]
    s.config["http"] = {"listen": f"127.0.0.1:{free_port()}"}
    s.config["hooks"] = {"page": {"token": "hook-marker-token-0123456789", "channel": s.place.channel}}
    wider = telegram.group(2)
    s.channel |= {
        "label": "prod",
        "approvers": ["group:oncall", "dee"],
        "notify": ["group:oncall"],
        "escalate": [{"after": "2m", "to": "dee"}, {"after": "4m", "to": wider.channel}],
    }
    chats = {(chat.name, user): chat.direct(user) for chat in s.chats for user in ("ben", "dee")}
    s.model.on("Investigate", shell(f"{COUNT}; {FAILS}", "Release 42 is broken."), Reply("It failed."))
    await s.start()
    await s.app.runtime.receive(Alert("a", "page", "api", "api is down", False, "{}"))
    root = await s.sees("api is down", slack.group())
    s.place = Place(root.place.channel, root.id)
    own = await s.prompt()
    copies = [await s.prompt(chats[host, "ben"]) for host in ("slack", "telegram")]
    assert 'its label is "prod"' in str(s.model.requests[0].raw).replace("\\", "")
    assert set(own.pings) == {f"@{slack.account('ben')[6:]}"} and "For:" not in own.text
    for copy in copies:
        assert copy.text.startswith(f"{ASKS}{code_of(own)}) on prod, asked by an alert from page\nshell:")
        parts = (COUNT, "For: api is down", "(unchecked)", "Release 42 is broken.", "Expires in 10 min.")
        assert sorted(parts, key=copy.text.index) == list(parts)
        assert copy.links == [f"https://home.slack.com/archives/C00000001/p{root.id.replace('.', '')}"]
        assert not copy.pings and "3 Approve" not in copy.text

    await s.app.runtime.receive(Alert("b", "page", "api", "api is down", True, "{}"))
    await until(lambda: all("The alert has resolved" in post.text for post in (own, *copies)))
    await s.idle()
    await s.restart()
    await s.time_passes(minutes=3)
    copies += [await s.prompt(chats[host, "dee"]) for host in ("slack", "telegram")]
    assert not s.texts(wider)
    await s.time_passes(minutes=2)
    copies.append(await s.prompt(wider))
    assert f"tg://user?id={telegram.account('ben')[9:]}" in copies[-1].pings

    await s.idle()
    await s.say("1", "ben", chats["slack", "ben"])
    await s.sees("It failed.")
    await s.idle()
    assert s.lines() == ["x"] and own.text.startswith("Approved by Ben.\nResult: it failed.")
    assert s.count("(exit 3)\nError: no release 41") == 1
    for copy in copies:
        assert copy.text.startswith("Approved by Ben.\nResult: it failed (exit 3).\nError: no release 41\n")
        assert "private rows" not in copy.text and not copy.buttons and len(s.texts(copy.place)) == 1


async def test_nothing_from_a_direct_chat_is_quoted_and_an_unreached_person_is_named(both):
    s, (slack, telegram) = both, both.chats
    s.config["policy"] = {"notify": ["ana", "ben"], "route": slack.group(2).channel}
    s.config["people"]["Ana Lima"] = s.config["people"].pop("ana")
    s.config["access"]["members"][0] = s.config["policy"]["notify"][0] = "Ana Lima"
    s.place, closed = slack.direct("ana"), {telegram.direct(user) for user in ("ana", "ben")}
    telegram.fail("gone", times=float("inf"), when=lambda post: post.place in closed)
    s.model.on("my salary", shell(FAILS, "About your salary."), Reply("Done."))
    await s.start()
    await s.say("fix my salary")
    own = await s.prompt()
    copies = [await s.prompt(place) for place in (slack.direct("ben"), slack.group(2))]
    await s.sees(f"I could not send ben a direct message on Telegram about {code_of(own)}.")
    await s.answer(own, 1)
    await s.sees("Done.")
    await s.idle()
    assert s.count(ASKS) == 1
    for copy in copies:
        assert "asked by Ana Lima in a direct chat" in copy.text and "Result: it failed." in copy.text
        assert not copy.links
        assert not any(word in text for text in copy.versions for word in ("salary", "no release"))


async def test_silence_approves_nothing_if_nobody_could_be_notified(slack):
    s = slack
    s.config["people"]["zoe"] = {}
    s.channel["rules"] = [rule("ask", "touch *", timeout="2m", on_timeout="approve", notify=["zoe"])]
    await s.start()
    await s.say("!sh touch made")
    prompt = await s.prompt()
    await s.sees("I found no chat account for zoe")
    await s.idle()
    await s.time_passes(minutes=3)
    assert prompt.text.startswith("Expired.") and not (s.work / "made").exists()


async def test_a_retry_asks_again_once_for_the_same_requester(slack):
    s = slack
    s.config["access"]["members"].append("eve")
    s.channel |= {
        "approvers": ["ana", "ben"],
        "self_approval": False,
        "escalate": {"after": "5m", "to": "ben"},
    }
    s.model.on("count", shell(COUNT, "Counting now."))
    bens = s.chat.direct("ben")
    await s.start()
    await s.ask("count it")
    first = await s.prompt()
    code = code_of(first)
    await s.say(f"!retry {code}")
    await s.sees(f"{code} is still open.")
    status = await s.say("!status", place=s.chat.group())
    assert "Idle" not in (await s.sees("This channel has 1 prompt waiting", status.place)).text
    await s.idle()
    await s.time_passes(minutes=6)
    await s.time_passes(minutes=5)
    assert first.text.startswith(f"Expired. To ask again, send !retry {code}\n")
    await s.say(f"!retry {code}", "eve")
    await s.sees("No prompt that you asked for or may decide")

    await s.say(f"!retry {code.lower()}", "ben", bens)
    again, copy = await s.prompt(count=2), await s.prompt(bens, count=2)
    assert "asked by Ana" in again.text and f"{code} expired, and Ben asked again" in again.text
    assert "has run here" not in again.text
    assert "For: count it" in copy.text and "Counting now." in copy.text
    await s.answer(again, 1)
    await s.sees("you cannot approve your own request")
    await s.say(f"!retry {code}")
    await s.sees("has been asked again already")
    await s.chat.press(copy, "ben", "Approve")
    await s.sees("Result: it ran.", bens)
    await s.say(f"!retry {code_of(again)}")
    await s.sees("is not an approval that expired")
    assert s.lines() == ["x"] and [entry["by"]["person"] for entry in s.audit("prompt.retried")] == ["ben"]


async def test_a_yes_under_a_copy_is_no_answer_and_a_retry_tells_of_a_run_since(slack):
    s, bens = slack, slack.chat.direct("ben")
    s.channel |= {"approvers": ["ben"], "notify": ["ben"]}
    await s.start()
    await s.say(f"!sh {COUNT}")
    code = code_of(await s.prompt(bens))
    await s.idle()
    await s.say("yes, go ahead", "ben", bens)
    await s.sees(f"{code} is still open, and unchanged. Reply 1 {code} to approve it", bens)
    await s.idle()
    await s.time_passes(hours=1)
    await s.say(f"!sh {COUNT}")
    await s.answer(await s.prompt(count=2), 1, "ben")
    await s.sees("Result: it ran.")
    await s.say(f"!retry {code}", "ben", bens)
    assert "The same call has run here since" in (await s.prompt(bens, count=3)).text and s.lines() == ["x"]


async def test_a_card_says_who_is_needed_and_cites_no_unrelated_rule(telegram):
    s = telegram
    s.config["people"]["ana"]["groups"], s.config["people"]["ben"]["groups"] = ["sre"], ["dba"]
    s.channel["approvers"] = ["group:sre"]
    s.channel["rules"] = [
        rule("deny", "kubectl get secret *", reason="Secrets stay in the cluster."),
        rule("ask", "psql *", approvers=["group:dba"]),
    ]
    await s.start()
    await s.say("!sh while true; do $CHECK; done")
    text = (await s.prompt()).text
    assert "It needs each of these: 0 of 1 from anyone in sre, and 0 of 1 from anyone in dba." in text
    assert (
        "Needs approval because rules cannot see" in text and "ecret" not in text and "or anyone" not in text
    )


async def test_a_copy_links_to_a_telegram_group_and_a_host_without_edits_adds_the_result(staged):
    async with staged(FakeTelegram, FakeWeCom) as s:
        (telegram, wecom), s.place = s.chats, s.chat.group(1)
        s.config["people"]["benjamin"] = s.config["people"].pop("ben")
        s.config["access"]["members"] = ["ana", "benjamin"]
        s.channel |= {"approvers": ["benjamin"], "notify": ["benjamin"]}
        chats = [chat.direct("ben") for chat in s.chats]
        await s.start()
        await s.say("!whoami", "ben", chats[1])  # WeCom lets the bot write only where it was spoken to.
        await s.sees("You are", chats[1])
        request = await s.ask(f"!sh {COUNT}")
        own, *copies = [await s.prompt(place) for place in (s.place, *chats)]
        assert own.pings == [f"tg://user?id={telegram.account('ben')[9:]}"]
        link = f"https://t.me/c/{s.place.channel.removeprefix('telegram:-100')}/{request.id}"
        assert all(copy.links == [link] and "in the Telegram chat" in copy.text for copy in copies)
        await s.idle()
        await telegram.press(copies[0], "ben", "Approve")
        await s.sees("Result: it ran.", chats[1])
        await s.idle()
        assert wecom.texts(chats[1])[-1].startswith(f"{code_of(own)}: Approved by benjamin.")
        assert own.text.startswith("Approved by benjamin.\nResult: it ran.") and s.count(ASKS, chats[1]) == 1


async def test_a_card_spells_each_person_in_one_way(slack):
    s = slack
    s.channel |= {"approvers": ["ana", "ben", "dee"], "quorum": 2}
    await s.start()
    await s.say(f"!sh {COUNT}")
    prompt = await s.prompt()
    await s.answer(prompt, 1, "ben")
    await s.idle()
    assert "asked by Ana\n" in prompt.text and "1 of 2 (Ben).\nAna, Ben or dee can decide." in prompt.text
