"""`sayso db`, and the subcommands that open the database beside the bot."""

import asyncio
import sqlite3
import sys
import time
from contextlib import closing

import pytest
from alembic import command as alembic
from sqlmodel import SQLModel

from bot.cli import main
from runtime.maintenance import copying
from runtime.store import postgres as driver
from runtime.store import sqlite
from runtime.store.database import migrations, open_database
from runtime.store.location import Postgres
from tests.fakes.model import Reply
from tests.postgres import PASSWORD, free_port
from tests.stage import shell

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
TABLES = "select tablename from pg_tables where schemaname = 'public'"
CONSOLE = '[http]\npublic_url = "http://127.0.0.1:8080"\n[people.ana]\n[access]\nadmins = ["ana"]\n'
BESIDE = [("audit", "export"), ("login", "ana"), ("policy", "test", "shell", "ls")]


@pytest.fixture
def sayso(tmp_path, monkeypatch, capsys):
    """In this process, so that a test can plant a fault."""
    (tmp_path / "config.toml").write_text(CONSOLE)
    monkeypatch.chdir(tmp_path)

    async def run(*args):
        monkeypatch.setattr(sys, "argv", ["sayso", *map(str, args)])
        code, (out, err) = await asyncio.to_thread(main), capsys.readouterr()
        assert PASSWORD not in out + err
        return code, out, err

    return run


@pytest.fixture
def refusal(sayso):
    async def run(*args):
        code, _, err = await sayso(*args)
        assert code == 2, err
        return err

    return run


@pytest.fixture
def empty(postgres):
    url = postgres.database(empty=True)
    yield url


@pytest.fixture
def source(tmp_path):
    """At the first schema, with a NUL, a pruned id and a broken chain."""
    engine = sqlite.engine(tmp_path / "sayso.db")
    with engine.begin() as db:
        alembic.upgrade(migrations(db), "0001")
        for text in ("a\0b", "\\N\t\r\n\\.\n", "pruned"):
            db.exec_driver_sql("insert into memory (channel, text, by) values ('c', ?, '{}')", (text,))
        db.exec_driver_sql("delete from memory where id = 3")
        db.exec_driver_sql("insert into auditentry (seq, event, hash, line) values (1, 'e', 'h', '{}')")
    engine.dispose()
    return tmp_path / "sayso.db"


def rows(where):
    engine = open_database(where)
    with engine.connect() as db:
        tables = [table for table in SQLModel.metadata.sorted_tables if table.name != "lease"]
        found = {t.name: db.execute(t.select().order_by(*t.primary_key)).all() for t in tables}
    engine.dispose()
    return found


def hang_up(postgres, url):
    name = url.rpartition("/")[2]
    postgres.query(f"select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = '{name}'")


@pytest.mark.only_on("sqlite")
async def test_a_copied_bot_goes_on_where_it_stopped(telegram, sayso, refusal, empty):
    s, file = telegram, telegram.folder / "sayso.db"
    s.model.on("note", Reply(calls=[("remember", {"text": "The db is db-2 \U0001f418"})]), Reply("Noted."))
    s.model.on("see", shell("echo x >> count"), Reply("Done."))
    await s.start()
    await s.ask("note this")
    await s.answer(await s.prompt(), 1)
    await s.sees("Noted.")
    await s.say('!policy allow shell "ls *" for 45m', "dee")
    await s.say('!schedule add "in 1h" water the plants')
    await s.chat.attach(s.place, "ana", "see that", "shot.png", PNG, mention=True, picture=True)
    prompt = await s.prompt(count=2)
    await s.idle()
    assert "`sayso run` is already using" in await refusal("db", "copy", "--to", empty)
    await s.stop()
    s.query("insert into signin (key, value) values ('t/tokens/1', 'encrypted')")
    _, log, _ = await sayso("audit", "export")

    code, out, _ = await sayso("db", "copy", "--to", empty)
    assert code == 0 and f"Head: {s.audit()[-1]['hash']}" in out and "set storage.url" in out
    before = rows(file)
    assert all(before[name] for name in ("approval", "grant", "memory", "schedule", "enclosure", "signin"))
    assert rows(Postgres(empty)) == before

    s.url, s.config["storage"] = empty, {"url": empty}
    await s.start()
    await s.say("1", reply_to=prompt)
    await s.sees("Done.")
    assert s.lines() == ["x"] and s.model.requests[-1].images == [("image/png", PNG)]
    await s.say("!history db-2")
    await s.sees("Request: note this")
    _, longer, _ = await sayso("audit", "export")
    assert longer.startswith(log) and len(longer.splitlines()) == len(s.audit()) > len(log.splitlines())
    _, out, _ = await sayso("policy", "test", "--channel", s.place.channel, "shell", "ls -l")
    assert out.startswith("allow")
    assert "`sayso run` is using postgresql://" in await refusal("db", "copy", "--from", file)
    await s.stop()
    assert "already holds data" in await refusal("db", "copy", "--from", file)

    s.url = None
    del s.config["storage"]
    await s.start()
    await s.answer(prompt, 1)
    await s.sees("restored from a backup")
    await s.idle()
    assert s.lines() == ["x"]


async def test_an_old_and_odd_source_is_copied_with_what_changed(sayso, source, postgres, empty, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", empty)
    monkeypatch.setattr(copying, "_BATCH_BYTES", 1)
    code, out, _ = await sayso("db", "copy", "--from", "sayso.db")
    assert code == 0 and "already broken" in out and "U+FFFD in some values: 1 in memory" in out
    assert "set storage.url" not in out
    assert postgres.query("select text from memory order by id", empty) == [
        ("a\ufffdb",),
        ("\\N\t\r\n\\.\n",),
    ]
    assert postgres.query("select nextval('memory_id_seq'), nextval('turn_id_seq')", empty) == [(4, 1)]


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("delete from memory where id = 1", "1 of 2 rows of memory arrived"),
        ("update auditentry set line = '{ }'", "audit log would not read the same"),
        ("select pg_terminate_backend(pg_backend_pid())", "terminating connection"),
    ],
    ids=["row", "log", "connection"],
)
async def test_a_copy_that_goes_wrong_leaves_nothing(
    refusal, source, postgres, empty, monkeypatch, fault, said
):
    def spoil(old, new, table, real=copying._continue_ids):
        real(old, new, table)
        if table is copying._tables()[-1]:
            new.exec_driver_sql(fault)

    monkeypatch.setattr(copying, "_continue_ids", spoil)
    err = await refusal("db", "copy", "--to", empty)
    assert said in err and "Nothing was copied" in err and not postgres.query(TABLES, empty)


async def test_a_slow_source_does_not_end_the_transaction(sayso, source, empty, monkeypatch):
    def slowly(where):
        time.sleep(1.2)
        return open_database(where)

    monkeypatch.setattr(driver, "SILENCE_SECONDS", 1)
    monkeypatch.setattr(copying, "open_database", slowly)
    assert (await sayso("db", "copy", "--to", empty))[0] == 0


async def test_a_copy_needs_both_sides_and_creates_neither(refusal, tmp_path, monkeypatch):
    away = f"postgres://sayso:{PASSWORD}@127.0.0.1:{free_port()}/bot"
    assert "--to postgresql://" in await refusal("db", "copy")
    assert "with --to" in await refusal("db", "copy", away)
    assert "takes a SQLite file" in await refusal("db", "copy", "--from", away)
    assert "--to: its host or port" in await refusal("db", "copy", "--to", f"postgres://sayso:{PASSWORD}/bot")
    assert "no database" in await refusal("db", "copy", "--to", away, "--from", "typo/sayso.db")
    assert "no database" in await refusal("db", "backup", "backup.db")
    assert [path.name for path in tmp_path.iterdir()] == ["config.toml"]
    open_database(tmp_path / "sayso.db").dispose()
    assert "Connection refused" in await refusal("db", "copy", "--to", away)
    monkeypatch.setenv("DATABASE_URL", away)
    assert "--from sayso.db" in await refusal("db", "copy")
    assert "pg_dump" in await refusal("db", "backup", "backup.db")
    for command in BESIDE:
        assert "Connection refused" in await refusal(*command)


@pytest.mark.only_on("sqlite")
async def test_a_backup_of_a_running_bot_can_be_restored(telegram, sayso):
    s, file, backup = telegram, telegram.folder / "sayso.db", telegram.folder / "it's 100%?.db"
    await s.start()
    await s.say("!sh echo x >> count")
    prompt = await s.prompt()
    await s.idle()
    with closing(sqlite3.connect(file)) as writer:
        writer.execute("insert into rename (old, new) values ('not', 'committed')")
        assert (await sayso("db", "backup", backup))[0] == 0
    assert backup.stat().st_mode & 0o777 == 0o600
    await s.answer(prompt, 2)
    await s.sees("Denied by")
    await s.stop()

    for path in s.folder.glob("sayso.db*"):
        path.unlink()
    backup.rename(file)
    await s.start()
    await s.answer(prompt, 1)
    await s.idle()
    assert not s.lines() and s.audit("prompt.shown") and not s.query("select * from rename")
    await s.say("!history count")
    await s.sees("Earlier in this channel")


async def test_a_backup_migrates_nothing_and_replaces_nothing(sayso, refusal, source, tmp_path):
    before = source.read_bytes()
    assert (await sayso("db", "backup", "backup.db"))[0] == 0
    with closing(sqlite3.connect("backup.db")) as db:
        assert db.execute("select * from alembic_version").fetchall() == [("0001",)]
        assert db.execute("select seq from sqlite_sequence where name = 'memory'").fetchall() == [(3,)]
    assert "already exists" in await refusal("db", "backup", source)
    assert "No such file" in await refusal("db", "backup", "typo/backup.db")
    assert source.read_bytes() == before
    source.write_bytes(_damaged(source))
    assert "malformed" in await refusal("db", "backup", "second.db")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup.db", "config.toml", "sayso.db"]


def _damaged(file):
    with closing(sqlite3.connect(file)) as db:
        ((page,),) = db.execute("select rootpage from sqlite_master where name = 'memory'")
    data = file.read_bytes()
    return data[: (page - 1) * 4096] + b"\xff" * 4096 + data[page * 4096 :]


async def test_no_question_makes_tables_in_an_empty_database(sayso, refusal, postgres, empty, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", empty)
    for command in BESIDE[:2]:
        assert "no database of sayso's" in await refusal(*command)
    assert (await sayso(*BESIDE[2]))[1].startswith("ask") and not postgres.query(TABLES, empty)


async def test_a_connection_that_drops_midway_is_reported(refusal, postgres, postgres_url, monkeypatch):
    def cut(db, *args, **how):
        db = getattr(db, "db", db)
        db.connection()
        hang_up(postgres, postgres_url)
        db.connection().exec_driver_sql("select 1")

    monkeypatch.setenv("DATABASE_URL", postgres_url)
    monkeypatch.setattr("runtime.audit.reader.between", cut)
    monkeypatch.setattr("runtime.service.console_tokens.link", cut)
    monkeypatch.setattr("runtime.service.subcommands.explain", cut)
    errors = [await refusal(*command) for command in BESIDE]
    assert all("failed: " in error and "connection" in error for error in errors)
    assert "export is incomplete" in errors[0]


async def test_after_a_restore_nothing_that_was_unfinished_runs(slack):
    s = slack
    await s.start()
    await s.say("!sh echo x >> count")
    prompt = await s.prompt()
    await s.ask("and then this")
    await s.idle()
    assert (await s.cli("db", "restored"))[0] == 2
    await s.stop()
    assert "stopped: 2" in (await s.cli("db", "restored"))[1]
    await s.start()
    await s.sees("Stopped by a restore")
    await s.answer(prompt, 1)
    await s.idle()
    assert s.count("restored from a backup") == 2 and "Cancelled" in prompt.text
    assert s.lines() == [] and not s.model.requests and s.audit("database.restored")
