"""A restored backup reruns nothing and reopens no prompt, however it was made, and a restart is not one."""

import os
import shutil
import subprocess
from datetime import timedelta

import pytest

from runtime.service import runtime
from runtime.store.transactions import wall_clock
from tests.fakes.chat import until
from tests.postgres import programs
from tests.stage import ASKS, rule

RESTORED = "restored from a backup"


def copy(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)


def forget_state(s):
    """The bot is on a new machine, or its state folder was on the disk that was restored."""
    shutil.rmtree(s.folder / "state")


# Each of these takes a backup of a stopped bot, and returns the function that restores it.


async def db_backup(s, postgres):
    assert (await s.cli("db", "backup", s.folder / "backup"))[0] == 0

    def restore():
        forget_state(s)
        for path in s.folder.glob("sayso.db*"):
            path.unlink()
        (s.folder / "backup").rename(s.folder / "sayso.db")

    return restore


async def file_copied_over(s, postgres):
    saved = (s.folder / "sayso.db").read_bytes()

    def restore():
        forget_state(s)
        (s.folder / "sayso.db").write_bytes(saved)

    return restore


async def folder_copy(s, postgres):
    saved = {path: path.read_bytes() for path in s.folder.glob("sayso.db*")}

    def restore():
        forget_state(s)
        for path, data in saved.items():
            path.unlink()
            path.write_bytes(data)

    return restore


async def volume_snapshot(s, postgres):
    """The files keep their inodes, as they do when a disk goes back."""
    saved = {path: path.read_bytes() for path in s.folder.glob("sayso.db*")}
    return lambda: [path.write_bytes(data) for path, data in saved.items()]


async def pg_dump(s, postgres):
    subprocess.run([programs() / "pg_dump", "-Fc", "-f", s.folder / "dump", s.url], check=True)

    def restore():
        forget_state(s)
        postgres.query("drop schema public cascade; create schema public", s.url)
        subprocess.run([programs() / "pg_restore", "-d", s.url, s.folder / "dump"], check=True)

    return restore


async def server_snapshot(s, postgres):
    postgres.stop()
    copy(postgres.data, saved := postgres.data.with_name("snapshot"))
    postgres.start()

    def restore():
        postgres.stop()
        shutil.rmtree(postgres.data)
        saved.rename(postgres.data)
        postgres.start()

    return restore


async def stopped_with_work_left(s):
    """Leave an open prompt, an allowed request that is queued behind it, and a schedule that is due."""
    s.config["policy"]["rules"] = [rule("allow", "mktemp *")]
    await s.start()
    await s.say('!schedule add "in 1h" !sh mktemp scheduled.XXX')
    await s.say("!sh echo x >> count")
    prompt = await s.prompt()
    await s.say("!sh mktemp queued.XXX")
    await s.idle()
    await s.stop()
    s.query(f"update schedule set due_at = {s.moment(seconds=-1)}")
    return prompt


def ran(s):
    return sorted(path.stem for path in s.work.iterdir() if path.suffix and path.is_file()) + s.lines()


async def finish_the_work(s, prompt):
    """An ordinary restart keeps all of it."""
    await s.start()
    await s.answer(prompt, 1)
    await until(lambda: ran(s) == ["queued", "scheduled", "x"], why=s.texts)
    await s.idle()
    await s.stop()
    assert not s.audit("database.restored")


async def check_restore(s, back_up, postgres=None):
    prompt = await stopped_with_work_left(s)
    restore = await back_up(s, postgres)
    await finish_the_work(s, prompt)
    restore()
    await s.start()
    await s.sees("is skipped, as it may have run")
    await s.answer(prompt, 1)
    await s.idle()
    assert ran(s) == ["queued", "scheduled", "x"] and s.count(RESTORED) == 2 and not prompt.buttons

    # A message from before the restore may be one that is delivered again.
    await s.say("!sh mktemp again.XXX", age=30)
    prompt = await s.sees("may already have run")
    await s.restart()
    await s.answer(prompt, 1)
    await s.say("!sh mktemp new.XXX")
    await until(lambda: ran(s) == ["again", "new", "queued", "scheduled", "x"], why=s.texts)
    assert len(s.audit("database.restored")) == 1


@pytest.mark.only_on("sqlite")
@pytest.mark.parametrize("back_up", [db_backup, file_copied_over, folder_copy, volume_snapshot])
async def test_a_restored_sqlite_database_repeats_nothing(telegram, back_up):
    await check_restore(telegram, back_up)


@pytest.mark.only_on("postgres")
@pytest.mark.parametrize("back_up", [pg_dump, server_snapshot])
async def test_a_restored_postgresql_database_repeats_nothing(slack, postgres, back_up):
    await check_restore(slack, back_up, postgres)


@pytest.mark.only_on("postgres")
async def test_a_new_machine_and_a_standbys_old_head_file_are_no_restore(slack, postgres):
    s = slack
    prompt = await stopped_with_work_left(s)
    restore = await pg_dump(s, postgres)
    forget_state(s)
    postgres.query("vacuum (full, freeze) auditentry", s.url)
    await finish_the_work(s, prompt)
    (head,) = (s.folder / "state/sayso").iterdir()
    on_the_standby = head.read_bytes()
    restore()
    await s.start()
    await s.say("!sh echo y >> count")
    prompt = await s.sees("echo y")
    await s.stop()
    head.write_bytes(on_the_standby)
    await s.start()
    await s.answer(prompt, 1)
    await until(lambda: s.lines() == ["x", "y"], why=s.texts)


@pytest.mark.only_on("sqlite")
async def test_a_backup_that_is_copied_to_postgresql_is_still_a_backup(telegram, postgres):
    s = telegram
    prompt = await stopped_with_work_left(s)
    restore = await file_copied_over(s, postgres)
    await finish_the_work(s, prompt)
    restore()
    s.url = postgres.database(empty=True)
    assert (await s.cli("db", "copy", "--to", s.url))[0] == 0
    s.config["storage"] = {"url": s.url}
    await s.start()
    await s.answer(prompt, 1)
    await s.sees(RESTORED, count=2)
    await s.idle()
    assert ran(s) == ["queued", "scheduled", "x"]


@pytest.mark.only_on("sqlite")
async def test_after_a_rollback_of_the_whole_machine_allowed_writes_ask(telegram, monkeypatch):
    """Nothing on the machine shows the rollback, so the bot sees only that half an hour has passed."""
    s = telegram
    await stopped_with_work_left(s)
    monkeypatch.setattr(
        runtime.Runtime.__init__, "__defaults__", (lambda: wall_clock() + timedelta(minutes=30), None)
    )
    s.query(f"update schedule set due_at = {s.moment(minutes=-20)}")
    await s.start()
    for count in (2, 3):
        prompt = await s.prompt(count=count)
        assert "may already have run" in prompt.text
        await s.answer(prompt, 2)
    await s.idle()
    assert not ran(s) and s.count(ASKS) == 3 and not s.audit("database.restored")


@pytest.mark.only_on("sqlite")
async def test_a_state_folder_that_cannot_be_written_is_reported_and_stops_nothing(telegram, caplog):
    s = telegram
    (s.folder / "state").touch()
    await finish_the_work(s, await stopped_with_work_left(s))
    warnings = [record.message for record in caplog.records if "helps to notice a restore" in record.message]
    assert len(warnings) == 2 and os.environ["XDG_STATE_HOME"] in warnings[0]  # The bot started twice.
