"""The console in a real browser."""

import re
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.browser import MARKUP, button, say, sign_in, stays_text, visit
from tests.browser import page as page
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import code_of, rule, shell

COMMAND = f"echo x >> count; echo '{MARKUP}'"
ANSWER = f"It is **done**: {MARKUP} ![a](/pixel) [docs](/docs)\n\n| n |\n|--:|\n| 1 |"


async def chat_and_approve(s, page):
    s.model.on("go", shell(COMMAND, "On it."), Reply(ANSWER))
    await say(page, f"go {MARKUP}")
    dialog = page.get_by_role("dialog")
    await stays_text(dialog)
    await expect(page.get_by_label("Message", exact=True)).to_be_focused()
    await page.keyboard.press("Enter")
    await page.keyboard.press("Escape")
    await expect(dialog).to_be_hidden()
    assert not s.audit("vote")
    # In one task of the page's, so that no time passes between the two.
    reopen = "review => { review.click(); return document.querySelector('dialog .primary').disabled }"
    assert await button(page, "Review").evaluate(reopen)
    await page.clock.fast_forward(1000)
    await button(dialog, "Approve").click()
    reply = page.locator(".reply:not(.draft)", has_text="It is done")
    await stays_text(reply)
    await expect(reply.locator("strong")).to_have_text("done")
    await expect(reply.get_by_role("link", name="docs")).to_have_attribute("rel", re.compile("noopener"))
    await expect(dialog).to_be_hidden()
    await expect(button(page, "Stop")).to_be_hidden()
    await stays_text(page.locator(".said"))
    await stays_text(page.locator(".threads"))
    assert s.lines() == ["x"]


async def deny_and_answer(s, page):
    question = Reply(calls=[("ask_user", {"question": "Which?", "options": ["red", MARKUP]})])
    s.model.on("again", shell(COMMAND), question, Reply("Noted."))
    await say(page, "again")
    await page.get_by_label("Reason for denying").fill("once is enough")
    await button(page, "Deny").click()
    await button(page, MARKUP).click()
    await stays_text(page.locator(".prompt", has_text="Answered by"))
    await expect(page.get_by_role("log")).to_contain_text("Denied by Dee: once is enough")
    assert s.lines() == ["x"]


async def approve_from_slack(s, page):
    await s.ask(f"!sh {COMMAND}")
    prompt = await s.prompt()
    await visit(page, "Approvals")
    card = page.get_by_role("article", name=code_of(prompt))
    await stays_text(card)
    await expect(page.locator("nav .count")).to_have_text("1")
    await card.get_by_role("textbox").fill("half a thought")
    async with page.expect_response("**/v1/approvals"):
        await s.ask("!whoami")
    await expect(button(card, "Approve")).to_be_enabled()
    await expect(card.get_by_role("textbox")).to_have_value("half a thought")
    await button(card, "Approve").click()
    await until(lambda: "Approved by Dee" in prompt.text and s.lines() == ["x", "x"])
    await button(page, "Clear closed requests").click()
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()


async def read_the_records(s, page):
    await visit(page, "Turns")
    await page.locator("a.row", has_text=f"go {MARKUP}").click()
    await stays_text(page.locator(".call"))
    for layer in ("runtime", "model", "people", "tool", "host"):
        await expect(page.locator(f".bar.{layer}").first).to_be_visible()

    await visit(page, "Audit")
    await page.get_by_role("searchbox").fill(f"call.ok {s.place.channel}")
    await button(page, "Search").click()
    await expect(page.locator("details")).to_have_count(1)
    await page.locator("summary").click()
    await stays_text(page.locator("details pre"))
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Export JSONL").click()
    assert len(Path(await (await download.value).path()).read_text().splitlines()) == 1

    await visit(page, "Usage")
    await expect(page.get_by_role("img", name="Tokens").locator("rect").first).to_be_visible()
    await expect(page.get_by_role("img", name="Approval waits").locator("rect").first).to_be_visible()
    await visit(page, "Health")
    await expect(page.locator(".row", has_text="slack")).to_contain_text("Listening")


@pytest.mark.only_on("postgres", to_save_time=True)
async def test_an_admin_signs_in_chats_approves_and_reads_every_page(slack, page):
    s = slack
    s.config["policy"]["rules"] = [rule("allow", "printf *")]
    await s.start()
    await sign_in(s, page, "dee")
    await chat_and_approve(s, page)
    await deny_and_answer(s, page)
    await approve_from_slack(s, page)
    await visit(page, "Chat")
    await expect(page.get_by_role("log")).to_contain_text("Noted.")
    await say(page, f"!sh printf '{MARKUP}'")
    await stays_text(page.locator(".ours pre"))
    await read_the_records(s, page)
    await button(page, "Sign out").click()
    await expect(page.get_by_role("main")).to_contain_text("!login")
