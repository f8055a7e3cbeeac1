"""Faults in which one chat brings a large or odd input."""

import asyncio


async def nothing(stage):
    """No fault"""
    await stage.start()
    async with stage.probing():
        await asyncio.sleep(2)


FAULTS = (nothing,)
