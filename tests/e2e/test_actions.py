"""Actions and MCP tools, behind the same gate as any call."""

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, code_of, rule


def script(text, *args):
    return ["sh", "-c", text, "sh", *args]


def deploy(s, **keys):
    s.config["actions"] = {
        "deploy": {"command": script('echo "$1" >> work/count', "{service}"), "params": {"service": {}}}
        | keys
    }


async def test_run_checks_its_values_and_an_action_without_a_check_says_so(each):
    s = each
    deploy(s, channels=[s.place.channel])
    s.config["policy"]["rules"] = [rule("allow", "service=web", "deploy")]
    await s.start()
    for text in (
        "deploy",
        "deploy service=--force",
        "deploy api",
        "deploi service=api",
        "deploy service=web",
    ):
        await s.say(f"!run {text}")
    await s.say("!run deploy service=“a; touch m”")
    await s.answer(await s.prompt(), 1)
    await s.say("!run deploy service=web", place=(other := s.chat.thread(2)))
    await s.idle()
    assert s.lines() == ["web", "a;", "touch", "m"] and len(s.audit("call.proposed")) == 2
    assert s.count("(result not checked)") == 2 and s.count("no such tool or action", other)


async def test_the_preview_runs_only_for_a_prompt_and_a_failed_check_is_shown_whatever_the_model_says(slack):
    s = slack
    deploy(
        s,
        preview=script("touch previewed-$$; echo the plan"),
        verify=script("echo still old; exit 1"),
    )
    s.config["policy"]["rules"] = [rule("deny", "service=db", "deploy")]
    s.model.on(
        "go", *(Reply(calls=[("deploy", {"service": name})]) for name in ("db", "api")), Reply("All good!")
    )
    await s.start()
    await s.ask("go")
    assert "the plan" in (await s.prompt()).text
    await s.say("1")
    await s.sees("All good!")
    assert (
        s.texts()[-2].startswith("✗ Verification failed") and "still old" in s.model.requests[-1].results[1]
    )
    assert len(list(s.folder.glob("previewed-*"))) == 1
    await s.say("!why")
    await s.sees("its check: failed")


async def test_after_a_crash_the_check_settles_an_unknown_outcome(telegram):
    s = telegram
    deploy(
        s, command=script("echo x >> work/count; sleep 30"), params={}, verify=["test", "-s", "work/count"]
    )
    s.config["policy"]["mode"] = "auto"
    s.fork()
    await s.say("!run deploy")
    await until(s.lines)
    await s.kill()
    await s.start()
    await s.sees("✓ Verified deploy")
    assert "Outcome unknown" in s.texts()[-2] and s.lines() == ["x"]


async def test_a_changed_definition_asks_again(slack):
    s = slack
    deploy(s)
    await s.start()
    await s.say("!run deploy service=api")
    await s.prompt()
    await s.idle()
    deploy(s, env={"TARGET": "production"})
    await s.restart()
    await s.say("1")
    assert "Changed: the action's definition" in (await s.prompt(count=2)).text and s.lines() == []


async def test_long_output_streams_as_progress_without_the_actions_secret(each, monkeypatch):
    s = each
    monkeypatch.setenv("DEPLOY_TOKEN", "deploy-marker-token")
    waits = 'echo "step one $TOKEN"; until [ -e work/go ]; do sleep 0.05; done; seq 1 20000'
    deploy(s, command=script(waits), params={}, risk="read", env={"TOKEN": "${DEPLOY_TOKEN}"})
    await s.start()
    await s.say("!run deploy")
    status = await s.sees("step one [secret]")
    assert status.text.startswith("⏳ Running deploy")
    (s.work / "go").touch()
    (upload,) = await until(lambda: s.chat.uploads)
    assert upload.data.decode().split() == ["step", "one", "[secret]", *map(str, range(1, 20001))]
    assert status.text.startswith("✓ Ran deploy") and upload.place == s.place


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_a_real_mcp_servers_tools_follow_policy_and_a_broken_server_blocks_nothing(slack, npm_server):
    s, docs = slack, slack.folder / "docs"
    docs.mkdir()
    files = {
        "command": [*npm_server("filesystem"), str(docs)],
        "trust_hints": True,
        "channels": [s.place.channel],
    }
    s.config["mcp"] = {"files": files, "broken": {"command": ["false"]}}
    write = ("files__write_file", {"path": str(docs / "a"), "content": "hello"})
    s.model.on("go", Reply(calls=[("files__list_directory", {"path": str(docs)}), write]), Reply("Written."))
    await s.start()
    await s.ask("go")
    prompt = await s.prompt()
    assert s.texts()[0].startswith("✓ Ran files__list_directory") and "hello" in prompt.text
    await s.idle()
    await s.restart()
    await s.say("1")
    await s.sees("Written.")
    await s.ask("hello", place=s.chat.thread(2))
    await s.say("!status")
    await s.idle()
    assert (docs / "a").read_text() == "hello" and "files__write_file" not in s.model.requests[-1].tools
    assert "files: ok" in s.texts()[-1] and "broken: ok" not in s.texts()[-1]


async def test_a_servers_question_is_numbered_and_a_stopped_remote_write_is_unknown(telegram, npm_server):
    s = telegram
    s.config["mcp"] = {"all": {"command": npm_server("everything")}}
    s.config["policy"]["mode"] = "auto"
    s.model.on("go", Reply(calls=[("all__trigger-elicitation-request", {})]), Reply("Thanks."))
    await s.start()
    await s.ask("go")
    first = await s.sees("Question (")
    await s.idle()
    await (s.answer(first, 1) if first.buttons else s.ask("Ana"))
    second = await s.sees("Question (", count=2)
    assert "Answered by Ana" in first.text and code_of(first) != code_of(second) and not s.count(ASKS)
    await s.say("!stop")
    await s.sees("Stopped by Ana")
    assert "Cancelled" in second.text and s.count("Outcome unknown") == 1
