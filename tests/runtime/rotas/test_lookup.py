"""What each source of a group gives, and how each fails."""

import os
import time

import pytest
import tomli_w
from aiohttp import web

from bot import wiring
from bot.config import load_config
from hosts.slack.host import SlackHost
from runtime.protocol import Unavailable
from runtime.rotas import lookup
from tests.fakes.pagerduty import SCHEDULE, FakePagerDuty
from tests.fakes.slack import FakeSlack

PEOPLE = {"ana": {"ids": ["slack:U01"], "email": "ana@example.com"}, "ben": {"email": "ben@example.com"}}


@pytest.fixture
def look_up(tmp_path):
    async def run(seconds=20, **group):
        config = {"people": PEOPLE, "groups": {"oncall": group}, "workspace": {"sandbox": "off"}}
        (tmp_path / "config.toml").write_text(tomli_w.dumps(config))
        environ = {"PATH": os.environ["PATH"], "KEY": "the-key-of-the-rota"}
        app = wiring.app_context_of(load_config(tmp_path / "config.toml", environ), ["slack"])
        answer = await lookup.look_up(app, "oncall", None, seconds)
        return answer.problem or lookup.sort_out(app.access, answer.entries, app.hosts)

    return run


async def test_a_command_names_people_in_three_ways_and_nothing_else_matches(look_up, tmp_path):
    junk = ["*", "admins", "error:timeout", "group:oncall", "hook:pager", "slack:*", "web:ana"]
    lines = [" ANA@example.com ", "", "Ben", "slack:U01", "slack:U09", *junk]
    (tmp_path / "rota.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    found = await look_up(command=["sh", "-c", "cat rota.txt; echo a warning >&2"])
    assert found == (["ana", "ben", "slack:U09"], junk)


async def test_a_command_gets_only_its_own_variables_and_they_are_masked(look_up, monkeypatch):
    monkeypatch.setenv("OTHER", "ana")
    env = {"API_KEY": "${KEY}"}
    assert await look_up(command=["sh", "-c", "echo $OTHER; echo $API_KEY"], env=env) == ([], ["[secret]"])
    problem = await look_up(command=["sh", "-c", "echo ana; echo refused $API_KEY >&2; exit 3"], env=env)
    assert problem == "its command exited with code 3: refused [secret]"


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        (["yes"], "more than 256 KB"),
        (["seq", "2001"], "more than 2,000 people"),
        (["./none"], "No such file"),
    ],
)
async def test_a_command_that_goes_wrong_gives_no_list(look_up, command, problem):
    assert problem in await look_up(command=command)


async def test_a_command_that_hangs_is_ended(look_up, tmp_path):
    problem = await look_up(2, command=["sh", "-c", "echo ana; sleep 60 & echo $! > pid; wait"])
    assert problem == "it gave no answer in 2 s"
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


async def test_pagerduty_is_read_to_its_last_page(look_up):
    async with FakePagerDuty() as fake:
        fake.shifts = {SCHEDULE: ["ana@example.com", "ben@example.com"], "POTHER1": ["eve@example.com"]}
        fake.policies = 101
        assert await look_up(**fake.config()) == (["ana", "ben"], []) and fake.requests == 3
        assert "HTTP 401. Check the token" in await look_up(**fake.config() | {"token": "another-token"})
        for answer, problem in [
            (lambda: web.Response(status=429), "rate limit"),
            (lambda: web.Response(status=302, headers={"Location": "/oncalls"}), "HTTP 302"),
            (lambda: web.Response(text="<html>Sign in</html>"), "not PagerDuty's list"),
            (lambda: web.json_response({"oncalls": [], "more": True}), "more than 10 pages"),
        ]:
            fake.answer = answer
            assert problem in await look_up(**fake.config())


async def test_slack_is_left_alone_for_as_long_as_it_asks():
    async with FakeSlack() as fake:
        host = SlackHost(**fake.config())
        fake.user_groups["S01"] = ["ana"]
        with pytest.raises(Unavailable, match="no_such_subteam"):
            await host.group_members("slack:S02")
        fake.groups_free_at = time.monotonic() + 1
        with pytest.raises(Unavailable, match="rate limited"):
            await host.group_members("slack:S01")
        assert await host.group_members("slack:S01") == [fake.account("ana")]
