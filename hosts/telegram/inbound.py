"""Our own long poll, in which an update is stored before it is confirmed.

The library's `Updater` confirms an update before it is handled and deletes any webhook, so it is not used.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress

from telegram import Bot
from telegram.error import BadRequest, Conflict, InvalidToken, TelegramError

from hosts.telegram import failures
from hosts.telegram.parse import UPDATES, Json
from runtime.protocol import StoreUnavailable
from runtime.util.backoff import Backoff
from runtime.util.tasks import first_of

log = logging.getLogger(__name__)

POLL_SECONDS = 20  # Telegram may hold an empty poll for this long.
POLL_GRACE = 10.0  # A poll counts as dead after this many more seconds.
FIRST_BACKOFF = 0.5
MAX_BACKOFF = 15.0
LOOK_AHEAD_EVERY = 2.0  # While the database takes nothing, a `!stop` is seen within this many seconds.

Take = Callable[[Json], Coroutine[None, None, None]]
Why = Callable[[Exception], str]  # This returns an error's text with secrets masked.


class Poller:
    def __init__(self, why: Why) -> None:
        self._why = why
        self.listening = False

    async def run(self, bot: Bot, take: Take, look_ahead: Take) -> None:
        """`look_ahead` gets the updates that wait behind one which is not stored yet."""
        offset: int | None = None
        backoff = Backoff(FIRST_BACKOFF, MAX_BACKOFF)
        try:
            while True:
                try:
                    doing = "Polling Telegram"
                    updates = await self._poll(bot, offset)
                    # That poll confirmed all earlier updates. The offset is dropped, because ids can restart
                    # at random and an old offset would then hide updates.
                    offset, doing = None, "Storing a Telegram update"
                    for position, update in enumerate(updates):
                        try:
                            await first_of(take(update), self._keep_looking(bot, update, look_ahead))
                        except StoreUnavailable:
                            for later in updates[position + 1 :]:
                                await look_ahead(later)
                            raise
                        offset = update["update_id"] + 1
                except Exception as error:
                    self.listening = False
                    await back_off(doing, error, self._why, backoff)
                else:
                    if self.listening:
                        # Short polls succeed even with a second poller, so only a long one resets the wait.
                        backoff.reset()
                    self.listening = True
        finally:
            self.listening = False

    async def _keep_looking(self, bot: Bot, slow: Json, look_ahead: Take) -> None:
        """Poll while an update is slow to store, without confirming it."""
        asked = {"offset": slow["update_id"], "timeout": 0, "allowed_updates": UPDATES}
        while True:
            await asyncio.sleep(LOOK_AHEAD_EVERY)
            with suppress(TelegramError):
                for update in await bot.do_api_request("getUpdates", asked):
                    if update["update_id"] != slow["update_id"]:
                        await look_ahead(update)

    async def _poll(self, bot: Bot, offset: int | None) -> list[Json]:
        # After a start or a failure, a poll that returns at once shows that we are back.
        hold = POLL_SECONDS if self.listening else 0
        asked = {"offset": offset, "timeout": hold, "allowed_updates": UPDATES}
        async with asyncio.timeout(hold + POLL_GRACE):
            # The call is raw, because `get_updates` fails a whole batch for one update that it cannot parse.
            return list(await bot.do_api_request("getUpdates", asked))


async def back_off(doing: str, error: Exception, why: Why, backoff: Backoff) -> None:
    wait = backoff.next(failures.retry_after(error))
    if isinstance(error, StoreUnavailable):
        wait = min(wait, LOOK_AHEAD_EVERY)
    log.warning("%s failed: %s Trying again in %g s.", doing, _meaning(error, why(error)), wait)
    await asyncio.sleep(wait)


def _meaning(error: Exception, why: str) -> str:
    match error:
        case Conflict() if "webhook" in why.lower():
            return f"someone set a webhook, which now gets this bot's messages (409). {failures.NO_WEBHOOK}"
        case Conflict():
            return "another program is polling with this token and takes some messages (409). Stop it."
        case InvalidToken():
            return f"the token was rejected. {failures.NEW_TOKEN}"
        case BadRequest() if "webhook" in why.lower():
            return f"{why}. {failures.REACHABLE}"
    return f"{why}."
