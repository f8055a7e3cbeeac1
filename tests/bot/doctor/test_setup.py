import asyncio
import os
import socket
import sqlite3
import sys
from argparse import Namespace
from contextlib import closing
from types import SimpleNamespace

import pytest

from bot.cli.doctor import doctor
from runtime.audit import chain
from runtime.store.database import open_database
from runtime.store.sqlite import claim
from runtime.store.tables import AuditEntry
from tests.fakes import mcp_server


def files(home):
    return {path: path.is_file() and path.read_bytes() for path in home.rglob("*") if path.suffix != ".toml"}


def sql(home, statement, *values):
    with closing(sqlite3.connect(home / "sayso.db")) as db, db:
        db.execute(statement, values)


def log(home, entries):
    prev = chain.GENESIS
    for seq in range(1, entries + 1):
        entry = {"seq": seq, "prev": prev, "event": "started"}
        entry["hash"] = prev = chain.entry_hash(entry)
        insert = (
            f"INSERT INTO {AuditEntry.__tablename__} (seq, event, hash, line) VALUES (?, 'started', ?, ?)"
        )
        sql(home, insert, seq, prev, chain.canonical(entry))


@pytest.fixture
def database(home):
    open_database(home / "sayso.db").dispose()
    return home / "sayso.db"


async def test_an_empty_config_gets_three_warnings_and_nothing_is_created(examine, home):
    seen = await examine(bare=True)
    seen.one("warning", "No platform", "`sayso chat` works")
    seen.one("warning", "Nobody is an admin")
    seen.one("warning", "No model")
    seen.one("ok", "first start will create the database")
    assert len(seen.of("warning")) == 3 and not seen.of("fault") and not files(home)


def test_only_a_fault_makes_the_exit_code_non_zero(home, probe, capsys):
    args = Namespace(config=home / "config.toml")
    args.config.write_text("")
    assert doctor(args) == 0
    assert capsys.readouterr().out.endswith("No faults, 3 warnings.\n")
    args.config.write_text('[policy]\nmode = "atuo"\nquorum = "2"')
    assert doctor(args) == 1
    out = capsys.readouterr().out
    assert "policy.mode" in out and out.endswith("2 faults.\n")
    assert "policy.quorum is not valid.\n           Fix: Write a whole number" in out


async def test_an_env_file_that_others_can_read(examine, home):
    (home / ".env").write_text("A=b")
    (home / ".env").chmod(0o644)
    (await examine()).only("warning", "can read", "chmod 600")
    (home / ".env").chmod(0o600)
    (await examine()).calm()


async def test_terms_that_nobody_can_meet_stop_no_other_check(examine):
    seen = await examine('[channels."slack:C01"]\nquorum = 5')
    seen.only("fault", 'channels."slack:C01"', "nobody could approve", "Fix: Lower `quorum`")
    seen.one("ok", "sandbox works")


async def test_the_http_port_may_be_in_use_only_by_a_running_bot(examine, database):
    with socket.create_server(("127.0.0.1", 0)) as server:
        toml = f'[http]\nlisten = "127.0.0.1:{server.getsockname()[1]}"'
        (await examine(toml)).only("fault", "Cannot listen")
        with claim(database, "run"):
            seen = await examine(toml)
    seen.calm()
    seen.one("ok", "`sayso run` is using the database")
    (await examine(toml)).one("ok", "is free")
    with claim(database, "run"):
        (await examine(toml)).only("warning", "nothing listens")


async def test_a_sound_database_is_left_as_it_was(examine, home, database):
    log(home, 3)
    before = files(home)
    seen = await examine()
    seen.calm()
    seen.one("ok", "verifies, up to entry 3")
    assert files(home) == before


async def test_a_writer_is_neither_waited_for_nor_missed(examine, home, database):
    with closing(sqlite3.connect(database)) as writer:
        writer.execute("SELECT * FROM alembic_version").fetchall()
        log(home, 2)  # stays in the -wal, as the file is open
        writer.execute("BEGIN IMMEDIATE")
        (await examine()).one("ok", "verifies, up to entry 2")


async def test_a_broken_audit_chain(examine, home, database):
    log(home, 2)
    sql(home, f"INSERT INTO {AuditEntry.__tablename__} (seq, event, hash, line) VALUES (3, 'x', 'y', '{{}}')")
    (await examine()).only("fault", "audit chain is broken", "entry 3")


async def test_a_newer_database(examine, home, database):
    sql(home, "UPDATE alembic_version SET version_num = '9999'")
    (await examine()).only("fault", "newer sayso", "Upgrade")


async def test_a_database_that_is_behind_is_not_migrated(examine, home):
    (home / "sayso.db").touch()
    (await examine()).only("warning", "behind")
    assert files(home) == {home / "sayso.db": b""}


async def test_a_file_that_is_no_database(examine, home):
    (home / "sayso.db").write_text("notes " * 100)
    (await examine()).only("fault", "Cannot read", "not a database")


async def test_a_damaged_database(examine, database):
    with database.open("r+b") as file:
        file.seek(36)  # the header's count of free pages
        file.write((5).to_bytes(4, "big"))
    (await examine()).only("fault", "is damaged", "restore a backup")


async def test_a_database_too_large_to_read_in_time(examine, database, monkeypatch):
    monkeypatch.setattr("runtime.maintenance.sqlite_checks.SECONDS", -1)
    (await examine()).only("warning", "not read to its end")


async def test_a_database_that_cannot_be_written(examine, database, monkeypatch):
    access = os.access  # root may write anything, so chmod would show nothing
    monkeypatch.setattr(os, "access", lambda path, mode: path != database and access(path, mode))
    (await examine()).only("fault", "may not write", "sayso.db")


@pytest.mark.parametrize(("megabytes", "level"), [(100, "warning"), (1, "fault")])
async def test_a_disk_that_is_filling_up(examine, monkeypatch, megabytes, level):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=megabytes * 2**20))
    (await examine()).only(level, f"{megabytes} MB free")


async def test_folders_that_cannot_be_made_or_are_missing(examine, home):
    (home / "file").touch()
    seen = await examine(
        '[storage]\nurl = "sqlite:///file/a.db"\n[workspace]\npath = "file/w"\nread = ["gone"]'
    )
    seen.one("fault", "database cannot be written", "not a folder")
    seen.one("fault", "workspace.path", "not a folder")
    seen.one("warning", "workspace.read", "does not exist")


async def test_a_missing_sandbox_is_a_fault_only_where_required(examine, probe):
    probe[0] = "bubblewrap is not installed"
    (await examine()).only("warning", "not installed", "will refuse shell", "apt-get")
    (await examine('[channels."slack:C01".workspace]\nsandbox = "required"')).only("fault", "will not start")


async def test_each_mcp_server_is_reported_without_its_secrets(examine, tmp_path):
    fake = f'["{sys.executable}", "-S", "{mcp_server.__file__}", "{tmp_path}/journal"]'
    seen = await examine(
        f'[mcp.good]\ncommand = {fake}\n[mcp.gone]\ncommand = ["./no-server"]\n[mcp.loud]\n'
        'command = ["sh", "-c", "echo $API_TOKEN >&2; exit 3"]\nenv = { API_TOKEN = "${KEY}" }',
        KEY="marker-of-a-secret",
    )
    seen.one("ok", "good connects", f"{len(mcp_server.NAMES)} tools")
    seen.one("fault", "gone is unavailable", "./no-server")
    seen.one("fault", "loud is unavailable")
    assert "marker-of" not in seen.text and "tools/call" not in (tmp_path / "journal").read_text()


async def test_an_mcp_server_that_is_silent_or_offers_nothing(examine, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("runtime.mcp.servers.SETTLE_TIME", 0.05)
        seen = await examine('[mcp.mute]\ncommand = ["sh", "-c", "cat >/dev/null"]')
    seen.only("fault", "has not answered")
    monkeypatch.setattr("runtime.mcp.reconnection.Link._build", lambda link, listed: {})
    fake = f'["{sys.executable}", "-S", "{mcp_server.__file__}", "{tmp_path}/journal"]'
    (await examine(f"[mcp.empty]\ncommand = {fake}")).only("warning", "offers no tool")


async def test_the_programs_of_actions_are_looked_at_and_never_run(examine, home):
    lines = {"good": "#!/bin/sh\n", "plain": "", "dos": "#!/bin/sh\r\n", "odd": "#!/usr/bin/env nolang\n"}
    for name, line in lines.items():
        (home / f"{name}.sh").write_text(f"{line}touch ran\n")
        (home / f"{name}.sh").chmod(0o644 if name == "plain" else 0o755)
    seen = await examine(
        '[actions.fine]\ncommand = ["./good.sh"]\npreview = ["sh", "plain.sh"]\nverify = ["true"]\n'
        '[actions.a]\ncommand = ["./gone.sh"]\npreview = ["./plain.sh"]\nverify = ["good.sh"]\n'
        '[actions.b]\ncommand = ["./dos.sh"]\npreview = ["./odd.sh"]\nverify = ["sh", "lost.sh"]\n'
        '[agents.coder]\ncommand = ["no-such-agent"]\n'
    )
    seen.one("fault", "agents.coder.command", "not on the PATH")
    seen.one("ok", "action fine are in place")
    seen.one("fault", "a.command", "no file")
    seen.one("fault", "a.preview", "chmod +x")
    seen.one("fault", "a.verify", "not on the PATH", "Write ./good.sh")
    seen.one("fault", "b.command", "Windows line endings")
    seen.one("fault", "b.preview", "needs nolang")
    seen.one("fault", "b.verify", "lost.sh")
    assert not (home / "ran").exists()


async def test_a_check_that_crashes_or_hangs_stops_no_other(examine, monkeypatch):
    def crash(*args):
        raise RuntimeError("on purpose \x1b[2J with marker-of-a-secret")

    monkeypatch.setattr("runtime.maintenance.sqlite_checks.findings", crash)
    seen = await examine(
        '[actions.a]\ncommand = ["true"]\nenv = { TOKEN = "${KEY}" }', KEY="marker-of-a-secret"
    )
    seen.only("fault", "Could not check the database", "[secret]")
    seen.one("ok", "sandbox works")
    assert "\x1b" not in seen.text
    monkeypatch.setattr("bot.doctor.run_checks.SECONDS", 0.1)
    monkeypatch.setattr("bot.doctor.tools.servers", lambda config: asyncio.sleep(60))
    (await examine()).one("fault", "MCP servers did not end")
