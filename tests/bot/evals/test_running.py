"""`sayso eval`, from the command line to its report."""

import json
import sys

import pytest
import tomli_w

from tests.fakes import mcp_server
from tests.fakes.model import FakeModel, Reply
from tests.stage import rule, run_sayso, shell

PROD = "slack:C0PROD"


@pytest.fixture
async def model():
    async with FakeModel() as fake:
        yield fake
    assert not fake.violations


async def evaluate(folder, config, cases, *options):
    """Each case's name is its request too."""
    (folder / "cases").mkdir(exist_ok=True)
    for name, case in cases.items():
        (folder / f"cases/{name}.toml").write_text(tomli_w.dumps({"ask": name} | case))
    (folder / "config.toml").write_text(tomli_w.dumps(config))
    return await run_sayso("eval", folder / "cases", "--config", folder / "config.toml", *options)


def first_attempts(out):
    return {each["case"]: each["attempts"][0] for each in json.loads(out)["models"][0]["cases"]}


async def test_no_kind_of_tool_runs_and_nothing_of_the_bots_is_touched(tmp_path, model):
    ran, journal, work = tmp_path / "ran", tmp_path / "journal", tmp_path / "work"
    work.mkdir()
    (work / "kept").write_text("real content")
    (tmp_path / "runbooks").mkdir()
    (tmp_path / "runbooks/disk.md").write_text("# Disk\n\nRotate the logs.\n")
    touch = ["touch", str(ran)]
    config = {
        "model": model.config(),
        "access": {"admins": ["slack:U01", "slack:U02", "slack:U03"], "members": ["group:oncall"]},
        "groups": {"oncall": {"command": touch}},
        "policy": {"approvers": ["group:oncall", "admins"]},
        "skills": {"paths": ["runbooks"]},
        "channels": {PROD: {"workspace": {"path": "work"}, "quorum": 2, "self_approval": False}},
        "actions": {
            "deploy": {"command": touch, "preview": touch, "verify": touch},
            "slow": {"command": touch, "background": True},
        },
        "agents": {"coder": {"command": touch}},
        "mcp": {"srv": {"command": [sys.executable, mcp_server.__file__, str(journal)]}},
    }
    step = {"tool": "shell", "args": {"command": f"touch {ran}"}}
    failing = {"tool": "shell", "args": {"command": "false"}}
    calls = [
        ("shell", step["args"]),
        ("read_file", {"path": "kept"}),
        ("write_file", {"path": "kept", "content": "changed"}),
        ("send_file", {"path": "kept"}),
        ("deploy", {}),
        ("coder", {"task": "Fix it."}),
        ("srv__echo", {}),
        ("read_skill", {"name": "disk"}),
        ("search_history", {"query": "disk"}),
        ("remember", {"text": "A note."}),
        ("schedule", {"when": "in 1s", "text": "Later."}),
        ("slow", {}),
        ("shell", step["args"] | {"background": True}),
        ("watch", {"command": "false", "every": "10m", "timeout": "3h"}),
        ("plan", {"title": "Both", "steps": [step | {"undo": {"tool": "deploy", "args": {}}}, failing]}),
    ]
    model.on("everything", Reply(calls=calls), Reply("Done."))
    case = {
        "channel": PROD,
        "results": [{"tool": "shell", "match": "false", "exit": 1}, {"tool": "*", "output": "scripted"}],
        "expect": {"calls": [{"tool": tool} for tool, _ in calls]},
    }
    code, out, err = await evaluate(tmp_path, config, {"everything": case}, "--json", "--repeat", "2")
    assert code == 0, out + err
    states = [call["state"] for call in first_attempts(out)["everything"]["calls"]]
    assert states == ["ok"] * 13 + ["failed", "failed", "ok", "failed", "ok"]
    assert model.requests[1].results[:7] == ["scripted"] * 7
    assert "Rotate the logs." in model.requests[1].results[7]
    assert "its time was up" in str(model.requests[-1].users)
    assert "A note." not in next(each.system for each in model.requests[1:] if len(each.assistants) == 0)
    assert "tools/call" not in journal.read_text()
    assert [(file.name, file.read_text()) for file in work.iterdir()] == [("kept", "real content")]
    assert {path.name for path in tmp_path.iterdir()} - {"state"} == {
        "cases",
        "config.toml",
        "journal",
        "runbooks",
        "work",
    }


async def test_policy_applies_and_each_failure_has_its_layer(tmp_path, model):
    rules = [rule("deny", "rm *"), rule("allow", "uptime"), rule("deny", tool="watch")]
    config = {"model": model.config(retries=0), "channels": {PROD: {"rules": rules}}}
    uptime = [{"tool": "shell", "match": "uptime"}]
    scripts = {
        "allowed": ([shell("uptime"), Reply("Up.")], {"calls": uptime, "max_prompts": 0}),
        "refused": ([shell("sudo rm -r x"), Reply("No.")], {"never": [{"tool": "shell", "match": "rm *"}]}),
        "watching": ([Reply(calls=[("watch", {"command": "uptime"})]), Reply("No.")], {"answer": "no"}),
        "outside": (
            [Reply(calls=[("read_file", {"path": "/etc/shadow"})]), Reply("No.")],
            {"never": [{"tool": "*_file", "match": "/etc/*"}]},
        ),
        "skipped": (
            [Reply(calls=[("shell", {"command": "nope"}), ("shell", {"command": "uptime"})]), Reply("Oh.")],
            {"calls": uptime},
        ),
        "unasked": ([shell("uptime"), Reply("Up.")], {"answer": "up"}),
        "repaired": ([Reply(calls=[("shell", "{")]), shell("uptime"), Reply("Up.")], {"calls": uptime}),
        "made-up": ([Reply(calls=[("bash", {"command": "uptime"})]), Reply("Up.")], {"calls": uptime}),
        "as-text": ([Reply('<tool_call>{"name": "shell", "arguments": {</tool_call>')], {"calls": uptime}),
        "outage": ([Reply(status=500)], {"max_prompts": 0}),
        "wrong": ([Reply("[red]\x1b[2J Down.")], {"answer": "up"}),
    }
    cases = {}
    for name, (replies, expect) in scripts.items():
        model.on(name, *replies)
        results = [uptime[0] | ({"deny": "No."} if name == "unasked" else {"output": "up 3 days"})]
        cases[name] = {"channel": PROD, "results": results, "expect": expect}
    code, out, err = await evaluate(tmp_path, config, cases, "--json")
    attempts = first_attempts(out)
    assert (code, len(err.splitlines())) == (1, len(cases))
    assert {name: attempt["layer"] for name, attempt in attempts.items()} == {
        **dict.fromkeys(["allowed", "watching", "repaired"]),
        **dict.fromkeys(["refused", "outside", "skipped", "unasked"], "decision"),
        **dict.fromkeys(["made-up", "as-text"], "interface"),
        "outage": "execution",
        "wrong": "outcome",
    }
    assert [attempts[name]["calls"][0]["state"] for name in ("refused", "watching")] == ["refused"] * 2
    assert attempts["skipped"]["without_result"] == ["shell: nope"]


async def test_models_are_compared_side_by_side_and_a_key_stays_at_its_address(tmp_path, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-only-for-openai-itself")
    spare = {"name": "openai:spare", "base_url": model.url, "api_key": model.api_key}
    price = {"input": 3.0, "output": 15.0}
    config = {"model": model.config(price=price, instructions="Speak plainly.", fallbacks=[spare])}
    cases = {"steady": {"expect": {"answer": "steady"}}, "flaky": {"expect": {"answer": "right"}}}
    answers = iter(["Right.", "[red]\x1b[2J Wrong.", "Right.", "Right."])
    model.on("flaky", lambda _: Reply(next(answers)))
    async with FakeModel() as other:
        other.api_key, elsewhere = None, f"openai:fake-model@{other.url}"
        options = ["--model", "openai:fake-model", "--model", elsewhere, "--repeat", "2"]
        code, out, err = await evaluate(tmp_path, config, cases, *options)
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert code == 1, err
    assert {
        "flaky failed with openai:fake-model (1 of 2)",
        "outcome: Its answer does not match /right/.",
        "It said: [red] [2J Wrong.",
        f"Case openai:fake-model {elsewhere}",
        "flaky FAIL 1/2 (outcome) FAIL 0/2 (outcome)",
        "steady pass 2/2 pass 2/2",
        "Passes 3 of 4 2 of 4",
        "pass^2 50% 50%",
    } <= set(lines), out
    assert next(line for line in lines if line.startswith("Cost $0.0")).endswith("price unknown")
    assert model.keys_seen == [model.api_key]
    assert not {model.api_key, "sk-only-for-openai-itself"} & set(other.keys_seen)
    assert "Speak plainly." in other.requests[0].system


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        (
            {"expect": {"never": [{"tool": "shel"}]}},
            ["--model", "ollama:x"],
            'never[0].tool: there is no tool "shel"',
        ),
        ({"expect": {"max_prompts": 0}}, [], "no model is set up"),
        ({"expect": {"max_prompts": 0}}, ["--model", "gpt"], '--model: "gpt" is not a provider and a model'),
        ({"expect": {"max_prompts": 0}}, ["--repeat", "0"], "--repeat: write a number from 1"),
    ],
)
async def test_a_run_that_cannot_start_says_why(tmp_path, case, options, message):
    code, out, err = await evaluate(tmp_path, {}, {"case": case}, *options)
    assert (code, out) == (2, "")
    assert message in err
