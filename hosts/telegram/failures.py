"""What a failed Bot API call means for delivery. No I/O."""

from datetime import timedelta

import httpx
from telegram import error as api

from hosts.contract import (
    BadContent,
    ChatGone,
    ChatMoved,
    DeliveryError,
    Doubtful,
    MessageGone,
    NotSent,
    RateLimited,
)
from hosts.telegram.parse import channel

NEW_TOKEN = "Copy it again from @BotFather (/mybots, then API Token)."
NO_WEBHOOK = "Remove it with the Bot API's deleteWebhook, or give sayso a bot of its own."
REACHABLE = (
    "Check that telegram.webhook_url is a public https address on port 443, 80, 88 or 8443 "
    "that leads to /telegram/webhook of a running `sayso run`."
)

# Telegram tells these apart only by the words of a 400.
_MESSAGE_GONE = ("message to edit not found", "message can't be edited", "message_id_invalid")
_CHAT_GONE = (
    *("chat not found", "thread not found", "not enough rights", "have no rights", "administrator rights"),
    *("topic_closed", "topic_deleted", "chat_write_forbidden", "chat_restricted", "peer_id_invalid"),
)
_NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)


def is_unchanged(error: Exception) -> bool:
    return isinstance(error, api.BadRequest) and "message is not modified" in error.message.lower()


def is_unknown_method(error: Exception) -> bool:
    """Whether the server answered 404, which the library reports as a bad token."""
    return isinstance(error, api.InvalidToken) and "unauthorized" not in error.message.lower()


def retry_after(error: Exception) -> float:
    """Return the seconds that Telegram asked us to wait, or 0."""
    wait = error.retry_after if isinstance(error, api.RetryAfter) else 0
    return wait.total_seconds() if isinstance(wait, timedelta) else wait


def delivery_error(error: Exception, why: str) -> DeliveryError:
    """Classify an error. `why` is its text with the token masked."""
    match error:
        case api.RetryAfter():
            return RateLimited(retry_after(error))
        case api.ChatMigrated():
            return ChatMoved(channel(error.new_chat_id))
        case api.Forbidden():
            return ChatGone(why)
        case api.InvalidToken():
            return NotSent(f"Telegram rejected the token: {why}")
        case api.BadRequest() if any(words in why.lower() for words in _MESSAGE_GONE):
            return MessageGone(why)
        case api.BadRequest() if any(words in why.lower() for words in _CHAT_GONE):
            return ChatGone(why)
        case api.BadRequest():
            return BadContent(why)
        case api.NetworkError() if "too large" in why.lower():  # This is HTTP 413.
            return BadContent(why)
    return NotSent(why) if isinstance(error.__cause__, _NEVER_LEFT) else Doubtful(why)
