"""Whether sayso's cost grows with what it holds. The bulk is made by cloning rows that it really wrote."""

import asyncio
import sqlite3
from contextlib import closing

from benchmarks.speed.bots import Sayso, staged
from benchmarks.speed.relay import answered, warm
from tests.growth import multiply

PENDING, STORED, IDLE_SECONDS, TURNS = 10_000, 100_000, 20, 20


def clone(bot, times, same_conversation=False):
    with closing(sqlite3.connect(bot.folder / "sayso.db")) as db, db:
        multiply(db.execute, times, apart=int(not same_conversation))


async def _at_rest(bot):
    await warm(bot)
    await asyncio.sleep(3)
    cpu = bot.cpu
    await asyncio.sleep(IDLE_SECONDS)
    return 100 * (bot.cpu - cpu) / IDLE_SECONDS, bot.megabytes, await bot.tasks()


async def _after_one(bot, text, answer):
    """Leaves it stopped, with that one turn stored. Returns who asked."""
    await bot.start()
    bot.chat.type(person := bot.chat.newcomer(), text)
    await bot.chat.wait(bot.chat.place_of(person), answer)
    await asyncio.sleep(1)
    await bot.stop()
    return person


async def pending():
    found = []
    for count in (1, PENDING):
        async with staged(Sayso) as bot:
            await _after_one(bot, "!sh true", "Approval needed")
            if count > 1:
                clone(bot, count - 1)
            found.append(await _at_rest(bot))
            with closing(sqlite3.connect(bot.folder / "sayso.db")) as db:
                assert db.execute("select count(*) from call where state = 'waiting'").fetchone() == (count,)
    (_, few_megabytes, few_tasks), (cpu, megabytes, tasks) = found
    return {"more tasks": tasks - few_tasks, "more memory": megabytes - few_megabytes, "idle cpu": cpu}


async def _cpu_a_turn(stored, same_conversation):
    async with staged(Sayso) as bot:
        person = await _after_one(bot, "hello", "You said")
        clone(bot, stored - 1, same_conversation)
        await warm(bot)
        await asyncio.sleep(2)
        cpu = bot.cpu
        for _ in range(TURNS):
            await answered(bot, person if same_conversation else None)
            await asyncio.sleep(0.2)
        return 1000 * (bot.cpu - cpu) / TURNS


async def _cpu_for_reply(deltas):
    """In ms for each thousand characters."""
    async with staged(Sayso) as bot:
        await warm(bot)
        cpu = bot.cpu
        exchange = await answered(bot, deltas=deltas, pause=0.001)
        await asyncio.sleep(0.5)
        return 1e6 * (bot.cpu - cpu) / len("".join(exchange.deltas))


async def growth():
    """Each as its cost at the usual size, and at ten times that."""
    return {
        "stored": (await _cpu_a_turn(STORED // 10, False), await _cpu_a_turn(STORED, False)),
        "history": (await _cpu_a_turn(50, True), await _cpu_a_turn(500, True)),
        "reply": (await _cpu_for_reply(2700), await _cpu_for_reply(27_000)),
    }
