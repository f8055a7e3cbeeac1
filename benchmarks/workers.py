"""How many actions a second one bot gets through with 1, 2 and 4 workers.

./uvw run python -m benchmarks.workers
"""

import argparse
import asyncio
import signal
import tempfile
from datetime import datetime
from pathlib import Path

from benchmarks.cluster import WORKER, job_action
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.postgres import Server
from tests.promises import check_audit
from tests.stage import Logged, Stage


async def throughput(folder, url, workers, seconds, calls):
    """From the first call's start to the last one's end, by the audit log."""
    async with FakeSlack() as chat, FakeModel() as model:
        s = Stage(folder, [chat], model, url)
        s.config["actions"] = {"job": job_action(s, seconds)}
        s.config["policy"]["mode"], s.config["limits"]["requests_per_minute"] = "auto", calls
        processes = [Logged(s, "bot", "run"), *(Logged(s, f"worker{n}", *WORKER) for n in range(workers))]
        try:
            for process in processes:
                await process.says("Serving")
            for number in range(calls):
                await s.say(f"!run job number={number}", place=chat.thread(number + 2))
            while s.query("select count(*) from call where state = 'ok'") != [(calls,)]:
                assert not s.query("select 1 from call where state in ('failed', 'unknown', 'expired')")
                await asyncio.sleep(0.5)
        finally:
            for process in processes:
                process.send_signal(signal.SIGKILL)
        check_audit(s.audit())
        assert sorted(map(int, s.lines())) == list(range(calls))
        first, last = s.audit("call.started")[0], s.audit("call.ok")[-1]
        took = datetime.fromisoformat(last["at"]) - datetime.fromisoformat(first["at"])
        return calls / took.total_seconds()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=64)
    args = parser.parse_args()
    with Server(durable=True) as server:
        for seconds in (2, 0):
            for workers in (1, 2, 4):
                with tempfile.TemporaryDirectory() as folder:
                    rate = asyncio.run(
                        throughput(Path(folder), server.database(), workers, seconds, args.calls)
                    )
                print(f"actions of {seconds} s, {workers} workers: {rate:.1f} a second", flush=True)


if __name__ == "__main__":
    main()
