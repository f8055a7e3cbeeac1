"""What can be wrong with a Slack app, for start-up and for `sayso doctor`."""

import re
from collections.abc import Awaitable, Sequence

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from hosts.contract import ChatGone, DeliveryError, RateLimited
from hosts.slack import errors, manifest, parse, webhook
from runtime.protocol import Finding

TIMEOUT = 15.0

_BOT_FIX = "Copy the Bot User OAuth Token (xoxb-...) from the Slack app's OAuth & Permissions page."
_APP_FIX = (
    "On the Slack app's Basic Information page, generate an App-Level Token (xapp-...) "
    "with the scope connections:write."
)
_SECRET_FIX = "Copy the Signing Secret from the Slack app's Basic Information page."
_NETWORK_FIX = "Check the URL, the network and any HTTPS_PROXY."


class Fault(Exception):
    def __init__(self, key: str, problem: str, fix: str) -> None:
        super().__init__(f"{problem} {fix}")
        self.key = key
        self.finding = Finding("fault", f"{key}: {problem}", fix)


async def bot_token(client: AsyncWebClient) -> AsyncSlackResponse:
    if not re.fullmatch(r"xoxb-[!-~]+", client.token or ""):
        raise Fault("slack.bot_token", "This is not a Slack bot token.", _BOT_FIX)
    return await _call(client.auth_test(), "slack.bot_token", _BOT_FIX)


async def app_token(client: AsyncWebClient, token: str) -> str:
    """Check the app-level token, and return the address of a socket."""
    if not re.fullmatch(r"xapp-[!-~]+", token):
        raise Fault("slack.app_token", "This is not a Slack app-level token.", _APP_FIX)
    answer = await _call(client.apps_connections_open(app_token=token), "slack.app_token", _APP_FIX)
    return str(answer["url"])


def signing_secret(secret: str) -> None:
    if not re.fullmatch(r"(?!xox.-|xapp-)[!-~]+", secret):
        raise Fault("slack.signing_secret", "This is not a Slack signing secret.", _SECRET_FIX)


def granted(us: AsyncSlackResponse) -> list[str] | None:
    header = us.headers.get("X-OAuth-Scopes")
    return None if header is None else re.split(r",\s*", header)


def missing_scopes(scopes: Sequence[str]) -> list[Finding]:
    return [
        Finding(
            "fault" if scope in manifest.NEEDED else "warning",
            f"The Slack app lacks the scope {scope}, so {manifest.OPTIONAL.get(scope, 'it cannot post')}.",
            f"{errors.scope_fix(scope)}.",
        )
        for scope in (*manifest.NEEDED, *manifest.OPTIONAL)
        if scope not in scopes
    ]


async def examine_bot(client: AsyncWebClient, channels: Sequence[str]) -> list[Finding]:
    try:
        us = await bot_token(client)
    except Fault as fault:
        return [fault.finding]
    found = [Finding("ok", f"The bot token works, as @{us['user']} in {us['team'] or us['team_id']}.")]
    if (scopes := granted(us)) is None:
        fix = "Compare its OAuth & Permissions page with docs/slack-manifest.yaml."
        found.append(Finding("warning", "Slack did not list the app's scopes.", fix))
    else:
        found += missing_scopes(scopes) or [Finding("ok", "The app has every scope that sayso uses.")]
    return found + [await _membership(client, channel, us["user"]) for channel in channels]


async def examine_socket(client: AsyncWebClient, token: str, running: bool) -> list[Finding]:
    try:
        url = await app_token(client, token)
        others = await errors.attempt(_connections(url, client.proxy), TIMEOUT) - 1 - running
    except Fault as fault:
        return [fault.finding]
    except DeliveryError as error:
        fix = "Let WebSockets to Slack through the firewall or proxy, or use the Events API."
        return [Finding("fault", f"The app token works, but its socket does not: {error}.", fix)]
    if others <= 0:
        return [Finding("ok", "The app token works, and no other process is connected with it.")]
    text = f"The app token works, but {others} other connection{'s take' if others > 1 else ' takes'}"
    fix = "Only the running sayso may be connected. Stop any other process, or give it an app of its own."
    # One other connection may be the bot itself, on another machine.
    return [Finding("fault" if others > 1 or running else "warning", f"{text} this app's messages.", fix)]


def examine_secret(secret: str) -> list[Finding]:
    try:
        signing_secret(secret)
    except Fault as fault:
        return [fault.finding]
    text = (
        f"A signing secret is set. Only Slack can test it, by verifying the URL that ends in {webhook.PATH}."
    )
    return [Finding("ok", text)]


async def _membership(client: AsyncWebClient, channel: str, name: str) -> Finding:
    """Check membership by reading one message, which works only for members and needs no extra scope."""
    try:
        reading = client.conversations_history(channel=channel.removeprefix(parse.PREFIX), limit=1)
        await errors.attempt(reading, TIMEOUT)
    except ChatGone as error:
        # To an outsider, a private channel and a wrong id look the same.
        text = f"The bot is not in {channel}, or there is no such channel ({error})."
        return Finding("fault", text, f"Check the id, and type /invite @{name} in that channel.")
    except DeliveryError as error:
        lacking = isinstance(error, errors.MissingScope)
        fix = "Add the missing history scope and reinstall the app." if lacking else "Try again in a minute."
        return Finding("warning", f"Cannot tell whether the bot is in {channel}: {error}.", fix)
    return Finding("ok", f"The bot is in {channel}.")


async def _connections(url: str, proxy: str | None) -> int:
    """Count the app's connections, including this one. Nothing is acknowledged, so no message is lost."""
    async with aiohttp.ClientSession() as http, http.ws_connect(url, proxy=proxy) as socket:
        async for frame in socket:
            if frame.type is aiohttp.WSMsgType.TEXT and (hello := frame.json()).get("type") == "hello":
                return int(hello.get("num_connections", 1))
    raise ConnectionResetError


async def _call(call: Awaitable[AsyncSlackResponse], key: str, fix: str) -> AsyncSlackResponse:
    try:
        return await errors.attempt(call, TIMEOUT)
    except RateLimited as error:
        wait = f"Try again in {error.retry_after:g} s."
        raise Fault("slack.api_url", "Slack is limiting this app's calls.", wait) from None
    except errors.Refused as error:
        raise Fault(key, f"The token was rejected: {error}.", fix) from None
    except DeliveryError as error:
        raise Fault("slack.api_url", f"Cannot reach Slack's API: {error}.", _NETWORK_FIX) from None
