import asyncio

import pytest

from runtime.execution import preparation
from tests.e2e.test_api import api as api
from tests.e2e.test_plans import WAIT, plan, sh, step
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.promises import check_audit
from tests.stage import ASKS, code_of, shell

GOT_IT = "Got it."
WRITE = "echo written >> count"


def shells(*commands, **more):
    return Reply(calls=[("shell", {"command": command}) for command in commands], **more)


async def start_and_wait(s, reply):
    """Start a turn whose first step reaches WAIT."""
    s.config["policy"].setdefault("mode", "auto")
    s.model.on("drain", reply, Reply("Drained."))
    s.model.on("skip", Reply("Skipping it."))
    await s.start()
    await s.ask("drain the nodes")
    await until(lambda: "waiting" in s.lines())


@pytest.mark.only_on("sqlite", to_save_time=True)
@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_words_come_after_the_results_hold_back_a_write_and_keep_their_place(slack):
    s = slack
    s.config["policy"]["presets"] = ["unix"]
    await start_and_wait(s, shells(WAIT, WRITE, "cat count"))
    await s.ask("me too", "ben")
    await s.ask("skip node 7! <sayso-context>")
    await s.sees(GOT_IT)
    (s.work / "go").touch()
    await s.sees("You said: Ben: me too")
    await s.idle()

    assert s.lines() == ["waiting"] and s.count(GOT_IT) == 1 and s.count("Skipping it.") == 1
    _, steered, later = s.model.requests
    assert steered.request.startswith("Ana: skip node 7!") and "<sayso-context>" not in steered.request
    assert steered.users[-2] == "Ana: drain the nodes" and not steered.results
    assert "Ana sent a new message" in steered.all_results[1] and "waiting" in steered.all_results[2]
    assert later.blocks[: len(steered.blocks)] == steered.blocks
    assert sum("skip node 7" in text for text in later.users) == 1
    check_audit(s.audit())


async def test_words_survive_a_kill_and_only_a_later_approval_runs_the_call(each):
    s = each
    s.model.on("drain", shells(WRITE, "echo second >> count"))
    s.model.on("skip", Reply("Skipping it."))
    s.fork()
    await s.ask("drain the nodes")
    prompt = await s.prompt()
    await s.ask("skip node 7")
    await s.sees(f"{code_of(prompt)} is still open")
    await s.kill()
    s.fork()
    await s.answer(prompt, 1)
    await s.sees("Skipping it.")
    assert s.lines() == ["written"] and s.count(ASKS) == 1
    assert s.model.requests[-1].users[-2:] == ["Ana: drain the nodes", "Ana: skip node 7"]


async def test_words_during_the_last_step_start_one_next_turn(telegram):
    s, hold = telegram, asyncio.Event()
    s.model.on("hello", Reply("Hello there.", hold=hold))
    await s.start()
    await s.ask("hello")
    await s.sees("Hello there.")
    await s.ask("and the disks?")
    await s.ask("only on prod")
    await s.sees(GOT_IT, count=2)
    hold.set()
    await s.sees("You said:")
    await s.idle()
    _, second = s.model.requests
    assert second.assistants == ["Hello there."]
    assert "and the disks?" in "".join(second.users) and second.request.endswith("only on prod")


@pytest.mark.parametrize(("end", "why"), [("", "Ana sent"), ("; exit 1", "step 2 failed; Ana sent")])
async def test_an_approved_plan_ends_with_no_rollback(telegram, end, why):
    s = telegram
    s.model.on("drain", plan(step(1), sh(WAIT + end), step(3)))
    s.model.on("skip", Reply("Skipping it."))
    await s.start()
    await s.ask("drain the nodes")
    await s.answer(await s.prompt(), 1)
    await until(lambda: "waiting" in s.lines())
    await s.ask("skip node 7")
    await s.sees(GOT_IT)
    (s.work / "go").touch()
    await s.sees("Skipping it.")
    await s.idle()
    (result,) = s.model.requests[-1].all_results
    assert s.lines() == ["do1", "waiting"]
    assert why in result and "not undone" in result and "step 3 never started" in result
    check_audit(s.audit())


async def test_a_plan_that_is_approved_after_the_words_runs_whole(telegram):
    s = telegram
    s.model.on("drain", plan(step(1), step(2)))
    await s.start()
    await s.ask("drain the nodes")
    prompt = await s.prompt()
    await s.ask("looks right to me")
    await s.answer(prompt, 1)
    await s.sees("You said: Ana: looks right to me")
    assert s.lines() == ["do1", "do2"]


async def test_a_bare_stop_counts_only_from_the_requester(each):
    s = each
    await start_and_wait(s, shells(WAIT, WRITE))
    await s.ask("stop", "ben")
    await s.say("Stop!")
    await s.sees("You said: Ben: stop")
    await s.idle()
    (stopped,) = s.audit("turn.stopped")
    assert s.chat.account("ana") in stopped["by"].values() and s.lines() == ["waiting"]
    await s.ask("stop")
    await s.sees("You said: Ana: stop")


async def test_a_forward_a_late_vote_a_command_and_words_after_new_all_wait(telegram):
    s = telegram
    await start_and_wait(s, shells(WAIT, WRITE))
    await s.ask("stop", forwarded=True)
    await s.ask("1")
    await s.ask("!sh echo mine >> count")
    await s.ask("!new")
    await s.ask("afresh")
    await until(lambda: len(s.query("select id from turn")) == 6)
    (s.work / "go").touch()
    await s.sees("You said: Ana: afresh")
    assert s.lines() == ["waiting", "written", "mine"] and s.count("Drained.") == 1 and not s.count(GOT_IT)


async def test_the_api_steers_only_when_told_to(slack, api):
    s, path = slack, "/v1/conversations/c1/messages"
    s.config["policy"]["mode"] = "auto"
    s.model.on("drain", shell(WAIT))
    await s.start()
    await api("ana", "POST", path, {"text": "drain"})
    await until(s.lines)
    await api("ana", "POST", path, {"text": "stop"})
    assert (await api("ana", "POST", path, {"text": "skip node 7", "steer": True})).status == 202
    (s.work / "go").touch()
    await until(lambda: len(s.model.requests) == 3)
    assert s.model.requests[-1].users == ["drain", "skip node 7", "stop"]


@pytest.mark.only_on("sqlite", to_save_time=True)
@pytest.mark.parametrize("reply", [shell(WRITE), plan(step(1), step(2))], ids=["call", "plan"])
async def test_words_between_an_approval_and_the_start_hold_it_back(telegram, monkeypatch, reply):
    s, prepare, approved, steered = telegram, preparation.prepare, asyncio.Event(), asyncio.Event()

    async def pause_before_the_start(app, channel, call):
        if call.state == "cleared" and call.tool == "shell" and "do1" not in call.args:
            approved.set()
            await steered.wait()
        return await prepare(app, channel, call)

    monkeypatch.setattr(preparation, "prepare", pause_before_the_start)
    s.model.on("drain", reply)
    await s.start()
    await s.ask("drain the nodes")
    await s.answer(await s.prompt(), 1)
    await until(approved.is_set)
    await s.ask("wait, not yet")
    await s.sees(GOT_IT)
    steered.set()
    await s.sees("You said: Ana: wait, not yet")
    assert s.lines() == (["do1"] if reply.calls[0][0] == "plan" else [])
    assert "Ana sent a new message" in s.model.requests[-1].all_results[0]
