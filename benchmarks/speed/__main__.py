"""sayso's speed and memory, beside a floor and perhaps nanobot, in one run. It needs Linux and bubblewrap.

./uvw run python -m benchmarks.speed
"""

import argparse
import asyncio
import gc
import os
import resource
import socket
import sys
from collections import defaultdict

from benchmarks.speed import calls, relay, size
from benchmarks.speed.bots import Floor, Nanobot, Sayso

FOR_ALL = (relay.latency, relay.fifty, relay.five_hundred, relay.start_and_rest)
FOR_SAYSO = (calls.start_and_stop, size.pending, size.growth)
# Its title and unit, and its target: at most so many times the floor's figure in that row.
RATIOS = {
    "request": ("Message offered to model request", "ms", 4, "request"),
    "first text": ("First delta to visible text", "ms", 1.6, "first text"),
    "final text": ("Last delta to final text", "ms", 3, "final text"),
    "cpu": ("CPU for a turn, 50 chats at once", "ms", 2.5, "cpu"),
    "crowd": ("500 chats at once", "s", 3, "crowd"),
    "memory": ("Idle memory", "MB", 2.7, "memory"),
    "start": ("Start to first answer", "s", 4, "start"),
    "stop": ("`!stop` to every process gone", "ms", 8, "request"),
}
APPROVE_MS = 60  # This is the target from `1` to the tool starting, with the sandbox.
GROWTH = {
    "stored": "CPU for a turn, with 10,000 and 100,000 turns stored",
    "history": "CPU for a turn, in a conversation of 50 and 500 turns",
    "reply": "CPU for 1,000 characters, in a reply of 12,000 and 120,000",
}


async def measure(kinds, only):
    found = defaultdict(dict)
    for part in (*FOR_ALL, *FOR_SAYSO):
        for kind in kinds if part in FOR_ALL else [Sayso]:
            if not only or part.__name__ in only:
                print(f"{part.__name__}: {kind.name}", file=sys.stderr)
                found[kind] |= await (part(kind) if part in FOR_ALL else part())
    return found


def report(kinds, found):
    ours = found[Sayso]
    print(f"| Work | {' | '.join(kind.name for kind in kinds)} | Times the floor | Target |")
    print("|---" * (len(kinds) + 3) + "|")
    for row, (title, unit, most, base) in RATIOS.items():
        if row in ours:
            cells = [f"{found[kind][row]:.1f} {unit}" if row in found[kind] else "" for kind in kinds]
            if row == "crowd":
                cells = [f"{cell}, {found[k]['intact']} intact" for cell, k in zip(cells, kinds, strict=True)]
            ratio = ours[row] / found[Floor].get(base, float("nan"))
            print(f"| {title} | {' | '.join(cells)} | {ratio:.1f} | {most}{', missed' * (ratio > most)} |")
    if took := ours.get("approve"):
        target = f"{APPROVE_MS} ms{', missed' * (took > APPROVE_MS)}"
        print(f"| `1` to the tool starting |{' |' * (len(kinds) - 1)} {took:.1f} ms | | {target} |")
    if "idle cpu" in ours:
        more = f"{ours['more tasks']} more tasks and {ours['more memory']:.1f} MB more than with one"
        print(f"\n{size.PENDING:,} pending approvals: {more}; idle CPU {ours['idle cpu']:.2f}%")
    for row in filter(ours.__contains__, GROWTH):
        print(f"{GROWTH[row]}: {ours[row][0]:.1f} and {ours[row][1]:.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--nanobot", metavar="PYTHON", help="the Python of an environment that has nanobot-ai"
    )
    parser.add_argument("--only", nargs="+", choices=[part.__name__ for part in (*FOR_ALL, *FOR_SAYSO)])
    args = parser.parse_args()
    if args.nanobot and [name for _, name in socket.if_nameindex()] != ["lo"]:
        # Someone else's program must reach nothing but the fakes.
        alone = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        os.execvp("bwrap", [*alone, *sys.orig_argv])
    Nanobot.python, kinds = args.nanobot, [Floor, *[Nanobot] * bool(args.nanobot), Sayso]
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    gc.freeze()
    report(kinds, asyncio.run(measure(kinds, args.only)))


if __name__ == "__main__":
    main()
