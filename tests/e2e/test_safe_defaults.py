"""With no settings, a timeout, a denial, a stop or a person who has left does no further harm."""

import asyncio

import pytest

from runtime.tools.builtin.shell import Shell
from runtime.turns import stopping
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, code_of, rule, shell

pytestmark = pytest.mark.only_on("sqlite")


def batch(*commands):
    return Reply(calls=[("shell", {"command": command}) for command in commands])


async def told(s, text, user="ana"):
    await s.say(text, user)
    await s.idle()
    return s.texts()[-1]


async def test_a_write_that_timed_out_is_unknown_and_asks_but_a_read_only_failed(slack):
    s, write = slack, "echo x >> count; echo begun; sleep 600"
    s.config["policy"] |= {"mode": "auto", "presets": ["unix"]}
    s.config["workspace"]["timeout"] = "1s"
    s.model.on("go", shell("wc -c /dev/zero"), shell(write), shell(write))
    (s.work / "count").touch()
    await s.start()
    await s.ask("go")
    assert "may already have taken effect" in (await s.prompt()).text
    read, written = s.model.requests[-1].results
    assert "timed out" in read and "unknown" not in read
    assert written.startswith("Outcome unknown") and "timed out after 1 s" in written and "begun" in written
    assert s.lines() == ["x"] and s.count("Outcome unknown for shell")
    assert s.audit("call.unknown")[0]["files_changed"] == ["count"]
    s.place = s.chat.thread()
    await told(s, "!sh touch m; echo be''gun; sleep 600")
    assert s.count("begun") and s.count("Outcome unknown for shell")


async def test_a_write_is_unknown_when_the_turn_runs_out_of_time_or_its_tool_raises_a_timeout(
    slack, monkeypatch
):
    s = slack
    s.config["policy"]["mode"] = "auto"
    s.config["limits"]["turn_time"] = "1s"
    await s.start()
    assert "limits.turn_time" in await told(s, "!sh sleep 600")
    assert ASKS in await told(s, "!sh sleep 600")

    async def times_out(*args):
        raise TimeoutError

    monkeypatch.setattr(Shell, "run", times_out)
    s.place = s.chat.thread()
    assert "Outcome unknown for shell: it timed out" in await told(s, "!sh touch m")


async def test_a_denial_a_failure_or_a_refusal_halts_the_writes_of_its_step(slack):
    s, write = slack, "touch later"
    rules = [rule("allow", "touch *"), rule("allow", "false"), rule("deny", "reboot")]
    s.config["policy"] |= {"presets": ["unix"], "rules": rules}
    steps = [batch("mkdir a", write, "mkdir b", "pwd"), batch("false", write), batch("reboot", write)]
    s.model.on("go", *steps, batch("touch one", "touch two"), Reply("Done."))
    await s.start()
    await s.ask("go")
    await s.say(f"!deny {code_of(await s.prompt())} not on a Friday")
    await s.sees("Done.")
    results = s.model.requests[-1].results
    assert sorted(path.name for path in s.work.iterdir()) == ["one", "two"] and s.count(ASKS) == 1
    assert results[1] == results[2] and "mkdir a" in results[1] and "not on a Friday" in results[1]
    assert str(s.work) in results[3]
    assert results[5].startswith("Not run") and "failed" in results[5] and "exit 1" in results[5]
    assert "reboot" in results[7] and "denies this" in results[7]


async def test_a_failed_check_halts_its_step_and_only_a_preview_that_can_lead_to_a_vote_runs(slack):
    s = slack
    s.config["actions"] = {
        "deploy": {"command": ["true"], "verify": ["false"], "preview": ["sh", "-c", "mktemp work/ran-XXXX"]}
    }
    s.config["policy"]["rules"] = [rule("allow", "touch *")]
    s.channel |= {"approvers": ["ben"], "self_approval": False}
    s.model.on("go", Reply(calls=[("deploy", {}), ("shell", {"command": "touch m"})]), Reply("Done."))
    await s.start()
    assert "Nobody could approve" in await told(s, "!run deploy", "ben")
    assert not list(s.work.iterdir()) and not s.audit("preview.")
    await s.ask("go")
    await s.answer(await s.prompt(), 1, "ben")
    await s.sees("Done.")
    (entry,) = s.audit("preview.started")
    assert len(list(s.work.glob("ran-*"))) == 1
    assert (entry["tool"], entry["requester"]["person"]) == ("deploy", "ana")
    assert "failed its check" in s.model.requests[-1].results[1] and not (s.work / "m").exists()


async def test_two_people_with_one_name_are_two_people(slack, monkeypatch):
    s, users_info = slack, slack.chat._api_users_info

    async def all_called_alex(args):
        found = await users_info(args)
        found["user"]["profile"]["display_name"] = "Alex"
        return found

    monkeypatch.setattr(s.chat, "_api_users_info", all_called_alex)
    s.config["policy"] |= {"approvers": ["members"], "route": (s.chat.group(2)).channel}
    await s.start()
    for name in "abc":
        await s.say(f"!sh touch {name}", place=s.chat.thread())
        await s.idle()
    s.place = s.chat.group(2)
    first, second, _ = [await s.prompt(count=count) for count in (1, 2, 3)]
    await s.answer(first, 2, "ana")
    await s.answer(second, 2, "ana")
    await told(s, "1", "ben")
    assert [entry["why"] for entry in s.audit("vote.refused")] == ["unread"] and not list(s.work.iterdir())
    await told(s, "1", "ana")
    assert (s.work / "c").exists()


async def test_a_number_never_silently_picks_another_option(slack):
    s = slack
    cases = [
        (["2", "4", "8"], ["8"], "8"),
        (["2", "4", "8"], ["1"], "2"),
        (["2", "4", "8"], ["2", "2", "1 CODE"], "2"),
        (["2", "4", "8"], ["2 CODE", "2 CODE"], "4"),
        (["2", "4", "8"], ["press 2"], "4"),
        (["Use db-2", "Use db-1"], ["1", "2 CODE"], "Use db-1"),
        (["Cancel", "1 replica", "5 replicas"], ["5"], "5 replicas"),
        (["Yes", "No, wait 1 hour"], ["1"], "Yes"),
        (["1", "2"], ["2"], "2"),
    ]
    await s.start()
    for number, (options, replies, meant) in enumerate(cases):
        s.place = s.chat.thread()
        s.model.on(f"case {number}", Reply(calls=[("ask_user", {"question": "Which?", "options": options})]))
        await s.ask(f"case {number}")
        question = await s.sees("Question (")
        await s.idle()
        for reply in replies:
            if reply == "press 2":
                await s.chat.press(question, "ana", "2")
            else:
                await s.say(reply.replace("CODE", code_of(question)))
            await s.idle()
        assert s.model.requests[-1].results == [f"Ana answered: {meant}"], (options, replies)
        assert s.count("could mean") == len(replies) - 1


async def test_lifting_a_restriction_needs_what_a_grant_needs(slack):
    s = slack
    s.channel |= {"approvers": ["ana", "ben"], "quorum": 2, "rules": [rule("deny", "rm *")]}

    async def vote(number):
        prompt = [post for post in s.chat.seen(s.place) if post.buttons][-1]
        for user in ("ana", "ben")[: 3 - number]:
            await s.answer(prompt, number, user)
        await s.idle()

    await s.start()
    assert "file-1" in await told(s, '!policy allow shell "rm -f *"', "dee")
    await told(s, '!policy allow shell "touch *"', "dee")
    await vote(1)
    await told(s, "!policy mode read-only", "dee")
    await told(s, '!policy deny shell "id"', "dee")
    assert "read-only" in await told(s, '!policy allow shell "make *"', "dee") and s.count(ASKS) == 1
    for lift in ("remove 2", "remove 3", "mode ask", "mode ask for 1h", "reset"):
        assert ASKS in await told(s, f"!policy {lift}", "dee")
        await vote(2)
        assert (await told(s, "!policy test shell touch m")).startswith("deny")
    assert s.query('select id from "grant"') == [(2,), (3,)]  # The reset took the allow rule away at once.
    assert 'mode read-only; deny shell "id"' in await told(s, "!policy reset", "dee")
    await vote(1)
    assert not s.query('select id from "grant"')
    await told(s, "!policy mode read-only for 1h", "dee")
    assert "read-only" in await told(s, '!policy allow shell "make *" for 30m', "dee")
    assert ASKS in await told(s, '!policy allow shell "make *" for 2h', "dee")


async def test_a_schedule_does_not_outlast_its_makers_account(slack, monkeypatch):
    s, users_info = slack, slack.chat._api_users_info
    s.config["access"]["members"] = ["slack:*"]
    s.config["policy"]["rules"] = [rule("allow", "touch *")]
    await s.start()
    for user in ("ana", "ben", "dee", "eve"):
        await told(s, f'!schedule add "0 * * * *" !sh touch {user}', user)

    monkeypatch.setattr(s.chat, "_api_users_info", lambda args: users_info({"user": "unknown"}))
    await s.time_passes(hours=1)
    assert s.count("could not check") == 3 and [path.name for path in s.work.iterdir()] == ["dee"]
    (s.work / "dee").unlink()

    monkeypatch.setattr(s.chat, "_api_users_info", users_info)
    s.chat.deactivated |= {"ana", "dee"}
    s.chat.guests.add("ben")
    await s.time_passes(hours=1)
    assert [path.name for path in s.work.iterdir()] == ["eve"] and len(s.query("select 1 from schedule")) == 1
    assert s.count("account is deactivated") == 2 and s.count("Ben is no longer a member") == 1


async def test_a_slow_stop_says_what_it_waits_for_and_a_second_stop_cancels_again(slack, monkeypatch):
    s, cancellations = slack, []

    async def ends_when_cancelled_twice(*args):
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            cancellations.append(1)
            await asyncio.Future()

    monkeypatch.setattr(Shell, "run", ends_when_cancelled_twice)
    monkeypatch.setattr(stopping, "SLOW_STOP", 0.1)
    s.config["policy"]["mode"] = "auto"
    await s.start()
    await s.say("!sh helm upgrade api")
    await until(lambda: s.count("helm upgrade api"))
    await s.say("!stop")
    assert "helm upgrade api" in (await s.sees("!stop again")).text
    assert cancellations and not s.audit("call.stopped")
    await told(s, "!stop", "ben")
    assert s.audit("call.stopped") and s.count("Stopped by Ana")
