"""Many conversations on both platforms, under random `kill -9`s and failed sends.

./uvw run python -m benchmarks.soak
"""

import argparse
import asyncio
import math
import random
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from tests.fakes.chat import Fault, until
from tests.fakes.model import FakeModel, Reply
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.promises import Requester, as_read, check_audit
from tests.stage import Stage

LONGEST = 1500  # seconds
FAULTS = ("lost", "run twice", "run unapproved", "prompts left open")


def fail_sends(chat, dice, share, failed):
    def take_fault(op, post):
        failed["attempts"] += 1
        if dice.random() >= share:
            return None
        failed["failed"] += 1
        return Fault(dice.choice(["429", "500", "drop"]), op, seconds=1)

    chat.take_fault = take_fault


class Crowd:
    """Conversations, on each platform in turn, with one call each. Four in five approve theirs."""

    def __init__(self, s, call):
        """`call(number)` is a tool and its arguments, which add that number to the file `count`."""
        self.s, self.call, self.people = s, call, []
        s.config["limits"]["requests_per_minute"] = 10_000
        s.config["policy"]["timeout"] = "1h"
        s.config["workspace"] = {"sandbox": "auto", "write": ["work"]}
        s.config["channels"] = {}

    async def add(self):
        number = len(self.people)
        chat = self.s.chats[number % 2]
        self.people.append(Requester(chat, chat.thread(number + 2), "2" if number % 5 == 0 else "1"))
        first = Reply(f"Starting job {number}.", calls=[self.call(number)], chunk=6, delay=0.03)
        self.s.model.on(f"job {number}.", first, Reply(f"Finished job {number}.", chunk=6, delay=0.03))
        await self.s.ask(f"job {number}.", place=self.people[-1].place)

    async def watch(self, seconds):
        for _ in range(math.ceil(seconds / 0.2)):
            await asyncio.sleep(0.2)
            for person in self.people:
                await person.look()

    async def finish(self):
        await until(lambda: not any(chat.unacked for chat in self.s.chats), 120)
        while self.s.query(
            "select 1 from outgoing where pending union select 1 from turn where ended_at is null"
        ):
            await self.watch(1)

    def judge(self):
        """By what the chats show and what the commands left behind; the audit log is checked apart."""
        ran = Counter(self.s.lines())
        counts = Counter(dict.fromkeys(FAULTS, 0))
        for number, person in enumerate(self.people):
            read = as_read(person.chat.seen(person.place))
            story = [text for _, text in read if text.startswith(("Starting", "Finished"))]
            told = "\n".join(text for _, text in read)
            approved, unknown = "Approved by" in told and person.number == "1", "Outcome unknown" in told
            missed = person.number == "1" and not (ran[str(number)] or unknown)
            if "crashed 3 times" in told:
                counts["given up after three crashes, with a notice"] += 1
            elif story != [f"Starting job {number}.", f"Finished job {number}."] or missed:
                counts["lost"] += 1
            most_runs = max(ran[str(number)], ran[f"step-{number}"])
            counts["run twice"] += most_runs > 1
            counts["run unapproved"] += bool(most_runs) and not approved
            counts["prompts left open"] += any(post.buttons for post, _ in read)
            counts["ran once"] += ran[str(number)] == 1
            counts["denied"] += "Denied by" in told
            counts["reported as outcome unknown"] += unknown
        check_audit(self.s.audit())
        return counts


def call_or_plan(work, number):
    """Every third request is a plan whose check fails. Only its rollback adds the number to `count`."""
    count = {"tool": "shell", "args": {"command": f"echo {number} >> {work}/count; sleep 0.1"}}
    if number % 3:
        return count["tool"], count["args"]
    step = {"tool": "shell", "args": {"command": f"echo step-{number} >> {work}/count"}, "undo": count}
    check = {"tool": "shell", "args": {"command": f"exit 1 # {number}"}}
    return "plan", {"title": f"Job {number}", "steps": [step, check]}


async def soak(folder, args):
    dice, sends = random.Random(args.seed), Counter()
    async with (
        FakeSlack() as slack,
        FakeTelegram() as telegram,
        FakeModel() as model,
        asyncio.timeout(LONGEST),
    ):
        s = Stage(folder, [slack, telegram], model)
        crowd = Crowd(s, partial(call_or_plan, s.work))
        for chat in s.chats:
            fail_sends(chat, dice, args.failures, sends)
        try:
            for kill in range(1, args.kills + 1):
                s.fork()
                while len(crowd.people) < args.conversations * kill // args.kills:
                    await crowd.add()
                await crowd.watch(dice.uniform(0.5, 6))
                assert await s.kill() == -9, s.log
            s.fork()
            await crowd.finish()
        finally:
            await s.stop()
        return crowd.judge(), sends


def report(counts):
    """Returns whether a promise was broken."""
    for name, count in counts.items():
        print(f"{count} {name}")
    return any(counts[name] for name in FAULTS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=200)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--failures", type=float, default=0.1, help="the share of sends and edits that fail")
    parser.add_argument("--seed", type=int, default=1)
    args, began = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        counts, sends = asyncio.run(soak(Path(folder), args))
    print(f"{args.conversations} conversations, {args.kills} kills, {time.monotonic() - began:.0f} s")
    print(f"{sends['failed']} of {sends['attempts']} sends and edits failed")
    return report(counts)


if __name__ == "__main__":
    raise SystemExit(main())
