import asyncio
import json
import logging
import os
import sys
from pathlib import Path

import pytest

from runtime.mcp import connection, reconnection, servers, stdio
from tests.fakes.mcp_bench import SECRET, until


def alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def test_broken_servers_are_named_and_hold_up_nobody(mcp, monkeypatch, caplog):
    monkeypatch.setattr(servers, "SETTLE_TIME", 0.3)
    all_ = await mcp.start(
        quits={"command": ["sh", "-c", f"echo bad key {SECRET} >&2; exit 7"]},
        absent={"command": ["./no-such-program"]},
        mute={"command": ["sleep", "60"]},
        locked=mcp.fake("http", headers={}),
        good=mcp.fake(),
    )
    await until(lambda: sum("yet" in why for why in all_.health().values()) == 1)
    assert await mcp.value("good__echo", a=None) == {"a": None}
    health = dict(all_.health())
    assert health.pop("good") == "ok"
    reasons = {
        "quits": "code 7: bad key [secret]",
        "absent": "no-such",
        "mute": "initialize",
        "locked": "401",
    }
    for name, reason in reasons.items():
        assert reason in health[name]
        assert any(f"server {name} " in line and reason in line for line in caplog.messages)
    assert (all_.server_of("good__echo"), all_.server_of("shell")) == ("good", None)


async def test_a_server_that_was_mute_at_first_is_tried_again(mcp, monkeypatch):
    monkeypatch.setattr(reconnection, "START_TIME", 0.2)
    monkeypatch.setattr(reconnection, "FIRST_WAIT", 0.01)
    script = 'test -e ready && exec "$@"; sleep 60'
    all_ = await mcp.start(s={"command": ["sh", "-c", script, "sh", *mcp.fake()["command"]]})
    assert all_.health() == {"s": "it did not answer server/discover or initialize in 0.2 s"}
    monkeypatch.setattr(reconnection, "START_TIME", 10)
    (mcp.home / "ready").touch()
    await until(lambda: all_.health() == {"s": "ok"})
    assert "s__echo" in all_.tools()


@pytest.mark.parametrize("read", [[], ["han*"]])
async def test_a_call_that_never_returns_ends_at_its_deadline(mcp, transport, read):
    await mcp.start(s=mcp.fake(transport, timeout="0.5s", read=read))
    hung, other = await asyncio.gather(mcp.run("s__hang"), mcp.run("s__echo"))
    assert (hung.ok, hung.unknown, hung.note, other.ok) == (False, not read, "timed out after 0.5 s", True)
    await until(lambda: mcp.received("notifications/cancelled"))
    assert (await mcp.run("s__echo")).ok
    assert mcp.calls().count("hang") == len(mcp.received("initialize")) == 1


async def test_a_frozen_server_is_replaced(mcp, monkeypatch):
    monkeypatch.setattr(connection, "PING_TIME", 0.1)
    all_ = await mcp.start(s=mcp.fake(timeout="0.5s"))
    assert (await mcp.run("s__freeze")).unknown
    await until(lambda: len(mcp.received("initialize")) == 2 and all_.health()["s"] == "ok")
    assert (await mcp.run("s__echo")).ok


async def test_stopping_a_call_tells_the_server(mcp, transport):
    await mcp.start(s=mcp.fake(transport))
    call = asyncio.create_task(mcp.run("s__hang"))
    await until(mcp.calls)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until(lambda: mcp.received("notifications/cancelled"))
    assert (
        mcp.received("notifications/cancelled")[0]["params"]["requestId"]
        == mcp.received("tools/call")[0]["id"]
    )


@pytest.mark.parametrize("read", [[], ["die"]])
async def test_a_call_that_may_have_run_is_not_sent_again(mcp, transport, read):
    await mcp.start(s=mcp.fake(transport, read=read))
    result = await mcp.run("s__die")
    assert (result.ok, result.unknown) == (False, not read)
    assert (await mcp.run("s__echo")).ok
    assert mcp.calls() == ["die", "echo"]


async def test_a_request_that_a_dying_server_never_read_goes_to_the_next(mcp):
    await mcp.start(s=mcp.fake())
    pid = (await mcp.value("s__where", last=True))["pid"]
    assert (await mcp.value("s__where"))["pid"] != pid
    assert mcp.calls() == ["where", "where"]


@pytest.mark.parametrize("status", [404, 400])
async def test_a_forgotten_session_is_replaced_and_each_call_runs_once(mcp, status):
    await mcp.start(s=mcp.fake("http"))
    mcp.http.unknown_session = status
    mcp.http.forget()
    assert await asyncio.gather(*(mcp.value("s__echo", n=n) for n in range(3))) == [
        {"n": n} for n in range(3)
    ]
    assert mcp.calls() == ["echo"] * 3


async def test_a_server_that_is_down_keeps_its_tools_and_runs_nothing(mcp):
    all_ = await mcp.start(s=mcp.fake("http"))
    mcp.http.stop()
    result = await mcp.run("s__echo")
    assert (result.ok, result.unknown, result.note) == (False, False, "not sent")
    assert "cannot be reached" in all_.health()["s"]
    mcp.http.start()
    assert (await mcp.run("s__echo")).ok
    assert mcp.calls() == ["echo"]


async def test_a_refused_resumption_and_a_gateway_error_leave_the_outcome_unknown(mcp):
    await mcp.start(s=mcp.fake("http"))
    assert (await mcp.run("s__gateway")).unknown
    mcp.http.resumable = True
    call = asyncio.create_task(mcp.run("s__hang"))
    await until(lambda: "hang" in mcp.calls())
    mcp.http.stop()
    assert (await call).unknown


async def test_a_tool_that_changed_in_a_restart_is_not_called(mcp):
    listed = mcp.journal.with_suffix(".tools")
    listed.write_text(json.dumps([{"name": "t", "inputSchema": {}}]))
    await mcp.start(s=mcp.fake("http"))
    listed.write_text(json.dumps([{"name": "t", "inputSchema": {"required": ["force"]}}]))
    mcp.http.forget()
    assert "changed or removed" in (await mcp.run("s__t")).text
    assert mcp.calls() == []


async def test_new_tools_appear(mcp, transport):
    all_ = await mcp.start(s=mcp.fake(transport))
    before = all_.tools()
    await mcp.run("s__grow")
    await until(lambda: "s__grown" in all_.tools())
    assert "s__grown" not in before


async def test_a_server_gets_its_own_variables_and_none_of_ours(mcp, monkeypatch):
    monkeypatch.setenv("SLACK_APP_TOKEN", SECRET)
    await mcp.start(s=mcp.fake(env={"OWN": "a b"}))
    where = await mcp.value("s__where")
    assert (where["cwd"], where["env"]["OWN"]) == (str(mcp.home), "a b")
    assert not [name for name in where["env"] if name.startswith("SLACK")]


async def test_what_a_server_prints_is_logged_masked_and_bounded(mcp, caplog, capfd):
    caplog.set_level(logging.INFO, "runtime.tools.process.piped")
    await mcp.start(s=mcp.fake())
    assert (await mcp.run("s__shout", text=f"\x1b[2J {SECRET} {'x' * 900}\n" * 200)).ok
    await until(lambda: "prints too much" in caplog.text)
    assert "[secret]" in caplog.text and SECRET not in caplog.text
    assert len(caplog.messages) < 70 and all(len(m) < 600 and m.isprintable() for m in caplog.messages)
    assert "xxx" not in capfd.readouterr().err


async def test_an_endless_message_ends_the_call_and_not_the_server_for_good(mcp, monkeypatch):
    monkeypatch.setattr(stdio, "LONGEST_MESSAGE", 10_000)
    await mcp.start(s=mcp.fake())
    result = await mcp.run("s__echo", text="x" * 300_000)
    assert result.unknown and "a message of over" in result.text
    assert (await mcp.run("s__echo")).ok


@pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")
async def test_closing_ends_a_server_and_its_children(mcp):
    all_ = await mcp.start(s=mcp.fake())
    pids = await mcp.value("s__child")
    call = asyncio.create_task(mcp.run("s__freeze"))
    await until(lambda: "freeze" in mcp.calls())
    await all_.close()
    assert not any(map(alive, pids))
    assert (await call).unknown


BOT = """
import asyncio, pathlib, sys
from tests.fakes.mcp_bench import Bench
async def main():
    bench = Bench(pathlib.Path(sys.argv[1]))
    await bench.start(s=bench.fake())
    print(await bench.value("s__child"), flush=True)
    await bench.run("s__freeze")
asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")
async def test_killing_the_bot_ends_a_server_and_its_children(mcp):
    bot = await asyncio.create_subprocess_exec(
        sys.executable, "-c", BOT, mcp.home, cwd=Path(__file__).parents[3], stdout=asyncio.subprocess.PIPE
    )
    try:
        pids = json.loads(await bot.stdout.readline())
        await until(lambda: "freeze" in mcp.calls())
        assert all(map(alive, pids))
    finally:
        bot.kill()
        await bot.wait()
    await until(lambda: not any(map(alive, pids)))
