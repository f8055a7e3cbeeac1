"""How long `!status` takes in other chats while one chat has a fault. It needs Linux and bubblewrap.

./uvw run python -m benchmarks.stalls [FAULT ...]
"""

import argparse
import asyncio
import gc
import importlib
import pkgutil
import statistics
import sys
from pathlib import Path

from benchmarks.speed.bots import Sayso, staged
from benchmarks.stalls.harness import Stage

TARGET = 0.25  # seconds


def all_faults():
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = [importlib.import_module(f"benchmarks.stalls.{name}") for name in names if name != "__main__"]
    return {fault.__name__: fault for module in modules for fault in getattr(module, "FAULTS", ())}


async def measure(fault):
    """Prints the fault's row, whose title is its docstring. Returns whether it met the target."""
    async with staged(Sayso) as bot:
        stage = Stage(bot)
        outcome = await fault(stage)
    median, worst = statistics.median(stage.waits), max(stage.waits)
    print(
        f"| {fault.__doc__} | {len(stage.waits)} | {1000 * median:.0f} ms "
        f"| {1000 * worst:.0f} ms{', missed' * (worst > TARGET)} | {1000 * stage.busiest:.0f} ms "
        f"| {stage.cpu:.1f} s | {outcome or ''} |",
        flush=True,
    )
    return worst <= TARGET


def main():
    faults = all_faults()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=", ".join(faults))
    chosen = parser.parse_args().faults or list(faults)
    if unknown := set(chosen) - set(faults):
        parser.error(f"there is no fault called {', '.join(sorted(unknown))}")
    gc.freeze()
    print("| Fault | Probes | Median | Slowest | Most CPU in one wait | The bot's CPU | Outcome |")
    print("|---" * 7 + "|")
    met = [asyncio.run(measure(faults[name])) for name in chosen]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
