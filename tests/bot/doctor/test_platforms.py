import asyncio
import json
import sys

import aiohttp

from bot.config import load_config
from bot.doctor import platforms
from runtime.store.sqlite import claim
from tests.fakes.chat import until
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram


def table(fake):
    return "\n".join([f"[{fake.name}]", *(f"{k} = {json.dumps(v)}" for k, v in fake.config().items()), ""])


def test_a_host_is_given_every_channel_that_the_config_names_on_it(home):
    (home / "config.toml").write_text(
        '[http]\n[policy]\nroute = "slack:C01"\nescalate = { after = "1m", to = "slack:C02" }\n'
        '[channels."slack:C03"]\nroute = "telegram:-100123"\n[audit]\nhead_channel = "slack:C04"\n'
        '[hooks.a]\ntoken = "a-long-enough-token-for-a-hook"\nchannel = "slack:C05"\n'
        '[actions.b]\ncommand = ["true"]\nchannels = ["slack:C06", "slack:C01"]\n'
        '[mcp.c]\ncommand = ["true"]\nchannels = ["slack:C07"]\n'
    )
    settings = load_config(home / "config.toml", {}).settings
    assert sorted(platforms.channels(settings, "slack")) == [f"slack:C0{n}" for n in range(1, 8)]
    assert platforms.channels(settings, "telegram") == ["telegram:-100123"]


async def test_a_route_to_a_missing_platform_does_not_stop_the_check_of_another(examine):
    async with FakeSlack() as slack:
        ours = slack.group().channel
        seen = await examine(table(slack) + f'[channels."{ours}"]\nroute = "telegram:-100123"')
    seen.only("fault", "telegram:-100123 is on a platform that is not set up")
    seen.one("ok", ours)


async def test_one_more_connection_is_expected_only_while_the_bot_runs(examine, home):
    async with FakeSlack() as slack, aiohttp.ClientSession() as http:
        headers = {"Authorization": f"Bearer {slack.app_token}"}
        answer = await http.post(f"{slack.url}/api/apps.connections.open", headers=headers)
        async with http.ws_connect((await answer.json())["url"]) as socket:
            await socket.receive()
            reading = asyncio.create_task(socket.receive())
            (await examine(table(slack))).only("warning", "other connection")
            with claim(home / "sayso.db", "run"):
                (await examine(table(slack))).calm()
            reading.cancel()


async def test_a_running_poller_is_not_interrupted(examine, home):
    async with FakeTelegram() as telegram, aiohttp.ClientSession() as http:
        url = f"{telegram.url}/bot{telegram.token}/getUpdates"
        asked = {"timeout": "30", "allowed_updates": '["message", "callback_query"]'}
        poll = asyncio.ensure_future(http.post(url, data=asked))
        await until(lambda: telegram.polling)
        with claim(home / "sayso.db", "run"):
            (await examine(table(telegram))).calm()
        assert not poll.done()
        poll.cancel()


async def test_the_command_reports_a_bad_token_without_showing_it(home, has_bubblewrap):
    async with FakeTelegram() as telegram:
        (home / "config.toml").write_text(table(telegram).replace("marker", "wrong"))
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        command = sys.executable, "-m", "bot", "doctor", "--config", home / "config.toml"
        process = await asyncio.create_subprocess_exec(*command, **pipes)
        out, errors = (data.decode() for data in await process.communicate())
    assert (process.returncode, errors) == (1, "")
    assert [line for line in out.splitlines() if line.isalpha()] == [
        *("Config", "Model", "Runtime", "Telegram", "Policy")
    ]
    assert "rejected the bot token" in out and "TELEGRAM-wrong" not in out
    assert ("bubblewrap blocked access to files outside" in out) == has_bubblewrap
    assert [path.name for path in home.iterdir()] == ["config.toml"]
