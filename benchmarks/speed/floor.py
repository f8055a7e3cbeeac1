"""The thinnest relay on the same Telegram SDK: no storage, policy, history or formatting.

python floor.py TELEGRAM_URL TOKEN MODEL_URL MODEL_KEY
"""

import asyncio
import json
import sys
import time

import aiohttp
from telegram import Bot
from telegram.request import HTTPXRequest

CALLS = asyncio.Semaphore(8)  # httpx's pool is slow to serve many that wait


async def answer(bot, model, message):
    body = {"model": "fake-model", "stream": True, "messages": [{"role": "user", "content": message.text}]}
    text, shown, shown_at, sent = "", "", 0.0, None
    async with model.post("chat/completions", json=body) as response:
        async for line in response.content:
            if line.startswith(b"data: {"):
                text += json.loads(line[6:])["choices"][0]["delta"].get("content") or ""
            if text != shown and time.monotonic() - shown_at >= 1:
                shown, shown_at = text, time.monotonic()
                async with CALLS:
                    sent = await (sent.edit_text(text) if sent else bot.send_message(message.chat_id, text))
    if text != shown:
        async with CALLS:
            await sent.edit_text(text)


async def main(telegram_url, token, model_url, key):
    calls = HTTPXRequest(8, read_timeout=None, write_timeout=None, connect_timeout=None, pool_timeout=None)
    headers, unbounded = {"Authorization": f"Bearer {key}"}, aiohttp.TCPConnector(limit=0)
    async with (
        Bot(token, f"{telegram_url}/bot", request=calls) as bot,
        aiohttp.ClientSession(f"{model_url}/", headers=headers, connector=unbounded) as model,
        asyncio.TaskGroup() as answers,
    ):
        offset = None
        while True:
            for update in await bot.get_updates(offset, timeout=20, read_timeout=600):
                offset = update.update_id + 1
                answers.create_task(answer(bot, model, update.message))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
