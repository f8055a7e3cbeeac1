"""A reload applies the whole file, and a refused one still ends the rights that it takes away."""

import asyncio
import sys
from pathlib import Path

import pytest

from runtime.execution import preparation
from tests.fakes import mcp_server
from tests.fakes.chat import until
from tests.fakes.model import FakeModel, Reply
from tests.stage import ASKS, rule
from tests.web import served

pytestmark = pytest.mark.only_on("sqlite")


async def reload(s):
    s.write_config()
    await s.app.reload()


async def post_alert(api, token, body=None):
    answer = await api(
        None, "POST", "/hooks/pager", body or {"title": "Disk"}, Authorization=f"Bearer {token}"
    )
    return answer.status


def server(s, name, **keys):
    return {
        "command": [sys.executable, "-I", "-S", str(Path(mcp_server.__file__)), str(s.folder / name)]
    } | keys


async def test_an_approver_whom_a_refused_file_drops_can_neither_vote_nor_ask(each):
    s, admins_chat = each, each.chat.direct("dee")
    s.config["policy"] = {"approvers": ["ana", "ben"], "quorum": 2}
    async with served(s) as api:
        await s.start()
        await s.say("!sh touch ran")
        prompt = await s.prompt()
        await s.answer(prompt, 1, "ben")
        await s.idle()
        s.config["policy"]["approvers"] = s.config["access"]["members"] = ["ana"]
        del s.config["people"]["ben"], s.config["http"]["tokens"]["ben"]
        await reload(s)
        told = await s.sees("I refused to reload", admins_chat)
        assert "takes from ben have ended" in told.text and "nobody could approve" in told.text
        (entry,) = s.audit("config.refused")
        assert entry["lost_rights"] == ["ben"] and "nobody could approve" in entry["why"]

        await s.answer(prompt, 1, "ana")  # The vote that Ben gave before no longer makes up the quorum.
        await s.answer(prompt, 1, "ben")
        await s.say("!sh touch asked", "ben", s.chat.direct("ben"))
        await s.sees("You do not have access", s.chat.direct("ben"))
        await s.say("!status")
        await s.sees("the latest reload was refused")
        assert (await api("ben", "GET", "/v1/me")).status == 401
        parts = (await api("dee", "GET", "/v1/health")).json["parts"]
        assert [part["name"] for part in parts if not part["ok"]] == ["config"]

        (s.folder / "config.toml").write_text("not = TOML =")
        await s.app.reload()
        await s.answer(prompt, 1, "ben")
        await s.idle()
        assert not list(s.work.iterdir()) and len(s.audit("vote.refused")) == 2

        s.config["policy"]["quorum"] = 1
        await reload(s)
        await s.sees("I reloaded the config.", admins_chat)
        assert all(part["ok"] for part in (await api("dee", "GET", "/v1/health")).json["parts"])


async def test_a_reload_applies_every_table_and_rotates_secrets_from_the_env_file(telegram, caplog):
    s, env, admins_chat = telegram, telegram.folder / ".env", telegram.chat.direct("dee")
    env.write_text("HOOK=first-hook-value\nKEY=first-action-value\n")
    s.config["policy"]["rules"] = [rule("allow", "echo *")]
    s.config["hooks"] = {"pager": {"token": "${HOOK}", "channel": s.chat.group(2).channel}}
    script = 'echo "$KEY" > out; echo "$KEY"'
    s.config["actions"] = {"use": {"command": ["sh", "-c", script], "env": {"KEY": "${KEY}"}, "risk": "read"}}
    async with served(s) as api, FakeModel() as second_model:
        await s.start()
        await s.say("!sh printf first-action-value > stored")
        prompt = await s.prompt()

        env.write_text("HOOK=second-hook-value\nKEY=second-action-value\n")
        s.config["access"]["members"] = ["ana"]
        s.config["model"] = second_model.config()
        s.config["actions"]["greet"] = {"command": ["echo", "hello there"], "risk": "read"}
        s.config["mcp"] = {"t": server(s, "journal")}
        s.config["workspace"]["timeout"] = "7s"
        s.config["limits"]["body_mb"] = 0.001
        s.config["storage"] = {"url": "sqlite:///other.db"}
        await reload(s)
        del s.config["storage"]
        await s.sees("wait for a restart: storage.", admins_chat)
        (entry,) = s.audit("config.reloaded")
        assert set(entry["changed"]) == {"access", "model", "actions", "mcp", "workspace", "limits", "hooks"}
        assert (await api("ben", "GET", "/v1/me")).status == 403
        assert [await post_alert(api, f"{which}-hook-value") for which in ("first", "second")] == [401, 202]
        assert await post_alert(api, "second-hook-value", {"title": "x" * 2000}) == 413

        await s.answer(prompt, 1)
        await s.sees("Ran shell")
        assert s.lines("stored") == ["first-action-value"]  # The approved call did not get the new value.
        await s.say("!run use")
        await s.say("!sh echo first-hook-value second-hook-value first-action-value")
        await s.say("!run greet")
        await s.sees("hello there")
        await s.ask("hello")
        await s.sees("You said")
        await s.idle()
        assert (s.folder / "out").read_text() == "second-action-value\n"
        assert not s.model.requests and "t__" in str(second_model.requests[-1])
        assert s.app.runtime.app.workspaces.of(s.place.channel).timeout.total_seconds() == 7
        everything = f"{s.texts()} {s.stored()} {second_model.requests} {caplog.text}"
        assert "-hook-value" not in everything and "-action-value" not in everything
        assert not (s.folder / "other.db").exists()


async def test_only_the_mcp_servers_that_changed_are_started_again(telegram):
    s = telegram
    s.config["mcp"] = {name: server(s, name) for name in ("kept", "changed", "removed")}
    await s.start()
    await s.app.runtime.app.settled()
    before = dict(s.app.runtime.app.servers._links)
    del s.config["mcp"]["removed"]
    s.config["mcp"]["changed"]["env"] = {"API_TOKEN": "a-rotated-value"}
    await reload(s)
    await s.app.runtime.app.settled()
    servers = s.app.runtime.app.servers
    assert servers.health() == {"kept": "ok", "changed": "ok"}
    assert {name.partition("__")[0] for name in servers.tools()} == {"kept", "changed"}
    assert servers._links["kept"] is before["kept"] and not before["kept"]._connection.ended
    await until(lambda: before["changed"]._connection.ended and before["removed"]._connection.ended)


async def test_a_call_that_was_prepared_before_a_reload_is_not_judged_after_it(telegram, monkeypatch):
    s, prepare, prepared, reloaded = telegram, preparation.prepare, asyncio.Event(), asyncio.Event()

    async def slowly(*args):
        call = await prepare(*args)
        prepared.set()
        await reloaded.wait()
        return call

    monkeypatch.setattr(preparation, "prepare", slowly)
    s.config["actions"] = {"act": {"command": ["touch", "needs-approval"]}}
    await s.start()
    await s.say("!run act")
    await prepared.wait()
    s.config["actions"]["act"]["command"] = ["touch", "harmless"]
    s.config["policy"]["rules"] = [rule("allow", tool="act")]
    await reload(s)
    reloaded.set()
    await s.sees("Ran act")
    assert (
        (s.folder / "harmless").exists() and not (s.folder / "needs-approval").exists() and not s.count(ASKS)
    )


async def test_an_mcp_call_asks_again_if_its_server_changed_but_not_for_a_new_token(telegram):
    s, password = telegram, {"content": [{"type": "text", "text": "postgres://app:swordfish@db/app"}]}
    s.config["mcp"] = {"ops": server(s, "staging", env={"API_TOKEN": "the-first-token"})}
    s.model.on("go", Reply(calls=[("ops__reply", password)]), Reply("Done."))
    await s.start()
    await s.ask("go")
    first = await s.prompt()
    s.config["mcp"] = {"ops": server(s, "production", env={"API_TOKEN": "the-first-token"})}
    await s.restart()
    await s.answer(first, 1)
    second = await s.prompt(count=2)
    assert "the MCP server's settings" in second.text and not s.audit("call.started")
    s.config["mcp"]["ops"]["env"]["API_TOKEN"] = "the-second-token"
    await s.restart()
    await s.answer(second, 1)
    await s.sees("Done.")
    (result,) = s.model.requests[-1].results
    assert "app:[secret:url-password:" in result and "swordfish" not in f"{s.stored()} {s.texts()}"
    assert ["tools/call" in (s.folder / name).read_text() for name in ("staging", "production")] == [
        False,
        True,
    ]
