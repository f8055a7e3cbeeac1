"""What every contender can do: take a message, and stream the model's answer."""

import asyncio
import statistics
import time
from contextlib import suppress

from benchmarks.speed.bots import Sayso, staged

SAMPLES, STARTS, LONGEST = 30, 5, 150
SPANS = {
    "request": ("offered", "requested"),
    "first text": ("first delta", "visible"),
    "final text": ("last delta", "final"),
}


async def answered(bot, person=None, deltas=20, pause=0.01):
    exchange = bot.chat.ask(person or bot.chat.newcomer(), deltas, pause)
    await asyncio.wait_for(exchange.done.wait(), LONGEST)
    assert exchange.intact
    return exchange


async def warm(bot):
    await bot.start()
    for _ in range(3):
        await answered(bot)


async def start_and_rest(kind):
    async with staged(kind) as bot:
        starts = []
        for _ in range(STARTS):
            await bot.stop()
            began = time.monotonic()
            await bot.start()
            starts.append((await answered(bot, deltas=2, pause=0)).times["final"] - began)
            await asyncio.sleep(1)  # or the next start would find that turn unfinished
        await asyncio.sleep(3)
        return {"start": statistics.median(starts), "memory": bot.megabytes}


async def one_by_one(bot):
    exchanges = []
    for _ in range(SAMPLES):
        await asyncio.sleep(0.15)
        exchanges.append(await answered(bot))
    return exchanges


async def latency(kind):
    async with staged(kind) as bot:
        await warm(bot)
        exchanges = await one_by_one(bot)
        return {
            name: 1000 * statistics.median(exchange.between(*span) for exchange in exchanges)
            for name, span in SPANS.items()
        }


async def warm_for_load(bot):
    if isinstance(bot, Sayso):
        bot.config["telegram"]["sends_per_second"], bot.chat.overall_rates = 1000, ((1000, 1),)
    await warm(bot)
    await asyncio.sleep(1)


async def load(kind, chats):
    """CPU for each turn in ms, the seconds that all took, and how many arrived intact."""
    async with staged(kind) as bot:
        await warm_for_load(bot)
        cpu, began = bot.cpu, time.monotonic()
        exchanges = [bot.chat.ask(bot.chat.newcomer(), 200, 0.01) for _ in range(chats)]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(each.done.wait() for each in exchanges)), LONGEST)
        took = time.monotonic() - began
        await asyncio.sleep(1)  # what it does after the last bubble counts too
        return 1000 * (bot.cpu - cpu) / chats, took, sum(exchange.intact for exchange in exchanges)


async def fifty(kind):
    cpu, _, intact = await load(kind, 50)
    assert intact == 50
    return {"cpu": cpu}


async def five_hundred(kind):
    _, took, intact = await load(kind, 500)
    return {"crowd": took, "intact": intact}
