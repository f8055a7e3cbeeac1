"""Drafts, the webhook and the checks behind `sayso doctor`."""

import asyncio
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from hosts.contract import BadContent, Markdown
from hosts.delivery import pacing
from hosts.telegram import checks
from hosts.telegram.host import TelegramHost
from runtime.protocol import Sender, StoreUnavailable
from tests.fakes import telegram_api
from tests.fakes.chat import until
from tests.fakes.telegram import TOKEN, WEBHOOK_SECRET

SIGNED = {"X-Telegram-Bot-Api-Secret-Token": WEBHOOK_SECRET}
PUBLIC = "https://bot.example.com/telegram/webhook"


@pytest.fixture
async def hooked(fake):
    async def handle(request):
        return await host.routes()[request.path](request)

    app = web.Application()
    app.router.add_post("/telegram/webhook", handle)
    async with Server(app) as server:
        fake.over_http(str(server.make_url("/")))
        host = TelegramHost(**fake.config())
        await host.connect()
        yield host
        await fake.stop_posting()
        await host.close()


@asynccontextmanager
async def listening(host):
    store = SimpleNamespace(arrivals=[], full=False)

    async def accept(arrival):
        if store.full:
            raise StoreUnavailable("disk full")
        store.arrivals.append(arrival)

    task = asyncio.create_task(host.listen(accept))
    try:
        await until(lambda: host.listening)
        yield store
    finally:
        task.cancel()
        await asyncio.wait([task])


# Drafts


async def test_a_draft_grows_under_one_id_and_its_button_stops(fake, host):
    place, ids = fake.direct("ana"), []
    assert host.traits(place).previews and not host.traits(fake.group()).previews
    for key, text in [("a", "**One"), ("a", "**One** two"), ("b", "Three")]:
        await host.preview(place, key, Markdown(text))
        ids.append(fake.draft_ids[place])
    assert fake.drafts == [(place, "**One"), (place, "One two"), (place, "Three")]
    assert ids[0] == ids[1] != ids[2] and not fake.posts
    async with listening(host) as store:
        await fake.press_stop(place, "ana")
        await fake.redeliver(await fake.press_stop(place, "ana"))
        await until(lambda: len(store.arrivals) == 2)
    stop, second = store.arrivals
    assert (stop.text, stop.place, stop.direct, stop.to) == ("!stop", place, True, "bot")
    assert stop.sender == Sender(fake.account("ana"), "Ana") and stop.key != second.key


@pytest.mark.parametrize(
    "text",
    [
        "😀 [docs](https://a.example/x) https://b.example/@ana > c.**example**/y @ben /stop",
        "a.example, " * 150,
    ],
    ids=["mixed", "too many entities"],
)
async def test_nothing_in_a_draft_is_live(fake, host, text):
    await host.preview(fake.direct("ana"), "k", Markdown(text))
    assert ".example" in fake.drafts[0][1]
    assert fake.violations == []


async def test_a_server_without_drafts_falls_back_to_edits(fake, host):
    fake.can_draft, place = False, fake.direct("ana")
    with pytest.raises(BadContent):
        await host.preview(place, "k", Markdown("hello"))
    assert host.traits(place).previews is None and host.traits(place).can_edit


async def test_typing_and_drafts_together_keep_to_their_budget(fake, host, monkeypatch):
    clock, place = SimpleNamespace(now=0.0), fake.direct("ana")
    for module in (pacing.__name__, telegram_api.__name__):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(monotonic=lambda: clock.now))
    for _ in range(35):
        clock.now += 1.06
        await host.acknowledge(place, "1")
        await host.typing(place)
        await host.preview(place, "k", Markdown("hello"))
    assert len(fake.drafts) == 35 and 10 <= len(fake.typing) <= 20
    assert fake.violations == []


# The webhook


async def test_the_webhook_keeps_order_and_confirms_only_what_is_stored(fake, hooked, caplog):
    place = fake.direct("ana")
    fake.broken["setWebhook"] = (502, "Bad Gateway")

    async def recover():
        await until(lambda: "Registering the Telegram webhook failed" in caplog.text)
        fake.broken.clear()

    recovery = asyncio.create_task(recover())
    async with listening(hooked) as store:
        store.full = True
        first = await fake.say(place, "ana", "a")
        fake.push(place, message={"text": "no chat"})
        fake.push(place, something_new={})
        last = await fake.say(place, "ana", "b")
        await until(lambda: fake.webhook_statuses.count(503) >= 2)
        assert not first.acked
        store.full = False
        await until(lambda: last.acked)
    assert [arrival.text for arrival in store.arrivals] == ["a", "b"]
    await recovery
    assert not hooked.listening


async def test_the_webhook_needs_its_secret_and_a_listener(fake, hooked):
    async def post(headers, **body):
        async with aiohttp.request("POST", fake.config()["webhook_url"], headers=headers, **body) as answer:
            return answer.status

    update = (await fake.say(fake.direct("ana"), "ana", "hello")).raw
    assert [await post(headers, json=update) for headers in ({}, SIGNED)] == [401, 503]
    async with listening(hooked) as store:
        await until(lambda: not fake.unacked)
        for wrong in ("", "wrong", "é"):
            assert await post(dict.fromkeys(SIGNED, wrong), json=update) == 401
        for body in (b"", b"\xff{", b"[1]", b"null", b"{}", b"[" * 100_000):
            assert await post(SIGNED, data=body) == 200
    assert len(store.arrivals) == 1
    assert TelegramHost(TOKEN).routes() == {}


# Doctor


async def trouble(fake, *channels, **config):
    """Each finding that is not ok, as one line."""
    found = await TelegramHost(**fake.config() | config).examine(channels)
    assert found and not any(secret in repr(found) for secret in fake.secrets)
    assert all(each.fix for each in found if each.level != "ok")
    return "\n".join(f"{each.level}: {each.text} {each.fix}" for each in found if each.level != "ok")


async def test_a_sound_set_up_is_examined_without_a_trace(fake):
    said = await fake.say(fake.direct("ana"), "ana", "hello")
    found = await TelegramHost(**fake.config()).examine(
        [fake.group().channel, said.place.channel, "slack:C1"]
    )
    assert [each.level for each in found] == ["ok"] * 5
    assert "Cannot tell whether another process" in found[2].text
    assert (fake.unacked, fake.commands, fake.posts, fake.allowed_updates) == (1, [], [], [])


@pytest.mark.parametrize(
    ("config", "key", "fix"),
    [
        ({"token": "nonsense"}, "token", "@BotFather"),
        ({"token": f"{TOKEN}x"}, "token", "@BotFather"),
        ({"webhook_url": "bot.example.com", "webhook_secret": WEBHOOK_SECRET}, "webhook_url", "https://"),
        ({"webhook_url": PUBLIC}, "webhook_secret", "openssl"),
        ({"webhook_url": PUBLIC, "webhook_secret": "not base64=="}, "webhook_secret", "openssl"),
    ],
)
async def test_a_bad_setting_is_a_fault(fake, config, key, fix):
    found = await trouble(fake, **config)
    assert found.startswith(f"fault: telegram.{key}:") and fix in found
    fake.violations[:] = set(fake.violations) - {"getMe: Unauthorized"}


async def test_an_unreachable_api_is_a_fault(fake):
    await fake.go_down()
    assert (await trouble(fake)).startswith("fault: telegram.api_url:")


async def test_privacy_mode_is_a_warning(fake):
    fake.privacy = True
    found = await trouble(fake)
    assert found.startswith("warning: Privacy mode") and "/setprivacy" in found


async def test_the_webhook_must_match_the_config_and_work(fake):
    fake.webhook = "https://other.example.com/private-path"
    found = await trouble(fake)
    assert found.startswith("fault:") and "deleteWebhook" in found and "private-path" not in found
    fake.over_http(PUBLIC)
    assert "replaces it" in await trouble(fake)
    fake.webhook = ""
    assert "not registered" in await trouble(fake)
    fake.webhook, fake.webhook_error = PUBLIC, {"last_error_date": 1000, "last_error_message": "SSL error"}
    assert await trouble(fake) == ""
    fake.webhook_error["last_error_date"] = int(time.time())
    assert (await trouble(fake)).startswith("warning:")
    await fake.say(fake.direct("ana"), "ana", "hello")
    found = await trouble(fake)
    assert found.startswith("fault:") and "SSL error" in found


async def test_each_chat_that_we_cannot_post_in_is_a_fault(fake):
    left, kicked, muted, closed, channel, moved, admin = (fake.group(number) for number in range(1, 8))
    silent = {"permissions": {"can_send_messages": False}}
    fake.set_standing(left, "left")
    fake.set_standing(kicked, "kicked")
    fake.set_standing(muted, "restricted", is_member=True, can_send_messages=False)
    fake.set_standing(closed, "member", silent)
    fake.set_standing(channel, "administrator", {"type": "channel"}, can_post_messages=False)
    fake.set_standing(admin, "administrator", silent)
    fixes = {
        **dict.fromkeys([left.channel, kicked.channel, "telegram:-5"], "Add @ops_bot"),
        **dict.fromkeys([muted.channel, closed.channel, channel.channel], "let @ops_bot send"),
        moved.channel: fake.migrate(moved).channel,
        "telegram:77": "/start",
        "telegram:ops": "its number",
    }
    lines = (await trouble(fake, *fixes, admin.channel)).splitlines()
    for line, (id, fix) in zip(lines, fixes.items(), strict=True):
        assert line.startswith("fault:") and id in line and fix in line


async def test_another_poller_is_noticed_and_loses_nothing(fake, host, monkeypatch):
    monkeypatch.setattr(checks, "PROBE_SECONDS", 10)
    async with listening(host) as store:
        await until(lambda: fake.polling)
        assert (await trouble(fake)).startswith("warning: A process is polling")
        await fake.say(fake.direct("ana"), "ana", "hello")
        await until(lambda: store.arrivals)


@pytest.mark.parametrize("asked", [{}, {"action": "typng"}, {"action": "typing", "thread_id": 1}])
async def test_the_fake_refuses_missing_and_unknown_arguments(fake, asked):
    asked = asked | {"chat_id": fake.direct("ana").channel.partition(":")[2]}
    async with aiohttp.request("POST", f"{fake.url}/bot{TOKEN}/sendChatAction", data=asked) as answer:
        assert answer.status == 400
    assert fake.violations.pop().startswith("sendChatAction")
