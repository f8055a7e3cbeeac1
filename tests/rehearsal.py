"""The fork server imports this. It plays one scene, so that every fork begins with the caches that fill."""

import asyncio
import gc
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.fakes.model import FakeModel, Reply
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.shortcuts import share_compiled_statements
from tests.stage import Stage, shell


async def _play(folder):
    async with FakeSlack() as slack, FakeTelegram() as telegram, FakeModel() as model:
        s = Stage(folder, [slack, telegram], model)
        model.on("go", shell("true", "Starting."), Reply("Done."))
        await s.start()
        for place in (slack.thread(), telegram.thread()):
            await s.ask("go", place=place)
            await s.prompt(place)
            await s.say("1", place=place)
            await s.sees("Done.", place)
        await s.stop()


share_compiled_statements()
logging.disable()
with TemporaryDirectory() as scratch:
    asyncio.run(_play(Path(scratch)))
logging.disable(logging.NOTSET)
gc.collect()
