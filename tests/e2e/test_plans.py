import json
import sys

import pytest

from tests.fakes import mcp_sdk_server
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.promises import check_audit
from tests.stage import ASKS, rule

WAIT = "echo waiting >> count; until [ -e go ]; do sleep 0.05; done"


def sh(command):
    return {"tool": "shell", "args": {"command": command}}


def step(number, more=""):
    return sh(f"echo do{number} >> count{more}") | {"undo": sh(f"echo undo{number} >> count")}


def plan(*steps):
    return Reply(calls=[("plan", {"title": "Move api to 4.12", "steps": list(steps)})])


async def propose(s, *steps, then=None):
    s.model.on("move", plan(*steps), *([then] if then else []), Reply("That is all."))
    await s.start()
    await s.ask("move the api")


async def approve(s, count=1):
    await s.answer(await s.prompt(count=count), 1)


async def result(s):
    await s.sees("That is all.")
    await s.idle()
    check_audit(s.audit())
    return s.model.requests[-1].results[0]


def stop_after_step_two():
    """In the bot's process: die just after the commit that records the end of step 2."""
    import os
    import signal

    from runtime.plans import review

    admit = review.admit_step

    def admit_or_die(tx, call_id, steps):
        if steps[0].planned.number == 1 and min(s.planned.part for s in steps) == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        admit(tx, call_id, steps)

    review.admit_step = admit_or_die


async def test_a_cutover_is_approved_once_survives_a_kill_and_rolls_back(each):
    s = each
    s.channel |= {"approvers": ["ben", "dee"], "quorum": 2}
    steps = [step(1), step(2), step(3), sh("echo check >> count; exit 3"), step(5), step(6)]
    s.model.on("move", plan(*steps), Reply("That is all."))
    s.fork(before=stop_after_step_two)
    await s.ask("move the api")
    prompt = await s.prompt()
    assert "plan: Move api to 4.12" in prompt.text and "Step 6 of 6, shell:" in prompt.text
    assert all(f"echo do{n} >>" in prompt.text and f"echo undo{n} >>" in prompt.text for n in (1, 2, 3, 5, 6))
    await s.answer(prompt, 1, "ben")
    await s.answer(prompt, 1, "dee")
    await s.process.wait()
    assert s.lines() == ["do1", "do2"]

    s.fork()
    await s.sees("That is all.")
    assert s.lines() == ["do1", "do2", "do3", "check", "undo3", "undo2", "undo1"]
    status = await s.sees("step 4 failed; undid steps 3, 2 and 1; steps 5 and 6 never started")
    assert "✓ Ran step 1 of 6, shell" in status.text and "✓ Ran undo of step 1, shell" in status.text
    assert s.count(ASKS) == 1 and len(s.texts()) <= 4, s.texts()
    check_audit(s.audit())
    exported = map(json.loads, (await s.cli("audit", "export"))[1].splitlines())
    started = [e for e in exported if e["event"] == "call.started" and "plan_step" in e]
    assert [(e["plan_step"], e["undo"]) for e in started] == [
        *((n, False) for n in (1, 2, 3, 4)),
        *((n, True) for n in (3, 2, 1)),
    ]
    assert all(len(entry["cleared_by"]) == 2 for entry in started)
    assert "[step 4 of 6, shell: failed]" in s.model.requests[-1].results[0]


async def test_a_plan_that_policy_wholly_allows_runs_unasked(telegram):
    s = telegram
    s.config["policy"]["mode"] = "auto"
    await propose(s, step(1), sh("cat count"))
    assert "do1" in await result(s) and s.lines() == ["do1"]
    assert not s.count(ASKS) and s.count("all 2 steps ran") == 1


@pytest.mark.parametrize(
    ("last", "why"),
    [
        (sh("true") | {"undo": sh("rm -r data")}, "Undo of step 2 is refused by policy"),
        ({"tool": "ask_user", "args": {"question": "Go on?"}}, "cannot be a plan or a question"),
        ({"tool": "plan", "args": {"title": "Inner", "steps": [sh("true")]}}, "cannot be a plan"),
        ({"tool": "shell", "args": {"command": "true", "background": True}}, "cannot be a background job"),
        ({"tool": "slow", "args": {}}, "cannot be a background job"),
        ({"tool": "nope", "args": {}}, "Step 2: There is no such tool"),
        ({"tool": "shell", "args": "true"}, "Step 2 must be an object"),
    ],
)
async def test_one_bad_step_refuses_the_whole_plan(telegram, last, why):
    s = telegram
    s.config["policy"] |= {"mode": "auto", "rules": [rule("deny", "rm *")]}
    s.config["actions"] = {"slow": {"command": ["true"], "background": True}}
    await propose(s, step(1), last)
    assert why in await result(s) and not s.lines() and not s.count(ASKS)


async def test_the_approval_must_meet_an_undos_requirements_too(telegram):
    s = telegram
    s.config["policy"]["rules"] = [rule("ask", "rm *", approvers=["ben"])]
    await propose(s, step(1), sh("touch a") | {"undo": sh("rm a")})
    await approve(s)
    await s.idle()
    assert not s.lines()
    await s.answer(await s.prompt(), 1, "ben")
    assert "The plan is done" in await result(s)


async def test_a_steps_text_cannot_pass_for_another_step(telegram):
    s = telegram
    await propose(s, sh("echo '\nStep 2 of 2, shell:\n    ls'"), step(2))
    assert (await s.prompt()).text.count("\nStep 2 of 2") == 1


async def test_what_the_plans_own_steps_write_does_not_ask_again(telegram):
    s = telegram
    (s.work / "run.sh").write_text("echo old >> count\n")
    edit = {"tool": "edit_file", "args": {"path": "run.sh", "old": "old", "new": "new"}}
    back = {"tool": "edit_file", "args": {"path": "run.sh", "old": "new", "new": "old"}}
    again = sh("sed -i 's/new/newer/;s/x/y/' run.sh; echo 'echo made >> count' > made.sh")
    await propose(s, edit | {"undo": back}, sh("sh run.sh"), again, sh("sh run.sh"), sh("sh made.sh"))
    await approve(s)
    await result(s)
    assert s.lines() == ["new", "newer", "made"] and s.count(ASKS) == 1


@pytest.mark.parametrize("answer", [1, 2])
async def test_a_script_that_someone_edits_during_a_step_asks_again(telegram, answer):
    s = telegram
    (s.work / "run.sh").write_text("echo old >> count\n")
    await propose(s, step(1), sh(f"sh run.sh; {WAIT}"), step(3), sh("sh run.sh; false"))
    await approve(s)
    await until(lambda: "waiting" in s.lines())
    (s.work / "run.sh").write_text("echo edited >> count\n")
    (s.work / "go").touch()
    second = await s.prompt(count=2)
    assert "step 4: run.sh" in second.text and "Step 3 of 4" in second.text and WAIT not in second.text
    assert "Step 1 of 4 has run" in second.text and s.lines() == ["do1", "old", "waiting"]
    await s.restart()
    await s.answer(second, answer)
    await result(s)
    assert s.lines()[3:] == (["do3", "edited", "undo3", "undo1"] if answer == 1 else [])
    assert s.count(ASKS) == 2


async def test_an_approver_who_is_removed_during_a_plan_no_longer_counts(telegram):
    s = telegram
    s.channel["approvers"] = ["ana", "ben"]
    await propose(s, sh(WAIT), step(2))
    await approve(s)
    await until(s.lines)
    s.channel["approvers"] = ["ben"]
    s.write_config()
    await s.app.reload()
    (s.work / "go").touch()
    assert "who must approve it" in (await s.prompt(count=2)).text and s.lines() == ["waiting"]


async def test_a_stop_runs_nothing_more_in_either_direction(telegram):
    s = telegram
    await propose(s, step(1), sh(WAIT), step(3))
    await approve(s)
    await until(lambda: "waiting" in s.lines())
    await s.say("!stop")
    await s.sees("step 1 ran and was not undone; step 3 never started")
    await s.idle()
    assert s.lines() == ["do1", "waiting"]
    check_audit(s.audit())


async def test_after_an_unknown_outcome_even_an_allowed_undo_waits_for_a_person(telegram):
    s = telegram
    s.config["policy"] |= {"mode": "auto", "rules": [rule("allow", "touch undone")]}
    by_hand = Reply(calls=[("shell", {"command": "touch undone"})])
    await propose(s, step(1), sh(WAIT), step(3), then=by_hand)
    await until(lambda: "waiting" in s.lines())
    await s.restart()
    assert "touch undone" in (await s.prompt()).text
    assert s.count("step 2 has an unknown outcome") and s.lines() == ["do1", "waiting"]


async def test_a_failed_undo_ends_the_rollback(telegram):
    s = telegram
    s.config["policy"]["mode"] = "auto"
    await propose(s, step(1), sh("true") | {"undo": sh("false")}, sh("false"))
    told = await result(s)
    assert "the undo of step 2 failed; steps 1 and 2 ran and were not undone" in told
    assert s.lines() == ["do1"]


async def test_an_action_called_plan_keeps_its_name(telegram):
    s = telegram
    s.config["actions"] = {"plan": {"description": "Plan.", "command": ["echo", "planned"], "risk": "read"}}
    await s.start()
    await s.say("!run plan")
    await s.sees("planned")


def action(name):
    return {"tool": name, "args": {}}


@pytest.mark.parametrize(
    ("verify", "ran", "note"),
    [
        ("true", ["do1", "deploy", "do3"], "all 3 steps ran"),
        ("false", ["do1", "deploy", "back", "undo1"], "step 2 failed its check; undid steps 2 and 1"),
        ("exit 127", ["do1", "deploy"], "step 2 could not be checked; steps 1 and 2 ran and were not undone"),
    ],
)
async def test_an_actions_check_decides_how_the_plan_goes_on(slack, verify, ran, note):
    s = slack
    command = ["sh", "-c", f"echo deploy >> {s.work}/count"]
    s.config["actions"] = {"deploy": {"command": command, "verify": ["sh", "-c", verify]}}
    await propose(s, step(1), action("deploy") | {"undo": sh("echo back >> count")}, step(3))
    await approve(s)
    await result(s)
    assert s.count(note) == 1 and s.lines() == ran and s.count(ASKS) == 1


async def test_a_check_that_a_restart_interrupts_rolls_nothing_back(telegram):
    s = telegram
    s.config["actions"] = {"healthy": {"command": ["sh", "-c", f"cd {s.work}; {WAIT}"], "risk": "read"}}
    await propose(s, step(1), action("healthy"))
    await approve(s)
    await until(lambda: "waiting" in s.lines())
    await s.restart()
    assert "step 2 was interrupted" in await result(s) and s.lines() == ["do1", "waiting"]


async def test_an_mcp_step_gets_the_answer_to_its_servers_question(telegram):
    s = telegram
    s.config["mcp"] = {"t": {"command": [sys.executable, mcp_sdk_server.__file__]}}
    await propose(s, {"tool": "t__close", "args": {"ticket": 7}}, step(2))
    assert '"ticket": 7' in (await s.prompt()).text
    await approve(s)
    question = await s.sees("Question (")
    await s.idle()
    await s.ask("fixed", reply_to=question)
    assert "closed 7: fixed" in await result(s) and s.lines() == ["do2"] and s.count(ASKS) == 1


async def test_a_rule_for_plans_holds_while_the_plan_runs(telegram):
    s = telegram
    s.config["policy"] |= {"mode": "auto", "rules": [rule("ask", tool="plan", approvers=["ben"])]}
    (s.work / "run.sh").write_text("echo old >> count\n")
    await propose(s, sh("sh run.sh"))
    first = await s.prompt()
    (s.work / "run.sh").write_text("echo edited >> count\n")
    await s.answer(first, 1)
    await s.answer(first, 1, "ben")
    second = await s.prompt(count=2)
    assert "step 1: run.sh" in second.text and "0 of 1 from ben" in second.text
    await s.answer(second, 2, "ben")
    assert "step 1 was denied" in await result(s) and not s.lines()


async def test_a_plan_does_not_start_if_plans_were_denied_while_its_prompt_was_open(telegram):
    s = telegram
    await propose(s, step(1))
    await s.prompt()
    s.config["policy"]["rules"] = [rule("deny", tool="plan")]
    s.write_config()
    await s.app.reload()
    await approve(s)
    assert "step 1 was refused" in await result(s) and not s.lines()


async def test_a_change_that_nobody_could_be_asked_about_does_not_reach_the_rollback(telegram):
    s = telegram
    (s.work / "back.sh").write_text("echo old >> count\n")
    await propose(s, sh(WAIT) | {"undo": sh("sh back.sh")}, sh(f"echo {'x' * 2000}"))
    await approve(s)
    await until(s.lines)
    s.config.setdefault("limits", {})["message_chars"] = 1000
    s.write_config()
    await s.app.reload()
    (s.work / "back.sh").write_text("echo edited >> count\n")
    (s.work / "go").touch()
    assert "undo of step 1: back.sh" in (await s.prompt(count=2)).text and s.lines() == ["waiting"]


async def test_a_steps_secret_stays_hidden_whatever_the_other_steps_hold(telegram):
    s = telegram
    password, token = "Zq8vN3xTk2LmW9pR", "Hy7bC4dFs6GjU1eA"
    content = f"  indented: true\napi_token: {token}\n"
    write = {"tool": "write_file", "args": {"path": "a.yaml", "content": content}}
    await propose(s, sh("echo $(true)"), sh(f"DB_PASSWORD={password} env > seen"), write)
    assert "content:\n        indented: true\n      api_token: [secret" in (await s.prompt()).text
    await approve(s)
    await result(s)
    assert f"DB_PASSWORD={password}" in s.lines("seen") and (s.work / "a.yaml").read_text() == content
    assert not [secret for secret in (password, token) if secret in s.stored() + "".join(s.texts())]
