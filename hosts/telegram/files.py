"""Downloads files up to a size limit, which the library cannot do.

No error quotes a URL, as it holds the token.
"""

import asyncio

import httpx
from telegram import Bot
from telegram import error as api

from hosts.telegram import failures
from runtime.protocol import Unavailable

DEADLINE = 60.0  # These seconds include the retries.
RETRY_WAITS = (0.5, 2.0)


async def download(bot: Bot, file: str, most: int) -> bytes:
    waits = iter(RETRY_WAITS)
    try:
        async with asyncio.timeout(DEADLINE):
            while True:
                try:
                    return await _fetch(bot, file, most)
                except Unavailable:
                    raise
                except Exception as error:
                    # The library can raise any type of error for a proxy's unexpected answer.
                    asked, why = failures.retry_after(error), _why(error)
                    final = isinstance(error, api.BadRequest | api.Forbidden | api.InvalidToken)
                wait = next(waits, None)
                if wait is None or asked >= DEADLINE or final:
                    raise Unavailable(why)
                await asyncio.sleep(max(wait, asked))
    except TimeoutError:
        raise Unavailable(f"Telegram did not deliver it within {DEADLINE:g} s") from None


async def _fetch(bot: Bot, file: str, most: int) -> bytes:
    too_big = Unavailable(f"it is over the limit of {most:,} bytes")
    found = await bot.get_file(file)
    if (found.file_size or 0) > most:
        raise too_big
    url = found.file_path or ""
    if not url.startswith(bot.base_file_url):  # A server that runs with --local gives a path on its own disk.
        raise Unavailable("the Bot API server gave no link to it")
    data = bytearray()
    async with httpx.AsyncClient(timeout=None) as http, http.stream("GET", url) as reply:
        reply.raise_for_status()
        async for chunk in reply.aiter_bytes():
            data += chunk
            if len(data) > most:
                raise too_big
    return bytes(data)


def _why(error: Exception) -> str:
    match error:
        case api.BadRequest() if "too big" in error.message.lower():
            return "Telegram gives bots no file over 20 MB"
        case api.BadRequest():
            return "Telegram no longer has it. Send it again"
        case api.InvalidToken():
            return "Telegram rejected the bot's token"
        case api.RetryAfter():
            return "Telegram is limiting the bot's calls"
        case httpx.HTTPStatusError():
            return f"Telegram answered HTTP {error.response.status_code}"
    return f"no readable answer from Telegram ({type(error).__name__})"
