"""Faults in which the database has a great deal to do, or takes no writes."""

import asyncio
import os
import sqlite3
import time
from contextlib import closing

from benchmarks.stalls.harness import LONGEST
from tests.fakes.chat import until
from tests.growth import multiply

CALLS, SCHEDULES, PROMPTS, QUEUED = 200_000, 900, 1000, 55
_PROBING = 15  # seconds. The rest of a long backlog is more of the same, so nothing waits for its end.


def _opened(bot):
    return closing(sqlite3.connect(bot.folder / "sayso.db", isolation_level=None, timeout=30))


def _query(stage, sql):
    with _opened(stage.bot) as db:
        return db.execute(sql).fetchall()


def _count(stage, rows):
    return _query(stage, f"select count(*) from {rows}")[0][0]


async def _stored(stage, text, answer, copies=0):
    """Leave the bot stopped, with that one request stored, and copies of it in other threads of its chat."""
    await stage.bot.start()
    await stage.chat.wait(stage.say(text)[1], answer)
    await asyncio.sleep(1)
    await stage.bot.stop()
    if copies:
        with _opened(stage.bot) as db:
            db.execute("begin")
            multiply(db.execute, copies, apart=1)
            db.execute("commit")


def _spread(stage):
    """Move each copied conversation to a direct chat that exists, so that it can be posted in."""
    with _opened(stage.bot) as db:
        db.execute("begin")
        for (number,) in db.execute("select id from conversation where thread <> ''").fetchall():
            channel = stage.chat.place_of(stage.chat.newcomer()).channel
            db.execute("update conversation set channel = ?, thread = '' where id = ?", (channel, number))
            db.execute("delete from bubble where conversation_id = ?", (number,))
        db.execute("commit")


async def pruning(stage):
    """200,000 calls are pruned at once"""
    stage.bot.config["policy"]["mode"] = "auto"
    await _stored(stage, "!sh true", "Ran shell", CALLS - 1)
    old = "'2020-01-01 00:00:00.000000'"
    _query(stage, f"update turn set ended_at = {old}")
    _query(stage, f"update outgoing set created_at = {old}")
    await stage.start()
    async with stage.probing():
        await asyncio.sleep(_PROBING)
    pruned = CALLS - _count(stage, f"turn where ended_at = {old}")
    assert pruned
    return f"{pruned:,} were pruned by then"


async def schedules(stage):
    """900 schedules fall due together"""
    await _stored(stage, '!schedule add "in 1h" hello', "Scheduled", SCHEDULES - 1)
    _spread(stage)
    columns = 'host, "by", direct, cron, zone, tool, text, shown, due_at'
    copies = (
        "select conversation.id, schedule."
        + columns
        + " from schedule, conversation where conversation.id > 1"
    )
    _query(stage, f"insert into schedule (conversation_id, {columns}) {copies}")
    await stage.start()
    _query(stage, "update schedule set due_at = datetime('now') || '.000000'")
    async with stage.probing():
        stage.say('!schedule add "in 1s" hello')  # The bot does not know of the change above until it wakes.
        await asyncio.sleep(_PROBING)
    await stage.bot.stop()
    fired = _count(stage, "turn where schedule_id")
    assert 0 < fired == SCHEDULES + 1 - _count(stage, "schedule")
    return f"{fired} had fired by then, each once"


async def stop_all(stage):
    """`!stop all` with 1,000 open prompts"""
    await _stored(stage, "!sh true", "Approval needed", PROMPTS - 1)
    _spread(stage)
    await stage.start()
    async with stage.probing():
        stage.say("!stop all")
        await asyncio.sleep(_PROBING)
    assert not _count(stage, "turn where ended_at is null and stopped_by = ''")
    ended = PROMPTS - _count(stage, "turn where ended_at is null")
    return f"All were marked as stopped, and {ended:,} had ended by then"


async def long_queue(stage):
    """55 requests queue behind a prompt"""
    stage.bot.config["limits"] = {"queued": 100, "requests_per_minute": 100}
    await stage.start()
    person, place = stage.say("!sh true")
    await stage.chat.wait(place, "Approval needed")
    async with stage.probing():
        for number in range(QUEUED):
            stage.chat.type(person, f"!sh echo {number}")
        await stage.chat.wait(stage.say("!whoami")[1], "You are", timeout=LONGEST)
    assert sum(post.has("is still open") for post in stage.chat.seen(place)) == 1
    return "One notice"


async def large_output(stage):
    """`!sh` prints 15 MB three times"""
    stage.bot.config["policy"]["mode"] = "auto"
    await stage.start()
    async with stage.probing():
        for count in range(1, 4):
            stage.say("!sh seq 2000000")
            await until(lambda count=count: len(stage.chat.uploads) == count, 120)
    size = sum(file.stat().st_size for file in stage.bot.folder.glob("sayso.db*"))
    return f"The database's files hold {size / 2**20:.0f} MB"


async def locked(stage):
    """Another program locks the database, and a command is stopped"""
    stage.bot.config["policy"]["mode"] = "auto"
    stage.bot.config["workspace"]["sandbox"] = "off"  # The command's process id must be the machine's.
    await stage.start()
    person, place = stage.say(f"!sh echo $$ > {stage.bot.folder}/pid; sleep 60")
    pid = await until(lambda: (file := stage.bot.folder / "pid").exists() and file.read_text().strip())
    async with stage.probing():
        with _opened(stage.bot) as db:
            db.execute("begin immediate")
            began = time.monotonic()
            stage.chat.type(person, "!stop")
            await until(lambda: not os.path.exists(f"/proc/{pid}"))
            took = time.monotonic() - began
        await stage.chat.wait(place, "Stopped by")
    return f"It ended after {took:.1f} s. `!status` must be stored, so it waits for the lock"


FAULTS = (pruning, schedules, stop_all, long_queue, large_output, locked)
