"""How long the console's requests and pages take in a large database, and `!status` meanwhile.

./uvw run python -m benchmarks.console [--calls 200000] [--store sqlite|postgres] [--keep FOLDER]

It needs `chromium` on the PATH.
"""

import argparse
import asyncio
import json
import re
import shutil
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

from benchmarks import large_database
from benchmarks.console import records
from benchmarks.console.browser import time_page_loads
from benchmarks.console.records import CHANNELS, RARE
from benchmarks.speed.bots import Sayso, staged
from benchmarks.stalls.harness import Stage
from runtime.store.location import Postgres
from tests.postgres import Server, free_port

TARGET, CHAT_TARGET, REPEATS = 0.2, 0.25, 5  # The targets are in seconds.
BUSY = CHANNELS[0]
CHANGE = {"effect": "allow", "tool": "shell", "match": "kubectl get *"}
AUDIT = "/v1/audit?quick=true&"
# Each request is a path, with a body if it is a POST. Ana is an admin, and the rest are hers unless marked.
PAGES = {
    "Every page": ["/v1/me", "/v1/approvals"],
    "Chat": ["/v1/conversations", "/v1/conversations/long"],
    "Approvals": ["/v1/approvals?state=closed", "/v1/approvals/P1", "member /v1/approvals?state=closed"],
    "Turns": [
        *("/v1/filters", "member /v1/filters", "/v1/turns", "member /v1/turns", "/v1/turns?person=person7"),
        *(f"/v1/turns?outcome={outcome}" for outcome in ("failed", "call_failed", "call_denied", "unknown")),
        *(f"/v1/turns?channel={channel}" for channel in (BUSY, RARE)),
        *(f"/v1/turns?channel={BUSY}&outcome=done", "/v1/turns/1", "/v1/turns/10"),
    ],
    "Timeline": ["/v1/turns/10/timeline"],
    "Plans": ["/v1/plans", "member /v1/plans"],
    "Jobs": ["/v1/jobs", "member /v1/jobs"],
    "Policy": [
        *("/v1/channels", f"/v1/channels/{BUSY}"),
        (f"/v1/channels/{BUSY}/test", {"tool": "shell", "text": "kubectl get pods"}),
        *((f"/v1/channels/{channel}/replay", CHANGE) for channel in (BUSY, RARE)),
    ],
    "Audit": [
        AUDIT + query
        for query in (
            *(
                "",
                f"channel={BUSY}",
                f"channel={RARE}",
                "person=rare",
                "changes=true",
                "q=kubectl",
                "q=zebra",
            ),
            *("q=result", "since=2026-01-01", "until=2026-01-01", "since=2026-01-10&until=2026-04-10"),
            *(f"changes=true&channel={RARE}", f"person=person7&channel={RARE}"),
            f"changes=true&person=person7&channel={BUSY}&since=2026-01-01",
        )
    ],
    "Usage": ["/v1/usage?days=14", "/v1/usage?days=90"],
    "Health": ["/v1/health"],
    "History": ["member /v1/history", *(f"/v1/history?channel={BUSY}&q={q}" for q in ("kubectl", "zebra"))],
    "On call": ["/v1/on-call", "member /v1/on-call"],
    "Freezes": ["/v1/freezes", "member /v1/freezes"],
}
EXPORT = f"/v1/audit/export?format=csv&channel={BUSY}&until=2026-01-14"
NOT_LOADS = {"/v1/changes", "/v1/conversations/{id}/events", "/v1/audit/export"}  # These are streams.


def token_of(person):
    return f"benchmark-token-of-{person}-0123456789"


async def fetch(client, request):
    path, body = (request, None) if isinstance(request, str) else request
    who, _, path = path.rpartition(" ")
    headers = {"Authorization": f"Bearer {token_of('person7' if who else 'ana')}"}
    async with client.request("POST" if body else "GET", path, json=body, headers=headers) as response:
        assert response.status == 200, (path, await response.text())
        return await response.read()


def check_coverage(document):
    """Fail if the API has gained a route for reading that no page here asks for."""
    asked = [
        each.split()[-1].partition("?")[0]
        for page in PAGES.values()
        for each in page
        if isinstance(each, str)
    ]
    routes = {
        path for path, methods in document["paths"].items() if path.startswith("/v1/") and "get" in methods
    }
    missing = [
        r for r in routes - NOT_LOADS if not any(re.fullmatch(re.sub(r"{\w+}", "[^/]+", r), p) for p in asked)
    ]
    assert not missing, f"Add these routes to PAGES: {missing}"


async def time_pages(bot, client, chosen):
    slowest = 0
    print("| Page | Request | Median | Slowest | The bot's CPU |\n" + "|---" * 5 + "|")
    for page in chosen:
        for request in PAGES[page]:
            await fetch(client, request)
            times, cpu = [], bot.cpu
            for _ in range(REPEATS):
                began = time.monotonic()
                await fetch(client, request)
                times.append(time.monotonic() - began)
            median, name = statistics.median(times), request if isinstance(request, str) else request[0]
            figures = (f"{1000 * each:.0f} ms" for each in (median, max(times), (bot.cpu - cpu) / REPEATS))
            print(f"| {page} | `{name}` | {' | '.join(figures)} |", flush=True)
            slowest = max(slowest, median)
    return slowest


async def measure(url, chosen):
    async with staged(Sayso) as bot:
        address, people = f"127.0.0.1:{free_port()}", ("ana", "person7")
        bot.config["access"] = {"admins": ["ana"], "members": ["person7", *bot.config["access"]["admins"]]}
        bot.config |= {
            "people": {person: {} for person in people},
            "channels": {channel: {"label": f"team{number}"} for number, channel in enumerate(CHANNELS)},
            "storage": {"url": url, "keep": "3650d"},
            "http": {"listen": address, "tokens": {person: token_of(person) for person in people}},
        }
        stage = Stage(bot)
        await stage.start()
        async with aiohttp.ClientSession(f"http://{address}") as client:
            check_coverage(json.loads(await fetch(client, "/openapi.json")))
            slowest = await time_pages(bot, client, chosen)
            print(f"\nThe slowest median is {1000 * slowest:.0f} ms. The target is {1000 * TARGET:.0f} ms.\n")
            opened, reloaded = await time_page_loads(bot, chosen)
            took = f"{1000 * opened:.0f} ms to open a page, and {1000 * reloaded:.0f} ms to reload one"
            print(f"\nThe slowest medians are {took}. The target is {1000 * TARGET:.0f} ms.\n")

            async def load_pages():
                for request in (request for page in chosen for request in PAGES[page]):
                    await fetch(client, request)

            loads = {
                "with the console idle": lambda: asyncio.sleep(3),
                "while two admins make those requests without a pause": lambda: asyncio.gather(
                    load_pages(), load_pages()
                ),
                "during an export": lambda: fetch(client, EXPORT),
            }
            worst = 0
            for name, load in loads.items():
                stage.waits = []
                async with stage.probing():
                    await load()
                median, worst = statistics.median(stage.waits), max(worst, *stage.waits)
                took = f"median {1000 * median:.0f} ms, slowest {1000 * max(stage.waits):.0f} ms"
                print(f"`!status` {name}: {took}")
    return max(slowest, opened, reloaded) <= TARGET and worst <= CHAT_TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200_000)
    parser.add_argument("--store", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--keep", type=Path, help="keep the SQLite database in this folder, and reuse it")
    parser.add_argument("--page", action="append", choices=list(PAGES), help="measure only this page")
    given = parser.parse_args()
    if not shutil.which("chromium"):
        parser.error("it needs Chromium on PATH (apt-get install chromium)")
    with ExitStack() as stack:
        if given.store == "postgres":
            where = Postgres(url := stack.enter_context(Server()).database(empty=True))
        else:
            folder = (given.keep or Path(stack.enter_context(TemporaryDirectory()))).absolute()
            folder.mkdir(exist_ok=True)
            url = f"sqlite:///{(where := folder / 'sayso.db')}"
        if isinstance(where, Path) and where.exists():
            large_database.build(where, given.calls, [records.forget_arrivals])
        else:
            parts = large_database.fill_turns, large_database.fill_audit_log, *records.PARTS
            large_database.build(where, given.calls, parts)
        return 0 if asyncio.run(measure(url, given.page or list(PAGES))) else 1


if __name__ == "__main__":
    sys.exit(main())
