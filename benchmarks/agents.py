"""Seconds from `!agent opencode TEXT` to opencode's first words in the chat, cold and warm.

unshare -rn sh -c 'ip link set lo up && .venv/bin/python -m benchmarks.agents PATH_TO_OPENCODE'
"""

import argparse
import asyncio
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from tests.fakes import opencode
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.stage import Stage


async def measure(folder, program, times):
    async with FakeTelegram() as chat, FakeModel() as model:
        s = Stage(folder, [chat], model)
        opencode.set_up(s, program, model)
        del s.config["model"]

        async def first_text(case, word):
            began = time.monotonic()
            await s.say(f"!agent opencode {word}")
            post = await s.sees("You said", count=s.count("You said") + 1, timeout=120)
            times[case].append(post.at - began)
            await s.idle()

        try:
            await s.start()
            await first_text("cold, with an empty HOME", "one")
            for word in ("two", "three", "four"):
                await first_text("warm", word)
            await s.restart()
            await first_text("cold, resuming its session", "five")
        finally:
            await s.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    args, times = parser.parse_args(), defaultdict(list)
    for _ in range(args.runs):
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(Path(folder), args.program, times))
    for case, each in times.items():
        print(f"{case}: median {median(each):.2f} s, {min(each):.2f} to {max(each):.2f}, of {len(each)}")


if __name__ == "__main__":
    main()
