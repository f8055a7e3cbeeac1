"""What a failed Web API call means for delivery."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from hosts.contract import BadContent, ChatGone, DeliveryError, Doubtful, MessageGone, NotSent, RateLimited

T = TypeVar("T")

FAILURES = (SlackApiError, aiohttp.ClientError, OSError)  # A timeout is an OSError.


class Refused(NotSent):
    """Slack refused the call for a reason other than its content or the chat, usually the token."""


class MissingScope(Refused):
    pass


class NotHere(Refused):
    """Slack allows no stream in this channel, or to this person."""


class NotStreaming(Refused):
    """The stream was ended by its age, by the stop button, or by a call whose answer we missed."""


class StillStreaming(NotSent):
    """An open stream cannot be edited."""


class UnknownMethod(NotSent):
    pass


# Error codes are matched by prefix, because Slack has families such as restricted_action_thread_locked.
_KINDS: dict[type[DeliveryError], tuple[str, ...]] = {
    Doubtful: ("fatal_error", "internal_error", "service_unavailable", "request_timeout"),
    MessageGone: ("message_not_found", "cant_update_message", "edit_window_closed"),
    ChatGone: (
        "channel_not_found",
        "not_in_channel",
        "is_archived",
        "restricted_action",
        "messages_tab_disabled",
        "cannot_reply_to_message",
        "ekm_access_denied",
        "posting_to_channel_denied",
        "thread_not_found",
    ),
    BadContent: (
        "invalid_blocks",
        "invalid_arguments",
        "invalid_chunks",
        "no_text",
        "msg_too_long",
        "msg_blocks_too_",  # This matches too_long and too_many.
        "metadata_too_large",
        "file_upload",  # Uploads are turned off, or restricted by size or type.
        "file_type_not_allowed",
        "blocked_file_type",
        "storage_limit_reached",
    ),
    MissingScope: ("missing_scope",),
    NotHere: ("channel_type_not_supported", "user_not_found", "missing_recipient", "invalid_thread_ts"),
    NotStreaming: ("message_not_in_streaming_state", "stopped_by_user"),
    StillStreaming: ("streaming_state_conflict",),
    UnknownMethod: ("unknown_method",),
}


async def attempt(call: Awaitable[T], seconds: float) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await call
    except FAILURES as error:
        raise delivery_error(error) from None


async def post(call: Awaitable[T], seconds: float) -> T:
    """Attempt a post. A token problem is retried, but any other refusal is final, as it may never end."""
    try:
        return await attempt(call, seconds)
    except Refused as error:
        if isinstance(error, MissingScope) or any(
            word in str(error) for word in ("auth", "token", "account")
        ):
            raise
        raise BadContent(str(error)) from None


def may_pass(error: DeliveryError) -> bool:
    """Whether the same call could work in a moment."""
    return isinstance(error, RateLimited | Doubtful | NotSent) and not isinstance(error, Refused)


def scope_fix(scope: str) -> str:
    return f"Ask an admin to add the scope {scope} on the app's OAuth & Permissions page and reinstall it"


def explain(error: DeliveryError, scope: str) -> str:
    """Describe the error for people. `scope` is the scope that the call needs."""
    return (
        f"the Slack app lacks a scope. {scope_fix(scope)}" if isinstance(error, MissingScope) else str(error)
    )


def delivery_error(error: Exception) -> DeliveryError:
    """Classify an error. Only codes and type names are kept, because the library's errors hold the token."""
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
        return NotSent(f"could not connect to Slack ({type(error).__name__})")
    if isinstance(error, aiohttp.ClientResponseError) and error.status >= 400:  # This comes from a file host.
        kind = Doubtful if error.status >= 500 or error.status in (408, 429) else Refused
        return (BadContent if error.status == 413 else kind)(f"Slack answered HTTP {error.status}")
    if not isinstance(error, SlackApiError) or not isinstance(error.response, AsyncSlackResponse):
        return Doubtful(f"no readable answer from Slack ({type(error).__name__})")
    status, data = error.response.status_code, error.response.data
    name = str(data.get("error", "")) if isinstance(data, dict) else ""
    if status == 429 or name in ("ratelimited", "rate_limited"):
        wait = error.response.headers.get("Retry-After", "")
        return RateLimited(float(wait) if wait.replace(".", "", 1).isdecimal() else 1.0)
    said = f"Slack answered {name or f'HTTP {status}'}"
    if status >= 500 or (status == 200 and not name):
        return Doubtful(said)
    otherwise = Refused if name else NotSent
    return next((kind for kind, names in _KINDS.items() if name.startswith(names)), otherwise)(said)
