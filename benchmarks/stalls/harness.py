"""Times `!status` in other chats while one chat has a fault.

A fault is a coroutine that takes a `Stage`. It changes `stage.bot.config` if it needs to, awaits
`stage.start()`, and causes the trouble inside `async with stage.probing():`. It asserts that the trouble
ended as it should, and may return a few words for the report. Each module lists its faults in `FAULTS`.
"""

import asyncio
import time
from contextlib import asynccontextmanager

from benchmarks.speed.relay import warm
from tests.fakes.chat import until

PROBE_EVERY, LONGEST = 0.1, 120  # seconds


class Stage:
    def __init__(self, bot):
        self.bot, self.chat, self.model = bot, bot.chat, bot.model
        self.waits = []  # seconds from typing each `!status` to its answer
        self.cpu = 0.0  # seconds that the bot's own process used meanwhile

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
        """Each probe comes from a new person, on time, whether or not the last one has been answered."""
        probes, cpu = [], self.bot.cpu

        async def keep_probing():
            while True:
                probes.append(self._probe())
                await asyncio.sleep(PROBE_EVERY)

        task = asyncio.create_task(keep_probing())
        try:
            yield
            await asyncio.sleep(3 * PROBE_EVERY)
        finally:
            task.cancel()
        self.waits += await self._answered(probes)
        self.cpu += self.bot.cpu - cpu

    def _probe(self):
        return time.monotonic(), self.say("!status")[1]

    async def _answered(self, probes):
        def waits():
            first = {post.place: post.at for post in reversed(self.chat.posts)}
            return all(place in first for _, place in probes) and [first[place] - at for at, place in probes]

        return await until(waits, LONGEST, "an answer to every `!status`")
