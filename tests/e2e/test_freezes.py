"""`!freeze`, `!unfreeze` and `!stop all`."""

import pytest

from tests.e2e.test_agents import give, with_agent
from tests.e2e.test_alerts import ALERT, thread_of
from tests.e2e.test_alerts import hooked as hooked
from tests.e2e.test_background import ENDED, WAITS, has_run, job, watch
from tests.e2e.test_plans import WAIT, plan, sh, step
from tests.e2e.test_reload import reload
from tests.fakes import alert_samples as sample
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.promises import check_audit
from tests.stage import code_of, rule, shell

one_store = pytest.mark.only_on("sqlite", to_save_time=True)
WRITE = "echo ran >> count"
FROZE = "Dee froze prod until"


def on_prod(s, **policy):
    s.config["policy"] |= {"approvers": ["ana", "ben", "dee"], "presets": ["unix"], **policy}
    for chat in s.chats:
        s.config["channels"][chat.group(1).channel]["label"] = "prod"


async def tell(s, text, user="dee", place=None):
    await s.say(text, user, place)
    await s.idle()


def waiting(s):
    return [code for (code,) in s.query("select code from approval where due_at is not null order by id")]


async def next_prompt(s, place=None):
    await until(lambda: waiting(s))
    return await s.sees(f"({waiting(s)[-1]})", place)


async def test_a_freeze_covers_a_label_takes_two_people_and_ends_by_itself(both):
    s, elsewhere = both, both.chats[1].group(1)
    on_prod(s, mode="auto", rules=[rule("allow", "echo *")])
    s.config["schedules"] = {"timezone": "Asia/Tokyo"}
    await s.start()
    for user, text, cause in [
        ("ana", "!freeze prod for 3d x", "Only an admin"),
        ("dee", "!freeze prdo for 3d x", "The labels are: prod."),
        ("dee", "!freeze prod for 3d", "Add a reason"),
        ("dee", "!freeze prod for 400d x", "up to 90 days"),
    ]:
        await tell(s, text, user)
        assert cause in s.texts()[-1]
    await tell(s, "!Freeze Prod for 3 days year end")
    for place in (s.place, s.chat.group(1), elsewhere):
        assert "(Asia/Tokyo): year end." in (await s.sees(FROZE, place)).text
    await s.restart()

    await tell(s, "!policy reset")
    await tell(s, "!freeze prod for 1 min shorter")
    assert "A longer freeze still holds" in s.texts()[-1]
    await s.time_passes(minutes=2)
    await s.sees("has ended. Another one still holds", elsewhere)
    for command in ("!status", "!policy", f"!policy test shell {WRITE}"):
        await tell(s, command, "ana")
        assert FROZE in s.texts()[-1]
    await tell(s, "!sh ls", "ana")
    await tell(s, "!sh echo free", "ana", s.chat.direct("ana"))
    assert len(s.audit("call.ok")) == 2

    s.model.on("roll back", shell(WRITE), Reply("Rolled back."))
    await s.ask("roll back", "dee")
    prompt = await next_prompt(s)
    assert FROZE in prompt.text and "for an hour" not in prompt.text
    assert FROZE in s.model.requests[-1].system
    await tell(s, f"1 {code_of(prompt)}", "dee", elsewhere)
    await tell(s, f"3 {code_of(prompt)}", "dee")
    assert not s.lines() and waiting(s)
    await s.answer(prompt, 1, "ben")
    await s.sees("Rolled back.")
    assert s.lines() == ["ran"] and FROZE in s.audit("call.started")[-1]["freeze"]

    await s.time_passes(days=3)
    for place in (s.chat.group(1), elsewhere):
        await s.sees("(year end) has ended. The usual policy applies again.", place)
    await tell(s, f"!policy test shell {WRITE}", "ana")
    assert "froze" not in s.texts()[-1]
    events = [entry["event"] for entry in s.audit("freeze.")]
    assert events == ["freeze.refused", *["freeze.started"] * 2, *["freeze.ended"] * 2]
    check_audit(s.audit())


async def test_lifting_takes_a_second_admin_and_no_reload_lifts_it(both):
    s, elsewhere, other = both, both.chats[1].group(1), both.chat.group(2)
    on_prod(s, mode="auto")
    await s.start()
    await tell(s, "!freeze for 1h just here")
    assert "The other prod channels are not frozen" in s.texts()[-1]
    await tell(s, "!unfreeze")  # Dee has two accounts, but is the only admin.
    await s.sees("was lifted by Dee.", s.chat.group(1))

    await tell(s, "!freeze prod for 3d year end")
    s.config["access"]["admins"].append("ben")
    s.channel["label"] = "staging"
    s.config["channels"][other.channel] = {"label": "PROD"}
    await reload(s)
    await s.sees(FROZE, other)
    s.config["channels"][other.channel] = {}
    await reload(s)
    for place in (s.place, s.chat.thread(2)):
        await tell(s, f"!policy test shell {WRITE}", "ana", place)
        assert FROZE in s.texts(place)[-1]

    await s.say("!unfreeze prod", "dee")
    prompt = await next_prompt(s)
    await s.idle()
    await tell(s, "!unfreeze prod", "dee", elsewhere)
    await tell(s, f"1 {code_of(prompt)}", "ana")
    assert len(s.audit("freeze.lifted")) == 1 and waiting(s) == [code_of(prompt)]
    await tell(s, "!unfreeze prod", "ben", elsewhere)
    for place in (s.chat.group(1), elsewhere, other):
        await s.sees("was lifted by Dee and Ben. The usual policy applies again.", place)
    await tell(s, f"!sh {WRITE}", "ana")
    assert s.lines() == ["ran"] and s.audit("freeze.lifted")[-1]["approved_by"][0]["person"] == "ben"
    check_audit(s.audit())


@one_store
async def test_an_admin_with_two_unlinked_accounts_is_not_two_admins(both):
    s = both
    del s.config["people"]["dee"]
    s.config["access"]["admins"] = [chat.account("dee") for chat in s.chats]
    await s.start()
    await tell(s, "!freeze all for 1h audit")
    await s.sees("Dee froze every channel", s.chats[1].group(1))
    await tell(s, "!unfreeze")
    assert "[people]" in s.texts()[-1] and not waiting(s) and not s.audit("freeze.lifted")


@one_store
async def test_prompts_that_were_open_come_under_the_freeze(slack):
    s, second, third = slack, slack.chat.thread(), slack.chat.thread()
    window = rule("ask", "touch *", on_timeout="approve", timeout="1m")
    on_prod(s, rules=[window, rule("ask", "ls *")])
    await s.start()
    await tell(s, f"!sh {WRITE}", "dee")
    await tell(s, "!sh touch vetoed", "ana", second)
    await tell(s, "!sh ls -a", "ana", third)
    write, _, read = waiting(s)
    await tell(s, "!freeze prod for 3d year end")
    assert FROZE in (await s.sees(f"({write})")).text and not s.count(FROZE, third)
    await tell(s, f"1 {read}", "ana", third)
    await tell(s, f"1 {write}")
    await s.time_passes(seconds=61)
    assert waiting(s) == [write] and not (s.work / "vetoed").exists()
    await tell(s, f"1 {write}", "ben")
    assert s.lines() == ["ran"] and len(s.audit("call.ok")) == 2


@one_store
@pytest.mark.parametrize("mode", ["auto", "ask"])
async def test_a_plan_that_is_under_way_asks_about_its_rest_and_undo_asks_too(slack, mode):
    s = slack
    on_prod(s, mode=mode)
    s.model.on("move", plan(sh(WAIT), step(2), step(3, "; false")), Reply("That is all."))
    await s.start()
    await s.ask("move the api")
    if mode == "ask":
        await s.answer(await next_prompt(s), 1, "ben")
    await until(s.lines)
    await s.say("!freeze prod for 3d year end", "dee")
    await s.sees(FROZE)
    (s.work / "go").touch()
    prompt = await next_prompt(s)
    assert FROZE in prompt.text and "a freeze began" in prompt.text
    await tell(s, f"1 {code_of(prompt)}", "ana")
    assert s.lines() == ["waiting"]
    await s.answer(prompt, 1, "ben")
    await s.sees("That is all.")
    assert s.lines() == ["waiting", "do2", "do3", "undo2"]

    await tell(s, "!undo", "ana")
    prompt = await next_prompt(s)
    await tell(s, f"1 {code_of(prompt)}", "ana")
    assert FROZE in prompt.text and waiting(s)
    check_audit(s.audit())


@one_store
async def test_a_watch_that_writes_ends_and_a_schedule_and_an_alert_ask(slack, hooked):
    s, post = slack, hooked(slack)
    on_prod(s, mode="auto", rules=[rule("allow", "touch *")])
    s.model.on("keep trying", watch(f"{WRITE}; false"), Reply("Watching."))
    s.model.on(ENDED, Reply("It was refused."))
    s.model.on("Look into it", shell("touch rolled-back"), Reply("Rolled back."))
    await s.start()
    await s.ask("keep trying")
    await has_run(s, 1)
    await tell(s, '!schedule add "in 30s" !sh touch scheduled', "ana", s.chat.thread())
    await tell(s, "!freeze prod for 3d year end")
    await s.time_passes(seconds=61)
    await s.sees("It was refused.")
    await until(lambda: waiting(s))
    assert s.lines() == ["ran"] and not (s.work / "scheduled").exists()

    await post(ALERT)
    thread = thread_of(await s.sees("HighErrorRate", s.chat.group(1)))
    prompt = await s.prompt(thread)
    assert FROZE in prompt.text
    await s.answer(prompt, 1, "ben")
    await s.sees("Rolled back.", thread)
    assert (s.work / "rolled-back").exists()


@one_store
async def test_a_coding_agent_that_is_at_work_asks_for_its_next_change(slack):
    s = with_agent(slack, sandboxed=False)
    on_prod(s, mode="auto")
    await s.start()
    await give(s, ["run", WAIT], ["run", WRITE])
    await until(s.lines)
    await s.say("!freeze prod for 3d year end", "dee")
    await s.sees(FROZE)
    (s.work / "go").touch()
    prompt = await next_prompt(s)
    await tell(s, f"1 {code_of(prompt)}", "ana")
    assert FROZE in prompt.text and s.lines() == ["waiting"]
    await s.answer(prompt, 1, "ben")
    await until(lambda: "ran" in s.lines())


@one_store
async def test_stop_all_ends_every_turn_job_and_waiting_request(both):
    s, elsewhere = both, both.chats[1].group(1)
    on_prod(s, mode="auto", rules=[rule("ask", "touch *")])
    s.model.on("migrate", job(WAITS), Reply("It has begun."))
    await s.start()
    await s.ask("migrate")
    await s.sees("It has begun.")
    await s.say(f"!sh {WAIT}")
    await s.say(f"!sh {WRITE}", "ben")
    await s.say("!sh touch never", "ana", elsewhere)
    await s.prompt(elsewhere)
    await until(lambda: "waiting" in s.lines())
    await s.say("!stop all", "ben")
    await s.sees("Only an admin can stop everything")

    await s.say("!stop All", "dee", s.chat.direct("dee"))
    report = await s.sees("Stopping 2 turns, 1 job and 1 waiting request.", s.chat.direct("dee"))
    assert "Job 1 in prod, asked by Ana" in report.text
    for place in (s.place, elsewhere):
        await s.sees("Stopped by Dee", place)
    await until(lambda: len(s.audit("call.stopped")) == 2)
    await tell(s, "!stop all")
    assert s.count("dropped 1 waiting request") and s.count("Nothing is running anywhere.")
    assert "ran" not in s.lines() and not waiting(s)
    check_audit(s.audit())


@one_store
@pytest.mark.parametrize("call", [shell(WRITE), plan(sh(WRITE))], ids=["call", "plan"])
async def test_a_prompt_that_outlasts_its_freeze_gets_its_usual_terms_back(slack, call):
    s = slack
    on_prod(s, mode="auto", timeout="1h")
    s.model.on("roll back", call, Reply("Rolled back."))
    await s.start()
    await tell(s, "!freeze prod for 5 min short")
    await s.ask("roll back")
    prompt = await next_prompt(s)
    await tell(s, "!freeze prod for 10 min longer")
    await s.restart()
    await s.time_passes(minutes=6)
    await tell(s, f"1 {code_of(prompt)}", "ana")
    assert "longer." in prompt.text and "short" not in prompt.text and "other than Ana" in prompt.text
    await s.time_passes(minutes=5)
    assert "a freeze, which is now over." in prompt.text and "other than Ana" not in prompt.text
    assert FROZE not in prompt.text and not s.lines()
    await s.answer(prompt, 1, "ana")
    await s.sees("Rolled back.")
    assert s.lines() == ["ran"] and not any("freeze" in entry for entry in s.audit("call.started"))
    check_audit(s.audit())


@one_store
async def test_lifting_does_not_wait_for_an_open_turn_and_no_retry_lets_one_admin_do_it(telegram):
    s = telegram
    on_prod(s, timeout="1h")
    s.config["access"]["admins"].append("ben")
    s.place = s.chat.group(1)
    await s.start()
    await tell(s, "!freeze prod for 3d year end")
    await s.time_passes(minutes=1)
    await tell(s, f"!sh {WRITE}", "ana")
    await tell(s, "!unfreeze")
    write, lift = waiting(s)
    assert "Lift this now" in (await s.sees(f"({lift})")).text
    await s.time_passes(hours=2)
    await tell(s, f"!retry {lift}", "ben")
    assert "only Dee can ask it again" in s.texts()[-1] and not waiting(s)
    await tell(s, f"!retry {write}", "ana")
    await tell(s, f"!retry {lift}")
    write, lift = waiting(s)
    await s.chat.press(await s.sees(f"({lift})"), "ben", "Approve")
    await s.sees("was lifted by Dee and Ben.")
    await tell(s, f"1 {write}", "ana")
    assert s.lines() == ["ran"]

    await tell(s, "!freeze prod for 1 min brief")
    await tell(s, "!unfreeze")
    prompt = await next_prompt(s)
    await s.time_passes(minutes=2)
    assert prompt.text.startswith("Cancelled: that freeze is over.")
    check_audit(s.audit())


@one_store
async def test_a_retry_in_a_freeze_takes_two_people_who_want_it_now(slack):
    s = slack
    on_prod(s)
    await s.start()
    await tell(s, f"!sh {WRITE}", "ana")
    (old,) = waiting(s)
    await s.time_passes(hours=1)
    await tell(s, "!freeze prod for 3d year end")
    await tell(s, f"!retry {old}", "ben")
    assert "expired before this freeze began, so only Ana" in s.texts()[-1] and not waiting(s)
    await tell(s, f"!retry {old}", "ana")
    prompt = await next_prompt(s)
    await tell(s, f"1 {code_of(prompt)}", "ana")
    assert FROZE in prompt.text and not s.lines()
    await s.time_passes(hours=1)
    await tell(s, f"!retry {code_of(prompt)}", "ben")
    await tell(s, f"1 {waiting(s)[0]}", "ben")
    assert s.lines() == ["ran"]
    check_audit(s.audit())


@one_store
@pytest.mark.parametrize("say_by", ["denial", "answer", "request"])
async def test_nobody_gets_past_a_freeze_alone_by_dictating_an_alerts_call(slack, hooked, say_by):
    s, post = slack, hooked(slack)
    on_prod(s)
    first = {"denial": [shell("touch other")], "answer": [Reply(calls=[("ask_user", {"question": "Next?"})])]}
    s.model.on("Look into it", *first.get(say_by, [Reply("All is well.")]), shell(WRITE), Reply("Done."))
    await s.start()
    await tell(s, "!freeze prod for 3d year end")
    await post(sample.alertmanager("A"))
    s.place = thread_of(await s.sees("Alert from", s.chat.group(1)))
    await s.idle()
    await tell(s, f"!deny {waiting(s)[0]} count instead" if say_by == "denial" else "count next", "ben")
    if say_by == "request":
        s.model.on("Look into it", shell(WRITE), Reply("Done."))
        await s.time_passes(minutes=11)
        await post(sample.alertmanager("B", group="A"))
    prompt = await s.sees("Approvals: 0 of 2")
    await tell(s, f"1 {code_of(prompt)}", "ben")
    assert not s.lines()
    await tell(s, f"1 {code_of(prompt)}", "ana")
    assert s.lines() == ["ran"]


@one_store
@pytest.mark.parametrize("scope", ["prod", ""])
async def test_a_channel_that_moves_stays_frozen(telegram, scope):
    s = telegram
    on_prod(s, mode="auto")
    s.place = s.chat.group(1)
    await s.start()
    await tell(s, f"!freeze {scope} for 1h year end")
    await tell(s, f"!sh {WRITE}", "ana")
    s.place = s.chat.migrate(s.place)
    prompt = await s.prompt()
    await tell(s, f"1 {code_of(prompt)}", "ana")
    assert not s.lines()
    await tell(s, f"1 {code_of(prompt)}", "ben")
    await s.restart()
    await tell(s, f"!sh {WRITE}", "ana")
    assert "year end" in (await next_prompt(s)).text and s.lines() == ["ran"]
    await s.time_passes(hours=2)
    assert s.count("(year end) has ended.") == 1
