"""The Turns, Audit, Usage and Policy pages in a real browser, at the size of a phone."""

import json
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.browser import MARKUP, button, fits, go, sign_in, stays_text
from tests.browser import page as page
from tests.e2e.test_api_records import README_LINE, done
from tests.fakes.model import Reply
from tests.stage import shell


async def downloaded(page, control):
    async with page.expect_download() as download:
        await control.press("Enter")
    return Path(await (await download.value).path()).read_text()


async def read_turns(s, page):
    await go(page, "turns?outcome=failed")
    await expect(page.get_by_text("No turns")).to_be_visible()
    s.model.on("broken", Reply(status=401))
    await done(s, "broken")
    await expect(page.locator("a.row")).to_contain_text("Model: ")
    await page.get_by_label("Outcome").select_option("call_failed")
    row = page.locator("a.row", has_text="go ")
    await expect(row).to_contain_text("prod")
    await fits(page)
    await row.press("Enter")
    await stays_text(page.locator(".output pre"))
    await fits(page)
    await page.get_by_role("link", name="Timeline of the whole").press("Enter")
    await expect(page.locator(".event code").filter(has_text="go ")).to_have_text(f"go **`{MARKUP}")
    await stays_text(page.locator(".postmortem"))
    assert (await downloaded(page, button(page, "Download Markdown"))).startswith("# Timeline")


async def read_audit(s, page):
    await go(page, "audit")
    channel, words = page.get_by_label("Channel"), page.get_by_label("Words")
    await expect(channel).to_contain_text("prod")
    await words.fill("prod")
    await words.press("Enter")
    await button(page, "Search for the word “prod” instead").press("Enter")
    await expect(channel).to_have_value("")
    await words.fill("echo #Prod")
    await words.press("Enter")
    await expect(channel).to_have_value(s.place.channel)
    await expect(words).to_have_value("echo")
    await page.get_by_label("Only changes").press("Space")
    rows = page.locator("details")
    await expect(rows).to_contain_text(["Approved by Ana"])
    await done(s, "!sh echo private", place=s.chat.direct("ana"), answer=1)
    await done(s, "!sh echo later", answer=1)
    await expect(rows.locator(".badge")).to_have_text(["ok", "failed"])
    await fits(page)
    lines = (await downloaded(page, page.get_by_role("link", name="Export JSONL"))).splitlines()
    assert [json.loads(line)["channel"] for line in lines] == [s.place.channel] * 2


async def change_policy(s, page):
    await done(s, f"!sh {README_LINE}", answer=2)
    await go(page, "policy")
    await page.get_by_label("Channel").select_option(s.place.channel)
    await page.reload()
    await expect(page.get_by_label("Channel")).to_have_value(s.place.channel)
    await page.get_by_label("Matches").press("Enter")
    await page.get_by_label("Command or arguments").fill(README_LINE)
    await page.keyboard.press("Enter")
    verdict = page.locator("[role=status] .badge")
    await expect(verdict).to_have_text("ask")
    assert not s.audit("policy.changed") and not await page.locator(".review").count()

    await page.get_by_role("combobox", name="Change").press("ArrowDown")
    await page.get_by_label("Lasts").fill("45 min")
    await page.get_by_label("Matches").fill(README_LINE)
    await page.keyboard.press("Enter")
    await expect(page.locator(".review")).to_contain_text("1 call that people denied would run unasked")
    await fits(page)
    await page.keyboard.press("Enter")
    assert not s.audit("policy.changed")
    for key in ("Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(verdict).to_have_text("allow")
    await done(s, f"!policy deny shell \"echo '{MARKUP}'\"", "dee")
    await stays_text(page.get_by_role("table"))
    await button(page, "Revoke").first.press("Enter")
    await expect(verdict).to_have_text("ask")
    await expect(page.get_by_text("Saved as rule")).to_be_hidden()
    await page.get_by_label("Tool").last.select_option("read_file")
    await expect(verdict).to_be_hidden()


@pytest.mark.only_on("sqlite", to_save_time=True)
async def test_an_admin_works_in_the_pages_by_keyboard_on_a_phone(slack, page):
    s = slack
    s.channel["label"] = "prod"
    await s.start()
    await page.set_viewport_size({"width": 360, "height": 740})
    s.model.on("go", shell(f"echo first; echo '{MARKUP}'; exit 3"), Reply("It failed."))
    await done(s, f"go **`{MARKUP}", answer=1)
    await sign_in(s, page, "dee")
    await expect(page.get_by_role("navigation")).to_be_visible()
    await read_turns(s, page)
    await read_audit(s, page)
    await go(page, "usage")
    await expect(page.locator(".card", has_text="By channel")).to_contain_text("prod")
    await fits(page)
    await change_policy(s, page)
