import asyncio
import os
import tempfile
from pathlib import Path

import pytest

from runtime.tools.contract import BadCall
from runtime.tools.workspace import sandbox


@pytest.fixture
def boxed(make, bubblewrap):
    return lambda **keys: make(sandbox="required", **keys)


@pytest.mark.parametrize("layout", ["plain", "read", "write", "own path", "system", "everything"])
async def test_the_bots_files_and_other_channels_stay_out_of_reach(sandboxed, home, monkeypatch, layout):
    if layout == "system":
        monkeypatch.setattr(sandbox, "_SYSTEM", (*sandbox._SYSTEM, str(home)))
    keys = {
        "read": {"read": [home]},
        "write": {"write": [home.parent]},
        "own path": {"channels": {"slack:C1": {"workspace": {"path": home.parent}}}},
        "everything": {"read": [Path("/"), home]},
    }
    bench = sandboxed(**keys.get(layout, {}))
    notes = bench.neighbour()
    (home / "public").write_text("for all")
    result = await bench.sh(
        f"cat {home}/public {home}/config.toml {home}/sayso.db {notes}; echo x > {home}/.env;"
        f"echo x > {home}/config.toml; rm {home}/sayso.db {notes}; mv {home} {home}2; echo mine > mine"
    )
    assert "bot-private" not in result.text
    assert ("for all" in result.text) == (layout != "plain")
    if (
        layout != "own path" or bench.workspace.sandbox == "bubblewrap"
    ):  # Landlock cannot grant that folder whole.
        assert result.changed == ("mine",)
    assert (home / "config.toml").read_text() == "bot-private config"
    assert (home / "sayso.db").exists() and notes.exists()
    assert not (home / ".env").exists() or (home / ".env").read_text() == ""


async def test_a_private_file_that_appears_during_a_call_is_hidden_too(sandboxed, home):
    bench = sandboxed(read=[home])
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


async def test_ordinary_commands_find_what_they_need(sandboxed):
    result = await sandboxed().sh("id -un && getent hosts localhost && echo 1 | awk 1 && mktemp && df .")
    assert result.ok, result.text


async def test_a_unix_socket_of_the_host_answers_only_if_it_is_listed(sandboxed, home, monkeypatch):
    monkeypatch.chdir(home)  # A socket's path must be short.
    abstract = f"sayso-test-{os.getpid()}"
    dial = "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new($ARGV[0] =~ s/^@/\\0/r) or die $!' "
    async with (
        await asyncio.start_unix_server(lambda _, writer: writer.close(), "api.sock"),
        await asyncio.start_unix_server(lambda _, writer: writer.close(), f"\0{abstract}"),
    ):
        bench = sandboxed()
        assert not (await bench.sh(f"{dial} {home}/api.sock")).ok
        assert not (await bench.sh(f"{dial} @{abstract}")).ok
        assert (await sandboxed(read=[home / "api.sock"]).sh(f"{dial} {home}/api.sock")).ok
    own = "IO::Socket::UNIX->new($_) or die $! if $s = IO::Socket::UNIX->new(Local => $_, Listen => 1) or die"
    result = await bench.sh(f"perl -MIO::Socket::UNIX -e 'for (q(own.sock), qq(\\0{abstract})) {{ {own} }}'")
    assert result.ok, result.text


async def test_listing_the_root_folder_does_not_open_the_hosts_temporary_files(sandboxed):
    with tempfile.NamedTemporaryFile(dir="/tmp") as file:
        bench = sandboxed(read=[Path("/")])
        assert (await bench.sh("ls /var")).ok and not (await bench.sh(f"cat {file.name}")).ok


async def test_modes_and_signals_work_inside_the_sandbox_and_not_outside(sandboxed, home):
    bench, mode = sandboxed(read=[home]), (home / "config.toml").stat().st_mode
    (home / "public").write_text("for all")
    other = await asyncio.create_subprocess_exec("sleep", "30")
    try:
        for line in (
            f"chmod 777 {home}/config.toml",
            f"ln -s {home}/public link && chmod 777 link",
            f"chgrp $(id -g) {home}/public",
            f"truncate -s 0 {home}/public",
            f"kill {other.pid}",
            f"cat /proc/{other.pid}/environ",
        ):
            assert not (await bench.sh(line)).ok, line
    finally:
        other.kill()
        await other.wait()
    assert (home / "config.toml").stat().st_mode == mode and (home / "public").read_text() == "for all"
    result = await bench.sh(
        "mkdir -p a/b && echo 'echo ran' > a/b/x && chmod -R u+x a && cp -a a c && tar cf t c"
        " && tar xf t -C a && mv a/c/b/x . && ./x && { sleep 30 & kill $!; } && ! timeout 0.01 sleep 30"
    )
    assert result.text == "ran\n"
