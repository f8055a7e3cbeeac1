"""How long it takes to replay, export and filter a large audit log, and how much memory that needs.

    python -m benchmarks.replay [--calls 200000] [--keep FOLDER]

Each call is one of the operations lines in the policy tests, with a different name in it. Its first verdict
comes from a policy with no rules. The commands run as real processes, so their start-up is included.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w
from sqlalchemy import insert
from sqlmodel import Session

from runtime.audit import reader
from runtime.audit.reader import Filter
from runtime.store.database import open_database
from runtime.store.reading import as_it_is
from runtime.store.tables import AuditEntry, AuditPerson

LINES = Path(__file__).parent.parent / "tests/runtime/policy/ops_lines.txt"
START, BATCH = datetime(2026, 1, 1, tzinfo=UTC), 1000
RULES = {
    "allow": ["kubectl rollout restart *", "kubectl scale *", "systemctl restart *", "docker restart *"],
    "ask": ["helm upgrade *", "terraform apply *", "kubectl drain *"],
    "deny": ["kubectl delete *", "rm -rf *", "git push --force *"],
}
POLICY = {
    "presets": ["unix", "kubectl", "helm", "git", "docker", "systemd", "aws"],
    "rules": [
        {"effect": effect, "tool": "shell", "match": match} for effect in RULES for match in RULES[effect]
    ],
}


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


def fill(path, calls):
    lines = [line.partition(" ")[2] for line in LINES.read_text().splitlines() if line and line[0] != "#"]
    engine, chance, seq = open_database(path), random.Random(0), 0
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
        with engine.begin() as connection:
            connection.execute(insert(AuditEntry.__table__), rows)
            connection.execute(insert(AuditPerson.__table__), people)
    engine.dispose()


def run(folder, *words):
    began = time.monotonic()
    with (folder / "out").open("wb") as out:
        process = subprocess.Popen([sys.executable, "-m", "bot", *words], cwd=folder, stdout=out)
        _, status, used = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    cpu, seconds = used.ru_utime + used.ru_stime, time.monotonic() - began
    print(
        f"sayso {' '.join(words)}: {cpu:.1f} s of CPU, {seconds:.1f} s in all, {used.ru_maxrss / 1024:.0f} MB"
    )


def measure(folder, calls):
    if not (folder / "sayso.db").exists():
        fill(folder / "sayso.db", calls)
    (folder / "config.toml").write_text("[policy]")
    (folder / "new.toml").write_text(tomli_w.dumps({"policy": POLICY}))
    run(folder, "policy", "replay", "new.toml")
    (summary,) = (line for line in (folder / "out").read_text().splitlines() if line.startswith("Judged"))
    assert summary.startswith(f"Judged {calls:,} calls"), summary
    print(summary)
    run(folder, "audit", "export", "--changes")
    filters = {
        "a person with one call": Filter(names=["rare"]),
        "a channel with one call": Filter(channel="slack:C00000099"),
        "the first day": Filter(until=START + timedelta(days=1)),
        "all days": Filter(since=START),
        "one person's changes in one channel": Filter(None, None, "slack:C00000003", ["person7"], True),
    }
    with as_it_is(folder / "sayso.db") as engine, Session(engine) as db:
        for name, wanted in filters.items():
            began = time.process_time()
            found = reader.newest(db, wanted, None, 50)
            print(f"The newest {len(found)} for {name}: {1000 * (time.process_time() - began):.0f} ms of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200_000)
    parser.add_argument("--keep", type=Path, help="keep the database in this folder, and reuse it")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        measure(folder, given.calls)


if __name__ == "__main__":
    main()
