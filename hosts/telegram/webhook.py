"""Updates that Telegram posts to us. Each is stored before it is answered."""

import asyncio
import hmac
import json
import logging
import re

from aiohttp import web
from telegram import Bot

from hosts.telegram.inbound import FIRST_BACKOFF, MAX_BACKOFF, POLL_SECONDS, Take, Why, back_off
from hosts.telegram.parse import UPDATES
from runtime.protocol import StartupError
from runtime.util.backoff import Backoff

log = logging.getLogger(__name__)

PATH = "/telegram/webhook"


class Webhook:
    """The webhook stays registered when we stop, so that Telegram keeps retrying until we are back."""

    path = PATH

    def __init__(self, url: str, secret: str, why: Why) -> None:
        self.url, self._secret, self._why = url, secret, why
        self._take: Take | None = None
        self.listening = False

    def check(self) -> None:
        if not re.fullmatch(r"https?://\S+", self.url):
            problem = f"The webhook's address should look like https://bot.example.com{PATH}."
            raise StartupError(problem, "telegram.webhook_url")
        if not re.fullmatch(r"[\w-]{1,256}", self._secret, re.A):
            problem = (
                "A webhook needs a secret of up to 256 letters, digits, _ and -. "
                "Make one with `openssl rand -hex 32`."
            )
            raise StartupError(problem, "telegram.webhook_secret")

    async def run(self, bot: Bot, take: Take, _look_ahead: Take) -> None:
        """Telegram sends no update until the last is stored, so there is nothing to look ahead at."""
        self._take, backoff = take, Backoff(FIRST_BACKOFF, MAX_BACKOFF)
        try:
            while not self.listening:
                try:
                    async with asyncio.timeout(POLL_SECONDS):
                        # With more connections, updates could overtake one another.
                        await bot.set_webhook(
                            self.url, max_connections=1, allowed_updates=UPDATES, secret_token=self._secret
                        )
                    self.listening = True
                except Exception as error:
                    await back_off("Registering the Telegram webhook", error, self._why, backoff)
            await asyncio.Future()
        finally:
            self._take, self.listening = None, False

    async def handle(self, request: web.Request) -> web.Response:
        given = request.headers.get("X-Telegram-Bot-Api-Secret-Token", "").encode(errors="replace")
        if not (given and hmac.compare_digest(given, self._secret.encode())):
            return web.Response(status=401, text="Wrong or missing secret token.")
        if not (take := self._take):
            return web.Response(status=503, text="Not listening.")
        try:
            update = dict(json.loads(await request.read()))
        except (ValueError, TypeError, RecursionError, web.HTTPRequestEntityTooLarge) as error:
            # Answer 200 anyway. Otherwise Telegram would repeat the update and hold back all later ones.
            log.warning("Skipped a Telegram webhook request, which is unreadable (%s)", type(error).__name__)
            return web.Response()
        try:
            await take(update)
        except Exception as error:
            log.warning("Storing a Telegram update failed: %s. Telegram will repeat it.", self._why(error))
            return web.Response(status=503, text="Not stored.")
        return web.Response()
