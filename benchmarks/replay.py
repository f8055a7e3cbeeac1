"""How long it takes to replay, export and filter a large audit log, and how much memory that needs.

    python -m benchmarks.replay [--calls 200000] [--keep FOLDER]

Each call is one of the operations lines in the policy tests, with a different name in it. Its first verdict
comes from a policy with no rules. The commands run as real processes, so their start-up is included.
"""

import argparse
import os
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w
from sqlmodel import Session

from benchmarks.large_database import START, build, fill_audit_log
from runtime.audit import reader
from runtime.audit.reader import Filter
from runtime.store.reading import as_it_is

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
        build(folder / "sayso.db", calls, [fill_audit_log])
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
