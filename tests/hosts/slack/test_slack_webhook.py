import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from hosts.contract import Button, Card, Span
from hosts.slack import webhook
from hosts.slack.host import SlackHost
from runtime.protocol import StartupError, StoreUnavailable
from tests.fakes.chat import until
from tests.fakes.slack import FakeSlack

CHALLENGE = b'{"type": "url_verification", "challenge": "abc"}'


@pytest.fixture
async def s():
    async def accept(arrival):
        if s.gate:
            await s.gate()
        s.inbox.append(arrival)

    async with FakeSlack() as slack:
        host = SlackHost(slack.bot_token, api_url=f"{slack.url}/api/", signing_secret=slack.signing_secret)
        app = web.Application()
        app.add_routes(web.post(path, handler) for path, handler in host.routes().items())
        async with TestClient(TestServer(app)) as http:
            slack.over_http(str(http.make_url("/slack/events")))
            slack.redeliver_after = 0
            s = SimpleNamespace(slack=slack, host=host, http=http, inbox=[], gate=None)
            await host.connect()
            listening = asyncio.create_task(host.listen(accept))
            await until(lambda: host.listening)
            yield s
            await host.close()
            await asyncio.wait([listening])
    assert slack.violations == []
    assert "apps.connections.open" not in slack.calls


async def post(s, body, headers=None):
    return await s.http.post(
        "/slack/events", data=body, headers=s.slack.sign(body) if headers is None else headers
    )


async def test_messages_presses_and_the_stop_button_arrive_in_order(s):
    place = s.slack.thread()
    await s.host.send(place, Card((Span("Go?"),), (Button("Yes", "a&b=c+é"),)), "key")
    await s.slack.say(place, "ana", "héllo")
    await s.slack.press(s.slack.posts[0], "ben", "Yes")
    await s.slack.redeliver(await s.slack.press_stop(place, "dee"))
    await until(lambda: not s.slack.unacked)
    message, press, stop, again = s.inbox
    assert (message.text, message.sender.name, press.value) == ("héllo", "Ana", "a&b=c+é")
    assert (stop.text, stop.to, stop.place, stop.sender.name) == ("!stop", "bot", place, "Dee")
    assert stop == again


async def test_only_a_fresh_signature_is_answered(s):
    sign = s.slack.sign
    for headers in ({}, sign(b"{}"), sign(CHALLENGE, age=400), sign(CHALLENGE, age=-400)):
        assert (await post(s, CHALLENGE, headers)).status == 401
    assert await (await post(s, CHALLENGE)).json() == {"challenge": "abc"}
    for body in (b"", b"[]", b'{"type": "event_callback", "event": {"type": "message", "user": "U1"}}'):
        assert (await post(s, body)).status == 400
    await s.host.close()
    assert (await post(s, CHALLENGE)).status == 503


async def test_a_failed_write_gets_no_200_and_the_retry_is_stored(s):
    acked_when_tried = []

    async def full_disk():
        acked_when_tried.append(said.acked)
        if len(acked_when_tried) < 3:
            raise StoreUnavailable

    s.gate = full_disk
    said = await s.slack.say(s.slack.direct("ana"), "ana", "hi")
    await until(lambda: said.acked)
    assert (acked_when_tried, len(s.inbox)) == ([False] * 3, 1)


async def test_a_slow_write_is_answered_503_and_still_finishes(s, monkeypatch):
    monkeypatch.setattr(webhook, "DEADLINE", 0.01)
    release = asyncio.Event()
    s.gate = release.wait
    event = {"type": "message", "user": "U0000ANA", "channel": "D1", "ts": "1.0"}
    body = json.dumps({"type": "event_callback", "event": event}).encode()
    assert (await post(s, body)).status == 503
    release.set()
    await until(lambda: s.inbox)


async def test_an_unconfirmed_sender_waits_for_the_last_retry(s):
    s.slack.errors["users.info"] = "internal_error"
    said = await s.slack.say(s.slack.direct("ana"), "ana", "hi")
    await until(lambda: said.acked)
    assert [message.sender.insider for message in s.inbox] == [False]
    assert s.slack.calls.count("users.info") == 4


async def test_a_token_is_no_signing_secret_and_a_socket_has_no_route(s):
    with pytest.raises(StartupError, match="Signing Secret"):
        await SlackHost(**s.slack.config() | {"signing_secret": s.slack.app_token}).connect()
    assert SlackHost(**s.slack.config(), app_token=s.slack.app_token).routes() == {}
