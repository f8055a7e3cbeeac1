import asyncio
from contextlib import AsyncExitStack

import pytest

from bot.config import load_config
from hosts.contract import ChatGone, Doubtful, Growing, Markdown, NotSent
from hosts.wecom import connection
from hosts.wecom import host as module
from hosts.wecom.host import WeComHost
from runtime.protocol import StartupError, StoreUnavailable
from tests.fakes.chat import until
from tests.fakes.wecom import FakeWeCom


@pytest.fixture
async def fake(monkeypatch):
    monkeypatch.setattr(connection, "FIRST_BACKOFF", 0.01)
    async with FakeWeCom() as fake:
        yield fake
    assert not fake.violations


@pytest.fixture
async def start(fake):
    async with AsyncExitStack() as stack:

        async def start(accept=None):
            host, arrivals = WeComHost(**fake.config()), []

            async def keep(arrival):
                arrivals.append(arrival)

            stack.push_async_callback(host.close)
            await host.connect()
            stack.callback(asyncio.create_task(host.listen(accept or keep)).cancel)
            await until(lambda: host.listening)
            return host, arrivals

        yield start


async def test_it_reconnects_after_any_kind_of_loss_and_backs_off(fake, start, monkeypatch, caplog):
    host, arrivals = await start()

    async def back(times):
        await until(lambda: fake.subscriptions == times and host.listening)

    await fake.socket.close()
    await back(2)
    fake.cut()
    await back(3)
    await fake.go_down()
    await until(lambda: "again in 0.08 s" in caplog.text)
    assert not host.listening
    monkeypatch.setattr(connection, "PING_EVERY", 0.02)
    await fake.come_back()
    await back(4)
    await until(lambda: fake.pings > 1)
    with monkeypatch.context() as patch:
        fake.answers_pings = False
        patch.setattr(connection, "ANSWER_WITHIN", 0.05)
        await until(lambda: "no answer to ping" in caplog.text)
        fake.answers_pings = True
    await back(5)
    await fake.say(fake.direct("ana"), "ana", "hello")
    assert (await until(lambda: arrivals))[0].text == "hello"


async def test_an_evicted_connection_stays_away_and_the_doctor_evicts_nobody(fake, start, caplog):
    old, _ = await start()
    for running in (True, False):
        assert [f.level for f in await WeComHost(**fake.config()).examine([], running)] == ["ok"]
    assert old.listening and fake.subscriptions == 1
    new, _ = await start()
    await until(lambda: "will not reconnect" in caplog.text)
    await asyncio.sleep(0.1)
    assert new.listening and not old.listening and fake.subscriptions == 2
    with pytest.raises(NotSent, match="took over"):
        await old.send(fake.direct("ana"), Markdown("hello"), "key")


async def test_a_wrong_secret_or_address_is_named_at_the_start(fake):
    host = WeComHost(**fake.config() | {"secret": "not-the-secret"})
    with pytest.raises(StartupError, match="853000") as error:
        await host.connect()
    assert error.value.key == "wecom.secret" and "not-the-secret" not in str(error.value)
    await fake.go_down()
    with pytest.raises(StartupError, match="Cannot reach"):
        await host.connect()
    assert [finding.level for finding in await host.examine([])] == ["fault"]
    await host.close()


async def test_arrivals_wait_in_order_for_the_database_and_a_bad_frame_costs_only_itself(
    fake, start, monkeypatch
):
    monkeypatch.setattr(module, "OFFER_AGAIN", 0.01)
    stored, away, place = [], True, fake.direct("ana")

    async def accept(arrival):
        if away:
            raise StoreUnavailable("away")
        stored.append(arrival)

    host, _ = await start(accept)
    await fake.say(place, "ana", "1")
    await fake.socket.send_str("not JSON")
    await fake.deliver(place, "ana", {"msgtype": "text", "text": {"content": None}})
    await fake.deliver(place, "ana", {"msgtype": "voice", "voice": {"content": "1"}})
    await until(lambda: not host.listening)
    prompt = await host.send(place, Markdown("a prompt"), "key")
    away = False
    await until(lambda: len(stored) == 2 and host.listening)
    assert [(m.text, m.attachment) for m in stored] == [("1", ""), ("", "voice clip")]
    assert stored[0].ref.order < prompt.order


async def test_it_replies_one_frame_at_a_time_and_pushes_where_it_cannot_reply(fake, start):
    (host, arrivals), place = await start(), fake.group()
    with pytest.raises(ChatGone):
        await host.send(place, Markdown("nobody has written"), "key")
    await fake.say(place, "ana", "hello", mention=True)
    await until(lambda: arrivals)
    await asyncio.gather(*(host.send(place, Markdown(text), text) for text in "abc"))
    fake.reply_seconds = 0
    with pytest.raises(NotSent):
        await host.send(place, Markdown("half", Growing("ana")), "key")
    assert not host.traits(place).streams
    await host.send(place, Markdown("late"), "key")
    assert [post.raw["msgtype"] for post in fake.posts] == ["stream"] * 3 + ["markdown"]


async def test_a_stream_whose_opening_got_no_answer_is_finished_and_not_repeated(fake, start):
    (host, arrivals), place = await start(), fake.direct("ana")
    await fake.say(place, "ana", "hello")
    await until(lambda: arrivals)
    fake.fail("drop")
    with pytest.raises(Doubtful):
        await host.send(place, Markdown("half", Growing("ana")), "key")
    await until(lambda: host.listening)
    await host.send(place, Markdown("half and whole"), "key")
    assert fake.texts() == ["half and whole"] and not fake.spinning


def test_its_config(tmp_path):
    def load(text):
        (tmp_path / "config.toml").write_text(text)
        return load_config(tmp_path / "config.toml", {"WECOM_BOT_ID": "aib1", "WECOM_SECRET": "long-secret"})

    config = load('[access]\nadmins = ["WeCom: Zhang.San"]\n[channels."wecom:group:wr-A_1"]')
    assert config.settings.hosts == ["wecom"] and config.settings.access.admins == ["wecom:Zhang.San"]
    assert config.secrets.mask("long-secret") == "[secret]"
    for url in ("ws://example.com", "ws://127.0.0.1@example.com", "https://example.com", "wss://"):
        with pytest.raises(StartupError, match=r"wecom\.api_url.*loopback"):
            load(f'[wecom]\napi_url = "{url}"')
    with pytest.raises(StartupError, match="list each id"):
        load('[access]\nmembers = ["wecom:*"]')
