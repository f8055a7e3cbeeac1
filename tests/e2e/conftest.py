import itertools
import logging
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from bot import app
from hosts.delivery import bubble_sender
from runtime.execution import progress
from runtime.store import sqlite
from tests.effort import FULL
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.postgres import programs
from tests.stage import Stage

PLATFORMS = [FakeSlack, FakeTelegram]


def without_flushes(connection, record, configure=sqlite._configure):
    """Skip SQLite's flushes in this process, because a busy disk can stall one for seconds."""
    configure(connection, record)
    connection.execute("PRAGMA synchronous = OFF")


@pytest.fixture
def wire():
    return "openai"


def pytest_generate_tests(metafunc):
    """Every test runs on both databases, unless it is marked for one.

    One that runs on each platform pairs Slack with SQLite and Telegram with PostgreSQL, since no host
    knows of the database. SAYSO_TEST_FULL=1 runs all four pairs.
    """
    if "store" not in metafunc.fixturenames:
        return
    only = metafunc.definition.get_closest_marker("only_on")
    if only and only.kwargs.get("to_save_time") and FULL:
        only = None
    stores = list(only.args) if only else ["sqlite", "postgres"]
    if "platform" not in metafunc.fixturenames:
        metafunc.parametrize("store", stores)
        return
    pairs = list(itertools.product(PLATFORMS, stores))
    if not only and programs() and not FULL:
        pairs = list(zip(PLATFORMS, stores, strict=True))
    metafunc.parametrize(("platform", "store"), pairs, ids=lambda each: getattr(each, "name", each))


def pytest_collection_modifyitems(config, items):
    """Unless the run is a full one, share a test's several cases between the two databases."""
    if not programs() or FULL:
        return
    cases = defaultdict(list)
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        if "store" in given and "platform" not in given and not item.get_closest_marker("only_on"):
            cases[item.function, given["store"]].append(item)
    for (_, store), its in cases.items():
        for item in its[store == "sqlite" :: 2] if len(its) > 1 else ():
            items.remove(item)


@pytest.fixture
def database_url(request, store):
    return request.getfixturevalue("postgres_url") if store == "postgres" else None


@pytest.fixture
def staged(tmp_path, wire, database_url, caplog, monkeypatch):
    monkeypatch.setattr(bubble_sender, "FIRST_BACKOFF", 0.05)
    monkeypatch.setattr(sqlite, "_configure", without_flushes)
    monkeypatch.setattr(progress, "FIRST_PROGRESS", 0.8)
    monkeypatch.setattr(app, "FLUSH_GRACE", 2)

    @asynccontextmanager
    async def staged(*platforms, url=database_url):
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


@pytest.fixture
async def each(platform, staged):
    """The test runs once on each platform."""
    async with staged(platform) as stage:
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
