"""Two bots and two workers on PostgreSQL, under random kills, freezes and crashes of the database.

./uvw run python -m benchmarks.cluster
"""

import argparse
import asyncio
import itertools
import random
import signal
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.soak import Crowd, report
from tests.fakes.chat import until
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.postgres import Server
from tests.stage import Logged, Stage

LONGEST = 1500  # seconds
WORKER = ("worker", "--queue", "prod")


def job_action(s, seconds):
    script = s.folder / "job.sh"
    script.write_text(f'#!/bin/sh\necho "$1" >> {s.work}/count\nsleep {seconds}\n')
    script.chmod(0o755)
    return {"command": ["./job.sh", "{number}"], "params": {"number": {"type": "integer"}}, "queue": "prod"}


def leads(bot):
    return bot.log.rfind("Serving") > max(bot.log.rfind("Standing by"), bot.log.rfind("starting over"))


def stands_by(bot):
    return bot.log.rfind("Standing by") > bot.log.rfind("Taking over")


class Cluster:
    def __init__(self, s, server, dice):
        self.s, self.server, self.dice = s, server, dice
        self.all, self.failovers = [], defaultdict(list)
        self.bots = [self._start("run") for _ in range(2)]
        self.workers = [self._start(*WORKER) for _ in range(2)]

    def _start(self, *args):
        self.all.append(Logged(self.s, f"{args[0]}{len(self.all)}", *args))
        return self.all[-1]

    async def steady(self):
        """Returns the leader and the standby."""

        def roles():
            leader, standby = sorted(self.bots, key=stands_by)
            return leads(leader) and stands_by(standby) and (leader, standby)

        return await until(roles, 60, lambda: [bot.log for bot in self.bots])

    async def hit_leader(self, how):
        """Timed until the other leads and has answered a message that was sent after the signal."""
        (leader, standby), place = await self.steady(), self.s.chats[1].direct("ben")
        answered, began = len(self.s.texts(place)), time.monotonic()
        leader.send_signal(how)
        await asyncio.sleep(0.1)
        await self.s.say("!whoami", "ben", place)
        await until(lambda: leads(standby) and len(self.s.texts(place)) > answered, 90)
        self.failovers[how.name].append(time.monotonic() - began)
        if how == signal.SIGSTOP:
            leader.send_signal(signal.SIGCONT)
        else:
            await leader.wait()
            self.bots = [standby, self._start("run")]

    async def kill_worker(self):
        worker = self.workers.pop(self.dice.randrange(2))
        worker.send_signal(signal.SIGKILL)
        await worker.wait()
        self.workers.append(self._start(*WORKER))

    async def freeze_worker(self):
        """For less or for more than the bot waits."""
        worker = self.dice.choice(self.workers)
        worker.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self.dice.choice([3, 25]))
        worker.send_signal(signal.SIGCONT)

    async def crash_database(self):
        await self.steady()
        await asyncio.to_thread(self.server.stop, "immediate")
        await asyncio.sleep(self.dice.uniform(1, 4))
        await asyncio.to_thread(self.server.start)
        await asyncio.sleep(4)  # a failover within the leader's head start would be timed with it

    def faults(self):
        return {
            "leader killed": lambda: self.hit_leader(signal.SIGKILL),
            "leader stopped": lambda: self.hit_leader(signal.SIGTERM),
            "leader frozen": lambda: self.hit_leader(signal.SIGSTOP),
            "worker killed": self.kill_worker,
            "worker frozen": self.freeze_worker,
            "database crashed": self.crash_database,
        }


async def upheaval(folder, server, url, args):
    dice, done = random.Random(args.seed), Counter()
    async with (
        FakeSlack() as slack,
        FakeTelegram() as telegram,
        FakeModel() as model,
        asyncio.timeout(LONGEST),
    ):
        s = Stage(folder, [slack, telegram], model, url)
        crowd = Crowd(s, lambda number: ("job", {"number": number}))
        s.config["actions"] = {"job": job_action(s, 2)}
        cluster = Cluster(s, server, dice)
        faults = list(cluster.faults().items()) * args.rounds
        dice.shuffle(faults)

        async def keep_asking():
            for tick in itertools.count():
                if tick % 6 == 0:
                    await crowd.add()
                await crowd.watch(0.2)

        asking = asyncio.create_task(keep_asking())
        try:
            for name, fault in faults:
                await asyncio.sleep(dice.uniform(1, 4))
                await fault()
                done[name] += 1
            asking.cancel()
            await crowd.finish()
            counts = crowd.judge()
        finally:
            asking.cancel()
            for process in cluster.all:
                if process.returncode is None:
                    process.send_signal(signal.SIGKILL)
    print(f"{len(crowd.people)} conversations; " + ", ".join(f"{name} x{n}" for name, n in done.items()))
    for how, times in cluster.failovers.items():
        print(f"failover after {how}: median {statistics.median(times):.1f} s, worst {max(times):.1f} s")
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="how often each kind of fault comes")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder, in which the logs stay")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Server(durable=True) as server:
        folder = args.keep or Path(scratch)
        folder.mkdir(exist_ok=not args.keep)
        return report(asyncio.run(upheaval(folder, server, server.database(), args)))


if __name__ == "__main__":
    raise SystemExit(main())
