import functools
import logging

import httpx
import pytest

from hosts.telegram import checks, inbound
from hosts.telegram.host import TelegramHost
from tests.fakes.telegram import FakeTelegram

# Loading the certificates for each client would take most of these tests' time.
ssl_context = functools.cache(httpx.create_ssl_context)


@pytest.fixture
async def fake(monkeypatch, caplog):
    monkeypatch.setattr(inbound, "FIRST_BACKOFF", 0.02)
    monkeypatch.setattr(inbound, "MAX_BACKOFF", 0.05)
    monkeypatch.setattr("httpx._transports.default.create_ssl_context", ssl_context)
    monkeypatch.setattr(checks, "PROBE_SECONDS", 0)
    caplog.set_level(logging.DEBUG)
    async with FakeTelegram() as fake:
        yield fake
    assert fake.violations == []
    logged = "".join(
        map(logging.Formatter().format, caplog.get_records("setup") + caplog.get_records("call"))
    )
    assert not any(secret in logged for secret in fake.secrets)


@pytest.fixture
async def host(fake):
    host = TelegramHost(**fake.config(), menu=[("help", "List the commands"), ("stop", "Stop this turn")])
    await host.connect()
    yield host
    await host.close()
