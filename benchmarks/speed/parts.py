"""Where the time of sayso's rows goes. It needs Linux and bubblewrap.

./uvw run python -m benchmarks.speed.parts
"""

import asyncio
import json
import signal
import statistics
from itertools import pairwise
from pathlib import Path

from benchmarks.speed import calls, relay
from benchmarks.speed.bots import Sayso, staged
from benchmarks.speed.stopwatch import COMMIT
from tests.fakes.chat import until

_RECEIVE, _WORK = "runtime.service.runtime:Runtime.receive", "runtime.turns.runner:Runner._work"
_SEND = "telegram:Bot._post"
# Each part ends at the next call of its function. A row's last part has none, and ends with the row.
ROWS = {
    "To the model request": {
        "Receiving it": _RECEIVE,
        "Storing it": _WORK,
        "Beginning the turn and loading history": "runtime.model.client:Client.ask",
        "The model's SDK": None,
    },
    "To the first text": {
        "The model's SDK": "runtime.execution.progress:Draft.add",
        "Masking and formatting": _SEND,
        "Sending": None,
    },
    "To the final text": {
        "The model's SDK": "runtime.store.store:Store.run_until_committed",
        "Storing and indexing the answer": "runtime.service.stored_outbox:StoredOutbox.next",
        "Reading the outbox and formatting": "runtime.service.stored_outbox:StoredOutbox.record",
        "Recording the bubble as tried": "hosts.telegram.host:TelegramHost.send",
        "Sending": None,
    },
    "To the tool": {
        "Receiving and counting the vote": _WORK,
        "Checking the call again, and recording `started`": "runtime.undo.tracking:ChangeTracker.track",
        "Scanning for files to snapshot and to hide": "runtime.tools.process.command:run_process",
        "Starting the supervisor, bubblewrap and bash": None,
    },
}
_SPANS = dict(zip(ROWS, relay.SPANS.values(), strict=False))


class Timed(Sayso):
    def command(self):
        python, flag, program, *rest = super().command()
        functions = [function for parts in ROWS.values() for function in parts.values() if function]
        install = (
            f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
            f"import stopwatch; stopwatch.install({functions}, {str(self.folder / 'calls')!r})\n"
        )
        return [python, flag, install + program, *rest]

    async def noted_calls(self):
        self.process.send_signal(signal.SIGUSR2)
        file = self.folder / "calls"
        await until(lambda: file.exists() and file.read_text().endswith("\n"))
        return sorted(json.loads(file.read_text()), key=lambda call: call[1])


def split(parts, noted, began, ended):
    """Return each part's seconds, and then the seconds in commits. With a part missing, return None."""
    within, marks = [call for call in noted if began <= call[1] <= ended], [began]
    for function in filter(None, parts.values()):
        if not (times := [at for name, at, _ in within if name == function and at >= marks[-1]]):
            return None
        marks.append(times[0])
    commits = sum(min(end, ended) - at for name, at, end in within if name == COMMIT)
    return [*(after - before for before, after in pairwise([*marks, ended])), commits]


async def latencies():
    async with staged(Timed) as bot:
        await relay.warm(bot)
        exchanges = await relay.one_by_one(bot)
        spans = {
            row: [[each.times[mark] for mark in span] for each in exchanges] for row, span in _SPANS.items()
        }
        spans["To the tool"] = [(await calls.one_call(bot))[0] for _ in range(calls.SAMPLES)]
        noted = await bot.noted_calls()
    print("| Row | Part | ms |\n|---|---|---|")
    for row, parts in ROWS.items():
        samples = list(filter(None, (split(parts, noted, *span) for span in spans[row])))
        assert len(samples) > len(spans[row]) / 2, f"{row}: the functions that end its parts have changed"
        *medians, commits = (1000 * statistics.median(column) for column in zip(*samples, strict=True))
        title = f"{row}, with {commits:.1f} ms in commits" if commits else row
        for position, (part, median) in enumerate(zip(parts, medians, strict=True)):
            print(f"| {'' if position else title} | {part} | {median:.1f} |")


def cpu_of_threads(bot):
    """Return the ms so far of the event loop's thread, and of all the others."""
    loop = int(Path(f"/proc/{bot.process.pid}/schedstat").read_text().split()[0]) / 1e6
    return loop, 1000 * bot.cpu - loop


async def cpu():
    async with staged(Sayso) as bot:
        await relay.warm_for_load(bot)
        spent = []
        for deltas in (2, 200):
            before = cpu_of_threads(bot)
            exchanges = [bot.chat.ask(bot.chat.newcomer(), deltas, 0.01) for _ in range(50)]
            await asyncio.gather(*(each.done.wait() for each in exchanges))
            await asyncio.sleep(1)
            spent.append([(now - then) / 50 for now, then in zip(cpu_of_threads(bot), before, strict=True)])
    (short, _), (long, database) = spent
    print(f"| CPU for a turn | The database's thread | {database:.1f} |")
    print(f"|  | The event loop, for a reply of 2 deltas | {short:.1f} |")
    print(f"|  | The event loop, for 198 more deltas and the drafts that show them | {long - short:.1f} |")


if __name__ == "__main__":
    asyncio.run(latencies())
    asyncio.run(cpu())
