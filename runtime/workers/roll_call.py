"""Asks the running workers to answer, through the database, to find whether a queue is served."""

import asyncio
from secrets import token_hex

from runtime.store.location import Postgres
from runtime.util.tasks import first_of
from runtime.workers.contract import PRESENT, ROLL_CALL
from runtime.workers.link import Link, listen

ANSWER_WITHIN = 5.0  # seconds


async def has_worker(where: Postgres, queue: str) -> bool:
    """A worker that is connected but frozen does not answer, and so does not count."""
    link, token, answered = Link(where), token_hex(8), asyncio.Event()

    async def heard(channel: str, payload: str) -> None:
        if not channel:
            await link.notify(ROLL_CALL, token)
        elif payload == f"{token} {queue}":
            answered.set()

    try:
        await first_of(listen(where, [PRESENT], heard), answered.wait(), asyncio.sleep(ANSWER_WITHIN))
    finally:
        await link.close()
    return answered.is_set()
