"""`!ask`: a question about a prompt, answered while the prompt stays open."""

import json
import os

import pytest

from runtime.protocol import Place
from tests.e2e.test_agents import give, with_agent
from tests.e2e.test_alerts import ALERT
from tests.e2e.test_alerts import hooked as hooked
from tests.e2e.test_freezes import WRITE, next_prompt, tell, waiting
from tests.e2e.test_plans import plan, sh
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.promises import check_audit
from tests.stage import ASKS, code_of, rule, shell

one_store = pytest.mark.only_on("sqlite", to_save_time=True)
STILL_OPEN = "is still open, and unchanged."
ONLY_READS = "can use only reads"


def with_rollback(s, **policy):
    s.config["policy"] |= {"presets": ["unix"], **policy}
    s.model.on("roll back", shell(WRITE, "4.12 is leaking."), Reply("Rolled back."))
    (s.work / "tags").write_text("tag-4.11")


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_a_side_turn_only_reads_and_leaves_the_prompt_and_its_history_alone(slack):
    s = slack
    with_rollback(s, rules=[rule("allow", "touch *"), rule("ask", "ls *")])
    tries = [("shell", {"command": each}) for each in ("cat tags", "touch made", "ls -a")]
    tries += [("shell", {"command": "cat tags", "background": True}), ("ask_user", {"question": "Which?"})]
    s.model.on("registry", Reply(calls=tries + plan(sh("cat tags")).calls), Reply("It is there."))
    await s.start()
    await tell(s, "!ask anything?", "ana")
    assert "No prompt is open" in s.texts()[-1]
    await s.ask("roll back")
    prompt = await next_prompt(s)
    await tell(s, "!ask is 4.11 in the registry?", "ben")
    assert s.texts()[-2] == "It is there." and STILL_OPEN in s.texts()[-1]
    main, side, last = s.model.requests
    assert side.blocks[: len(main.blocks)] == main.blocks and "waiting for approval" in side.all_results[0]
    assert "tag-4.11" in last.results[0] and [ONLY_READS in each for each in last.results[1:]] == [True] * 5
    assert waiting(s) == [code_of(prompt)] and not (s.work / "made").exists()

    await tell(s, f"!ask {code_of(prompt).lower()}: and 4.10?", "ben")
    assert "It is there." in json.dumps(s.model.requests[-1].raw)
    await tell(s, "!ask let me see", "eve")
    assert len(s.model.requests) == 4 == s.query("select count(*) from spend")[0][0]
    await s.say("1")
    await s.sees("Rolled back.")
    resumed = s.model.requests[-1]
    assert resumed.blocks[: len(main.blocks)] == main.blocks and "registry" not in json.dumps(resumed.raw)
    assert s.lines() == ["ran"]
    check_audit(s.audit())


async def test_an_approver_who_is_no_member_asks_at_a_copy_and_can_stop_or_outlast_a_crash(both):
    s, on_call = both, both.chats[1].direct("eve")
    with_rollback(s)
    s.channel |= {"approvers": ["eve"], "route": on_call.channel}
    s.channel["members"], s.config["channels"][on_call.channel] = ["ana"], {"members": ["eve"]}
    s.model.on("slowly", shell("cat pipe"), Reply("I could not read it."))
    s.model.on("registry", shell("cat tags"), Reply("It is there."))
    os.mkfifo(s.work / "pipe")
    await s.say("hello", "eve", on_call)
    s.fork()
    await s.sees("You said", on_call)
    await s.ask("roll back")
    await s.prompt(on_call)

    await s.say("!ask read it slowly", "eve", on_call)
    await until(lambda: s.audit("call.started"))
    await s.say("stop", "eve", on_call)
    await s.sees(STILL_OPEN, on_call)
    await s.say("!ask read it slowly again", "eve", on_call)
    await until(lambda: len(s.audit("call.started")) == 2)
    await s.kill()
    s.channel["members"], s.config["channels"][on_call.channel] = ["ana", "eve"], {"members": []}
    await s.start()
    await s.sees("I could not read it.", on_call)

    await tell(s, "is it safe?", "eve", on_call)
    assert "!ask" in s.texts(on_call)[-1]
    await tell(s, "!ask is 4.11 in the registry?", "eve", on_call)
    assert s.count("It is there.", on_call) and "tag-4.11" in s.model.requests[-1].results[0]
    assert "4.12 is leaking." in json.dumps(s.model.requests[-1].raw)
    await s.say("1", "eve", on_call)
    await s.sees("Rolled back.")
    await tell(s, "!history registry", "ana")
    assert not any(word in text for text in s.texts() for word in ("4.11", "It is there", "cat tags"))
    check_audit(s.audit())


@one_store
async def test_a_direct_chat_stays_out_of_an_answer_elsewhere_and_several_prompts_need_a_code(slack):
    s, private, top = slack, slack.chat.direct("ana"), slack.chat.group(2)
    with_rollback(s, approvers=["ben"], route=top.channel)
    s.config["channels"][private.channel]["instructions"] = "marker-instructions"
    s.model.on("why", shell("cat tags"), Reply("I see only the call."))
    await s.start()
    await s.ask("roll back, marker-private", place=private)
    first = code_of(await s.prompt(top))
    await s.ask("roll back")
    await s.sees(ASKS, top, count=2)
    said = await s.say("!ask why?", "ben", top)
    await s.sees("Several prompts are open", Place(top.channel, said.id))
    await tell(s, f"!ask {first} why?", "ben")
    assert f"No prompt {first}" in s.texts()[-1]

    await s.say(f"!ask {first} why?", "ben", top)
    await s.sees("I see only the call.", top)
    asked, last = s.model.requests[-2:]
    assert WRITE in json.dumps(asked.raw) and not asked.tools and ONLY_READS in last.results[0]
    assert not any(word in json.dumps(last.raw) for word in ("marker-", "leaking", "tag-4.11"))
    await tell(s, "!ask what did I say?", "ana", private)
    assert "marker-private" in json.dumps(s.model.requests[-1].raw)


@one_store
async def test_it_answers_while_a_coding_agent_waits_and_plain_questions_point_to_it(slack):
    s = with_agent(slack, sandboxed=False)
    s.config["model"], s.config["limits"] = s.model.config(), {"requests_per_minute": 2}
    await s.start()
    await give(s, ["run", WRITE])
    prompt = await next_prompt(s)
    await s.say("what does it do?", "ben")
    await s.sees("!ask YOUR QUESTION")
    await s.say("!ask what does it do?", "ben")
    await s.sees(STILL_OPEN)
    assert WRITE in json.dumps(s.model.requests[-1].raw)
    await s.say("!ask and again?", "ben")
    await s.sees("too many requests")
    await s.answer(prompt, 1)
    await until(s.lines)


@one_store
async def test_it_answers_about_an_alert_in_a_chat_with_no_threads(telegram, hooked):
    s, post = telegram, hooked(telegram)
    s.place = s.chat.group(1)
    s.model.on("Look into it", shell(WRITE), Reply("Rolled back."))
    await s.start()
    await post(ALERT)
    await s.prompt()
    await tell(s, "!ask why this?", "dee")
    assert STILL_OPEN in s.texts()[-1] and "Look into it" in json.dumps(s.model.requests[-1].raw)
    await s.say("1", "dee")
    await s.sees("Rolled back.")
