"""Quorums, routing, escalation, veto windows and drift."""

import asyncio
import json
from datetime import timedelta

import pytest

from runtime.approvals import votes
from runtime.protocol import StartupError
from runtime.util.text import describe_channel
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, code_of, rule, run_sayso, shell

COUNT = "echo x >> count"


def on_call(s):
    for user in ("ana", "ben", "dee"):
        s.config["people"][user]["groups"] = ["sre"]
    return s.chats[-1].group(2)


async def asked(s, command=COUNT, user="ana"):
    if not s.app:
        await s.start()
    before = s.count(ASKS)
    await s.say(f"!sh {command}", user)
    prompt = await s.prompt(count=before + 1)
    await s.idle()
    return prompt


async def test_two_people_on_two_platforms_approve_across_a_restart_and_the_export_proves_it(both, tmp_path):
    s, group = both, on_call(both)
    s.channel |= {"approvers": ["group:sre"], "quorum": 2, "self_approval": False, "route": group.channel}
    s.model.on("roll back", shell(COUNT, "Rolling back."), Reply("Rolled back."))
    s.fork()
    await s.ask("roll back the api")
    here, there = await s.prompt(), await s.prompt(group)
    as_shown = here.text
    assert "0 of 2" in as_shown and f"asked by Ana in {describe_channel(s.place.channel)}" in there.text

    await s.say("1")
    await s.sees("cannot approve your own request")
    await s.say("1", "ben", group)
    await until(lambda: all("1 of 2 (Ben)" in prompt.text for prompt in (here, there)))
    await s.say("1", "ben")
    await s.sees("already counted")
    await until(lambda: not s.query("select 1 from outgoing where pending"))
    await s.kill()
    s.fork()
    assert s.lines() == []
    await s.chats[1].press(there, "dee", "Approve")
    await s.sees("Rolled back.")
    await until(lambda: all("Approved by Ben and Dee" in p.text and not p.buttons for p in (here, there)))
    assert s.lines() == ["x"] and not s.count("Rolled back.", group)

    _, export, _ = await s.cli("audit", "export")
    entries = [json.loads(line) for line in export.splitlines()]
    cast = [(e["voter"]["account"], e.get("why")) for e in entries if e["event"].startswith("vote.")]
    slack, telegram = s.chats
    assert cast == [
        (slack.account("ana"), "own_request"),
        (telegram.account("ben"), None),
        (slack.account("ben"), "already_counted"),
        (telegram.account("dee"), None),
    ]
    (ran,) = [entry for entry in entries if entry["event"] == "call.ok"]
    assert ran["requester"]["person"] == "ana" and [v["person"] for v in ran["votes"]] == ["ben", "dee"]
    assert json.loads(ran["args"]) == {"command": COUNT} and ran["files_changed"] == ["count"]
    assert ran["policy_version"] == entries[0]["policy_version"] and ran["verdict"]["effect"] == "ask"
    assert list(ran["times"]) == ["cleared", "ok", "proposed", "started", "waiting"] and COUNT in ran["shown"]
    shown = {e["shown_in"]: e["shown"] for e in entries if e["event"] == "prompt.shown"}
    assert (
        shown.keys() == {s.place.channel, group.channel}
        and shown[s.place.channel].split() == as_shown.split()
    )

    elsewhere = tmp_path / "auditor"
    elsewhere.mkdir()
    (elsewhere / "log.jsonl").write_text(export)
    code, out, _ = await run_sayso("audit", "verify", "log.jsonl", "--head", ran["hash"], cwd=elsewhere)
    assert (code, out.split()[0]) == (0, "OK:") and [path.name for path in elsewhere.iterdir()] == [
        "log.jsonl"
    ]


async def test_racing_deciders_always_give_one_outcome(both):
    s, group = both, on_call(both)
    s.channel |= {"approvers": ["group:sre"], "route": group.channel}
    for round in range(1, 9):
        here = await asked(s, f"echo {round} >> count")
        there = await s.prompt(group, round)
        answers = [
            s.chats[0].press(here, "ben", "Approve"),
            s.answer(there, 1 if round % 4 == 0 else 2, "dee"),
        ]
        await asyncio.gather(*(answers if round % 2 else reversed(answers)))
        await s.idle()
        outcome = here.text.splitlines()[0]
        assert outcome == there.text.splitlines()[0]
        assert s.lines().count(str(round)) == outcome.startswith("Approved")
    assert len(s.audit("vote.counted")) == len(s.audit("vote.refused")) == 8


async def test_the_channels_and_each_rules_terms_must_all_be_met(slack):
    s = slack
    s.channel |= {"approvers": ["ana", "ben"], "rules": [rule("ask", "touch *", approvers=["dee"])]}
    prompt = await asked(s, "touch m")
    await s.say("1", "dee")
    await s.idle()
    assert "0 of 1 from Ana or ben, and 1 of 1 from Dee" in prompt.text and not (s.work / "m").exists()
    await s.say("1", "ben")
    await s.sees("Ran shell")
    await s.answer(await asked(s, "rm m"), 1, "dee")
    await s.sees("Dee, you cannot decide")


async def test_one_denial_settles_a_quorum_even_from_someone_who_approved(slack):
    slack.channel |= {"approvers": ["members"], "quorum": 3}
    prompt = await asked(slack)
    for user, number in (("ben", "1"), ("dee", "1"), ("ben", "2"), ("ana", "1")):
        await slack.say(number, user)
    await slack.idle()
    assert "Denied by Ben" in prompt.text and slack.lines() == []


async def test_an_unlinked_account_on_another_platform_does_not_count(both):
    s, group = both, on_call(both)
    stranger = s.chats[1].account("eve")
    del s.config["people"]["eve"]
    s.config["access"]["members"].append(stranger)
    s.channel |= {"approvers": ["members"], "self_approval": False, "route": group.channel}
    await asked(s)
    await s.say("1", "eve", group)
    await s.say("1", "ana", group)
    await s.idle()
    assert s.count("[people]", group) == s.count("your own request", group) == 1 and s.lines() == []


async def test_a_vote_lapses_with_its_voters_rights(slack):
    s = slack
    on_call(s)
    s.channel |= {"approvers": ["group:sre"], "quorum": 2}
    await asked(s)
    await s.say("1", "ben")
    await s.idle()
    s.config["people"]["ben"]["groups"] = []
    await s.restart()
    await s.say("1", "dee")
    await s.idle()
    assert s.lines() == []
    await s.say("1", "ana")
    assert "Ben" not in (await s.sees("Approved by")).text
    assert s.audit("call.cleared")[0]["cleared_by"] == [s.chat.account("dee"), s.chat.account("ana")]


async def test_terms_tightened_while_a_prompt_was_open_ask_again(slack):
    s = slack
    await asked(s)
    s.channel["self_approval"] = False
    await s.restart()
    await s.say("1")
    again = await s.prompt(count=2)
    assert "Changed: who must approve it" in again.text and s.lines() == []


async def test_with_several_prompts_open_a_bare_number_gets_the_list(both):
    s, group = both, both.chats[0].group(2)
    s.channel |= {"approvers": ["ben"], "route": group.channel}
    for name in "abc":
        s.place = s.chat.thread()
        await asked(s, f"touch {name}")
    a, b, c = s.chat.seen(group)
    said = await s.say("1", "ben", group)
    listing = await s.sees("several prompts", said.place)
    assert all(code_of(prompt) in listing.text for prompt in (a, b, c)) and not list(s.work.iterdir())
    await s.say("1", "ben", group, reply_to=b)
    await s.answer(c, 2, "ben")
    await s.idle()
    assert [path.name for path in s.work.iterdir()] == ["b"]
    await s.say("1", "ben", group)
    await until((s.work / "a").exists)


async def test_a_number_meant_for_a_prompt_that_someone_just_closed_misses_the_other(telegram, monkeypatch):
    monkeypatch.setattr(votes, "READING_TIME", timedelta(minutes=1))
    s, group = telegram, telegram.chat.group(2)
    s.channel |= {"approvers": ["ben", "dee"], "route": group.channel}
    for name in "ab":
        s.place = s.chat.thread()
        await asked(s, f"touch {name}")
    await s.answer(s.chat.seen(group)[1], 2, "dee")
    await s.say("1", "ben", group)
    await s.sees("answer again", group)
    assert not list(s.work.iterdir())


async def test_a_route_that_is_closed_leaves_the_prompt_open_at_home(both):
    s, group = both, on_call(both)
    s.channel["route"] = group.channel
    s.chats[1].fail("gone")
    await asked(s)
    await s.say("1")
    await s.sees("Ran shell")
    assert s.audit("prompt.undeliverable")[0]["shown_in"] == group.channel


async def test_an_unanswered_prompt_escalates_even_after_a_restart(both):
    s, group = both, on_call(both)
    s.channel["escalate"] = {"after": "5m", "to": group.channel}
    here = await asked(s)
    assert not s.texts(group)
    await s.restart()
    await s.time_passes(minutes=6)
    await s.prompt(group)
    await s.say("1", "dee", group)
    await s.sees("Ran shell")
    assert "Approved by Dee" in here.text and s.count(ASKS, group) == 1


async def test_an_approver_need_not_be_a_member_of_the_channel_that_it_is_routed_to(both):
    s, group = both, on_call(both)
    s.channel |= {"approvers": ["ben"], "route": group.channel}
    s.config["channels"][group.channel] = {"members": []}
    prompt = await asked(s)
    await s.say(f"!deny {code_of(prompt)} not now", "ben", group)
    await s.sees("Denied by Ben: not now")


VETO = rule("ask", "touch *", on_timeout="approve", timeout="2m")


async def test_silence_approves_in_a_veto_window_and_a_denial_does_not(each):
    s = each
    s.channel["rules"] = [VETO]
    await s.answer(await asked(s, "touch a"), 2)
    prompt = await asked(s, "touch b")
    assert "Runs in 2 min unless denied" in prompt.text
    await s.time_passes(minutes=3)
    await s.sees("Ran shell")
    assert [path.name for path in s.work.iterdir()] == ["b"] and "nobody objected" in prompt.text
    assert s.audit("call.ok")[0]["cleared_by"] == "silence"


@pytest.mark.parametrize("gap", ["restart", "outage"])
async def test_silence_approves_nothing_if_the_bot_was_not_listening(each, gap):
    s = each
    s.channel["rules"] = [VETO]
    await asked(s, "touch m")
    if gap == "restart":
        await s.restart()
    else:
        await s.chat.go_down()
        await until(lambda: not s.app.delivery.listening_since(s.chat.name))
        await s.chat.come_back()
        await until(lambda: s.app.delivery.listening_since(s.chat.name))
    await s.time_passes(minutes=3)
    await s.sees("might not have reached me")
    assert not (s.work / "m").exists()


@pytest.mark.parametrize(
    ("command", "keys"), [("touch m; rm -r data", {}), ("touch $(id -u)", {}), ("touch m", {"quorum": 2})]
)
async def test_silence_covers_only_what_its_rule_names_and_is_nobodys_vote(slack, command, keys):
    slack.channel |= {"rules": [VETO], **keys}
    assert "Expires in" in (await asked(slack, command)).versions[0]
    await slack.time_passes(minutes=3)
    await slack.sees("wait expired")
    assert not list(slack.work.iterdir())


async def test_a_script_that_changed_after_the_prompt_is_asked_about_again(each):
    s = each
    (s.work / "deploy.sh").write_text(COUNT)
    s.model.on("go", shell("sh deploy.sh"), Reply("Finished."))
    await s.start()
    await s.ask("go")
    first = await s.prompt()
    (s.work / "deploy.sh").write_text("echo other >> count")
    await s.say("1")
    again = await s.prompt(count=2)
    assert "Changed: deploy.sh" in again.text and code_of(again) != code_of(first) and s.lines() == []
    await s.answer(again, 1)
    await s.sees("Finished.")
    assert s.lines() == ["other"] and len(s.model.requests[-1].results) == 1


async def test_a_file_that_changed_under_its_diff_is_shown_again(slack):
    s = slack
    s.model.on("go", Reply(calls=[("write_file", {"path": "a", "content": "new\n"})]), Reply("Finished."))
    await s.start()
    await s.ask("go")
    await s.prompt()
    (s.work / "a").write_text("precious\n")
    await s.say("1")
    assert "-precious" in (await s.prompt(count=2)).text and s.lines("a") == ["precious"]


async def test_a_call_does_not_start_if_its_entry_cannot_be_written(slack):
    s = slack
    s.expects_bug = True
    await asked(s)
    if s.url:
        s.query("alter table auditentry add check (event != 'call.started')")
    else:
        s.query(
            "create trigger no_entry before insert on auditentry when new.event = 'call.started' "
            "begin select raise(abort, 'no'); end"
        )
    await s.say("1")
    await s.idle()
    assert s.lines() == [] and s.audit("call.")[-1]["to"] == "cancelled"


async def test_the_chains_head_is_posted_once_a_day(slack):
    s, channel = slack, slack.chat.group(2)
    s.config["audit"] = {"head_channel": channel.channel}
    await s.start()
    post = await s.sees("--head", channel)
    await s.restart()
    await s.app.runtime.housekeeper.tidy()
    await s.idle()
    assert s.audit()[-1]["hash"] in post.text and len(s.texts(channel)) == 1


@pytest.mark.parametrize(
    ("keys", "at"),
    [
        ({"approvers": ["ana", "ben"], "quorum": 3}, ""),
        ({"approvers": ["requester"], "self_approval": False}, ""),
        ({"approvers": ["eve"]}, ""),
        ({"members": ["ben"], "approvers": ["ben", "dee"], "quorum": 2, "self_approval": False}, ""),
        ({"rules": [rule("ask", approvers=["ben"], quorum=2)]}, ".rules.0"),
    ],
)
async def test_terms_that_nobody_could_meet_stop_start_up(slack, keys, at):
    slack.channel |= keys
    with pytest.raises(StartupError, match="nobody could approve") as refusal:
        await slack.start()
    assert refusal.value.key == f'channels."{slack.place.channel}"{at}'


async def test_a_route_to_a_platform_that_is_not_set_up_stops_start_up(slack):
    slack.channel["route"] = "telegram:-100123"
    with pytest.raises(StartupError, match="not set up"):
        await slack.start()
