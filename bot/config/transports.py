"""Checks how each platform's messages reach the bot: over a connection that it opens, or by HTTP."""

import ipaddress
import re
from contextlib import suppress
from urllib.parse import urlsplit

from bot.config.raw_config import Draft
from bot.config.sources import USUAL_VARIABLES
from bot.config.tables import platform_keys
from bot.config.values import clean_token, clean_web_url

_NEEDS_HTTP = "needs the HTTP server; add an [http] table, or set PORT"


def check_transports(draft: Draft) -> None:
    if isinstance(slack := draft.data.get("slack"), dict):
        if "app_token" in slack and "signing_secret" in slack:
            fix = "keep app_token for Socket Mode, or signing_secret for events over HTTP"
            draft.fault(("slack", "signing_secret"), f"app_token is set too; {fix}")
        elif "signing_secret" in slack and "http" not in draft.data:
            fix = "for Socket Mode, set SLACK_APP_TOKEN instead"
            draft.fault(("slack", "signing_secret"), f"taking Slack's events this way {_NEEDS_HTTP}; {fix}")
        elif not slack.keys() & {"app_token", "signing_secret"}:
            fix = "add it, or set SLACK_APP_TOKEN; for events over HTTP, give signing_secret instead"
            draft.fault(("slack", "app_token"), f"it is missing; {fix}")
    if isinstance(telegram := draft.data.get("telegram"), dict):
        for given, other in (("webhook_url", "webhook_secret"), ("webhook_secret", "webhook_url")):
            if given in telegram and other not in telegram:
                fix = f"add it, or set {USUAL_VARIABLES['telegram', other]}; to poll, remove {given}"
                draft.fault(("telegram", other), f"it is missing; {fix}")
        draft.rewrite(["telegram.webhook_url"], _webhook_url)
        draft.rewrite(["telegram.webhook_secret"], _webhook_secret)
        if "webhook_url" in telegram and "http" not in draft.data:
            draft.fault(("telegram", "webhook_url"), f"a webhook {_NEEDS_HTTP}")
    draft.rewrite(platform_keys("token"), clean_token)
    draft.rewrite(platform_keys("socket_url"), _socket_url)


def _socket_url(text: str) -> str:
    scheme, _, rest = text.strip().partition("://")
    with suppress(ValueError):
        host = urlsplit(clean_web_url(f"http://{rest}")).hostname or ""
        if scheme == "wss" or (scheme == "ws" and is_loopback(host)):
            return text.strip()
    raise ValueError('write a whole "wss://" URL; "ws://" shows the secret, so it is only for loopback')


def _webhook_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme != "https" and not is_loopback(url.hostname or ""):
        raise ValueError('Telegram posts only over https; write "https://bot.example.com/telegram/webhook"')
    return text


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _webhook_secret(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,256}", text):
        raise ValueError(
            "Telegram takes up to 256 letters, digits, - or _; make one with `openssl rand -hex 24`"
        )
    return text
