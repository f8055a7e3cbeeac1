"""How long a search of the history takes, and what indexing costs.

    python -m benchmarks.history [--calls 200000] [--store sqlite|postgres]

A search is timed whole, as `search_history` runs it: connecting, matching, and describing five turns.
"""

import argparse
import statistics
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.large_database import BUSY, CALLS_A_TURN, QUIET, fill_turns
from runtime.history.matching import Searcher
from runtime.history.search import search
from runtime.secrets import Secrets
from runtime.service.runtime import make_app_context
from runtime.settings import Settings
from runtime.store import history_index
from runtime.store.database import open_database
from runtime.store.location import Postgres
from tests.postgres import Server

REPEATS = 15
SEARCHES = {
    "a word in every turn": (BUSY, "kubectl"),
    "that word, in a channel with only the oldest turn": (QUIET, "kubectl"),
    "a word in only the older half": (BUSY, "legacy"),
    "a name in one turn in 500": (BUSY, "deploy/service7"),
    "a word in no turn": (BUSY, "zebra"),
    "two common words that never meet": (BUSY, "staging production"),
    "a sentence that matches only in part": (BUSY, "why did service7 pods restart after the zebra deploy"),
}


def measure(where, folder, calls):
    engine, turns = open_database(where), calls // CALLS_A_TURN
    with engine.begin() as connection:
        fill_turns(connection, calls)
        began, cpu = time.monotonic(), time.process_time()
        history_index.index_all(connection)
        took = (
            f"{time.monotonic() - began:.0f} s, and {time.process_time() - cpu:.0f} s of this process's CPU"
        )
        print(f"Indexing {turns:,} turns with {calls:,} calls: {took}")
        if isinstance(where, Postgres):
            connection.exec_driver_sql("analyze")  # Autovacuum does this in a database that is in use.
    settings = Settings.model_validate({"workspace": {"path": folder / "work", "sandbox": "off"}})
    app = make_app_context(settings, Secrets({}), ["slack"], [], {}, folder)
    for name, (channel, query) in SEARCHES.items():
        times, cpu = [], time.process_time()
        for _ in range(REPEATS):
            began = time.monotonic()
            found = search(where, app, Searcher(channel, "ana", "slack:U1"), query)
            times.append(1000 * (time.monotonic() - began))
        took = f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms"
        cpu = 1000 * (time.process_time() - cpu) / REPEATS
        print(f"{name}: {took}, {cpu:.0f} ms of this process's CPU, {len(found.turns)} found")
    engine.dispose()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200_000)
    parser.add_argument("--store", choices=["sqlite", "postgres"], default="sqlite")
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        where = folder / "sayso.db"
        if given.store == "postgres":
            where = Postgres(stack.enter_context(Server()).database(empty=True))
        measure(where, folder, given.calls)


if __name__ == "__main__":
    main()
