"""Turns Telegram's updates, as raw JSON, into arrivals. It does no I/O."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from runtime.protocol import Arrival, Attachment, Message, Moved, Place, Press, Quote, Ref, Sender

Json = Mapping[str, Any]

UPDATES = ("message", "callback_query", "stopped_message_generation")  # We ask Telegram for these kinds.

# Clients cut a long paste at a line break or a space shortly before 4,096 units.
_PASTE_PART = 3800
# An animation also carries `document`, and a venue `location`, so the first that is present names it.
_ATTACHMENTS = (
    *("photo", "animation", "document", "voice", "audio", "video", "video_note", "sticker", "story"),
    *("venue", "location", "contact", "poll", "dice", "checklist", "paid_media", "rich_message"),
)


@dataclass(frozen=True)
class Me:
    id: int
    username: str

    def is_called(self, name: str) -> bool:
        return name.lower() == self.username.lower()


@dataclass(frozen=True)
class _Words:
    text: str
    names_us: bool
    names_others: bool
    commands_another_bot: bool


def channel(chat_id: int) -> str:
    return f"telegram:{chat_id:d}"


def arrival(update: Json, me: Me) -> Arrival | None:
    """None for what is not a person's own new message or press. Raises on a malformed update."""
    if query := update.get("callback_query"):
        return _press(query, me)
    if message := update.get("message"):
        return _moved(message) or _message(message, me)
    if stopped := update.get("stopped_message_generation"):
        return _stop(stopped, update["update_id"], me)
    return None


def _stop(stopped: Json, update: int, me: Me) -> Message | None:
    """Treat a draft's stop button as `!stop`.

    The update names no user, but a private chat has its user's id.
    """
    chat = stopped["chat"]
    if chat["type"] != "private":
        return None
    return Message(
        key=f"telegram:{me.id}:stop:{chat['id']}:{stopped['draft_id']}:{update}",
        place=Place(channel(chat["id"]), str(stopped.get("message_thread_id", ""))),
        sender=_sender(chat),
        text="!stop",
        ref=Ref(f"stop-{update}", 0, datetime.now(UTC)),
        direct=True,
        to="bot",
    )


def _press(query: Json, me: Me) -> Press | None:
    if query["from"]["is_bot"] or "message" not in query or "data" not in query:
        return None
    key = f"telegram:{me.id}:press:{query['id']}"
    return Press(key, _place(query["message"]), _sender(query["from"]), query["data"])


def _moved(message: Json) -> Moved | None:
    # Both the old chat and the new one announce it; the shared key makes that one event.
    here = message["chat"]["id"]
    old, new = message.get("migrate_from_chat_id", here), message.get("migrate_to_chat_id", here)
    return None if old == new else Moved(f"telegram:moved:{old}:{new}", channel(old), channel(new))


def _message(message: Json, me: Me) -> Message | None:
    # With `sender_chat`, `from` is a stand-in that every anonymous admin or channel shares.
    if "sender_chat" in message or message["from"]["is_bot"]:
        return None
    typed = message.get("text") or message.get("caption", "")
    if not typed and not _kind(message):
        return None
    units = typed.encode("utf-16-le", "surrogatepass")
    words = _read(units, message.get("entities") or message.get("caption_entities", ()), me)
    quoted = message.get("reply_to_message", {})
    if "forum_topic_created" in quoted:  # what a topic's messages reply to when they reply to nothing
        quoted = {}
    number = int(message["message_id"])
    return Message(
        key=f"telegram:{me.id}:{message['chat']['id']}:{number}",
        place=_place(message),
        sender=_sender(message["from"]),
        text="/help" if re.match(r"/start(\s|$)", words.text) else words.text,
        ref=Ref(str(number), number, datetime.fromtimestamp(message["date"], UTC)),
        direct=message["chat"]["type"] == "private",
        to=_addressee(message, words, quoted, me),
        quotes=str(quoted.get("message_id", "")),
        forwarded="forward_origin" in message or "via_bot" in message,
        continues=len(units) // 2 >= _PASTE_PART or "media_group_id" in message,
        files=_files(message) + _files(quoted),
        attachment="" if _files(message) else _kind(message),
        quoted=_quote(message, quoted),
    )


def _kind(message: Json) -> str:
    return next((kind.replace("_", " ") for kind in _ATTACHMENTS if kind in message), "")


def _files(message: Json) -> tuple[Attachment, ...]:
    match _kind(message):
        case "photo":
            file = max(message["photo"], key=lambda size: size["width"] * size["height"])
            name = f"photo-{message['message_id']}.jpg"
        case "document":
            file = message["document"]
            name = file.get("file_name") or f"file-{message['message_id']}"
        case _:
            return ()
    return (Attachment(file["file_id"], name, file.get("file_size", 0)),)


def _quote(message: Json, original: Json) -> Quote | None:
    """Of a message in another chat, Telegram sends only the origin and the part that was selected."""
    text = message.get("quote", {}).get("text") or original.get("text") or original.get("caption")
    if not text and not _kind(original):
        return None
    origin = original.get("forward_origin") if original else message.get("external_reply", {}).get("origin")
    if origin:
        who = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
        author = origin.get("sender_user_name") or _name(who)
    else:
        author = _name(original.get("sender_chat") or original.get("from", {}))
    return Quote(author or "Someone", text or f"[{_kind(original)}]")


def _addressee(message: Json, words: _Words, quoted: Json, me: Me) -> Literal["bot", "other", "nobody"]:
    if words.commands_another_bot:
        return "other"
    author = quoted.get("from", {}).get("id")
    if message["chat"]["type"] == "private" or words.names_us or author == me.id:
        return "bot"
    if (quoted and author != message["from"]["id"]) or "external_reply" in message:
        return "other"
    # In `!sh npm view @types/node`, the name is an argument.
    return "other" if words.names_others and not words.text.startswith(("!", "/")) else "nobody"


def _read(units: bytes, entities: Sequence[Json], me: Me) -> _Words:
    """Take our name out of the text and bring hidden URLs into it. Offsets count UTF-16 units."""

    def between(start: int, end: int | None = None) -> str:
        return units[2 * start : None if end is None else 2 * end].decode("utf-16-le", "replace")

    text, done = "", 0
    names_us = names_others = commands_another_bot = False
    for entity in sorted(entities, key=lambda entity: entity["offset"] + entity["length"]):
        start, end = entity["offset"], entity["offset"] + entity["length"]
        body = between(start, end)
        match entity["type"]:
            case "mention" | "text_mention":
                user = entity.get("user")
                if not (user["id"] == me.id if user else me.is_called(body[1:])):
                    names_others = True
                    continue
                names_us, text, done = True, text + between(done, start), end
                if not text.strip() and between(done, done + 1) in (",", ":"):
                    done += 1
                if text.endswith(" ") and between(done, done + 1) == " ":
                    done += 1
            case "bot_command" if "@" in body:
                command, _, suffix = body.partition("@")
                if me.is_called(suffix):
                    names_us, text, done = True, text + between(done, start) + command, end
                elif start == 0:
                    commands_another_bot = True
            # Some clients turn a typed address into a link to itself, which adds nothing.
            case "text_link" if _bare(entity["url"]) != _bare(body):
                text, done = f"{text}{between(done, end)} ({entity['url']})", end
    text += between(done)
    return _Words(text.strip() if names_us else text, names_us, names_others, commands_another_bot)


def _bare(url: str) -> str:
    return re.sub(r"^https?://|/$", "", url)


def _place(message: Json) -> Place:
    # Reply chains in a plain supergroup have a thread id too, but Telegram takes one only for a topic.
    thread = message["message_thread_id"] if message.get("is_topic_message") else ""
    return Place(channel(message["chat"]["id"]), str(thread))


def _sender(user: Json) -> Sender:
    return Sender(f"telegram:{user['id']:d}", _name(user) or str(user["id"]))


def _name(who: Json) -> str:
    """Return the name of a person or a chat."""
    return who.get("title") or f"{who.get('first_name', '')} {who.get('last_name', '')}".strip()
