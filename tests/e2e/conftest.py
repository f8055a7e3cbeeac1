import logging
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from bot import app
from hosts.shared import courier
from runtime import live
from runtime.store import sqlite
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.stage import Stage


def without_flushes(connection, record, configure=sqlite._configure):
    """In this process only. A disk that other tests keep busy can stall one for seconds."""
    configure(connection, record)
    connection.execute("PRAGMA synchronous = OFF")


@pytest.fixture
def wire():
    return "openai"


@pytest.fixture
def staged(tmp_path, wire, caplog, monkeypatch):
    monkeypatch.setattr(courier, "FIRST_BACKOFF", 0.05)
    monkeypatch.setattr(sqlite, "_configure", without_flushes)
    monkeypatch.setattr(live, "FIRST_PROGRESS", 0.8)
    monkeypatch.setattr(app, "FLUSH_GRACE", 2)

    @asynccontextmanager
    async def staged(*platforms, url=None):
        async with AsyncExitStack() as stack:
            chats = [await stack.enter_async_context(platform()) for platform in platforms]
            stage = Stage(tmp_path, chats, await stack.enter_async_context(FakeModel(wire)), url)
            stack.push_async_callback(stage.stop)
            yield stage
        assert not [violation for fake in (*chats, stage.model) for violation in fake.violations]
        bugs = [
            r for r in caplog.get_records("call") if r.levelno >= logging.ERROR and "hit a bug" in r.message
        ]
        assert bool(bugs) == stage.expects_bug, [record.exc_text for record in bugs]

    return staged


@pytest.fixture(params=[FakeSlack, FakeTelegram], ids=["slack", "telegram"])
async def each(request, staged):
    """The test runs once on each platform."""
    async with staged(request.param) as stage:
        yield stage


@pytest.fixture
async def slack(staged):
    async with staged(FakeSlack) as stage:
        yield stage


@pytest.fixture
async def telegram(staged):
    async with staged(FakeTelegram) as stage:
        yield stage


@pytest.fixture
async def both(staged):
    async with staged(FakeSlack, FakeTelegram) as stage:
        yield stage
