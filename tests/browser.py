"""A real browser on a stage's console. A test module imports the `page` fixture from here."""

import re

import pytest
from playwright.async_api import async_playwright, expect

from tests.web import served

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "<img src=x onerror=alert(1)><marquee>hi</marquee>"
REPORT_CSP = "addEventListener('securitypolicyviolation', e => console.error('CSP', e.violatedDirective))"


@pytest.fixture
async def page(slack, chromium):
    """Fails the test on any console error, CSP violation, script dialog or request to another origin."""
    async with served(slack) as api, async_playwright() as playwright:
        slack.config["channels"]["web:dee"] = {"workspace": {"path": "work"}}
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page, faults = await (await browser.new_context()).new_page(), []
        expect.set_options(timeout=20_000)

        def note(message):
            # The browser logs the bot's refusals too, such as the 401 of a read that crosses a sign-out.
            if message.type == "error" and not re.search("status of 4(01|13)", message.text):
                faults.append(message.text)

        page.on("console", note)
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


async def go(page, address):
    await page.evaluate("address => { location.hash = address }", f"#/{address}")


async def fits(page):
    too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    assert not await page.locator("html, main, .scroller, dialog").evaluate_all(too_wide)


async def say(page, text):
    box = page.get_by_label("Message", exact=True)
    await box.fill(text)
    await box.press("Enter")


async def stays_text(within):
    await expect(within).to_contain_text(MARKUP)
    assert not await within.page.locator("main img, marquee").count()


async def link_for(s, user):
    direct = s.chat.direct(user)
    await s.say("!login", user, direct)
    return re.search(r"http://\S+/login#[\w-]+", (await s.sees("/login#", direct)).text)[0]


async def sign_in(s, page, user):
    await page.goto(await link_for(s, user))
    await expect(button(page, "Sign in")).to_be_visible()
    assert "#" not in page.url and not s.audit("console.signed_in")
    await button(page, "Sign in").click()
    await expect(page.get_by_role("navigation")).to_be_visible()
