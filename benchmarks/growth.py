"""The database's work on the common paths, with 20,000 and with 200,000 stored calls.

    python -m benchmarks.growth [--store sqlite|postgres]

The work is counted and not timed: SQLite's steps in tens, or the rows that PostgreSQL reads.
"""

import argparse
import asyncio
import logging
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tests import growth
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.postgres import Server
from tests.stage import Stage
from tests.web import served

SIZES = (20_000, 200_000)


async def measure(calls, url):
    found = {}
    with TemporaryDirectory() as folder:
        async with FakeSlack() as chat, FakeModel("openai") as model:
            stage = Stage(Path(folder), [chat], model, url)
            try:
                async with served(stage) as api:
                    await growth.grown(stage, api, calls)
                    for name, path in growth.paths(stage, api).items():
                        with growth.counting() as work:
                            await path()
                        found[name] = work.total()
            finally:
                await stage.stop()
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", choices=["sqlite", "postgres"], default="sqlite")
    logging.disable(logging.WARNING)
    with ExitStack() as stack:
        server = parser.parse_args().store == "postgres" and stack.enter_context(Server())
        small, large = (asyncio.run(measure(calls, server and server.database())) for calls in SIZES)
    print(f"| Path | {SIZES[0]:,} calls | {SIZES[1]:,} calls |\n|---|---|---|")
    for name in small:
        print(f"| {name} | {small[name]:,} | {large[name]:,} |")


if __name__ == "__main__":
    main()
