"""Turns Slack's payloads into arrivals. It does no I/O, so a sender is only an id until it is looked up."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from runtime.protocol import Attachment, Message, Place, Press, Ref, Sender

Json = dict[str, Any]

PREFIX = "slack:"
# Slack's clients cut a paste at a line end, into messages of up to 4,000 characters.
PART_CHARS = 3500

HUMAN_SUBTYPES = (None, "file_share", "thread_broadcast", "me_message")
_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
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


def typed(text: str) -> str:
    """Undo what Slack does to a message on its way in."""
    plain = _TOKEN.sub(lambda token: _untoken(token[1], token[2] or ""), text)
    return plain.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _untoken(target: str, label: str) -> str:
    if target.startswith("@"):
        return f"@{label} ({target[1:]})" if label else target
    if target.startswith("#"):
        return f"#{label}" if label else target
    if target.startswith("!"):
        return label or "@" + target[1:].removeprefix("subteam^")
    bare = re.sub(r"^[a-z]+:(//)?", "", target)
    if label in (target, bare) or (label and target.startswith("tel:")):
        return label  # Slack made a link of a host name, an address or a number
    shortened = "…" in label and bare.startswith(label.partition("…")[0].rstrip("[").split("://")[-1])
    return target if shortened or not label else f"{label} ({target})"


def _by_a_person(event: Json, us: Identity) -> bool:
    return (
        event.get("type") in ("message", "app_mention")
        and event.get("subtype") in HUMAN_SUBTYPES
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

    own = typed(rest).lstrip()
    # A pasted link to a message is `is_msg_unfurl` alone.
    shares = [typed(each.get("text") or "") for each in event.get("attachments", ()) if each.get("is_share")]
    quoted = [re.sub(r"(?m)^", "> ", share) if own else share for share in shares if share]
    files = event.get("files", ())
    return Message(
        key=f"{PREFIX}{channel}:{ts}",
        place=Place(PREFIX + channel, parent or ("" if direct else ts)),
        sender=Sender(PREFIX + event["user"], event["user"]),
        text="\n\n".join(filter(None, [own, *quoted])),
        ref=ref(ts),
        direct=direct,
        to=to,
        quotes=parent if under_ours else "",
        opens_thread=not direct and not parent,
        forwarded=bool(shares),
        continues=len(own) >= PART_CHARS,
        files=tuple(_file(file) for file in files if not _unreadable(file)),
        attachment=", ".join(dict.fromkeys(filter(None, map(_unreadable, files)))),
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


def _file(file: Json) -> Attachment:
    """In a Slack Connect channel, only the id may be there."""
    return Attachment(file["id"], file.get("name") or file.get("title") or file["id"], file.get("size") or 0)


def _unreadable(file: Json) -> str:
    """What it is, unless it is a document or a picture."""
    if file.get("is_external"):
        return "file kept outside Slack"
    if file.get("subtype") == "slack_audio":
        return "voice clip"
    media: str = (file.get("mimetype") or "").partition("/")[0]
    return media if media in ("video", "audio") else "" if file.get("id") else "file"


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
