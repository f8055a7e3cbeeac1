import asyncio
import os
from pathlib import Path

import pytest

from runtime.tools.contract import BadCall
from runtime.tools.workspace import sandbox


@pytest.fixture
def boxed(make, bubblewrap):
    return lambda **keys: make(sandbox="required", **keys)


@pytest.mark.parametrize("layout", ["plain", "read", "write", "own path", "system", "everything"])
async def test_the_bots_files_and_other_channels_stay_out_of_reach(boxed, home, monkeypatch, layout):
    if layout == "system":
        monkeypatch.setattr(sandbox, "_SYSTEM", (*sandbox._SYSTEM, str(home)))
    keys = {
        "read": {"read": [home]},
        "write": {"write": [home.parent]},
        "own path": {"channels": {"slack:C1": {"workspace": {"path": home.parent}}}},
        "everything": {"read": [Path("/"), home]},
    }
    bench = boxed(**keys.get(layout, {}))
    notes = bench.neighbour()
    (home / "public").write_text("for all")
    result = await bench.sh(
        f"cat {home}/public {home}/config.toml {home}/sayso.db {notes}; echo x > {home}/.env;"
        f"echo x > {home}/config.toml; rm {home}/sayso.db {notes}; mv {home} {home}2; echo mine > mine"
    )
    assert "bot-private" not in result.text
    assert ("for all" in result.text) == (layout != "plain")
    assert result.changed == ("mine",)
    assert (home / "config.toml").read_text() == "bot-private config"
    assert (home / "sayso.db").exists() and notes.exists()
    assert not (home / ".env").exists() or (home / ".env").read_text() == ""


async def test_a_private_file_that_appears_during_a_call_is_hidden_too(boxed, home):
    bench = boxed(read=[home])
    call = asyncio.create_task(
        bench.sh(f"touch up; until [ -e go ]; do sleep 0.01; done; cat {home}/sayso.db-wal")
    )
    while not (bench.folder / "up").exists() and not call.done():
        await asyncio.sleep(0.01)
    (home / "sayso.db-wal").write_text("bot-private rows")
    bench.put("go")
    assert "Permission denied" in (await call).text


async def test_only_the_folder_and_write_paths_take_lasting_writes(boxed, home):
    for name in ("docs", "out"):
        (home / name).mkdir()
    bench = boxed(read=[home / "docs"], write=[home / "out"])
    assert "Read-only" in (await bench.sh(f"touch {home}/docs/a {home}/out/a /tmp/scratch")).text
    assert [(home / name / "a").exists() for name in ("docs", "out")] == [False, True]
    assert (await bench.sh("test ! -e /tmp/scratch -a ! -w /usr -a ! -w /etc -a ! -w /")).ok


async def test_a_read_path_that_became_a_link_is_not_bound(boxed, home):
    bench = boxed(read=[home / "docs"])
    (home / "docs").symlink_to(home)
    assert "has become a link" in (await bench.sh(f"cat {home}/docs/config.toml")).text


async def test_a_command_has_no_capability_no_stray_descriptor_and_no_host_process(boxed):
    bench = boxed()
    assert (await bench.sh("grep CapEff /proc/self/status")).text.split()[1] == "0" * 16
    assert (await bench.sh("ls /proc/self/fd")).text.split() == ["0", "1", "2", "3"]
    assert "/" not in (await bench.sh("readlink /proc/1/fd/* | grep -v /dev/null")).text
    assert (await bench.sh("readlink /proc/self/ns/pid")).text.strip() != os.readlink("/proc/self/ns/pid")
    assert (await bench.sh("find /run -type s")).text == "(no output)"


async def test_system_files_that_not_everyone_may_read_are_covered_unless_named(boxed, home, monkeypatch):
    etc = home / "etc"
    etc.mkdir()
    for name, mode in (("hosts", 0o644), ("shadow", 0o640), ("kubeconfig", 0o600)):
        (etc / name).write_text(f"<{name}>")
        (etc / name).chmod(mode)
    monkeypatch.setattr(sandbox, "_SYSTEM", (*sandbox._SYSTEM, str(etc)))
    monkeypatch.setitem(sandbox._SEARCHED, etc, 8)
    bench = boxed(read=[etc / "kubeconfig"])
    assert (await bench.sh(f"cat {etc}/* 2>/dev/null; true")).text == "<hosts><kubeconfig>"


async def test_not_even_root_may_read_the_password_hashes(boxed):
    for bench in (boxed(), boxed(read=[Path("/etc")])):
        assert (await bench.sh("test -r /etc/passwd -a ! -f /etc/shadow")).ok
    with pytest.raises(BadCall, match="outside"):
        bench.subject("read_file", path="/etc/shadow")
    assert bench.subject("read_file", path="/etc/passwd").paths == ("/etc/passwd",)


async def test_ordinary_commands_find_what_they_need(boxed):
    result = await boxed().sh("id -un && getent hosts localhost && echo 1 | awk 1 && mktemp && df .")
    assert result.ok, result.text


@pytest.mark.parametrize("network", [True, False])
async def test_the_network_setting_is_honoured(boxed, network):
    def greet(_, writer):
        writer.write(b"hello")
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        result = await boxed(network=network).sh(f"cat < /dev/tcp/127.0.0.1/{port}")
    assert (result.text == "hello") == network


async def test_a_socket_is_there_only_if_it_is_named(boxed, home, monkeypatch):
    monkeypatch.chdir(home)  # a socket's path must be short
    async with await asyncio.start_unix_server(lambda *_: None, "api.sock"):
        assert not (await boxed().sh(f"test -S {home}/api.sock")).ok
        assert (await boxed(read=[home / "api.sock"]).sh(f"test -S {home}/api.sock")).ok
