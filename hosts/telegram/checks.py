"""What `sayso doctor` asks Telegram once the token is known to work. No call posts or confirms anything."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from telegram import Bot, WebhookInfo
from telegram.error import BadRequest, ChatMigrated, Conflict, Forbidden

from hosts.telegram import failures, parse
from hosts.telegram.inbound import Why
from runtime.protocol import Finding

PROBE_SECONDS = 2  # Another poller, whose poll we ended, is expected to poll again within this time.
DEADLINE = 10.0
_RECENT = timedelta(hours=1)


async def examine(
    bot: Bot, hook: WebhookInfo, url: str, channels: Sequence[str], why: Why, running: bool
) -> list[Finding]:
    """Check the bot and its chats. `url` is our webhook's address, or empty if we would poll."""
    found = [Finding("ok", f"Telegram knows the token as @{bot.username}."), _privacy(bot)]
    if url or hook.url:
        found += webhook(hook, url)
    elif not running:  # This check is itself a poll, which would end the running bot's poll.
        found.append(await _rival(bot, why))
    return found + [await _chat(bot, channel, why) for channel in channels]


def _privacy(bot: Bot) -> Finding:
    if bot.bot.can_read_all_group_messages:
        return Finding("ok", "Privacy mode is off, so the bot hears groups.")
    return Finding(
        "warning",
        "Privacy mode is on. In groups, !commands and a bare 1 do not reach the bot, and @mentions may not. "
        "Buttons, replies to the bot and direct chats work.",
        "Send /setprivacy to @BotFather and choose Disable. Then remove the bot from each group and add it "
        "again.",
    )


def webhook(hook: WebhookInfo, url: str) -> list[Finding]:
    there = urlsplit(hook.url).hostname  # The rest of the URL may be another service's secret.
    if not url:
        text = f"A webhook at {there} gets this bot's messages, so sayso cannot poll for them."
        return [Finding("fault", text, f"{failures.NO_WEBHOOK} If it is sayso's, set telegram.webhook_url.")]
    if not hook.url:
        fix = "Start `sayso run`, which registers it. If that is running, its log says why it could not."
        return [Finding("warning", "The webhook is not registered with Telegram yet.", fix)]
    if hook.url != url:
        text = f"Telegram posts to a webhook at {there} that is not telegram.webhook_url."
        fix = "`sayso run` replaces it. If another service needs it, give sayso a bot of its own."
        return [Finding("warning", text, fix)]
    found = [Finding("ok", f"The webhook at {there} is registered.")]
    if at := hook.last_error_date:  # Telegram keeps the last error even after deliveries work again.
        text = f"Telegram's last failure to reach it, at {at:%Y-%m-%d %H:%M} UTC: {hook.last_error_message}."
        if waiting := hook.pending_update_count:
            found.append(Finding("fault", f"{text} Updates waiting: {waiting}.", failures.REACHABLE))
        elif datetime.now(UTC) - at < _RECENT:
            found.append(Finding("warning", f"{text} Nothing is waiting now.", failures.REACHABLE))
    return found


async def _rival(bot: Bot, why: Why) -> Finding:
    """Detect another poller, whose next poll would end ours. A poll with no offset consumes no update."""
    unknown = "Cannot tell whether another process is polling with this token"
    try:
        waiting = await _ask(bot, "getUpdates", limit=1, timeout=PROBE_SECONDS)
    except Conflict:
        fix = "If that is not your one `sayso run`, stop it, or revoke the token at @BotFather."
        return Finding("warning", "A process is polling with this token. Two would split the messages.", fix)
    except Exception as error:
        return Finding("warning", f"{unknown}: {why(error)}.", "Run `sayso doctor` again.")
    if waiting:
        return Finding("ok", f"Messages are waiting for `sayso run`. {unknown} without taking them.")
    return Finding("ok", f"No other process polled with this token in {PROBE_SECONDS} s.")


async def _chat(bot: Bot, channel: str, why: Why) -> Finding:
    id = channel.partition(":")[2]
    if not id.removeprefix("-").isdecimal():
        return Finding("fault", f"{channel} is not a chat's id.", "Use its number, as in telegram:-100123.")
    group = id.startswith("-")
    join = f"Add @{bot.username} to it" if group else f"Have that person send /start to @{bot.username}"
    try:
        chat = await _ask(bot, "getChat", chat_id=int(id))
        if not group:
            return Finding("ok", f"The bot has a direct chat with {channel}.")
        member = await _ask(bot, "getChatMember", chat_id=int(id), user_id=bot.id)
        if member["status"] in ("left", "kicked") or member.get("is_member") is False:
            return Finding("fault", f"The bot is not in {channel}.", f"{join}.")
        if not _may_post(chat, member):
            fix = f"In that chat's settings, let @{bot.username} send messages."
            return Finding("fault", f"The bot may not post in {channel}.", fix)
    except ChatMigrated as error:
        fix = f"Replace it with {parse.channel(error.new_chat_id)} in the config."
        return Finding("fault", f"{channel} became a supergroup, with a new id.", fix)
    except (BadRequest, Forbidden) as error:
        return Finding("fault", f"The bot is not in {channel} ({why(error)}).", f"{join}, or correct the id.")
    except Exception as error:
        return Finding("fault", f"Could not check {channel}: {why(error)}.", "Run `sayso doctor` again.")
    return Finding("ok", f"The bot is in {channel} and may post.")


def _may_post(chat: parse.Json, member: parse.Json) -> bool:
    if chat["type"] == "channel":
        return bool(member.get("can_post_messages"))
    if member["status"] in ("creator", "administrator"):
        return True
    everyone = chat.get("permissions", {"can_send_messages": True})
    return bool(everyone.get("can_send_messages") and member.get("can_send_messages", True))


async def _ask(bot: Bot, method: str, **asked: int) -> Any:
    """Make a raw call, because the library rejects an older server's answer for lacking fields."""
    async with asyncio.timeout(DEADLINE):
        return await bot.do_api_request(method, asked)
