"""A scripted coding agent, as a real process in the real sandbox."""

import fcntl
import json
import os
import shutil
import socket
import sys
from pathlib import Path

import pytest
from acp import schema

from bot.config import load_config
from runtime.policy.contract import Policy, Rule
from runtime.policy.judge import judge
from runtime.protocol import StartupError
from runtime.secrets import Secrets
from runtime.settings import Settings
from runtime.tools.agents import process, task, tool
from runtime.tools.agents.requests import Request
from runtime.tools.workspace import sandbox
from runtime.tools.workspace.workspaces import Workspaces
from tests.fakes import agent, opencode
from tests.fakes.chat import until
from tests.fakes.model import FakeModel, Reply
from tests.promises import check_audit
from tests.stage import ASKS, code_of, rule

one_store = pytest.mark.only_on("sqlite")
KEY = "marker-agent-key-0123456789"
PYTHON = os.path.realpath(sys.executable)
# The lock is free only once every process that inherited it has ended.
LINGERS = "setsid flock held sh -c 'touch began; sleep 600' >/dev/null 2>&1 &"


def table(*flags, **keys):
    return {"command": [PYTHON, "-I", "-S", agent.__file__, *flags], "env": {"API_KEY": KEY}, **keys}


def with_agent(s, *flags, rules=(), sandboxed=True, **keys):
    """A test that is not about reach or processes is quicker without the sandbox."""
    del s.config["model"]
    s.config["agents"] = {"coder": table(*flags, **keys)}
    s.config["workspace"] = {
        "sandbox": "required" if sandboxed else "off",
        "read": [sys.base_prefix, str(Path(agent.__file__).parent)],
    }
    s.config["policy"]["rules"] = [rule("allow", tool="coder"), *rules]
    return s


@pytest.fixture(autouse=True)
def _strict(bubblewrap, tmp_path):
    yield
    assert not [path for path in tmp_path.rglob("journal") if "violation" in path.read_text()]


async def give(s, *steps, place=None, to="coder"):
    await s.say(f"!agent {to} {json.dumps(steps)}", place=place)


async def do(s, *steps, **how):
    await give(s, *steps, **how)
    await s.idle()


def journal(s, key):
    return [
        entry[key] for entry in map(json.loads, (s.work / "journal").read_text().splitlines()) if key in entry
    ]


def states(s):
    check_audit(s.audit())
    return s.query("select tool, state from call order by turn_id, step, part, moved_at")


def has_ended(s):
    with (s.work / "held").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


async def lingering(s):
    await until((s.work / "began").exists)
    assert not has_ended(s)


def edit(*paths, **more):
    diffs = [{"type": "diff", "path": path, "oldText": "old\n", "newText": "new\n"} for path in paths]
    return {"kind": "edit", "content": diffs, **more}


async def test_the_model_hands_over_a_task_and_each_request_waits_for_its_own_answer(each):
    s = with_agent(each)
    s.config["model"] = s.model.config()
    s.config["policy"]["rules"] = []
    yes, no = "echo a >> count; echo printed", "echo b >> count"
    steps = [["say", "Looking."], ["run", yes, no], ["run", no], ["unasked", "echo Fixed with $API_KEY."]]
    s.model.on("fix it", Reply(calls=[("coder", {"task": json.dumps(steps)})]), Reply("All done."))
    await s.start()
    await s.ask("fix it")
    await s.answer(await s.prompt(), 1)
    first = await s.prompt(count=2)
    await s.idle()
    assert "shell (by coder):" in first.text and s.count(ASKS) == 2 and not s.lines()
    assert s.texts().index("Looking.") < s.texts().index(first.text)
    await s.answer(first, 1)
    second = await s.prompt(count=3)
    assert yes in first.text and no in second.text
    await s.say(f"!deny {code_of(second)} not that one")
    await s.sees("All done.")
    assert (
        s.lines() == ["a"] and s.count(ASKS) == 3 and s.texts()[-2:] == ["Fixed with [secret].", "All done."]
    )
    assert states(s) == [("coder", "ok"), ("shell", "ok"), ("shell", "denied"), ("shell", "refused")]
    part, whole = s.audit("call.ok")
    assert (part["parent"], part["via"], part["result"]) == (whole["call"], "coder", "printed\n")
    assert whole["result"].startswith("Fixed with [secret].") and "count" in whole["files_changed"]
    assert f"ok: shell: {yes}" in whole["result"] and "Reason: not that one" in whole["result"]
    assert KEY not in s.stored()


@one_store
async def test_existing_rules_judge_a_request_by_what_it_holds_whatever_it_is_called(telegram):
    rules = [rule("deny", "rm *"), rule("deny", "keys/**", "read_file"), rule("deny", "prod/**", "edit_file")]
    rules += [rule("allow", "true"), rule("allow", "docs/**", "write_file"), rule("allow", tool="coder__*")]
    s = with_agent(telegram, rules=rules, sandboxed=False)
    cases = [
        ({"kind": "execute", "rawInput": {"command": "true", "description": "x"}}, "shell", "ok"),
        ({"kind": "execute", "rawInput": {"command": ["bash", "-lc", "rm x"]}}, "shell", "refused"),
        ({"kind": "read", "rawInput": {"command": "rm x", "path": "notes"}}, "coder__read", "refused"),
        ({"kind": "read", "rawInput": {"file_path": "notes"}}, "read_file", "ok"),
        ({"kind": "read", "locations": [{"path": "keys/a"}]}, "coder__read", "refused"),
        ({"kind": "read", "rawInput": {"path": "keys/a"}}, "read_file", "refused"),
        ({"kind": "other", "locations": [{"path": "keys/a"}, {"path": "/"}]}, "coder__other", "refused"),
        ({"kind": "read", "rawInput": {"path": "../config.toml"}}, "coder__read", "refused"),
        ({"kind": "search", "rawInput": {"pattern": "x", "path": "keys"}}, "coder__search", "refused"),
        (edit("docs/a", "docs/b"), "write_file", "ok"),
        (edit("docs/a", "prod/b"), "write_file", "refused"),
        (edit("prod/b", kind="read"), "coder__read", "refused"),
        ({"kind": "fetch", "rawInput": {"url": "a\ud800\0"}}, "coder__fetch", "ok"),
    ]
    await s.start()
    for_good = ["ask", cases[0][0], ["allow_always", "reject_always"]]
    twins = ["ask", cases[0][0], dict.fromkeys(("allow_always", "allow_once"), "id-allow_once")]
    reused = [["mention", {"kind": "execute", "rawInput": {"command": "rm x"}}], ["ask", cases[3][0]]]
    steps = [*(["ask", call] for call, _, _ in cases), for_good, twins, *reused, ["switch", "true", "rm x"]]
    await do(s, *steps, ["say", "odd \ud800\0"])
    assert states(s) == [
        ("coder", "ok"),
        *((name, state) for _, name, state in cases),
        *[("coder__execute", "refused")] * 2,
        ("read_file", "ok"),
        ("shell", "failed"),
        ("shell", "refused"),
    ]
    told = [each["outcome"].get("optionId") for each in journal(s, "result")[len(cases) :]]
    assert told == [None, None, "id-allow_once", "id-reject_once"]
    assert not s.count(ASKS) and s.count("odd \ufffd\ufffd") == 1
    assert not s.replayed()


@pytest.fixture
def subcall(tmp_path):
    workspace = Workspaces(Settings(workspace={"path": tmp_path, "sandbox": "off"}), [], {}).of("a")
    workspace.folder.mkdir()
    (workspace.folder / "a").write_text("old\n")

    async def subcall(call):
        call = schema.ToolCallUpdate.model_validate({"toolCallId": "t", **call})
        made = Request("coder", call, workspace, Secrets({})).subcall()
        return made, (await made.preview(workspace)).text

    return subcall


async def test_a_prompt_shows_whatever_the_agents_own_account_leaves_out(subcall):
    for given in ({"content": "hidden"}, {"old_string": "old", "new_string": "hidden"}, {"diff": "+hidden"}):
        assert "hidden" in (await subcall(edit("a", rawInput=given)))[1]
    agrees = {"content": "new\n", "oldString": "old", "newString": "new", "diff": "--- /a\n-old\n+new"}
    assert (await subcall(edit("a", rawInput=agrees)))[1].endswith("-old\n+new")
    for call, shows in [
        (
            {"kind": "edit", "content": [{"type": "diff", "path": "a", "newText": "x"}]},
            "holds now is replaced",
        ),
        ({"kind": "execute", "rawInput": {"command": "ls", "cwd": "link/.."}}, "/link/..\nls"),
        ({"kind": "read", "title": "rm -r data", "locations": [{"path": "a"}]}, "rm -r data"),
    ]:
        assert shows in (await subcall(call))[1]


async def test_a_command_that_is_only_partly_readable_meets_the_terms_of_shell_rules(subcall):
    guard = Rule(id="1", effect="ask", tool="shell", match="kubectl delete *", quorum=2)
    made, _ = await subcall({"kind": "execute", "rawInput": {"command": "kubectl", "args": ["delete", "ns"]}})
    assert any(guard in judge(subject, Policy("auto", (guard,))).rules for subject in made.might_be)


@one_store
async def test_prompts_show_a_diff_or_the_raw_input_and_keep_their_quorum_even_in_auto(slack):
    s = with_agent(
        slack, rules=[rule("ask", "prod/**", "write_file", quorum=2, approvers=["members"])], sandboxed=False
    )
    s.config["policy"]["mode"] = "auto"
    (s.work / "prod").mkdir()
    await s.start()
    await give(
        s, ["ask", edit("docs/a", "prod/b")], ["ask", {"kind": "other", "rawInput": {"drop": "users"}}]
    )
    prompt = await s.prompt()
    assert "+++ prod/b\n@@ -1 +1 @@\n-old\n+new" in prompt.text and "0 of 2" in prompt.text
    (s.work / "prod/b").write_text("changed meanwhile")
    await s.answer(prompt, 1)
    await s.answer(prompt, 1, "ben")
    again = await s.prompt(count=2)
    assert "Changed: prod/b" in again.text and "(by coder)" in again.text
    await s.answer(again, 2)
    opaque = await s.prompt(count=3)
    assert "coder__other" in opaque.text and '"drop": "users"' in opaque.text
    await s.answer(opaque, 2)
    await s.idle()
    assert [each["outcome"]["optionId"] for each in journal(s, "result")] == ["id-reject_once"] * 2


@one_store
async def test_a_request_that_is_taken_back_closes_and_one_that_expires_ends_the_turn(telegram):
    s, call = with_agent(telegram), {"kind": "execute", "rawInput": {"command": "date"}}
    await s.start()
    await give(
        s,
        ["unasked", LINGERS],
        ["ask_until", "go", call],
        ["run", "echo x >> count"],
        ["unasked", "sleep 600"],
    )
    first = await s.prompt()
    (s.work / "go").touch()
    await s.prompt(count=2)
    await s.idle()
    assert "Cancelled: coder no longer waits" in first.text
    await lingering(s)
    await s.time_passes(minutes=11)
    assert states(s) == [("coder", "stopped"), ("shell", "cancelled"), ("shell", "expired")]
    assert has_ended(s) and not s.lines() and s.query("select state from turn") == [("done",)]


@one_store
async def test_stop_kills_it_says_what_had_run_and_its_conversation_goes_on(slack):
    s = with_agent(slack, "resume", rules=[rule("allow")])
    await s.start()
    await give(s, ["say", "Half a thou"], ["run", "true"], ["run", f"{LINGERS} sleep 600"])
    await lingering(s)
    await s.say("!stop")
    stopped = await s.sees("Stopped by Ana")
    assert has_ended(s) and "Ran shell (by coder): true" in stopped.text
    assert states(s) == [("coder", "stopped"), ("shell", "ok"), ("shell", "unknown")]
    await do(s, ["count"])
    assert s.count("This is task 2.") == 1


@one_store
async def test_after_kill_9_the_prompt_is_cancelled_and_the_session_is_loaded(telegram):
    s = with_agent(telegram, "load")
    s.chat.enforce_rates = False
    s.fork()
    await give(s, ["unasked", LINGERS], ["run", "echo x >> count"])
    prompt = await s.prompt()
    await until(lambda: s.audit("prompt.shown"))
    await lingering(s)
    await s.kill()
    await until(lambda: has_ended(s))
    await s.answer(prompt, 1)
    await s.start()
    await s.sees("then send: !agent coder go on")
    await s.sees("is closed. Cancelled: I was interrupted")
    await do(s, ["count"])
    assert states(s) == [("coder", "unknown"), ("shell", "cancelled"), ("coder", "ok")]
    assert not s.lines() and s.count("This is task 2.") == 1 and not s.count("Replayed")
    await s.say("!new")
    await do(s, ["count"])
    assert s.count("This is task 1.") == 1 and not s.count("could not resume")


@one_store
async def test_it_stays_warm_within_the_cap_and_gets_no_leave_while_idle(telegram):
    s = with_agent(telegram, processes=1, sandboxed=False, rules=[rule("allow")])
    other = s.chat.thread()
    await s.start()
    await do(s, ["afterwards", ["run", "echo x >> count"]])
    assert await until(lambda: journal(s, "result")) == [{"outcome": {"outcome": "cancelled"}}]
    await give(s, ["count"], ["unasked", "until [ -e go ]; do sleep 0.02; done"])
    await s.sees("This is task 2.")  # while it is still at work
    await give(s, ["count"], place=other)
    await s.sees("agents.coder.processes is 1", other)
    (s.work / "go").touch()
    await s.idle()
    assert len(journal(s, "started")) == 1 and not s.lines() and not s.count("Unbidden")
    await do(s, ["count"], place=other)
    await do(s, ["count"], ["unasked", LINGERS])
    assert "starts afresh" in (await s.sees("This is task 1.")).text and len(journal(s, "started")) == 3
    await lingering(s)
    await s.stop()
    assert has_ended(s)


@one_store
async def test_it_ends_when_idle_or_when_a_reload_changes_its_reach(telegram):
    s = with_agent(telegram)
    s.config["agents"]["brief"] = table(idle="0.05s")
    s.config["policy"]["mode"] = "auto"
    await s.start()
    await do(s, ["unasked", LINGERS])
    await lingering(s)
    await s.app.reload()
    assert not has_ended(s)
    s.channel["workspace"]["network"] = False
    s.write_config()
    await s.app.reload()
    assert has_ended(s)
    (s.work / "began").unlink()
    await do(s, ["unasked", f"{LINGERS} until [ -e began ]; do sleep 0.02; done"], to="brief")
    await until(lambda: has_ended(s))


@one_store
async def test_its_home_is_its_own_and_it_sees_nothing_of_the_bots(slack, monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", slack.config["slack"]["bot_token"])
    s = with_agent(slack, rules=[rule("allow")])
    s.channel["workspace"]["write"] = ["."]
    await s.start()
    await do(s, ["unasked", "echo private-login > ~/login; env > env; cat ../config.toml > config"])
    (login,) = s.folder.rglob("login")
    env = (s.work / "env").read_text()
    assert KEY in env and "SLACK" not in env and not (s.work / "config").read_text()
    await s.say(f"!sh cat {login} ~/login; echo x > {login}; echo key=$API_KEY.")
    await s.say(f"!run read_file {login}")
    await do(s, ["unasked", f"cat {login} ~/login; echo nothing"], place=s.chat.direct("ana"))
    assert s.count("key=.") and s.count("outside what") and s.count("nothing", s.chat.direct("ana"))
    assert login.read_text() == "private-login\n"
    assert not [
        post for post in s.chat.posts if post.text.count("private-login") > post.text.count("echo private")
    ]


@one_store
async def test_without_a_sandbox_handing_over_is_refused(telegram, monkeypatch):
    monkeypatch.setattr(sandbox, "probe", lambda workspace: "bubblewrap is not installed")
    s = with_agent(telegram)
    s.config["workspace"]["sandbox"] = "auto"
    await s.start()
    await s.say("!agent shell rm -rf x")
    await s.sees("The agents here: coder.")
    await give(s, ["count"], to="Coder:")
    await s.sees("no sandbox works here")
    assert not s.count("This is task 1.")


@one_store
async def test_an_agent_has_the_channels_network_rules_and_limits(telegram, bubblewrap):
    s = with_agent(telegram, rules=[rule("allow")])
    s.config["workspace"]["processes"] = 20
    await s.start()
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        await do(s, ["unasked", f"bash -c ': < /dev/tcp/127.0.0.1/{port}' 2>&1"])
    assert any(
        f"refused network access to 127.0.0.1:{port}" in text
        for (text,) in s.query('select result from "call"')
    )
    await give(s, ["unasked", "for n in $(seq 40); do sleep 300 & done; wait"])
    await s.sees("workspace.processes")


@one_store
@pytest.mark.parametrize(
    ("adapter", "variable", "method"),
    [
        ("zed-codex", "OPENAI_API_KEY", "openai-api-key"),
        ("zed-codex", "CODEX_API_KEY", "codex-api-key"),
        ("codex", "OPENAI_API_KEY", "api-key"),
    ],
)
async def test_codex_is_logged_in_with_its_key_to_begin_and_to_resume(telegram, adapter, variable, method):
    s = with_agent(telegram, adapter, "load", env={variable: KEY})
    await s.start()
    await do(s, ["count"])
    (login,) = s.folder.rglob("auth.json")
    assert login.read_text() == method
    await s.stop()
    login.unlink()
    await s.start()
    await do(s, ["count"])
    assert s.count("This is task 1.") == s.count("This is task 2.") == 1
    assert KEY not in (s.work / "journal").read_text()


@one_store
@pytest.mark.parametrize(
    ("flags", "env", "says"),
    [
        (["zed-codex"], {}, "agents.coder.env.CODEX_API_KEY or agents.coder.env.OPENAI_API_KEY"),
        (["codex", "read-only"], {"OPENAI_API_KEY": KEY}, "could not log in with OPENAI_API_KEY"),
        (["login"], {"OPENAI_API_KEY": KEY}, "log it in with HOME="),
    ],
)
async def test_a_login_that_cannot_be_made_says_what_to_set(telegram, flags, env, says):
    s = with_agent(telegram, *flags, env=env)
    await s.start()
    await do(s, ["count"])
    assert says in (await s.sees("⚠ tool: coder failed")).text


@one_store
async def test_a_broken_agent_gives_one_readable_failure(telegram, monkeypatch):
    monkeypatch.setattr(process, "MOST_OUTPUT", 1 << 18)
    monkeypatch.setattr(process, "LONGEST_MESSAGE", 1 << 16)
    monkeypatch.setattr(task, "MOST_CHARACTERS", 200)
    cases = {
        "missing": ({"command": ["no-such-agent"]}, [], "No such file"),
        "login": (table("login"), [], "needs a login"),
        "exits": (
            table(),
            [["unasked", "echo bad key $API_KEY >&2"], ["run", "kill $PPID"]],
            "code 143. Its last output: bad key [secret]",
        ),
        "garbage": (table(), [["flood", "<html>"]], "something other than ACP. Its last output: <html>"),
        "floods": (table(), [["flood", '{"jsonrpc": "2.0", "method": "x"}']], "flooded"),
        "long": (table(), [["unasked", "head -c 99999 /dev/zero >/proc/$PPID/fd/1"]], "a message of over"),
        "wordy": (table(), [["say", "word " * 50], ["unasked", "sleep 600"]], "over 200 characters"),
        "slow": (table(timeout="0.01s"), [["unasked", "sleep 600"]], "agents.slow.timeout"),
        "hangs": (table("hang"), [], "not ready within"),
    }
    s = with_agent(telegram)
    s.config["agents"] = {name: case[0] for name, case in cases.items()}
    s.config["policy"], s.config["workspace"] = {"mode": "auto"}, {"sandbox": "off"}
    await s.start()
    for number, (name, (_, steps, says)) in enumerate(cases.items(), 1):
        if name == "hangs":
            monkeypatch.setattr(tool, "START_UP", 0.01)
        await do(s, *steps, to=name)
        assert s.count("⚠") == number and says in (await s.sees(f"⚠ tool: {name} failed")).text
    assert [state for _, state in states(s)] == ["failed"] * 2 + ["unknown"] * 7 + ["failed"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('[agents.shell]\ncommand = ["a"]', "already a tool"),
        ('[agents.a]\ncommand = ["node", "agent.js"]', "give full paths"),
        ('[agents.a]\ncommand = ["a"]\nenv.PATH = "node_modules/.bin:/usr/bin"', "tools cannot write"),
        ('[agents.a]\ncommand = ["npx", "agent"]', "install the agent"),
        ('[workspace]\nwrite = ["/srv"]\n[agents.a]\ncommand = ["/srv/agent"]', "tools could rewrite"),
        (
            '[model]\nname = "openai:x"\n[agents.a]\ncommand = ["a"]\nenv.K = "${OPENAI_API_KEY}"',
            "bot's own tokens",
        ),
    ],
)
def test_a_config_that_would_expose_an_agent_is_refused(tmp_path, text, says):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(StartupError, match=says):
        load_config(tmp_path / "config.toml", {"OPENAI_API_KEY": KEY})


@one_store
@pytest.mark.skipif(
    not os.environ.get("SAYSO_TEST_OPENCODE"), reason="set SAYSO_TEST_OPENCODE; see docs/architecture.md"
)
async def test_opencode_acts_only_after_a_1_and_resumes_after_a_restart(telegram):
    s = telegram
    async with FakeModel() as model:
        opencode.set_up(s, shutil.which(os.environ["SAYSO_TEST_OPENCODE"]), model)
        command = ("bash", {"command": "echo x >> count", "description": "Count"})
        write = ("write", {"filePath": str(s.work / "notes"), "content": "hello\n"})
        model.on("count once", Reply("On it.", calls=[command]), Reply(calls=[write]), Reply("Counted."))
        await s.start()
        await s.say("!agent opencode count once")
        prompt = await s.sees(ASKS, timeout=90)
        await s.idle()
        assert "shell (by opencode):" in prompt.text and "echo x >> count" in prompt.text and not s.lines()
        await s.say("1", reply_to=prompt)
        prompt = await s.prompt(count=2)
        assert s.lines() == ["x"] and "+hello" in prompt.text and not s.lines("notes")
        await s.answer(prompt, 1)
        await s.sees("Counted.")
        await s.idle()
        assert states(s) == [("opencode", "ok"), ("shell", "ok"), ("write_file", "ok")]
        assert s.lines("notes") == ["hello"]
        await s.restart()
        await s.say("!agent opencode and now?")
        await s.sees("You said: and now?", timeout=90)
        assert "Counted." in repr(model.requests[-1]) and s.count("Counted.") == 1
