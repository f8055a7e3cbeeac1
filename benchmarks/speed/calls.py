"""What only sayso is timed on: starting and stopping a sandboxed command."""

import asyncio
import statistics
import time
from pathlib import Path

from benchmarks.speed.bots import Sayso, staged
from benchmarks.speed.relay import warm
from tests.fakes.chat import until
from tests.processes import sleeping

SAMPLES = 15
_COMMAND = "echo $EPOCHREALTIME > began; sleep {0} & setsid sleep {0} & sleep {0}"


async def start_and_stop():
    async with staged(Sayso) as bot:
        await warm(bot)
        starts, stops = zip(*[await one_call(bot) for _ in range(SAMPLES)], strict=True)
        return {"approve": _median_ms(starts), "stop": _median_ms(stops)}


def _median_ms(spans):
    return 1000 * statistics.median(ended - began for began, ended in spans)


async def one_call(bot):
    """Return when the wait for its start began and ended, and the same for its stop."""
    chat, person, marker = bot.chat, bot.chat.newcomer(), f"300.{bot.process.pid}"
    chat.type(person, f"!sh {_COMMAND.format(marker)}")
    await chat.wait(chat.place_of(person), "Approval needed")
    await asyncio.sleep(0.2)
    approval = chat.type(person, "1")
    await asyncio.sleep(0.3)  # looking for its processes takes CPU that it may need
    await until(lambda: len(sleeping(marker)) == 3)
    processes = [Path("/proc", pid) for pid in sleeping(marker)]
    (began,) = bot.folder.glob(f"workspace/*{person}*/began")
    started = float(began.read_text()) - time.time() + time.monotonic()
    stop = chat.type(person, "!stop")
    async with asyncio.timeout(30):
        while any(process.exists() for process in processes):
            await asyncio.sleep(0.001)
    stopped = time.monotonic()
    await chat.wait(chat.place_of(person), "Stopped by")
    return (chat.offered[approval], started), (chat.offered[stop], stopped)
