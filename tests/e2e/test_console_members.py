"""A member's pages in a real browser: Chat, Approvals, Plans and Jobs, and signing in and out."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.browser import MARKUP, button, fits, go, link_for, say, sign_in, stays_text, visit
from tests.browser import page as page
from tests.e2e.test_background import job
from tests.e2e.test_plans import WAIT, sh, step
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import code_of, shell

pytestmark = pytest.mark.only_on("sqlite")
PHONE = {"width": 360, "height": 700}


@pytest.fixture
def s(slack):
    slack.config["channels"]["web:ana"] = {"workspace": {"path": "work"}}
    return slack


async def press(control):
    """Reach the control with Tab alone, and press Enter on it."""
    await expect(control).to_be_enabled()
    for _ in range(40):
        if await control.evaluate("control => control === document.activeElement"):
            return await control.page.keyboard.press("Enter")
        await control.page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {control}")


async def test_chat_on_a_phone_by_keyboard(s, page):
    thinking, box = asyncio.Event(), page.get_by_label("Message", exact=True)
    writes = Reply(calls=[("write_file", {"path": "a.txt", "content": "x" * 300})], hold=thinking)
    s.model.on("write", writes, Reply("Written."))
    s.model.on("wait", shell(WAIT))
    s.model.on("steer", Reply("Steered."))
    s.config["limits"]["message_chars"] = 1000
    await s.start()
    await page.set_viewport_size(PHONE)
    await sign_in(s, page, "ana")

    await say(page, "write it")
    await page.keyboard.type("half a ")
    thinking.set()
    dialog = page.get_by_role("dialog")
    await expect(dialog).to_be_visible()
    await page.keyboard.type("thought")
    await expect(box).to_have_value("half a thought")
    await fits(page)
    await press(button(dialog, "Approve"))
    await expect(page.locator(".prompt .outcome")).to_have_text("Approved by Ana. It ran.")
    await press(button(page, "Undo last change"))
    await press(button(dialog, "Approve"))
    await until(lambda: not (s.work / "a.txt").exists())

    await expect(button(page, "Stop")).to_be_hidden()
    await say(page, "wait")
    await press(button(dialog, "Approve"))
    await until(s.lines)
    await say(page, "!whoami")  # The reply to a command does not end the turn, and nor does a refusal.
    await expect(box).to_be_empty()
    await say(page, "x" * 1001)
    await expect(page.get_by_role("alert")).to_contain_text("too long")
    await expect(box).to_have_value("x" * 1001)
    await page.reload()
    await expect(page.get_by_text("Working…")).to_be_visible()
    await expect(button(page, "Stop")).to_be_visible()
    await say(page, "steer left")
    await expect(page.get_by_role("log")).to_contain_text("before my next step")
    await box.fill("afterwards")
    await press(button(page, "Send after this turn"))
    await expect(page.get_by_text("Working… 1 more waiting.")).to_be_visible()
    (s.work / "go").touch()
    await expect(page.get_by_role("log")).to_contain_text("You said: afterwards")
    await expect(button(page, "Stop")).to_be_hidden()
    assert "steer left" in str(s.model.requests[-1].raw) and s.query(
        "select 1 from turn where state = 'merged'"
    )


async def test_a_long_conversation_opens_at_its_end_in_any_number_of_tabs(s, page):
    await s.start()
    await sign_in(s, page, "ana")
    await say(page, "first")
    await expect(page.locator(".ended")).to_be_visible()
    s.query(
        "insert into outgoing (conversation_id, slot, kind, event, pending, created_at) "
        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 6000) "
        "select conversation_id, 'old' || i, kind, replace(event, 'first', 'message ' || i), false, "
        "created_at from n, (select * from outgoing where kind = 'Said' order by id desc limit 1)"
    )
    await page.reload()
    await expect(page.locator(".said").last).to_be_in_viewport()
    await expect(page.locator(".said")).to_have_count(50)
    await button(page, "Show earlier messages").click()
    await expect(page.locator(".said").first).to_have_text("message 5901")
    for _ in range(6):
        tab = await page.context.new_page()
        await tab.goto(page.url)
        await expect(tab.locator(".said").last).to_have_text("message 6000")
    await say(tab, "hello")
    for each in (tab, page):
        await expect(each.get_by_role("log")).to_contain_text("You said: hello")


async def test_approvals_show_questions_lapsed_votes_and_outcomes(s, page):
    s.channel |= {"approvers": ["ana", "ben"], "quorum": 2}
    question = {"question": f"Which **colour**? {MARKUP}", "options": ["red", "blue"]}
    s.model.on("pick", Reply(calls=[("ask_user", question)]), Reply("Noted."))
    await s.start()
    await page.set_viewport_size(PHONE)
    await sign_in(s, page, "ana")
    await visit(page, "Approvals")
    await s.ask("pick")
    card = page.get_by_role("article", name="Question")
    await stays_text(card)
    await expect(card.locator("strong")).to_have_text("colour")
    await expect(page.locator("nav .count")).to_have_text("1")
    await expect(card).to_contain_text("#team-c00000001")
    await press(button(card, "blue"))
    await expect(card).to_contain_text("Answered by Ana: blue")

    await s.ask("!sh touch a")
    prompt = await s.prompt()
    card = page.get_by_role("article", name=code_of(prompt))
    await s.answer(prompt, 1, "ben")
    await expect(card).to_contain_text("So far: Ben")
    await s.time_passes(minutes=11)
    await expect(card.get_by_role("status")).to_contain_text("It did not run.")
    await expect(card).not_to_contain_text("So far")
    await fits(page)
    await press(button(card, "Ask again"))
    await expect(page.get_by_role("article", name="Approval")).to_have_count(2)
    card = page.get_by_role("article").last
    await press(card.get_by_text("Ask about this first"))
    await card.get_by_label("Your question").fill("why?")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("log")).to_contain_text("is still open, and unchanged")
    await expect(page.get_by_role("dialog")).to_contain_text("touch a")


async def test_plans_and_jobs_follow_the_work(s, page):
    steps = [step(1), sh(f"{WAIT}; exit 1"), step(3)]
    s.model.on("move", Reply(calls=[("plan", {"title": MARKUP, "steps": steps})]), Reply("Rolled back."))
    s.model.on("tail", job(f"echo '{MARKUP}'; sleep 600"), Reply("Begun."))
    await s.start()
    await page.set_viewport_size(PHONE)
    await sign_in(s, page, "ana")
    await press(button(page, "More"))
    await press(page.get_by_role("link", name="Plans"))
    await s.ask("move")
    await s.answer(await s.prompt(), 1)
    card = page.get_by_role("article")
    await stays_text(card)
    await expect(card.locator("li .badge")).to_have_text(["done", "running", "to come"])
    (s.work / "go").touch()
    await expect(card.locator("li .badge")).to_have_text(["done", "done", "failed", "not run"])
    await expect(card).to_contain_text("Rollback: echo undo1")
    await expect(card).to_contain_text("1 of 3 steps succeeded, 1 undone")
    await fits(page)

    await press(button(page, "More"))
    await press(page.get_by_role("link", name="Jobs"))
    await s.ask("tail")
    await s.answer(await s.prompt(count=2), 1)
    await stays_text(card)
    await press(button(card, "Stop job 1"))
    await expect(card.locator(".badge")).to_have_text("stopped")
    await fits(page)


async def test_a_second_sign_in_clears_every_tab_and_a_failed_sign_out_says_so(s, page):
    await s.start()
    await sign_in(s, page, "ana")
    other = await page.context.new_page()
    await other.goto(page.url.partition("#")[0])
    await say(other, "only for Ana")
    await expect(other.get_by_role("log")).to_contain_text("You said")
    await other.get_by_label("Message", exact=True).fill("unsent, and only for Ana")
    await page.goto(await link_for(s, "ben"))
    await button(page, "Sign in").click()
    await expect(other.locator(".who")).to_contain_text("Ben")
    await expect(other.get_by_label("Message", exact=True)).to_be_empty()
    await expect(other.locator("body")).not_to_contain_text("only for Ana")

    await other.route("**/logout", lambda route: route.abort(), times=1)
    await button(other, "Sign out").click()
    async with other.expect_response("**/v1/approvals"):
        await s.ask("hello")
    await expect(other.get_by_role("alert")).to_contain_text("cannot be reached")
    await button(page, "Sign out").click()
    for each in (page, other):
        await expect(each.get_by_role("heading")).to_have_text("You are signed out")


async def test_a_long_approval_keeps_its_buttons_in_view_and_says_that_there_is_more(s, page):
    await s.start()
    await page.set_viewport_size(PHONE)
    await sign_in(s, page, "ana")
    await say(page, "!sh " + "\n".join(f"echo line {n}." for n in range(60)))
    for address in ("", "approvals"):
        if address:
            await go(page, address)
        card = page.get_by_role("article")
        await expect(button(card, "Approve")).to_be_in_viewport(ratio=1)
        await expect(card.get_by_text("echo line 0.")).to_be_in_viewport()
        await expect(card.get_by_text("more to read")).to_be_in_viewport()
        await card.get_by_text("Ask about this first").scroll_into_view_if_needed()
        await expect(card.get_by_text("more to read")).to_be_hidden()
