"""`!undo`, as people use it in a chat."""

import json

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, rule, shell


def write(path, content):
    return {"tool": "write_file", "args": {"path": path, "content": content}}


def sh(command):
    return {"tool": "shell", "args": {"command": command}}


def calling(call):
    return Reply(calls=[(call["tool"], call["args"])])


async def send(s, text, user="ana"):
    await s.ask(text, user)
    await s.idle()


async def undo(s):
    count = s.count(ASKS) + 1
    await s.ask("!undo")
    return await s.prompt(count=count)


async def answer(s, prompt, number=1, user="ana"):
    await s.answer(prompt, number, user)
    await s.idle()


async def test_turns_are_taken_back_one_by_one_and_the_model_is_told(each):
    s = each
    s.config["policy"]["mode"] = "auto"
    s.config["actions"] = {"stamp": {"command": ["touch", str(s.work / "stamp")]}}
    (s.folder / "etc").mkdir()
    s.channel["workspace"]["write"] = [str(s.folder / "etc")]
    (outside := s.folder / "etc/site.conf").write_text("80\n")
    (s.work / "app.conf").write_text("port = 80\n")
    edits = calling(write("conf/new.txt", "hello\n")), shell(f"sed -i s/80/81/ app.conf {outside}")
    s.model.on("move the port", *edits, Reply("Moved."))
    await s.start()
    await send(s, "!undo")
    assert "nothing to undo" in s.texts()[-1]
    await send(s, "!run stamp")
    await send(s, "move the port")
    await send(s, "!sh cat app.conf")
    assert s.audit("call.ok")[-2]["files_changed"] == [str(outside), "app.conf"]

    await answer(s, await undo(s), 2)
    prompt = await undo(s)
    assert "-port = 81\n+port = 80" in prompt.text and "Remove conf/new.txt" in prompt.text
    assert f"{outside} (it is outside" in prompt.text and "any other effect of shell: sed -i" in prompt.text
    assert list(prompt.buttons) == ["Approve", "Deny"] and (s.work / "app.conf").read_text() == "port = 81\n"
    await s.restart()
    await answer(s, prompt)
    assert (s.work / "app.conf").read_text() == "port = 80\n" and not (s.work / "conf").exists()
    entry = s.audit("call.ok")[-1]
    assert outside.read_text() == "81\n" and entry["files_changed"] == ["app.conf", "conf/new.txt"]
    assert entry["tool"] == "undo_files" and entry["undoes_turn"] == s.audit("call.ok")[1]["turn"]

    await answer(s, await undo(s))
    assert not (s.work / "stamp").exists()
    await send(s, "!undo")
    assert "nothing to undo" in s.texts()[-1]

    s.model.on("and now", calling({"tool": "undo_files", "args": json.loads(entry["args"])}), Reply("I see."))
    await send(s, "and now")
    told = s.model.requests[-1].all_results
    assert any("back as they were" in text and "app.conf" in text and "Not undone" in text for text in told)
    assert "There is no such tool" in told[-1] and "undo_files" not in told[-1]
    assert "undo_files" not in s.model.requests[-1].tools


async def test_what_cannot_be_taken_back_is_said_and_a_later_edit_stays(slack):
    s = slack
    s.config["policy"]["mode"] = "auto"
    await s.start()
    await send(s, "!sh echo 1 | tee a b")
    await s.ask("!sh echo 1 > c; sleep 60")
    await until((s.work / "c").exists)
    await send(s, "!stop")
    await send(s, "!sh bash -c : scale the workers down")
    await send(s, "!undo")
    assert "I can take back nothing" in s.texts()[-1] and not s.count(ASKS)
    assert "Not undone: shell: bash -c : scale the workers down." in s.texts()[-1]

    await answer(s, await undo(s))
    assert not (s.work / "c").exists() and s.audit("call.stopped")[0]["files_changed"] == ["c"]

    prompt = await undo(s)
    (s.work / "b").write_text("mine\n")
    await answer(s, prompt)
    again = await s.prompt(count=3)
    assert (s.work / "a").exists() and "Left alone:\n  b: it has changed since" in again.text
    await answer(s, again)
    assert not (s.work / "a").exists() and s.lines("b") == ["mine"]


async def test_policy_holds_for_an_undo_and_no_rule_lets_it_run_unasked(slack):
    s = slack
    guard = rule("ask", "prod/**", "write_file", approvers=["dee"])
    s.config["policy"]["rules"] = [rule("allow", tool="*"), guard]
    await s.start()
    await send(s, "!sh touch plain")
    await send(s, "!sh mkdir prod; touch prod/a")
    prompt = await undo(s)
    await answer(s, prompt)
    assert (s.work / "prod/a").exists()
    await answer(s, prompt, user="dee")
    assert not (s.work / "prod").exists()
    await answer(s, await undo(s), 2)
    await send(s, "!policy mode read-only", "dee")
    await send(s, "!undo")
    assert "read-only mode" in s.texts()[-1] and (s.work / "plain").exists()


async def test_a_plans_undos_run_last_first_and_once_each(slack):
    s = slack
    s.config["policy"]["mode"] = "auto"
    log, gate = s.folder / "log", s.folder / "gate"
    (s.work / "app.conf").write_text("old\n")
    steps = [
        sh(f"echo down >> {log}") | {"undo": sh(f"test -e {gate} && echo up >> {log}")},
        write("app.conf", "new\n") | {"undo": write("app.conf", "old\n")},
        sh(f"echo moved >> {log}; touch marker") | {"undo": sh(f"echo back >> {log}")},
        sh(f"echo paged >> {log}"),
    ]
    s.model.on(
        "cut over", calling({"tool": "plan", "args": {"title": "Cutover", "steps": steps}}), Reply("Done.")
    )
    await s.start()
    await send(s, "cut over")
    (s.work / "app.conf").write_text("mine\n")
    prompt = await undo(s)
    assert (
        prompt.text.index("echo back")
        < prompt.text.index("app.conf: it has changed")
        < prompt.text.index("echo up")
    )
    assert "Remove marker" in prompt.text and "echo paged" in prompt.text.partition("Not undone:")[2]
    await answer(s, prompt)
    assert log.read_text().split() == ["down", "moved", "paged", "back"] and (s.work / "marker").exists()

    gate.touch()
    prompt = await undo(s)
    assert "echo back" not in prompt.text
    await answer(s, prompt)
    assert log.read_text().split()[3:] == ["back", "up"] and not (s.work / "marker").exists()
    await send(s, "!undo")
    assert "nothing to undo" in s.texts()[-1] and s.lines("app.conf") == ["mine"] and s.count(ASKS) == 2


async def test_a_background_job_is_audited_and_listed_as_not_undone(slack):
    s = slack
    s.config["policy"]["mode"] = "auto"
    job = {"tool": "shell", "args": {"command": "touch built", "background": True}}
    s.model.on("build", calling(job), Reply("Started."))
    await s.start()
    await send(s, "build")
    await until(lambda: s.audit("call.ok"))
    await send(s, "!undo")
    await s.sees("Not undone: shell: touch built (no copies were kept")
    assert s.audit("call.ok")[0]["files_changed"] == ["built"] and (s.work / "built").exists()


async def test_the_copies_are_out_of_reach_even_inside_the_channels_folder(slack, bubblewrap):
    s = slack
    s.config["policy"]["mode"] = "auto"
    s.config["workspace"] = {"path": "work", "sandbox": "required"}
    (s.work / "a").write_text("kept\n")
    await s.start()
    await send(s, "!sh rm a; ls -A .snapshots > seen; rm -rf .snapshots")
    await send(s, "!run list_files .snapshots")
    assert s.lines("seen") == [] and "outside what this channel's tools may reach" in s.texts()[-1]
    await answer(s, await undo(s))
    assert s.lines("a") == ["kept"]
