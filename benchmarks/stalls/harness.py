"""Times `!status` in other chats while one chat has a fault.

A fault is a coroutine that takes a `Stage`. It changes `stage.bot.config` if it needs to, awaits
`stage.start()`, and causes the trouble inside `async with stage.probing():`. It asserts that the trouble
ended as it should, and may return a few words for the report. Each module lists its faults in `FAULTS`.
"""

import asyncio
import time
from bisect import bisect_left
from contextlib import asynccontextmanager

from benchmarks.speed.relay import warm
from tests.fakes.chat import until

PROBE_EVERY, SAMPLE_EVERY, LONGEST = 0.1, 0.005, 120  # seconds
_MOST_UNANSWERED = 3  # On a busy machine, more would pile up and become the fault themselves.


class Stage:
    def __init__(self, bot):
        self.bot, self.chat, self.model = bot, bot.chat, bot.model
        self.waits = []  # seconds from typing each `!status` to its answer
        self.cpu = 0.0  # seconds that the bot's own process used meanwhile
        self.busiest = 0.0  # the most of those seconds that fell within one wait, which load changes little

    async def start(self):
        await warm(self.bot)
        await self._answered([self._probe()])

    def say(self, text):
        """A new person writes in their direct chat. Returns the person and the place."""
        person = self.chat.newcomer()
        self.chat.type(person, text)
        return person, self.chat.place_of(person)

    @asynccontextmanager
    async def probing(self):
        """Each probe comes from a new person, on time, even if the last few have not been answered."""
        probes, samples = [], [(time.monotonic(), self.bot.cpu)]

        async def keep_probing():
            while True:
                answered = {post.place for post in self.chat.posts}
                if sum(place not in answered for _, place in probes) < _MOST_UNANSWERED:
                    probes.append(self._probe())
                await asyncio.sleep(PROBE_EVERY)

        async def keep_sampling():
            while True:
                await asyncio.sleep(SAMPLE_EVERY)
                samples.append((time.monotonic(), self.bot.cpu))

        def cpu_at(moment):
            return samples[min(bisect_left(samples, (moment,)), len(samples) - 1)][1]

        probing, sampling = asyncio.create_task(keep_probing()), asyncio.create_task(keep_sampling())
        try:
            yield
            await asyncio.sleep(3 * PROBE_EVERY)
            probing.cancel()
            waits = await self._answered(probes)
        finally:
            probing.cancel()
            sampling.cancel()
        self.waits += waits
        self.cpu += samples[-1][1] - samples[0][1]
        for (began, _), wait in zip(probes, waits, strict=True):
            self.busiest = max(self.busiest, cpu_at(began + wait) - cpu_at(began))

    def _probe(self):
        return time.monotonic(), self.say("!status")[1]

    async def _answered(self, probes):
        def waits():
            first = {post.place: post.at for post in reversed(self.chat.posts)}
            return all(place in first for _, place in probes) and [first[place] - at for at, place in probes]

        return await until(waits, LONGEST, "an answer to every `!status`")
