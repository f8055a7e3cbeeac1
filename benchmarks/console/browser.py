"""Times each page in Chromium, by the browser's own clock, until the frame that shows its data is drawn."""

import asyncio
import re
import shutil
import statistics
import sys
from asyncio.subprocess import PIPE, STDOUT
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

from benchmarks.console.records import CHANNELS
from tests.browser import FLAGS, button

REPEATS = 5
# Each page has its addresses, with what must be on it once it has loaded.
VIEWS = {
    "Chat": {"chat/long": ".reply"},
    "Approvals": {"approvals": "details"},
    "Turns": {"turns": "a.row", "turns?outcome=failed": "a.row", "turns/10": ".call"},
    "Timeline": {"turns/10?timeline": ".event"},
    "Plans": {"plans": ".plan"},
    "Jobs": {"jobs": "article"},
    "Policy": {f"policy?channel={CHANNELS[0]}": ".facts"},
    "Audit": {f"audit?{query}": "details" for query in ("", "since=2026-01-01", "changes=true", "q=kubectl")},
    "Usage": {"usage": ".shares", "usage?days=90": ".shares"},
    "Health": {"health": ".part"},
    "History": {f"history?channel={CHANNELS[0]}&q=kubectl": ".earlier"},
    "On call": {"on-call": ".facts"},
    "Freezes": {"freezes": ".empty"},
}
# `drawn` gives the time since the navigation began. A timer that is set in a frame runs after its painting.
WATCH = """
window.drawn = (wanted) => new Promise((resolve) => {
  const watcher = new MutationObserver(() => {
    if (!document.querySelector(`main ${wanted}`) || document.querySelector("main .loading")) return;
    watcher.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
  });
  watcher.observe(document, { childList: true, subtree: true });
});
if (sessionStorage.wanted) window.loaded = drawn(sessionStorage.wanted);
"""
OPEN = """async ([address, wanted]) => {
  const [began, ended] = [performance.now(), drawn((sessionStorage.wanted = wanted))];
  location.hash = `#/${address}`;
  return (await ended) - began;
}"""


@asynccontextmanager
async def signed_in(bot, person):
    command = (sys.executable, "-m", "bot", "login", person, "--config", bot.folder / "config.toml")
    login = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=STDOUT)
    said = (await login.communicate())[0].decode()
    link = re.search(r"http://\S+", said)
    assert link, said
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = await browser.new_page()
        await page.add_init_script(WATCH)
        await page.goto(link[0])
        await button(page, "Sign in").click()
        await page.get_by_role("navigation").wait_for()
        yield page
        await browser.close()


async def check_coverage(page):
    """Fail if the console has gained a page that is not timed here."""
    names = await page.locator("nav a span:not(.count)").all_text_contents()
    missing = set(names) - set(VIEWS)
    assert names and not missing, f"Add these pages to VIEWS: {missing}"


async def load_twice(page, address, wanted):
    """Return the seconds that it takes to open the page from another one, and then to reload it."""
    await page.evaluate("location.hash = '#/nothing'")
    await page.get_by_text("No such page").wait_for()
    await asyncio.sleep(0.3)  # The last page's requests end meanwhile.
    opened = await page.evaluate(OPEN, [address, wanted])
    await asyncio.sleep(0.3)
    await page.reload(wait_until="commit")
    reloaded = await page.evaluate("loaded")
    assert not await page.locator("[role=alert]:visible").all_text_contents(), address
    return opened / 1000, reloaded / 1000


async def time_page_loads(bot, chosen):
    """Print a table, and return the slowest median of opening a page and that of reloading one."""
    medians = []
    print("| Page | Address | Opened, median | Slowest | Reloaded, median | Slowest |\n" + "|---" * 6 + "|")
    async with signed_in(bot, "ana") as page:
        await check_coverage(page)
        for name in chosen:
            for address, wanted in VIEWS.get(name, {}).items():
                async with asyncio.timeout(120):  # A page that never shows its data ends the run.
                    _, *loads = [await load_twice(page, address, wanted) for _ in range(1 + REPEATS)]
                kinds = list(zip(*loads, strict=True))
                medians.append([statistics.median(times) for times in kinds])
                figures = (f"{1000 * of(times):.0f} ms" for times in kinds for of in (statistics.median, max))
                print(f"| {name} | `#/{address}` | {' | '.join(figures)} |", flush=True)
    return [max((each[kind] for each in medians), default=0) for kind in (0, 1)]
