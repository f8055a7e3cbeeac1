"""Fills an empty database with made-up calls, for the benchmarks that need a large one.

    python -m benchmarks.large_database FILE [--calls 200000]

The turns and the audit log are filled apart, and do not describe the same calls.
"""

import argparse
import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import insert

from runtime.protocol import Sender
from runtime.store.database import open_database
from runtime.store.tables import AuditEntry, AuditPerson, Call, Conversation, Step, Turn

BUSY, QUIET = "slack:C0PROD", "slack:C0QUIET"
CALLS_A_TURN, BATCH = 4, 1000
VERBS = ("get", "describe", "logs", "top", "rollout status", "rollout restart")
LINES = Path(__file__).parent.parent / "tests/runtime/policy/ops_lines.txt"
START = datetime(2026, 1, 1, tzinfo=UTC)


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


def fill_turns(connection, calls):
    """Store finished turns with their calls. All but the first are in `BUSY`. They are not indexed."""
    chance, turns = random.Random(0), calls // CALLS_A_TURN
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


def entries_of_call(number, line, chance):
    """Yield the call's moves, with the fields and sizes of real entries. The hashes form no chain."""
    name = f"person{chance.randrange(50)}" if number else "rare"
    who = {"person": name, "account": f"slack:U{name}", "name": name}
    command = f"{line} svc-{number}"
    entry = {
        "call": f"{chance.getrandbits(96):024x}",
        "turn": number + 1,
        "at": (START + timedelta(minutes=number)).isoformat(),
        "channel": f"slack:C{chance.randrange(10) if number else 99:08}",
        "requester": who,
        "tool": "shell",
        "args": json.dumps({"command": command}),
        "note": "",
        "result": "",
        "hash": "0" * 64,
        "prev": "0" * 64,
    }
    yield entry | {"to": "proposed"}
    entry |= {
        "subject": command,
        "verdict": {"effect": "ask", "why": "no rule allows this here.", "rules": []},
        "judged_on": [{"subjects": [{"tool": "shell", "risk": "write", "command": command}]}],
        "policy_version": "0" * 12,
        "code": "K7Q2",
    }
    yield entry | {"to": "waiting"}
    entry |= {
        "shown": f"Approval needed (K7Q2)\n{command}" + "." * 200,
        "votes": [who | {"choice": "approve"}],
    }
    if chance.random() < 0.05:
        yield entry | {"to": "denied"}
        return
    entry["cleared_by"] = [who["account"]]
    yield from (entry | {"to": "cleared"}, entry | {"to": "started"})
    yield entry | {"to": "ok", "result": "output " * 100}


def fill_audit_log(connection, calls):
    """Store each call's entries, a minute apart from `START`, in ten channels and from fifty people."""
    lines = [line.partition(" ")[2] for line in LINES.read_text().splitlines() if line and line[0] != "#"]
    chance, seq = random.Random(0), 0
    for first in range(0, calls, BATCH):
        rows, people = [], []
        for number in range(first, min(first + BATCH, calls)):
            for entry in entries_of_call(number, chance.choice(lines), chance):
                seq += 1
                entry |= {"seq": seq, "event": f"call.{entry['to']}"}
                row = {key: entry[key] for key in ("seq", "event", "hash", "channel")}
                row |= {"at": datetime.fromisoformat(entry["at"]), "about": entry["call"]}
                rows.append(row | {"line": json.dumps(entry), "is_change": entry["to"] == "started"})
                people += [
                    {"name": entry["requester"][key].casefold(), "seq": seq} for key in ("person", "account")
                ]
        connection.execute(insert(AuditEntry.__table__), rows)
        connection.execute(insert(AuditPerson.__table__), people)


def build(where, calls, parts=(fill_turns, fill_audit_log)):
    """`where` is a SQLite file's path, or a `Postgres`."""
    engine = open_database(where)
    with engine.begin() as connection:
        for fill in parts:
            fill(connection, calls)
    engine.dispose()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--calls", type=int, default=200_000)
    given = parser.parse_args()
    if given.file.exists():
        parser.error(f"{given.file} exists already")
    build(given.file, given.calls)


if __name__ == "__main__":
    main()
