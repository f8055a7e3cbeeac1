"""Many alerts at once: critical ones stand out, equal calls share a prompt, and no prompt holds up a chat."""

import json

import pytest

from tests.e2e.test_alerts import hooked as hooked
from tests.e2e.test_alerts import thread_of
from tests.fakes import alert_samples as sample
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.wecom import FakeWeCom
from tests.promises import check_audit
from tests.stage import ASKS, code_of, shell

RESTART = "echo restarted | tee -a count"
WAITS = "so I am not asking again"


def open_prompts(s):
    return [post for post in s.chat.posts if post.buttons]


async def same_call_for(s, post, count):
    """Post that many alerts, and return the one prompt and the threads that wait for it."""
    for number in range(count):
        await post(sample.alertmanager(f"Pod{number}"))
    await s.chat.wait(None, WAITS, count=count - 1)
    prompt = await s.chat.wait(None, ASKS)
    assert len(s.query("select 1 from approval")) == 1
    return prompt, [post.place for post in s.chat.posts if WAITS in post.text]


async def test_a_critical_alert_gets_its_own_thread_and_turn_in_a_storm(slack, hooked):
    s, post = slack, hooked(slack)
    s.channel["approvers"] = ["ben"]
    s.model.on('"Warn0", "severity": "warning"', shell("touch a"))
    await s.start()
    await s.chat.go_down()
    for number in range(19):
        await post(sample.alertmanager(f"Warn{number}"))
        if number == 6:
            await post(sample.alertmanager("DatabaseDown", "critical"))
    await s.chat.come_back()
    await s.chat.wait(None, ASKS)
    await s.idle()
    roots = s.chat.seen(s.chat.group())
    assert "Critical alert from alerts:\nDatabaseDown" in [root.text for root in roots[:2]]
    assert len(roots) == len(s.model.requests) == 7
    # One group is folded, and the other has a thread whose turn waits at a prompt.
    for name in ("Warn9", "Warn0", "Warn9"):
        await post(sample.alertmanager(name, "critical"))
    await post(sample.alertmanager("DiskGone", "critical", group="DatabaseDown"))
    await post(sample.alertmanager("DatabaseDown", "critical"))
    await post(sample.alertmanager("Warn9", "critical", "resolved"))
    await s.idle()
    later = s.chat.seen(s.chat.group())[7:]
    assert [root.text.split()[-1] for root in later] == ["Warn9", "Warn0", "DiskGone"]
    assert len(s.model.requests) == 10 and s.count("Resolved at", thread_of(later[0]))


async def test_six_alerts_share_one_prompt_and_one_run_across_a_crash(slack, hooked):
    s, post = slack, hooked(slack)
    s.channel["approvers"] = ["ben"]
    s.model.on("Look into it.", shell(RESTART), Reply("Done here."))
    s.fork()
    await until(lambda: "Serving" in s.log)
    prompt, others = await same_call_for(s, post, 6)
    await s.kill()
    await s.start()
    await s.say("1", "ben", others[0])
    await until(lambda: s.count(code_of(prompt), others[0]) == 2)
    await s.ask("any news?", place=others[1])
    await s.sees(f"waits until {code_of(prompt)} is decided", others[1])
    assert not s.lines()
    await s.answer(prompt, 1, "ben")
    await s.chat.wait(None, "Done here.", count=6)
    assert s.lines() == ["restarted"] and len(s.audit("call.started")) == 1
    for place in others:
        assert s.count(f"{code_of(prompt)}, approved by", place) == 1
    told = [request.results[0] for request in s.model.requests if request.results]
    assert len(told) == 6 and all("restarted" in result for result in told)
    assert {entry["same_as"] for entry in s.audit("call.shared")} == {s.audit("call.started")[0]["call"]}
    check_audit(s.audit())


@pytest.mark.parametrize("ending", ["denied", "expired", "failed", "stopped", "plan"])
async def test_each_waiting_thread_is_told_the_outcome(slack, hooked, ending):
    s, post = slack, hooked(slack)
    s.channel["approvers"] = ["ben"]
    plan = {"title": "Restart", "steps": [{"tool": "shell", "args": {"command": RESTART}}]}
    call = Reply(calls=[("plan", plan)]) if ending == "plan" else shell(f"{RESTART}; exit 3")
    s.model.on("Look into it.", call, Reply("Done here."))
    await s.start()
    prompt, others = await same_call_for(s, post, 3)
    code = code_of(prompt)
    if ending == "expired":
        await s.time_passes(hours=1)
        assert all(s.count(f"{code}: it was not approved in time", place) for place in others)
        assert not s.query("select 1 from turn where ended_at is null") and len(s.model.requests) == 3
    elif ending == "stopped":
        await s.say("!stop", "ben", others[0])
        await s.idle()
        assert open_prompts(s) == [prompt]
        await s.say("!stop", "ben", prompt.place)
        await s.prompt(others[1])
        await s.idle()
        assert [each.place for each in open_prompts(s)] == [others[1]]
    else:
        await s.answer(prompt, 2 if ending == "denied" else 1, "ben")
        await s.chat.wait(None, "Done here.", count=3)
        said = {"denied": f"{code}: by", "failed": "and failed", "plan": f"once, as {code}"}[ending]
        assert all(s.count(said, place) for place in others)
    assert s.lines() == ["restarted"] * (ending in ("failed", "plan"))


@pytest.mark.only_on("sqlite", to_save_time=True)
async def test_a_critical_alert_is_named_on_a_shared_prompt_and_does_not_lapse_with_it(slack, hooked):
    s, post, bens = slack, hooked(slack), slack.chat.direct("ben")
    s.channel |= {"approvers": ["ben"], "notify": ["ben"]}
    s.model.on("Look into it.", shell(RESTART), Reply("Done here."))
    await s.start()
    await post(sample.alertmanager("Slow"))
    first = await s.prompt(bens)
    for name in ("Down", "Gone"):
        await post(sample.alertmanager(name, "critical"))
    await s.chat.wait(None, WAITS, count=2)
    await s.idle()
    assert "For: several alerts, including Down" in first.text
    await s.time_passes(minutes=11)
    second = await s.prompt(bens, count=2)
    await s.time_passes(minutes=11)
    assert second.text.startswith("Expired.") and s.count(ASKS, bens) == 2
    assert not s.lines() and not s.query("select 1 from turn where ended_at is null")
    check_audit(s.audit())


async def test_a_call_that_is_running_is_not_asked_about_again_but_one_that_ended_is(slack, hooked):
    s, post = slack, hooked(slack)
    s.channel["approvers"] = ["ben"]
    s.model.on(
        "Look into it.", shell(f"{RESTART}; until [ -e go ]; do sleep 0.05; done"), Reply("Done here.")
    )
    await s.start()
    await post(sample.alertmanager("A"))
    await s.answer(await s.chat.wait(None, ASKS), 1, "ben")
    await until(s.lines)
    await post(sample.alertmanager("B"))
    await s.chat.wait(None, "has just been approved")
    (s.work / "go").touch()
    await s.chat.wait(None, "Done here.", count=2)
    await post(sample.alertmanager("C"))
    await until(lambda: open_prompts(s))
    assert s.lines() == ["restarted"]


async def test_on_telegram_each_alert_has_its_own_replies_and_holds_up_nothing(telegram, hooked):
    s, post = telegram, hooked(telegram)
    s.place, s.channel["approvers"], s.chat.privacy = s.chat.group(), ["ben"], False
    for name in "ABCD":
        s.model.on(f'"alertname": "{name}"', shell(f"echo {name} >> count"), Reply(f"{name} is mended."))
    s.model.on("hello", Reply("Hello to you."))
    s.model.on("why", Reply("Because."))
    await s.start()
    await post(sample.alertmanager("A"))
    first = await s.prompt()
    await post(sample.alertmanager("B"))
    second = await s.prompt(count=2)
    await s.ask("hello")
    await s.sees("Hello to you.")
    assert "Still firing: B" in s.model.requests[-1].contexts[-1]
    root = await s.sees("Alert from alerts:\nB")
    assert json.loads(second.raw["reply_parameters"])["message_id"] == int(root.id)

    await s.restart()
    await s.say("1", "ben")
    await until(lambda: code_of(first) in s.texts()[-1] and code_of(second) in s.texts()[-1])
    await s.say("1", "ben", reply_to=second)
    mended = await s.sees("B is mended.")
    assert s.lines() == ["B"]
    for quoted in (mended, root):
        await s.say("why?", reply_to=quoted)
        await s.idle()
        assert "B is mended." in str(s.model.requests[-1].raw) and "A >>" not in str(s.model.requests[-1].raw)
    await s.say("1", "ben")
    await s.sees("A is mended.")
    await post(sample.alertmanager("C"))
    await post(sample.alertmanager("D"))
    await until(lambda: len(open_prompts(s)) == 2)
    await s.say("!stop")
    await s.sees("That stops the work on all 2 alerts here")
    await s.idle()
    assert s.lines() == ["B", "A"] and not open_prompts(s)


async def test_on_telegram_a_number_does_not_slip_to_another_alerts_prompt(telegram, hooked):
    s, post = telegram, hooked(telegram)
    s.place, s.channel["approvers"], s.chat.privacy = s.chat.group(), ["ana", "ben"], False
    for name in "AB":
        s.model.on(f'"alertname": "{name}"', shell(f"echo {name} >> count"))
    await s.start()
    await post(sample.alertmanager("A"))
    await post(sample.alertmanager("B"))
    second = await s.prompt(count=2)
    await s.idle()
    await s.answer(second, 2, "ana")
    await s.say("1", "ben")
    await s.idle()
    assert s.audit("vote.refused")[-1]["why"] == "unread" and not s.lines()


@pytest.mark.only_on("sqlite", to_save_time=True)
async def test_on_telegram_warnings_leave_room_in_the_rate_limit_for_a_critical_alert(telegram, hooked):
    s, post = telegram, hooked(telegram)
    s.model.on("DatabaseDown", Reply("The disk is full."))
    await s.start(paced=True)
    # As after a busy minute, only a few of the group's twenty sends are left.
    pacer, limits = s.app.delivery._pacers["telegram"], s.app.delivery._hosts["telegram"].traits(s.place)
    for _ in range(14):
        pacer.spend(limit for limit in limits.send_limits if limit.seconds == 60)
    for number in range(3):
        await post(sample.alertmanager(f"Warn{number}"))
    await until(lambda: len(s.model.requests) == 3)

    await post(sample.alertmanager("DatabaseDown", "critical"))
    await s.chat.wait(None, "The disk is full.")
    assert len(s.chat.posts) == 5


async def test_on_wecom_alerts_that_begin_alike_do_not_hold_each_other_up(staged, hooked):
    async with staged(FakeWeCom) as s:
        post, s.channel["approvers"] = hooked(s), ["ben"]
        for name in "AB":
            s.model.on(f'Restarting{name}"', shell(f"echo {name} >> count"), Reply(f"{name} is mended."))
        await s.start()
        await s.ask("!status")  # WeCom takes a push only where someone has written.
        await post(sample.alertmanager("KubernetesPodKeepsRestartingA"))
        await s.prompt()
        await post(sample.alertmanager("KubernetesPodKeepsRestartingB"))
        second = await s.prompt(count=2)
        await s.idle()
        await s.ask("1", "ben", reply_to=second)
        mended = await s.sees("B is mended.")
        await s.idle()
        await s.ask("why?", reply_to=mended)
        await s.idle()
        assert s.lines() == ["B"] and "echo B" in str(s.model.requests[-1].raw)
