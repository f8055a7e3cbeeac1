"""Tries a token or a model against its service. Each check raises `StartupError` with the cause."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from bot import wiring
from bot.config import BotSettings, SlackSettings, TelegramSettings
from bot.config.models import AWS_SECRETS
from bot.setup.answers import OWN_KEY, Answers, ModelChoice
from hosts.contract import DeliveryError, Host
from runtime.protocol import StartupError
from runtime.secrets import Secrets
from runtime.settings import Endpoint

TIMEOUT = 15.0


@asynccontextmanager
async def connected(answers: Answers, platform: str) -> AsyncIterator[Host]:
    (host,) = wiring.platform_hosts(BotSettings.model_validate({platform: answers.table(platform)}))
    try:
        await host.connect()
        yield host
    finally:
        await host.close()


async def slack_bot(answers: Answers) -> str:
    """Return the bot's name. The host cannot check this token, because it needs the app token too."""
    from slack_sdk.web.async_client import AsyncWebClient

    from hosts.slack import errors

    slack = SlackSettings.model_validate(answers.table("slack"))
    token = slack.bot_token.get_secret_value()
    if not token.startswith("xoxb-"):
        raise StartupError("This is not the bot token, which starts with xoxb-.", "slack.bot_token")
    client = AsyncWebClient(token, base_url=slack.api_url, retry_handlers=[])
    try:
        us = await errors.attempt(client.auth_test(), TIMEOUT)
    except errors.Refused as error:
        raise StartupError(f"The token was rejected: {error}. Copy it again.", "slack.bot_token") from None
    except DeliveryError as error:
        problem = f"Cannot reach Slack's API: {error}. Check the network and any HTTPS_PROXY."
        raise StartupError(problem, "slack.api_url") from None
    return f"@{us.get('user', us['user_id'])} in {us.get('team', us['team_id'])}"


async def slack_app(answers: Answers) -> str:
    async with connected(answers, "slack"):
        return "Socket Mode is on"


async def telegram_bot(answers: Answers) -> str:
    """Return the bot's name."""
    from telegram import Bot
    from telegram.error import TelegramError

    telegram = TelegramSettings.model_validate(answers.table("telegram"))
    async with connected(answers, "telegram"):
        try:
            async with Bot(telegram.token.get_secret_value(), f"{telegram.api_url.rstrip('/')}/bot") as bot:
                return f"@{bot.username}"
        except TelegramError as error:  # The error's text may hold the token.
            raise StartupError(f"Telegram stopped answering ({type(error).__name__}). Try again.") from None


async def model(choice: ModelChoice, key: str | None, environ: Mapping[str, str]) -> list[str]:
    """Return the lines to show. A model that answers but is poor at calls is accepted, with a warning."""
    from bot.doctor.round_trip import round_trip
    from runtime.model.providers import connect

    endpoint = Endpoint.model_validate(choice.table() | ({"api_key": key} if key else {}))
    secrets = Secrets({"api_key": key or "", **{name: environ.get(name, "") for name in AWS_SECRETS}})
    provider = connect(endpoint, environ, "model", needs_price=False)
    try:
        outcome = await round_trip(provider, choice.name, secrets)
    finally:
        await provider.close()
    if outcome.failed:
        problem = " ".join(f"{found.text} {found.fix}" for found in outcome.findings)
        if not key and choice.key_variable(environ) == OWN_KEY and "API key" in problem:
            problem += f" `sayso init` reads this server's key from {OWN_KEY}."
        raise StartupError(problem)
    return [
        f"OK: {found.text}" if found.level == "ok" else f"Warning: {found.text} {found.fix}"
        for found in outcome.findings
    ]
