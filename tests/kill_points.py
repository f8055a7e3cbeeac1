"""Plays a scene once for each point at which the bot can be killed."""

import asyncio
from contextlib import nullcontext

AT_ONCE = 3


async def at_each(points, scene, request, store):
    """Call `scene(point, url)` on a new database for each point, and return the results.

    A scene that ended before it reached its point returns nothing, and no later point is tried.
    """
    database = request.getfixturevalue("postgres").lent if store == "postgres" else nullcontext
    results = []

    async def try_points():
        for point in points:
            with database() as url:
                if not (result := await scene(point, url)):
                    return
            results.append(result)

    async with asyncio.TaskGroup() as group:
        for _ in range(AT_ONCE):
            group.create_task(try_points())
    print(f"{len(results)} points")
    return results
