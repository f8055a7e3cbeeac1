"""The console in a real browser."""

import re
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import code_of, rule, shell
from tests.web import served

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "<img src=x onerror=alert(1)><marquee>hi</marquee>"
COMMAND = f"echo x >> count; echo '{MARKUP}'"
ANSWER = f"It is **done**: {MARKUP} ![a](/pixel) [docs](/docs)\n\n| n |\n|--:|\n| 1 |"
REPORT_CSP = "addEventListener('securitypolicyviolation', e => console.error('CSP', e.violatedDirective))"


@pytest.fixture
async def page(slack, chromium):
    """Fails the test on any console error, CSP violation, script dialog or request to another origin."""
    async with served(slack) as api, async_playwright() as playwright:
        slack.config["channels"]["web:dee"] = {"workspace": {"path": "work"}}
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page, faults = await browser.new_page(), []
        left = []  # a poll that crosses the sign-out gets a 401, which the browser logs
        expect.set_options(timeout=20_000)

        def note(message):
            if message.type == "error" and not (left and "status of 401" in message.text):
                faults.append(message.text)

        page.on("console", note)
        page.on("request", lambda sent: sent.url.endswith("/logout") and left.append(sent))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda sent: sent.url.startswith(f"{api.url}/") or faults.append(sent.url))
        await page.add_init_script(REPORT_CSP)
        await page.clock.install()  # it runs as usual, but a wait can be skipped
        yield page
        await browser.close()
        assert not faults


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def visit(page, name):
    await page.get_by_role("navigation").get_by_role("link", name=name).click()


async def say(page, text):
    box = page.get_by_label("Message", exact=True)
    await box.fill(text)
    await box.press("Enter")


async def stays_text(within):
    await expect(within).to_contain_text(MARKUP)
    assert not await within.page.locator("main img, marquee").count()


async def sign_in(s, page, user):
    direct = s.chat.direct(user)
    await s.say("!login", user, direct)
    link = re.search(r"http://\S+/login#[\w-]+", (await s.sees("/login#", direct)).text)[0]
    await page.goto(link)
    await expect(button(page, "Sign in")).to_be_visible()
    assert "#" not in page.url and not s.audit("console.signed_in")
    await button(page, "Sign in").click()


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


async def edit_policy(page):
    await visit(page, "Policy")
    await page.get_by_label("Channel").select_option("web:dee")
    await page.get_by_label("Matches").fill(f"echo '{MARKUP}'")
    await button(page, "Add").click()
    grants = page.get_by_role("table").filter(has=button(page, "Revoke"))
    await stays_text(grants)
    await page.get_by_label("Command or arguments").fill(f"echo '{MARKUP}'")
    await button(page, "Test").click()
    await expect(page.locator("[role=status] .badge")).to_have_text("allow")
    await button(page, "Revoke").click()
    await expect(grants).to_be_hidden()
    await button(page, "Test").click()
    await expect(page.locator("[role=status] .badge")).to_have_text("ask")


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
    assert len(Path(await (await download.value).path()).read_text().splitlines()) == len(s.audit())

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
    await edit_policy(page)
    await visit(page, "Chat")
    await expect(page.get_by_role("log")).to_contain_text("Noted.")
    await say(page, f"!sh printf '{MARKUP}'")
    await stays_text(page.locator(".ours pre"))
    await read_the_records(s, page)
    await button(page, "Sign out").click()
    await expect(page.get_by_role("main")).to_contain_text("!login")
