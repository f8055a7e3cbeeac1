"""How long a search of the history takes, and what indexing costs.

    python -m benchmarks.history [--calls 200000] [--store sqlite|postgres]

A search is timed whole, as `search_history` runs it: connecting, matching, and describing five turns.
"""

import argparse
import json
import random
import statistics
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import insert

from runtime.history.matching import Searcher
from runtime.history.search import search
from runtime.protocol import Sender
from runtime.secrets import Secrets
from runtime.service.runtime import make_app_context
from runtime.settings import Settings
from runtime.store import history_index
from runtime.store.database import open_database
from runtime.store.location import Postgres
from runtime.store.tables import Call, Conversation, Step, Turn
from tests.postgres import Server

BUSY, QUIET = "slack:C0PROD", "slack:C0QUIET"
CALLS_A_TURN, BATCH, REPEATS = 4, 1000, 15
VERBS = ("get", "describe", "logs", "top", "rollout status", "rollout restart")
SEARCHES = {
    "a word in every turn": (BUSY, "kubectl"),
    "that word, in a channel with only the oldest turn": (QUIET, "kubectl"),
    "a word in only the older half": (BUSY, "legacy"),
    "a name in one turn in 500": (BUSY, "deploy/service7"),
    "a word in no turn": (BUSY, "zebra"),
    "two common words that never meet": (BUSY, "staging production"),
    "a sentence that matches only in part": (BUSY, "why did service7 pods restart after the zebra deploy"),
}


def rows_of_turn(number, turns, chance):
    at = datetime.now(UTC) - timedelta(seconds=30 * (turns - number))
    service, where = f"service{number % 500}", "staging" if number % 2 else "production"
    text = f"Why is {service} slow in {where}?" + " It is the legacy cluster." * (number < turns // 2)
    who = {"sender": Sender("slack:U1", "Ana"), "person": "ana", "direct": False}
    when = {"created_at": at, "ended_at": at}
    place = 2 if number == 1 else 1
    yield (
        Turn,
        {"id": number, "conversation_id": place, "kind": "say", "state": "done", "text": text, **who, **when},
    )
    for step in range(1, CALLS_A_TURN + 1):
        args = json.dumps({"command": f"kubectl {chance.choice(VERBS)} deploy/{service}"})
        pods = (
            f"{service}-{chance.getrandbits(20):x} 1/1 Running {chance.randrange(9)} 4d" for _ in range(5)
        )
        call = {"id": f"{number}.{step}", "turn_id": number, "step": step, "position": 0, "provider_id": ""}
        call |= {"tool": "shell", "args": args, "digest": args, "state": "ok", "result": "\n".join(pods)}
        yield Call, call | {"moved_at": at, "evidence": {"times": {"started": at.isoformat()}}}
    answer = f"The pods of {service} ran out of memory, so I restarted them. Latency is back to normal."
    yield Step, {"turn_id": number, "number": CALLS_A_TURN + 1, "text": answer, "ended_at": at}


def fill(connection, turns):
    """Store finished turns with their calls. All but the first are in one channel."""
    chance = random.Random(0)
    places = [{"host": "slack", "channel": channel, "thread": ""} for channel in (BUSY, QUIET)]
    connection.execute(insert(Conversation), places)
    blanks = {table: vars(table()) for table in (Turn, Call, Step)}
    for first in range(1, turns + 1, BATCH):
        rows = {table: [] for table in blanks}
        for number in range(first, min(first + BATCH, turns + 1)):
            for table, row in rows_of_turn(number, turns, chance):
                rows[table].append(blanks[table] | row)
        for table, batch in rows.items():
            connection.execute(insert(table.__table__), batch)


def measure(where, folder, calls):
    engine, turns = open_database(where), calls // CALLS_A_TURN
    with engine.begin() as connection:
        fill(connection, turns)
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
        times = []
        for _ in range(REPEATS):
            began = time.monotonic()
            found = search(where, app, Searcher(channel, "ana", "slack:U1"), query)
            times.append(1000 * (time.monotonic() - began))
        took = f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms"
        print(f"{name}: {took}, {len(found.turns)} found")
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
