"""The Health, Freezes, On call and History pages, by keyboard on a phone-sized screen."""

import pytest
from playwright.async_api import expect

from tests.browser import MARKUP, button, fits, go, sign_in, stays_text
from tests.browser import page as page


@pytest.mark.only_on("sqlite")
async def test_an_admin_checks_health_freezes_reads_the_rota_and_searches(slack, page):
    s, keys = slack, page.keyboard
    (rota := s.folder / "rota").write_text("ben\n")
    s.config["groups"] = {"oncall": {"command": ["cat", str(rota)]}}
    s.channel |= {"label": "prod", "approvers": ["group:oncall"]}
    await page.set_viewport_size({"width": 360, "height": 740})
    await s.start()
    await sign_in(s, page, "dee")

    await go(page, "health")
    row = page.locator(".part", has_text="Platform").first
    await expect(row).to_contain_text("Listening")
    s.chat.errors["auth.test"] = "token_revoked"
    await keys.press("Tab")
    await keys.press("Enter")
    await expect(row).to_contain_text("token_revoked")
    await expect(row.locator("time")).to_be_visible()
    await fits(page)
    await expect(page.get_by_text("with 1 failing")).to_be_visible()
    s.chat.errors.clear()
    await expect(page.get_by_role("heading", name="Nothing is failing")).to_be_visible()
    await expect(page.get_by_text("with 1 failing")).to_be_hidden()

    await go(page, "freezes")
    await expect(page.get_by_text("Nothing is frozen")).to_be_visible()
    await keys.press("Tab")
    await keys.type("All prod")
    for text in ("45 min", MARKUP):
        await keys.press("Tab")
        await keys.insert_text(text)
    await keys.press("Enter")
    await stays_text(page.get_by_role("article", name="Freeze of prod"))
    await fits(page)
    await button(page, "Lift").press("Enter")
    await expect(page.get_by_text("Nothing is frozen")).to_be_visible()

    await go(page, "on-call")
    card = page.locator(".card", has_text="prod")
    await expect(card).to_contain_text("One approval from: ben", ignore_case=True)
    rota.write_text("ana\n")
    await s.app.runtime.groups.refresh("oncall")
    await expect(card).to_contain_text("One approval from: ana", ignore_case=True)
    await fits(page)

    await go(page, "history")
    await expect(page.get_by_label("Channel")).to_contain_text("prod")
    await keys.type("kiwi\n")
    await expect(page.get_by_text("Nothing earlier")).to_be_visible()
    await s.ask(f"kiwi {MARKUP}")
    await stays_text(page.get_by_role("article"))
    await fits(page)
