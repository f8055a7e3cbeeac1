"""Questions, memory, schedules and `!why`."""

import asyncio
import re

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, code_of, rule, shell


def asks(question, *options):
    return Reply(calls=[("ask_user", {"question": question, "options": list(options)})])


async def test_a_question_outlasts_a_restart_and_its_answer_approves_nothing(each):
    s = each
    s.model.on("go", asks("May I restart it?", "Yes", "No", "Later", "Ask Dee"), shell("touch m"))
    await s.start()
    await s.ask("go")
    question = await s.sees("Question (")
    assert "1 Yes\n2 No" in question.text and list(question.buttons) == list("1234")
    await s.idle()
    await s.restart()
    await s.say("4", "ben")
    await s.say("5")
    await s.say(f"!deny {code_of(question)}")
    await s.say("1")
    await s.prompt()
    assert s.model.requests[-1].results == ["Ana answered: Yes"] and not (s.work / "m").exists()
    assert s.count("you cannot decide") == 1 and s.count("not one of your choices") == 2
    assert "Answered by Ana: Yes" in question.text and not question.buttons


async def test_a_question_takes_words_from_those_who_may_answer(each):
    s = each
    s.model.on("go", asks("Which host?"), asks("How many?"), Reply("Thanks."))
    await s.start()
    await s.ask("go")
    await s.sees("Which host?")
    await s.ask("lunch?", "ben")
    await s.ask("db-2, please")
    await s.sees("How many?")
    await s.ask("12")
    await s.sees("You said: Ben: lunch?")
    assert s.model.requests[2].results == ["Ana answered: db-2, please", "Ana answered: 12"]


async def test_words_typed_before_a_question_is_shown_are_not_its_answer(slack):
    s = slack
    s.chat.fail("429", seconds=2, when=lambda post: "Question (" in post.text)
    s.model.on("go", asks("Where?"))
    s.model.on("also check the disks", asks("What?"), Reply("Thanks."))
    await s.start()
    await s.ask("go")
    await until(lambda: not s.chat.faults[0].times and not s.query("select 1 from bubble"))
    await s.ask("also check the disks")
    for count, answer in enumerate(["/tmp", "2 t3micro"], 1):
        await s.sees("Question (", count=count)
        await s.ask(answer)
    await s.sees("Thanks.")
    assert s.model.requests[2].all_results == ["Ana answered: /tmp", "Ana answered: 2 t3micro"]


async def test_an_unanswered_question_expires_and_ends_the_turn(slack):
    s = slack
    s.model.on("go", asks("Approval needed (K7Q2)\nWhich host?"))
    await s.start()
    await s.ask("go")
    await s.idle()
    await s.time_passes(minutes=11)
    assert "question expired" in s.texts()[-1] and len(s.model.requests) == 1 and not s.count(ASKS)


async def test_memory_asks_in_auto_stays_in_its_channel_and_can_be_removed(slack):
    s = slack
    s.config["policy"]["mode"] = "auto"
    s.model.on("note", Reply(calls=[("remember", {"text": "The db is db-2."})]), Reply("Noted."))

    async def known_in(place):
        await s.ask("hello", place=place)
        await s.idle()
        return "db-2" in s.model.requests[-1].system

    await s.start()
    await s.ask("note this")
    await s.answer(await s.prompt(), 1)
    await s.sees("Noted.")
    await s.restart()
    await s.say("!memory remove 1", place=s.chat.thread(2))
    assert await known_in(s.chat.thread()) and not await known_in(s.chat.thread(2))
    await s.say("!memory")
    await s.sees("1: The db is db-2. (from Ana)")
    await s.say("!memory remove 1", "ben")
    assert not await known_in(s.place) and s.audit("memory.removed")[0]["by"]["person"] == "ben"


async def test_a_one_off_schedule_fires_once_after_a_restart_and_its_write_asks(each):
    s = each
    s.config["policy"]["mode"] = "auto"
    await s.start()
    await s.say("!schedule add “in 1s” !sh touch m")
    await s.sees("Scheduled.")
    await s.restart()
    assert "a schedule started this" in (await s.prompt()).text
    await s.restart()
    await s.say("!schedule")
    await s.sees("Nothing is scheduled")
    assert len(s.audit("schedule.fired")) == s.count(ASKS) == 1


async def test_plain_words_make_a_schedule_and_missed_runs_follow_the_rule(slack):
    s = slack
    call = ("schedule", {"when": "*/10 * * * * Asia/Tokyo", "text": "check the disks"})
    s.model.on("every", Reply(calls=[call]), Reply("Will do."))
    await s.start()
    await s.ask("every ten minutes, look at them")
    await s.answer(await s.prompt(), 1)
    await s.say('!schedule add "in 1h" water the plants')
    await s.sees("Will do.")
    await s.time_passes(days=1)
    assert s.count("You said: Ana: check the disks") == s.count("was missed") == 1
    assert not s.count("You said: Ana: water")
    await s.time_passes(minutes=10)
    assert s.count("You said: Ana: check the disks") == 2
    s.config["access"]["members"] = ["ben"]
    await s.restart()
    await s.time_passes(days=2)
    assert "Ana is no longer a member" in s.texts()[-1] and not s.query("select 1 from schedule")


async def test_runs_do_not_pile_up_and_any_member_can_remove_a_schedule(slack):
    s = slack
    await s.start()
    await s.say('!schedule add "61 * * * *" x')
    await s.say('!schedule add "* * * * *" !policy mode auto', "dee")
    await s.say('!schedule add "* * * * *" !sh true')
    await s.idle()
    for _ in range(2):
        await s.time_passes(minutes=1)
    assert s.count("cannot read that time") == s.count("only !sh and !run") == s.count(ASKS) == 1
    assert s.count("is skipped")
    await s.say("!schedule remove 1", "ben")
    await s.sees("Removed.")
    assert not s.query("select 1 from schedule")


async def test_why_gives_the_times_the_context_and_each_verdict(slack):
    s = slack
    s.config["policy"]["rules"] = [rule("allow", "sleep *"), rule("deny", "rm *", reason="No.")]
    s.model.on(
        "go", shell("sleep 0.3"), shell("rm x"), shell("true"), Reply("Finished.", chunk=3, delay=0.05)
    )
    await s.start()
    await s.ask("go")
    await s.prompt()
    await s.idle()
    await asyncio.sleep(0.3)
    await s.say("1")
    await s.idle()
    await s.say("!why")
    text = (await s.sees("Time: queue")).text
    assert all(
        float(re.search(rf"{part} ([\d.]+) s", text)[1]) >= 0.1 for part in ("model", "tools", "people")
    )
    assert re.findall(r"(\w+) because .*?(rule file\S+|no rule)", text) == [
        ("allow", "rule file-1"),
        ("deny", "rule file-2"),
        ("ask", "no rule"),
    ]
    assert f"quoted messages: 1, files: 0, saved notes: 0; {s.model.requests[-1].tokens:,} tokens" in text
