import pytest

from hosts.slack.host import SlackHost
from tests.fakes.slack import FakeSlack


@pytest.fixture
async def slack():
    async with FakeSlack() as fake:
        yield fake


@pytest.fixture
async def host(slack):
    host = SlackHost(**slack.config())
    await host.connect()
    yield host
    await host.close()
    assert slack.violations == []
