import json
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import pytest
from yarl import URL

from hosts.slack.host import SlackHost
from hosts.slack.manifest import create_app_link, manifest

CHANNEL = "slack:C00000001"


async def problems(slack, **settings):
    host = SlackHost(**slack.config() | settings)
    found = await host.examine([CHANNEL])
    await host.close()
    assert not [secret for secret in slack.secrets if secret in repr(found)]
    return [f"{each.level}: {each.text} FIX {each.fix}" for each in found if each.level != "ok"]


async def test_a_sound_app_passes_and_keeps_its_messages(slack):
    said = await slack.say(slack.direct("ana"), "ana", "hi")
    assert await problems(slack) == []
    assert (said.acked, slack.attempts, slack.violations) == (False, [], [])
    assert await problems(slack, app_token="", signing_secret="abc123") == []


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"bot_token": "xoxb-revoked"}, ("slack.bot_token", "Bot User OAuth Token")),
        ({"bot_token": "xapp-swapped"}, ("slack.bot_token", "xoxb-")),
        ({"app_token": "xapp-revoked"}, ("slack.app_token", "connections:write")),
        ({"app_token": ""}, ("slack.app_token", "xapp-")),
        ({"app_token": "", "signing_secret": "xapp-1"}, ("slack.signing_secret", "Signing Secret")),
    ],
)
async def test_a_bad_credential_is_named_with_its_fix(slack, settings, pattern):
    (problem,) = await problems(slack, **settings)
    assert problem.startswith(f"fault: {pattern[0]}") and pattern[1] in problem.partition("FIX")[2]


async def test_an_outage_is_one_fault(slack):
    await slack.go_down()
    (problem,) = await problems(slack)
    assert problem.startswith("fault: slack.api_url")


async def test_a_blocked_socket_is_a_fault(slack):
    async def void_the_ticket(method, moment):
        slack._tickets.clear()

    slack.on_request = void_the_ticket
    (problem,) = await problems(slack)
    assert problem.startswith("fault") and "WebSockets" in problem


@pytest.mark.parametrize(("scope", "level"), [("chat:write", "fault"), ("reactions:write", "warning")])
async def test_a_missing_scope_is_named(slack, scope, level):
    slack.scopes.remove(scope)
    (problem,) = await problems(slack)
    assert problem.startswith(level) and f"add the scope {scope}" in problem


@pytest.mark.parametrize("kind", ["public", "private"])
async def test_a_channel_without_the_bot_is_a_fault(slack, kind):
    slack.not_in[CHANNEL] = kind
    (problem,) = await problems(slack)
    assert problem.startswith(f"fault: The bot is not in {CHANNEL}") and "/invite @sayso" in problem


async def test_membership_is_not_guessed_without_the_scope(slack):
    slack.scopes.remove("channels:history")
    assert (await problems(slack))[1].startswith("warning: Cannot tell")


@pytest.mark.parametrize(("others", "level"), [(1, "warning"), (2, "fault")])
async def test_other_processes_on_the_sockets_are_counted(slack, others, level):
    async with aiohttp.ClientSession() as http, AsyncExitStack() as stack:
        for _ in range(others):
            url = (await slack._api_apps_connections_open({}))["url"]
            await (await stack.enter_async_context(http.ws_connect(url))).receive()
        (problem,) = await problems(slack)
    assert problem.startswith(level) and f"{others} other connection" in problem


def as_yaml(node, indent=""):
    for name, value in node.items():
        if isinstance(value, dict):
            yield from (f"{indent}{name}:", *as_yaml(value, indent + "  "))
        elif isinstance(value, list):
            yield from (f"{indent}{name}:", *(f"{indent}  - {item}" for item in value))
        else:
            yield f"{indent}{name}: {json.dumps(value) if isinstance(value, bool) else value}"


def test_the_documented_manifest_is_the_packaged_one():
    documented = (Path(__file__).parents[3] / "docs/slack-manifest.yaml").read_text()
    assert documented.splitlines() == list(as_yaml(manifest()))


def test_the_link_carries_the_manifest():
    address = "https://bot.example/slack/events"
    carried = json.loads(URL(create_app_link("R&D #1+é", address)).query["manifest_json"])
    assert carried["display_information"]["name"] == "R&D #1+é"
    assert carried["features"]["bot_user"]["display_name"] == "r-d-1"
    settings = carried["settings"]
    assert (
        settings["interactivity"]["request_url"] == settings["event_subscriptions"]["request_url"] == address
    )
    assert settings["socket_mode_enabled"] is False
