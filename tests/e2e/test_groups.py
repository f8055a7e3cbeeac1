"""Groups that are looked up, people whom Slack has deactivated, and colleagues who are not admitted."""

import pytest

from runtime.rotas import refresher
from tests.fakes.chat import until
from tests.fakes.pagerduty import SCHEDULE, FakePagerDuty
from tests.fakes.slack_api import user_id
from tests.stage import rule

SRE = "S0614TZR7"


def with_rota(s, *names):
    """The group oncall approves, and a file lists its members."""
    (s.folder / "rota.txt").write_text("\n".join(names))
    s.config["groups"] = {"oncall": {"command": ["cat", "rota.txt"]}}
    s.channel["approvers"] = ["group:oncall"]


async def refresh(s, name="oncall"):
    await s.app.runtime.groups.refresh(name)
    await s.idle()


async def who(s):
    await s.ask("!who")
    await s.idle()
    return s.texts()[-1]


def changes(s):
    return [(entry["added"], entry["removed"]) for entry in s.audit("group.changed")]


async def test_a_vote_counts_only_while_the_rota_names_the_voter(each):
    s = each
    s.config["people"]["ben"]["email"] = "ben@example.com"
    with_rota(s, "Ben@Example.com", "eve")
    s.channel["rules"] = [rule("ask", "psql *", approvers=["admins"])]
    await s.start()
    assert (await who(s)).splitlines() == [
        "A call here needs one approval. Who can approve now: ben.",
        'A call that matches "shell psql *" also needs one approval. Who can approve now: dee.',
        "Listed as approvers, but not admitted here: eve.",
        "Notified of each prompt: nobody.",
    ]
    await s.ask("!sh echo ran >> count")
    prompt = await s.prompt()
    with_rota(s, s.chat.account("ana"))
    await refresh(s)
    await s.answer(prompt, 1, "ben")
    await s.idle()
    assert not s.lines() and s.audit("vote.refused")[0]["why"] == "not_approver"
    await s.answer(prompt, 1, "ana")
    await until(s.lines)
    await refresh(s)
    assert changes(s) == [(["ben", "eve"], []), (["ana"], ["ben", "eve"])]
    await s.ask("!freeze for 1h release", "dee")
    await s.idle()
    assert "release. Until then, nobody can approve their own request." in await who(s)


@pytest.mark.only_on("sqlite")
async def test_a_shift_that_ends_between_the_vote_and_the_start_asks_again(slack):
    s = slack
    with_rota(s, "ben")
    await s.start()
    await s.ask("!sh echo ran >> count")
    prompt = await s.prompt()

    async def change_shift(method, moment):
        if method == "users.info" and s.audit("vote.counted"):
            s.chat.on_request = None
            with_rota(s, "dee")
            await s.app.runtime.groups.refresh("oncall")

    s.chat.on_request = change_shift
    await s.answer(prompt, 1, "ben")
    await until(lambda: len(s.audit("call.waiting")) == 2)
    assert not s.lines() and "who must approve it" in s.audit("call.refused")[0]["note"]


@pytest.mark.only_on("sqlite")
async def test_silence_approves_nothing_once_the_rota_has_nobody_to_object(slack):
    s = slack
    with_rota(s, "ben")
    s.channel["rules"] = [rule("ask", "echo *", on_timeout="approve")]
    await s.start()
    await s.ask("!sh echo ran")
    await until(lambda: s.audit("prompt.shown"))
    with_rota(s)
    await refresh(s)
    await s.time_passes(minutes=10)
    await s.sees("Nobody could approve it")
    assert s.audit("call.cleared") and not s.audit("call.started")


async def test_a_list_outlasts_a_restart_but_not_fifteen_minutes_of_failures(slack):
    s, direct = slack, slack.chat.direct("dee")
    with_rota(s, "ben", "dee")
    s.config["access"] = {"admins": ["group:oncall"], "members": ["ana"]}
    await s.start()
    await s.ask('!schedule add "in 20m" !sh true', "ben")
    await s.idle()
    (s.folder / "rota.txt").unlink()
    await s.restart()
    await s.time_passes(minutes=14)
    await refresh(s)
    assert "Who can approve now: ben or dee." in await who(s) and not s.texts(direct)

    await s.time_passes(minutes=7)  # The rights end by the clock, before any lookup has reported back.
    assert "nobody can give one now" in await who(s) and "cannot look up the group oncall" in s.texts()[-1]
    assert s.count("I could not check that they are still a member") == 1
    await s.ask("!sh true")
    await s.sees("it needs 1 approval from anyone in oncall. I cannot look up the group oncall")
    await refresh(s)
    await refresh(s)
    (told,) = s.texts(direct)
    assert "last 15 min" in told and "exited with code 1: cat: rota.txt: No such file" in told

    with_rota(s, "dee")
    await refresh(s)
    await refresh(s)
    assert len(s.texts(direct)) == 2 and "oncall again" in s.texts(direct)[1]
    assert changes(s) == [(["ben", "dee"], []), ([], ["ben", "dee"]), (["dee"], [])]
    assert len(s.audit("group.unavailable")) == len(s.audit("group.recovered")) == 1


@pytest.mark.only_on("sqlite")
async def test_a_prompt_says_that_the_rota_is_down_when_it_cannot_notify_or_count_a_vote(slack):
    s = slack
    s.config["groups"] = {"oncall": {"command": ["false"]}}
    s.channel |= {"approvers": ["group:oncall", "dee"], "notify": ["group:oncall"]}
    await s.start()
    await s.ask("!sh echo ran >> count")
    await s.sees("I cannot look up the group oncall, so I sent no direct message")
    await s.answer(await s.prompt(), 1, "ben")
    await s.sees("I cannot look up the group oncall now, so being in it does not count.")
    assert not s.lines()


@pytest.mark.only_on("sqlite")
async def test_a_reload_never_uses_the_list_of_another_source(slack):
    s = slack
    with_rota(s, "ben")
    await s.start()

    async def reload_with(**group):
        s.config["groups"]["oncall"] = group
        s.write_config()
        await s.app.reload()
        return await who(s)

    assert "Who can approve now: ana." in await reload_with(command=["echo", "ana"])
    assert "Who can approve now: ana." in await reload_with(command=["echo", "ana"], refrehs="1m")
    assert "nobody can give one" in await reload_with(command=["echo", "ben"], refrehs="1m")
    assert "nobody can give one" in await reload_with(command=["false"])
    await s.sees("exited with code 1", s.chat.direct("dee"))


@pytest.mark.only_on("sqlite")
async def test_a_failed_lookup_does_not_let_one_admin_lift_a_freeze_alone(slack):
    s = slack
    s.config["people"]["dee"]["groups"] = ["leads"]
    s.config["groups"] = {"leads": {"command": ["false"]}}
    s.config["access"]["admins"] = ["group:leads"]
    await s.start()
    await s.ask("!freeze for 1h release", "dee")
    await s.ask("!unfreeze", "dee")
    await s.sees("I cannot look up the group leads")
    await s.ask("!status")
    await s.idle()
    assert "Dee froze this channel" in s.texts()[-1]


@pytest.mark.only_on("sqlite")
async def test_a_slack_user_group_admits_people_and_follows_slacks_events(slack, monkeypatch):
    s = slack
    monkeypatch.setattr(refresher, "SHORTEST_PAUSE", 0.01)
    del s.config["people"]["eve"]
    s.chat.user_groups[SRE] = ["ben"]
    s.config["groups"] = {"sre": {"slack": SRE}}
    s.config["access"]["members"] = ["ana", "group:sre"]
    s.channel["approvers"] = s.channel["notify"] = ["group:sre"]
    await s.start()
    await s.chat.send_event({"type": "subteam_updated", "subteam": {"id": "S0OTHER", "users": []}})
    assert "Who can approve now: ben." in await who(s) and s.chat.calls.count("usergroups.users.list") == 1

    s.chat.user_groups[SRE] = ["eve"]
    # The event is only a cue, so what it claims does not count.
    await s.chat.send_event(
        {"type": "subteam_members_changed", "subteam_id": SRE, "added_users": [user_id("dee")]}
    )
    await until(lambda: changes(s)[1:] == [([s.chat.account("eve")], ["ben"])])
    await s.ask("!whoami", "eve")
    await s.sees("You are in sre.")
    assert f"Notified of each prompt: the Slack user {user_id('eve')}." in await who(s)
    await s.ask("!sh true")
    await s.prompt(s.chat.direct("eve"))
    assert not s.texts(s.chat.direct("ben"))


@pytest.mark.only_on("sqlite")
async def test_pagerduty_names_people_by_email_and_a_stranger_is_reported_once(slack):
    s = slack
    async with FakePagerDuty() as pagerduty:
        pagerduty.shifts[SCHEDULE] = ["ben@example.com"]
        s.config["people"]["ben"]["email"] = "ben@example.com"
        s.config["groups"] = {"oncall": pagerduty.config()}
        s.channel["approvers"] = ["group:oncall"]
        await s.start()
        assert "Who can approve now: ben." in await who(s)
        pagerduty.overrides[SCHEDULE] = "new@example.com"
        await refresh(s)
        await s.time_passes(hours=2)
        await refresh(s)
        assert "nobody can give one now" in await who(s)
        (told,) = s.texts(s.chat.direct("dee"))
        assert "new@example.com" in told and pagerduty.token not in s.stored()


async def test_someone_deactivated_in_slack_loses_their_vote_and_their_waiting_call(both):
    s = both
    s.channel["approvers"], s.channel["quorum"] = ["members"], 2
    await s.start()
    await s.ask("!sh echo ran >> count")
    prompt = await s.prompt()
    await s.answer(prompt, 1, "ben")
    await s.idle()
    s.chat.deactivated.add("ben")  # No event says so.
    await s.answer(prompt, 1, "dee")
    await until(lambda: len(s.audit("call.waiting")) == 2)
    await s.idle()

    code = s.audit("call.waiting")[-1]["code"]
    await s.say(f"1 {code}", "ana")
    await s.idle()
    s.chat.deactivated = {"ana"}
    await s.chat.send_event({"type": "user_change", "user": {"id": user_id("ben"), "deleted": False}})
    await until(lambda: s.audit("account.reactivated"))
    await s.say(f"1 {code}", "ben")
    await s.sees("Ana is no longer a member here")
    assert not s.lines()

    await s.restart()
    elsewhere = s.chats[1].direct("ana")
    await s.say("!status", "ana", elsewhere)
    await s.sees("You do not have access to me. An admin can", elsewhere)
    s.chat.deactivated = set()
    await s.ask("!whoami")
    await s.sees("The config calls you ana")
    assert [entry["person"] for entry in s.audit("account.")] == ["ben", "ben", "ana", "ana"]


@pytest.mark.only_on("sqlite")
async def test_a_colleague_is_told_privately_whom_to_ask_and_a_stranger_is_not(both):
    s, telegram = both, both.chats[1]
    s.config["access"] = {"admins": ["dee", s.chat.account("ana")]}
    del s.config["people"]["ana"], s.config["people"]["eve"]
    s.chat.guests.add("eve")
    await s.start()
    await s.say("hello", "ben", telegram.direct("ben"))
    await s.sees("Ask the Slack user U0000ANA or dee to add your id", telegram.direct("ben"))
    await s.say("just talking", "ben")
    for user in ("ben", "ben", "eve"):
        await s.ask("hello", user, s.chat.group())
        await s.ask("hello", user, telegram.group())
    await s.idle()
    ((place, reader, text),) = s.chat.ephemeral
    assert (place, reader) == (s.chat.group(), "ben") and not s.chat.posts
    assert text.endswith(f"Ask <@{user_id('ana')}> or dee to add your id: {s.chat.account('ben')}")
    assert [post.place for post in telegram.posts] == [telegram.direct("ben")] * 2
