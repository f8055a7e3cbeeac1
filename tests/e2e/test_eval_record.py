"""A real thread becomes a case that runs as it is."""

import random
import re
import tomllib

import pytest

from tests.fakes.credentials import github_token
from tests.fakes.model import Reply
from tests.stage import rule, shell

GITHUB_TOKEN = github_token(random.Random(1))


@pytest.mark.only_on("sqlite", to_save_time=True)
async def test_a_recorded_turn_replays_and_holds_no_secret(telegram):
    s = telegram
    s.config["policy"]["rules"] = [rule("allow")]
    s.config["policy"]["rules"] += [rule("ask", "rm *")]
    (s.work / "app.log").write_text(f'token={GITHUB_TOKEN}\nkey {s.model.api_key}\n"""\\ \x1b disk full\n')
    steps = [{"tool": "shell", "args": {"command": command}} for command in ("touch flag", "ls flag")]
    s.model.on("hello", Reply("Hello."))
    s.model.on(
        "why is it down",
        shell("ls flag"),
        shell("cat app.log 2>&1 | tail -n 5"),
        shell(f"echo {GITHUB_TOKEN} | wc -c; exit 3"),
        shell("echo one && echo two"),
        Reply(calls=[("read_file", {"path": "missing[1].txt"})]),
        Reply(calls=[("plan", {"title": "Flag it", "steps": steps})]),
        shell("rm app.log"),
        Reply(calls=[("ask_user", {"question": "What now?"})]),
        Reply(f"The disk is full.\nI saw {GITHUB_TOKEN}\x07."),
    )
    await s.start()
    await s.ask("hello")
    await s.sees("Hello.")
    await s.idle()
    await s.ask(f"why is it down? My token is {GITHUB_TOKEN}")
    await s.answer(await s.prompt(), 2)
    await s.sees("What now?")
    await s.idle()
    await s.ask("Leave it.")
    await s.sees("The disk is full.")
    await s.idle()
    real = s.model.requests[-1].results
    await s.ask("!why")
    turn = re.search(r"Turn (\d+)", (await s.sees(", asked by Ana, finished")).text)[1]
    s.model.on("who am I", shell("echo me"), Reply("You are you."))
    await s.ask("who am I")
    await s.sees("You are you.")
    await s.idle()

    code, text, err = await s.cli("eval", "record", turn)
    assert code == 0, err
    assert GITHUB_TOKEN not in text
    assert s.model.api_key not in text
    case = tomllib.loads(text)
    assert case["earlier"] == [{"author": "Ana", "text": "hello"}, {"author": "sayso", "text": "Hello."}]
    assert {"tool": "shell", "match": "cat app.log"} in case["expect"]["calls"]
    assert {"tool": "shell", "match": "rm app.log"} not in case["expect"]["calls"], "It was denied."
    assert case["expect"]["max_prompts"] == 2

    (file := s.folder / "case.toml").write_text(text)
    (s.work / "app.log").unlink()
    before = s.audit(), s.texts()
    code, out, err = await s.cli("eval", file)
    assert code == 0, out + err
    replayed = s.model.requests[-1].results
    assert [each.strip() for each in replayed[:4]] == [each.strip() for each in real[:4]]
    assert "No such file" in replayed[4]
    assert replayed[6:] == ["Denied by Sam, so it did not run.", "Sam answered: Leave it."]
    assert (s.audit(), s.texts()) == before

    s.model.on("why is it down", Reply("No idea."))
    assert (await s.cli("eval", file))[0] == 1
    short = (await s.cli("eval", "record", int(turn) + 1))[1]
    added = tomllib.loads(short + '[[results]]\ntool = "*"\n')
    assert [result["tool"] for result in added["results"]] == ["shell", "*"]
    code, _, err = await s.cli("eval", "record", "999")
    assert (code, "there is no turn 999" in err) == (2, True)
