"""OAuth for MCP servers: a whole bot, a server built with the SDK, and a strict authorization server."""

import logging
import os
import re
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import pytest
from mcp.client.oauth import issuer_hash
from playwright.async_api import async_playwright

from bot.config import load_config
from bot.doctor import tools as doctor
from runtime.mcp.sign_ins import KEY_VARIABLE
from runtime.protocol import StartupError
from tests.browser import FLAGS
from tests.fakes.authorization import AuthorizationServer
from tests.fakes.chat import until
from tests.fakes.mcp_sdk_server import SdkServer
from tests.fakes.model import Reply
from tests.stage import free_port

KEY = "marker-encryption-key-0123456789abcdef"
NEEDS_SIGN_IN = "it needs a sign-in. An admin can send !mcp login t in a direct chat with the bot"


@asynccontextmanager
async def tickets(s, monkeypatch, only=None):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    async with AuthorizationServer() as issuer, SdkServer(issuer, only) as server:
        s.config["http"] = {"listen": f"127.0.0.1:{free_port()}"}
        s.config["mcp"] = {"t": {"url": server.url, "oauth": {}, "read": ["whoami"]}}
        s.issuer, s.server, s.table = issuer, server, s.config["mcp"]["t"]
        yield s
        await s.stop()


@pytest.fixture
async def s(telegram, monkeypatch):
    async with tickets(telegram, monkeypatch) as stage:
        yield stage


class Browser:
    def __init__(self):
        self._cookies = aiohttp.CookieJar(unsafe=True)

    async def visit(self, url, body=None):
        async with (
            aiohttp.ClientSession(cookie_jar=self._cookies) as client,
            client.request("POST" if body else "GET", url, data=body, allow_redirects=False) as response,
        ):
            data = await response.json(content_type=None) if body else None
            return SimpleNamespace(
                status=response.status, text=await response.text(), json=data, headers=response.headers
            )

    async def open(self, link):
        """As the page's button does."""
        return await self.visit(*link.split("#"))

    async def callback_for(self, link):
        opened = await self.open(link)
        assert opened.status == 200, opened.text
        return (await self.visit(opened.json["url"])).headers["Location"]


async def new_link(s):
    direct = s.chat.direct("dee")
    count = s.count("This link signs me in", direct) + 1
    await s.say("!mcp login t", "dee", direct)
    return re.search(r"http\S+", (await s.sees("This link signs me in", direct, count=count)).text)[0]


async def health_is(s, text):
    health = s.app.runtime.store.app.servers.health
    await until(lambda: text in health()["t"], why=health)


async def sign_in(s):
    browser = Browser()
    done = await browser.visit(await browser.callback_for(await new_link(s)))
    assert done.status == 200, done.text
    await until(lambda: s.app.runtime.store.app.servers.health() == {"t": "ok"})


async def finding(s):
    (found,), _ = await doctor.servers(load_config(s.write_config(), os.environ))
    return found


async def test_a_sign_in_outlives_restarts_and_is_renewed_and_never_shown(each, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "runtime")
    async with tickets(each, monkeypatch, "modern" if each.chat.name == "slack" else "handshake") as s:
        s.model.on("who", Reply(calls=[("t__whoami", {})]), Reply("Asked."))
        await s.start()
        await health_is(s, NEEDS_SIGN_IN)
        link, browser = await new_link(s), Browser()
        assert (await browser.visit(link)).status == 200  # as a link preview would, which spends nothing
        await s.restart()
        callback = await browser.callback_for(link)
        await s.restart()
        assert "signed in to t" in (await browser.visit(callback)).text
        await s.sees("Signed in to t.", s.chat.direct("dee"))
        await health_is(s, "ok")
        await s.stop()

        s.issuer.access.clear()
        s.fork()
        await until(lambda: "MCP server t is connected" in s.log and "Serving" in s.log, why=lambda: s.log)
        await s.ask("!run t__whoami")
        await s.sees("acting as dee@example.com with [secret]")
        await s.kill()
        s.issuer.access.clear()
        await s.start()
        await s.ask("who are you there?")
        await s.sees("Asked.")
        assert s.issuer.grant_types == ["authorization_code", "refresh_token", "refresh_token"]
        assert s.server.ran == ["whoami"] * 2 and "with [secret]" in str(s.model.requests)

        stored = s.stored()
        await s.ask("!mcp logout t", "dee")
        await s.sees("Signed out of t.")
        await until(lambda: s.issuer.grants[0].revoked)
        await health_is(s, NEEDS_SIGN_IN)
        await s.ask("!run t__whoami", "ben")
        await s.sees("it needs a sign-in")
        assert s.server.ran == ["whoami"] * 2 and s.query("select key from signin") == []

        entries = [(entry["event"], entry["server"], entry["by"]["person"]) for entry in s.audit("mcp.")]
        assert entries == [
            (f"mcp.{event}", "t", "dee") for event in ("link_issued", "signed_in", "signed_out")
        ]
        ours = [
            record.getMessage() for record in caplog.records if record.name.startswith(("runtime", "bot"))
        ]
        shared = str([s.texts(), s.model.requests, s.audit(), ours, s.log])
        assert link.split("#")[1] not in shared
        assert not [secret for secret in (KEY, *s.issuer.issued) if secret in shared + stored]


@pytest.mark.only_on("sqlite")
async def test_a_real_browser_signs_in(s, chromium):
    await s.start()
    async with async_playwright() as playwright:
        page = await (await playwright.chromium.launch(executable_path=chromium, args=FLAGS)).new_page()
        await page.goto(await new_link(s))
        await page.get_by_role("button", name="Continue").click()
        await page.get_by_text("sayso is signed in to t.").wait_for()
    await s.sees("Signed in to t.", s.chat.direct("dee"))


async def test_only_an_admin_in_a_direct_chat_gets_a_link(s):
    await s.start()
    await s.ask("!mcp login t", "dee")
    await s.sees("in a direct chat with me")
    for count, verb in enumerate(("login", "logout"), 1):
        await s.say(f"!mcp {verb} t", "ana", s.chat.direct("ana"))
        await s.sees("Only an admin", s.chat.direct("ana"), count=count)
    await s.say("!mcp login other", "dee", s.chat.direct("dee"))
    await s.sees("no MCP server of that name", s.chat.direct("dee"))
    assert [entry["event"] for entry in s.audit("mcp.")] == ["mcp.refused"] * 2
    assert s.query("select key from signin") == []


async def test_a_callback_counts_only_in_the_browser_that_began_it(s):
    await s.start()
    link, first, second = await new_link(s), Browser(), Browser()
    callback = await first.callback_for(link)
    assert (await second.open(link)).status == 403
    assert (await second.visit(callback)).status == 403
    await second.callback_for(await new_link(s))
    assert (await second.visit(callback)).status == 400
    assert s.issuer.issued == []
    assert (await first.visit(callback)).status == 200
    assert (await first.visit(callback)).status == 403
    assert len(s.audit("mcp.signed_in")) == len(s.audit("mcp.sign_in_failed")) == 1


async def test_an_attempt_ends_with_time_a_refusal_a_sign_out_or_the_admins_rights(s):
    await s.start()
    link, browser = await new_link(s), Browser()
    await s.time_passes(minutes=11)
    assert (await browser.open(link)).status == 403

    s.issuer.user = None
    assert "access was denied" in (await browser.visit(await browser.callback_for(await new_link(s)))).text

    s.issuer.user = "dee@example.com"
    callback = await browser.callback_for(await new_link(s))
    await s.ask("!mcp logout t", "dee")
    await s.sees("I was not signed in")
    assert (await browser.visit(callback)).status == 403

    callback = await browser.callback_for(await new_link(s))
    s.config["access"] = {"admins": ["ana"], "members": ["dee"]}
    await s.restart()
    assert (await browser.visit(callback)).status == 403
    assert s.issuer.issued == []


async def test_a_lapsed_sign_in_and_a_missing_scope_run_nothing_and_say_what_to_do(s):
    await s.start()
    await sign_in(s)
    s.server.lacks_scope = "admin"
    await s.ask("!run t__whoami")
    await s.sees("it needs more scopes (admin)")
    s.server.lacks_scope, s.issuer.grants[0].revoked = "", True
    await s.ask("!run t__whoami")
    assert "The call did not run" in (await s.sees("it needs a sign-in")).text
    assert s.server.ran == []
    s.issuer.user = "ops@example.com"
    await sign_in(s)
    await s.ask("!run t__whoami")
    await s.sees("acting as ops@example.com")


async def test_another_key_opens_nothing_and_destroys_nothing(s, monkeypatch):
    await s.start()
    await sign_in(s)
    monkeypatch.setenv(KEY_VARIABLE, KEY.upper())
    await s.restart()
    await health_is(s, f"does not open with this {KEY_VARIABLE}")
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    await s.restart()
    await until(lambda: s.app.runtime.store.app.servers.health() == {"t": "ok"})


async def test_a_client_can_be_registered_by_hand(s):
    s.issuer.registers = False
    redirect = f"http://{s.config['http']['listen']}/mcp/t/callback/{issuer_hash(s.issuer.url)}"
    await s.start()
    assert f"redirect URI {redirect}," in (await Browser().open(await new_link(s))).json["detail"]
    s.issuer.clients["ours"] = {"client_secret": "a-secret-of-ours", "redirect_uris": [redirect]}
    s.table["oauth"] = {"issuer": s.issuer.url, "client_id": "ours", "client_secret": "a-secret-of-ours"}
    await s.restart()
    await sign_in(s)
    assert s.issuer.grants[-1].client == "ours"


async def test_client_credentials_need_no_browser_and_no_key(s, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE)
    del s.config["http"]
    client = {"issuer": s.issuer.url, "client_id": s.issuer.ROBOT, "client_secret": "not-the-secret"}
    s.table["oauth"] = {"grant": "client_credentials", **client}
    found = await finding(s)
    assert "invalid_client" in found.text and "[mcp.t.oauth]" in found.fix
    s.table["oauth"]["client_secret"] = s.issuer.ROBOT_SECRET
    await s.start()
    for count in (1, 2):
        await until(lambda: s.app.runtime.store.app.servers.health() == {"t": "ok"})
        await s.ask("!run t__whoami")
        await s.sees("acting as robot with [secret]", count=count)
        s.issuer.access.clear()
    assert s.server.ran == ["whoami"] * 2 and s.query("select key from signin") == []
    assert not [secret for secret in (s.issuer.ROBOT_SECRET, *s.issuer.issued) if secret in s.stored()]


async def test_doctor_says_what_to_do_and_spends_no_refresh_token(s):
    del s.table["oauth"]
    found = await finding(s)
    assert "it wants OAuth" in found.text and found.fix.startswith("Add [mcp.t.oauth] to the config")
    s.table["oauth"] = {}
    assert (await finding(s)).fix.startswith("An admin can send !mcp login t")
    await s.start()
    await sign_in(s)
    await s.stop()
    assert (await finding(s)).text == "MCP server t connects, with 6 tools."
    s.issuer.access.clear()
    assert "due for renewal" in (await finding(s)).text
    assert s.issuer.grant_types == ["authorization_code"]


SIGN_IN = '[http]\n[mcp.t]\nurl = "https://mcp.example.com"\n[mcp.t.oauth]\n'


@pytest.mark.parametrize(
    ("text", "key", "fault"),
    [
        (SIGN_IN, "", f"set {KEY_VARIABLE}"),
        (SIGN_IN, "short", "32 or more"),
        (SIGN_IN.replace("[http]", ""), KEY, "add [http]"),
        (SIGN_IN.replace("https", "http"), KEY, "need https"),
        (
            SIGN_IN.replace('url = "https://mcp.example.com"', 'command = ["x"]'),
            KEY,
            "with a url takes OAuth",
        ),
        (SIGN_IN + 'grant = "client_credentials"\nclient_id = "a"', KEY, "add issuer and client_secret"),
        (SIGN_IN + 'scopes = ["read write"]', KEY, "each scope by itself"),
        (SIGN_IN + '[mcp.t.headers]\nauthorization = "Bearer x"', KEY, "OAuth sets this header"),
        (SIGN_IN + f'[workspace]\nenv = ["{KEY_VARIABLE}"]', KEY, "which no command may see"),
    ],
)
def test_a_config_that_cannot_work_is_refused(tmp_path, text, key, fault):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(StartupError, match=re.escape(fault)):
        load_config(tmp_path / "config.toml", {KEY_VARIABLE: key})
