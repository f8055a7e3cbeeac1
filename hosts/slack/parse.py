"""Turns Slack's payloads into arrivals. It does no I/O, so a sender is only an id until it is looked up."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from hosts.slack import content
from runtime.protocol import AccountChanged, GroupChanged, Message, Place, Press, Quote, Ref, Sender

Json = dict[str, Any]

PREFIX = "slack:"
# Slack's clients cut a paste at a line end, into messages of up to 4,000 characters.
PART_CHARS = 3500

_HUMAN_SUBTYPES = (None, "file_share", "thread_broadcast", "me_message")
_MESSAGE_LINK = re.compile(r"<(https://[\w.-]*slack(?:-gov)?\.com/archives/\w+/(p\d+))")
_OPENS_WITH_A_NAME = re.compile(r"\s*<(@|!(here|channel|everyone|subteam))")


@dataclass(frozen=True)
class Identity:
    """The bot's own ids, as `auth.test` gives them."""

    user: str
    bot: str
    team: str


def arrival(payload: Json, us: Identity) -> Message | Press | None:
    """What a person said or pressed; None for everything else."""
    if payload.get("type") == "block_actions":
        return _press(payload)
    event = payload.get("event", {})
    if event.get("type") == "agent_session_stopped":
        return _stop(event)
    return _message(event, us) if _by_a_person(event, us) else None


def change(payload: Json) -> GroupChanged | AccountChanged | None:
    """Return the user group or account that an event says has changed, or None for any other event."""
    match payload.get("event"):
        case {"type": "subteam_members_changed", "subteam_id": str(group)}:
            return GroupChanged(PREFIX + group)
        case {"type": "subteam_updated", "subteam": {"id": str(group)}}:
            return GroupChanged(PREFIX + group)
        case {"type": "user_change", "user": {"id": str(user), **rest}}:
            return AccountChanged(PREFIX + user, bool(rest.get("deleted")))
    return None


def ref(ts: str) -> Ref:
    seconds, _, fraction = ts.partition(".")
    order = int(seconds + fraction.ljust(6, "0"))
    return Ref(ts, order, datetime.fromtimestamp(0, UTC) + timedelta(microseconds=order))


def sender(user: Json, us: Identity) -> Sender:
    """Build a sender from the `user` object of `users.info`."""
    profile = user.get("profile", {})
    name = profile.get("display_name") or profile.get("real_name") or user.get("name") or user["id"]
    teams = (user.get("team_id"), *user.get("enterprise_user", {}).get("teams", ()))
    limits = ("is_restricted", "is_ultra_restricted", "is_stranger", "is_bot", "deleted")
    return Sender(PREFIX + user["id"], name, insider=us.team in teams and not any(map(user.get, limits)))


def ignored(payload: Json, us: Identity) -> str:
    """If this event addresses the bot but is no arrival, say who sent it, where, and why it is ignored."""
    event = payload.get("event", {})
    if event.get("type") not in ("message", "app_mention") or _by_a_person(event, us):
        return ""
    channel, edited = event.get("channel", ""), event.get("subtype") == "message_changed"
    message = event.get("message", {}) if edited else event
    # Adding a link preview also counts as a change, but leaves the text as it was.
    unchanged = edited and message.get("text") == event.get("previous_message", {}).get("text")
    mentioned = re.search(rf"@{re.escape(us.user)}\b", content.whole(message)) or (
        f"<@{us.user}|" in (message.get("text") or "")
    )
    if (
        unchanged
        or is_ours(message, us)
        or not (mentioned or (channel.startswith("D") and message.get("text")))
    ):
        return ""
    who = PREFIX + (message.get("user") or message.get("bot_id") or "unknown")
    if message.get("bot_id") or message.get("user") == "USLACKBOT":
        return f"{who}, {bot_name(message)!r}, in {PREFIX}{channel}: apps and workflows cannot make requests"
    kind = "an edit" if edited or "edited" in message else f"a {message.get('subtype')} message"
    return f"{who} in {PREFIX}{channel}: {kind} is not a request"


def is_ours(message: Json, us: Identity) -> bool:
    return message.get("user") == us.user or message.get("bot_id") == us.bot


def bot_name(message: Json) -> str:
    name = message.get("username") or (message.get("bot_profile") or {}).get("name")
    return f"{name} (bot)" if name else "A bot"


def links_without_preview(message: Json) -> list[str]:
    """Return the message's links to other Slack messages for which it shows no preview."""
    shown = " ".join(
        f"{each.get('from_url')} p{each.get('ts')}".replace(".", "")
        for each in message.get("attachments") or ()
    )
    return [link[1] for link in _MESSAGE_LINK.finditer(message.get("text") or "") if link[2] not in shown]


def others_mentioned(message: Json, us: Identity) -> list[str]:
    """Return the ids of the users whom the message's text mentions, apart from the bot."""
    ids = dict.fromkeys(re.findall(r"<@(\w+)>", message.get("text") or ""))
    return [id for id in ids if id != us.user]


def _by_a_person(event: Json, us: Identity) -> bool:
    return (
        event.get("type") in ("message", "app_mention")
        and event.get("subtype") in _HUMAN_SUBTYPES
        and event.get("user") not in (None, us.user, "USLACKBOT")
        and not event.get("bot_id")
        and "edited" not in event  # editing a mention sends `app_mention` again
    )


def _message(event: Json, us: Identity) -> Message:
    channel, ts, raw = event["channel"], event["ts"], event.get("text") or ""
    direct = channel.startswith("D")  # `app_mention` has no `channel_type`, and both copies must agree
    parent = _parent(event)
    under_ours = bool(parent) and event.get("parent_user_id") == us.user

    mention = rf"<@{re.escape(us.user)}(?:\|[^<>]*)?>"
    rest, mentions = re.subn(rf"^\s*{mention}(?:[:,](?=\s|$))?|[ \xa0]?{mention}", "", raw)
    to: Literal["bot", "thread", "other", "nobody"]
    if mentions or direct:
        to = "bot"
    elif _OPENS_WITH_A_NAME.match(raw):
        to = "other"
    elif parent:
        to = "bot" if under_ours else "thread"
    else:
        to = "nobody"

    text, embedded = content.typed(rest).lstrip(), content.previews(event)
    # A message that is shared with no comment is a forward. With one, the comment is the request.
    forwarded = not text and any(each.get("is_share") for each in event.get("attachments") or ())
    origin = embedded[0].author if forwarded and embedded else ""
    if pasted := content.beside_text(event):
        embedded.insert(0, Quote("", pasted))
    unreadable = map(content.unreadable_kind, event.get("files") or ())
    return Message(
        key=f"{PREFIX}{channel}:{ts}",
        place=Place(PREFIX + channel, parent or ("" if direct else ts)),
        sender=Sender(PREFIX + event["user"], event["user"]),
        text=text,
        ref=ref(ts),
        direct=direct,
        to=to,
        quotes=parent if under_ours else "",
        opens_thread=not direct and not parent,
        in_thread=not direct and bool(parent),
        mentions_bot=bool(mentions),
        forwarded=forwarded,
        continues=len(text) >= PART_CHARS,
        files=content.readable_files(event),
        attachment=", ".join(dict.fromkeys(filter(None, unreadable))),
        embedded=tuple(embedded),
        origin=origin,
        has_earlier=bool(parent or links_without_preview(event) or others_mentioned(event, us)),
    )


def _stop(event: Json) -> Message:
    """Treat Slack's stop button as `!stop`, so that the same people may use it."""
    channel, user, ts = event["channel"], event["user"], event["event_ts"]
    return Message(
        key=f"{PREFIX}{channel}:stop:{user}:{ts}",
        place=Place(PREFIX + channel, event.get("thread_ts") or ""),
        sender=Sender(PREFIX + user, user),
        text="!stop",
        ref=ref(ts),
        direct=channel.startswith("D"),
        to="bot",
    )


def _parent(message: Json) -> str:
    """Return the id of the message's thread, or "" for a first message, which names itself in `thread_ts`."""
    thread: str = message.get("thread_ts") or ""
    return "" if thread == message.get("ts") else thread


def _press(payload: Json) -> Press | None:
    if not payload.get("channel") or not payload.get("message") or not payload.get("actions"):
        return None  # The button was not on a message.
    channel, user, action = payload["channel"]["id"], payload["user"]["id"], payload["actions"][0]
    return Press(
        key=f"{PREFIX}{channel}:press:{user}:{action['action_ts']}",
        place=Place(PREFIX + channel, _parent(payload["message"])),
        sender=Sender(PREFIX + user, user),
        value=action.get("value", ""),
    )
