"""What every host must do."""

import asyncio
import io
import os
import traceback
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from hosts.contract import (
    BadContent,
    Button,
    Card,
    ChatGone,
    Doubtful,
    Markdown,
    MessageGone,
    NotSent,
    RateLimited,
    Span,
)
from hosts.formatting.bubbles import Splitter
from hosts.slack import files as slack_files
from hosts.slack.host import SlackHost
from hosts.telegram import files as telegram_files
from hosts.telegram.host import TelegramHost
from hosts.terminal.host import PLACE, TerminalHost
from hosts.wecom import connection as wecom_connection
from hosts.wecom import files as wecom_files
from hosts.wecom import host as wecom
from runtime.protocol import Attachment, Sender, StoreUnavailable, Unavailable
from tests.fakes.chat import Upload, until
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.wecom import FakeWeCom

PLATFORMS = {
    "slack": (FakeSlack, SlackHost, slack_files),
    "telegram": (FakeTelegram, TelegramHost, telegram_files),
    "wecom": (FakeWeCom, wecom.WeComHost, wecom_files),
}
on_a_network = pytest.mark.parametrize("rig", PLATFORMS, indirect=True)
# WeCom has no captions, and a dropped upload takes its one connection down.
uploading = pytest.mark.parametrize(
    "rig", [name for name, (fake, *_) in PLATFORMS.items() if fake.captions_files], indirect=True
)


@asynccontextmanager
async def platform(name):
    fake, host, files = PLATFORMS[name]
    async with fake() as chat:
        chat.enforce_rates, place = False, chat.direct("ana")
        chat.written = {place}  # for a platform on which a bot cannot speak first
        yield SimpleNamespace(
            host=host(**chat.config()),
            chat=chat,
            files=files,
            place=place,
            account=chat.account("ana"),
            say=lambda text: chat.say(place, "ana", text),
            shown=lambda: "\n".join(chat.texts()),
        )
        assert not chat.violations


@asynccontextmanager
async def terminal():
    read, write = os.pipe()
    screen = io.StringIO()

    async def say(text):
        os.write(write, f"{text}\n".encode())

    with open(read, encoding="utf-8") as lines:
        host = TerminalHost(Sender("terminal:ana", "Ana"), lines, screen, lambda: asyncio.sleep(0))
        yield SimpleNamespace(host=host, place=PLACE, account="terminal:ana", say=say, shown=screen.getvalue)
        os.close(write)


@pytest.fixture(params=[*PLATFORMS, "terminal"])
async def rig(request, monkeypatch):
    monkeypatch.setattr(wecom, "OFFER_AGAIN", 0.01)
    monkeypatch.setattr(wecom_connection, "FIRST_BACKOFF", 0.01)
    async with terminal() if request.param == "terminal" else platform(request.param) as rig:
        rig.arrivals, rig.refusals = [], 0

        async def accept(arrival):
            if rig.refusals:
                rig.refusals -= 1
                raise StoreUnavailable("disk full")
            rig.arrivals.append(arrival)

        await rig.host.connect()
        listening = asyncio.create_task(rig.host.listen(accept))
        await until(lambda: rig.host.listening)
        yield rig
        listening.cancel()
        await asyncio.wait([listening])
        await rig.host.close()
        assert not rig.host.listening


async def test_messages_arrive_as_typed_and_in_order_with_our_own_among_them(rig):
    texts = ["a < b && c > d", "🚀 服务", "1"]
    await rig.say(texts[0])
    await until(lambda: rig.arrivals)
    ours = await rig.host.send(rig.place, Markdown("between"), "key")
    for text in texts[1:]:
        await rig.say(text)
    await until(lambda: len(rig.arrivals) == 3)
    assert [message.text for message in rig.arrivals] == texts
    assert {(m.place, m.sender.account, m.sender.name, m.direct, m.to) for m in rig.arrivals} == {
        (rig.place, rig.account, "Ana", True, "bot")
    }
    first, second, third = (message.ref.order for message in rig.arrivals)
    assert first < ours.order < second < third
    assert len({message.key for message in rig.arrivals}) == 3 and rig.place.host == rig.host.name


async def test_a_card_is_shown_literally(rig):
    words = ["*not bold* _x_ <b>&amp;", "[a](b) :smile:", "``` <!channel> @ben"]
    spans = (Span(words[0] + " "), Span(words[1], "code"), Span(words[2], "block"))
    await rig.host.send(rig.place, Card(spans), "key")
    assert all(text in rig.shown() for text in words)


async def test_whatever_fits_is_taken(rig):
    text = "🚀é服 " * 6000
    assert not rig.host.fits(Markdown(text))
    for number, bubble in enumerate(Splitter(rig.host.fits).update(text)):
        await rig.host.send(rig.place, bubble, f"key{number}")
    assert rig.shown().split() == text.split()


async def test_it_does_what_its_traits_say(rig):
    traits, since = rig.host.traits(rig.place), datetime.now(UTC)
    ref = await rig.host.send(rig.place, Markdown("before"), "key")
    await rig.host.typing(rig.place)
    assert await rig.host.find(rig.place, "key", since) == (ref if traits.can_find else None)
    assert await rig.host.find(rig.place, "other", since) is None
    assert await rig.host.earlier(rig.place, ref, 10) == []
    assert traits.can_upload == hasattr(rig, "chat")
    if not traits.can_upload:
        with pytest.raises(BadContent):
            await rig.host.upload(rig.place, "a.txt", b"a", "")
    if traits.can_edit:
        for _ in range(2):
            await rig.host.edit(rig.place, ref.id, Markdown("after"))
        assert rig.shown() == "after"
    else:
        with pytest.raises(MessageGone):
            await rig.host.edit(rig.place, ref.id, Markdown("after"))


@on_a_network
async def test_a_button_brings_back_its_value_until_an_edit_removes_it(rig):
    ref = await rig.host.send(rig.place, Card((Span("Well?"),), (Button("Approve", "1 K7Q2"),)), "key")
    if not rig.host.traits(rig.place).has_buttons:
        assert rig.shown() == "Well?" and not rig.chat.posts[0].buttons
        return
    await rig.chat.press(rig.chat.posts[0], "ana", "Approve")
    (press,) = await until(lambda: rig.arrivals)
    assert (press.value, press.place, press.sender.account) == ("1 K7Q2", rig.place, rig.account)
    await rig.host.edit(rig.place, ref.id, Card((Span("Done."),)))
    assert not rig.chat.posts[0].buttons


@on_a_network
async def test_nothing_is_acknowledged_until_it_is_stored_and_a_repeat_has_the_same_key(rig):
    rig.refusals = 1
    said = await rig.say("hello")
    await until(lambda: said.acked if rig.chat.acknowledges else rig.arrivals)
    assert len(rig.arrivals) == 1
    await rig.chat.redeliver(said)
    await until(lambda: len(rig.arrivals) == 2)
    assert rig.arrivals[0].key == rig.arrivals[1].key


@on_a_network
async def test_each_failure_has_its_kind_and_no_token(rig):
    kinds = {"429": RateLimited, "500": Doubtful, "drop": Doubtful, "gone": ChatGone, "down": NotSent}
    for fault, kind in kinds.items():
        await until(lambda: rig.host.listening)  # where one connection carries both ways
        await rig.chat.go_down() if fault == "down" else rig.chat.fail(fault, seconds=7)
        with pytest.raises(kind) as error:
            await rig.host.send(rig.place, Markdown("hello"), "key")
        assert getattr(error.value, "retry_after", 7) == 7 or not rig.chat.names_a_wait
        assert not [secret for secret in rig.chat.secrets if secret in str(error.value)]
    assert len(rig.chat.attempts) == 4


@on_a_network
async def test_attached_files_arrive_and_download_whole(rig):
    data = bytes(range(256)) * 1000
    await rig.chat.attach(rig.place, "ana", "why?", "app ü.log", data)
    await rig.chat.attach(rig.place, "ana", "", "shot.png", b"picture", picture=True)
    await until(lambda: len(rig.arrivals) == 2)
    assert [(message.text, message.attachment) for message in rig.arrivals] == [("why?", ""), ("", "")]
    (log,), (picture,) = (message.files for message in rig.arrivals)
    assert (log.name, log.size) == (("app ü.log", len(data)) if rig.chat.describes_files else ("file", 0))
    assert await rig.host.download(log, len(data)) == data
    assert await rig.host.download(picture, 100) == b"picture"
    with pytest.raises(Unavailable, match="over the limit"):
        await rig.host.download(log, len(data) - 1)
    with pytest.raises(Unavailable):
        await rig.host.download(Attachment("deleted", "a.log"), 100)


@on_a_network
async def test_a_download_is_retried_and_bounded_and_shows_no_token(rig, monkeypatch):
    monkeypatch.setattr(rig.files, "RETRY_WAITS", (0, 0))
    await rig.chat.attach(rig.place, "ana", "", "app.log", b"a whole log")
    (file,) = (await until(lambda: rig.arrivals))[0].files
    rig.chat.fail("500", op="download")
    rig.chat.fail("drop", op="download")
    assert await rig.host.download(file, 100) == b"a whole log"
    for kind, times, why in (("500", 3, "HTTP 500"), ("endless", 1, "over the limit"), ("hang", 1, "within")):
        rig.chat.fail(kind, op="download", times=times)
        monkeypatch.setattr(rig.files, "DEADLINE", 0.2 if kind == "hang" else 60)
        with pytest.raises(Unavailable, match=why) as error:
            await rig.host.download(file, 100)
        shown = "".join(traceback.format_exception(error.value))
        assert not [secret for secret in rig.chat.secrets if secret in shown]


@uploading
async def test_an_upload_lands_in_its_thread_with_a_literal_caption(rig):
    place, caption = rig.chat.thread(), "*a* <!channel> @ben &amp; :smile:"
    await rig.host.upload(place, "out ü.txt", b"\0data", caption)
    await rig.host.upload(rig.place, "a.txt", b"a", "")
    await rig.host.upload(place, "<!here>\n.txt", b"a", "@ben 🚀" * 2000)
    first, second, third = rig.chat.uploads
    assert (first, second) == (
        Upload(place, "out ü.txt", b"\0data", caption),
        Upload(rig.place, "a.txt", b"a", ""),
    )
    assert third.caption.startswith("@ben 🚀") and third.caption.endswith("…")


@on_a_network
async def test_a_large_upload_arrives_whole(rig):
    data = bytes(range(256)) * 4500
    await rig.host.upload(rig.place, "out ü.txt", data, "")
    assert rig.chat.uploads == [Upload(rig.place, "out ü.txt", data, "")]


@uploading
async def test_each_failed_upload_has_its_kind(rig):
    kinds = {"429": RateLimited, "500": Doubtful, "drop": Doubtful, "gone": ChatGone, "markup": BadContent}
    for fault, kind in kinds.items():
        rig.chat.fail(fault, op="upload", seconds=7)
        with pytest.raises(kind):
            await rig.host.upload(rig.place, "a.txt", fault.encode(), "")
    with pytest.raises(BadContent, match="empty"):
        await rig.host.upload(rig.place, "a.txt", b"", "")
    assert [upload.data for upload in rig.chat.uploads] == [b"drop"]
