"""Turns Telegram's updates, as raw JSON, into arrivals. It does no I/O."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

from hosts.telegram import content
from runtime.protocol import EDITED, Arrival, Message, Moved, Place, Press, Quote, Ref, Sender

Json = Mapping[str, Any]

UPDATES = (
    "message",
    "edited_message",
    "message_reaction",
    "callback_query",
    "stopped_message_generation",
)  # We ask Telegram for these kinds.

# Clients cut a long paste at a line break or a space shortly before 4,096 units.
_PASTE_PART = 3800
# Telegram's apps remove the typed marks of these styles, such as the bars of `a || b || c`.
_STYLES = ("bold", "italic", "underline", "strikethrough", "spoiler", "code", "pre")
_QUOTE_BLOCKS = ("blockquote", "expandable_blockquote")
_BEFORE_CODE = re.compile(
    r"(?:\A\s*(?:@\w+[,:]?)?|[!/](?:sh|run|policy test \S+)(?:@\w+)?)\s*\Z", re.IGNORECASE
)


@dataclass(frozen=True)
class Me:
    id: int
    username: str

    def is_called(self, name: str) -> bool:
        return name.lower() == self.username.lower()


@dataclass(frozen=True)
class Reaction:
    """All of one person's reactions to a message. It is no arrival, so it cannot answer a prompt."""

    channel: str
    message: int
    account: str
    shown: str  # This is empty if the person took their reactions back.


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


def reaction(update: Json) -> Reaction | None:
    if not (change := update.get("message_reaction")):
        return None
    who = change.get("actor_chat") or change["user"]
    emoji = " ".join(each.get("emoji") or f"({each['type']})" for each in change["new_reaction"])
    shown = emoji and f"{emoji} from {content.name(who)}"
    return Reaction(channel(change["chat"]["id"]), change["message_id"], f"telegram:{who['id']}", shown)


def overheard(update: Json) -> tuple[Place, Quote] | None:
    """Return a new or edited message as a quote, whoever sent it and whomever it is for."""
    message = update.get("message") or update.get("edited_message")
    if not message or not (quote := content.quote_of(message) or content.notice_of(message)):
        return None
    if original := _replied_to(message) or message.get("external_reply"):
        quote = replace(quote, author=f"{quote.author} (in reply to {content.author(original)})")
    if "edited_message" in update:
        quote = replace(quote, author=f"{quote.author} {EDITED}")
    return _place(message), quote


def ignored(update: Json, me: Me) -> str:
    """If this update addresses the bot but is no arrival, say who sent it, where, and why it is ignored."""
    message = update.get("message") or update.get("edited_message")
    if not message:
        return ""
    if not content.quote_of(message):
        if message["chat"]["type"] != "private" or "forum_topic_created" in message:
            return ""  # In a group, this is a join or a similar notice.
        why = f"it has nothing that can be read, only {', '.join(sorted(message))}"
    elif "sender_chat" in message:
        why = "anonymous admins and channels cannot make requests"
    elif message["from"]["is_bot"]:
        why = "bots cannot make requests"
    elif "edited_message" in update and "location" not in message:  # A live location is edited as it moves.
        why = "an edit is not a request"
    else:
        return ""
    words = _read(message, me)
    to = _addressee(message, words, _replied_to(message), me)
    if to != "bot" and not (to == "nobody" and re.match(r"[!/][A-Za-z]", words.text)):
        return ""
    who = message.get("sender_chat") or message["from"]
    return f"telegram:{who.get('id')}, {content.name(who)!r}, in {channel(message['chat']['id'])}: {why}"


def _message(message: Json, me: Me) -> Message | None:
    # With `sender_chat`, `from` is a stand-in that every anonymous admin or channel shares.
    if "sender_chat" in message or message["from"]["is_bot"] or not content.quote_of(message):
        return None
    words, replied_to = _read(message, me), _replied_to(message)
    forwarded = "forward_origin" in message or "via_bot" in message
    origin = content.author(message) if forwarded else ""
    embedded = [Quote(origin, rest)] if (rest := content.beside_text(message)) else []
    # Of a message in another chat, Telegram sends only the origin, the media and the selected text.
    original = replied_to or message.get("external_reply", {})
    quoted = content.quote_of(original)
    if selected := content.selection(message):
        embedded += [quoted] if quoted else []
        quoted = Quote(content.author(original), selected)
    number = int(message["message_id"])
    return Message(
        key=f"telegram:{me.id}:{message['chat']['id']}:{number}",
        place=_place(message),
        sender=_sender(message["from"]),
        text="/help" if re.match(r"/start(\s|$)", words.text) else words.text,
        ref=Ref(str(number), number, datetime.fromtimestamp(message["date"], UTC)),
        direct=message["chat"]["type"] == "private",
        to=_addressee(message, words, replied_to, me),
        # A number in reply to another chat's message must not answer the prompt that is open here.
        quotes=str(replied_to.get("message_id", "elsewhere" if "external_reply" in message else "")),
        forwarded=forwarded,
        continues=bool(content.between(message.get("text", ""), _PASTE_PART - 1))
        or "media_group_id" in message,
        files=content.files(message) + content.files(original),
        attachment="" if content.files(message) else content.media_kind(message),
        quoted=quoted,
        embedded=tuple(embedded),
        origin=origin,
        lost_markup=_lost_markup(message),
    )


def _replied_to(message: Json) -> Json:
    """In a topic, a message that replies to nothing has the topic's opening message as its reply."""
    original: Json = message.get("reply_to_message", {})
    return {} if "forum_topic_created" in original else original


def _lost_markup(message: Json) -> bool:
    """Whether the text is styled. Code formatting around a whole command keeps every character."""
    text = message.get("text") or message.get("caption", "")
    for entity in message.get("entities") or message.get("caption_entities", ()):
        if entity["type"] in _STYLES + _QUOTE_BLOCKS and not (
            entity["type"] in ("code", "pre")
            and _BEFORE_CODE.search(content.between(text, 0, entity["offset"]))
            and re.fullmatch(r"\s*(@\w+\s*)?", content.between(text, entity["offset"] + entity["length"]))
        ):
            return True
    return False


def _addressee(message: Json, words: _Words, quoted: Json, me: Me) -> Literal["bot", "other", "nobody"]:
    if words.commands_another_bot:
        return "other"
    author = quoted.get("from", {}).get("id")
    if message["chat"]["type"] == "private" or words.names_us or author == me.id:
        return "bot"
    if (quoted and author != message.get("from", {}).get("id")) or "external_reply" in message:
        return "other"
    # In `!sh npm view @types/node`, the name is an argument.
    return "other" if words.names_others and not words.text.startswith(("!", "/")) else "nobody"


def _read(message: Json, me: Me) -> _Words:
    """Take the bot's name out of the text, and write out hidden addresses and what is struck out."""
    between = partial(content.between, message.get("text") or message.get("caption", ""))
    entities = message.get("entities") or message.get("caption_entities", ())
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
            case "text_link" if content.hides_address(entity, body):
                text, done = f"{text}{between(done, end)} ({entity['url']})", end
            case "strikethrough":
                text, done = f"{text}{between(done, end)} [struck out: {body}]", end
    text += between(done)
    if "rich_message" in message:  # It has no text or entities.
        names_us = any(map(me.is_called, re.findall(r"(?<!\w)@(\w+)", content.beside_text(message))))
    return _Words(text.strip() if names_us else text, names_us, names_others, commands_another_bot)


def _place(message: Json) -> Place:
    # Reply chains in a plain supergroup have a thread id too, but Telegram takes one only for a topic.
    thread = message["message_thread_id"] if message.get("is_topic_message") else ""
    return Place(channel(message["chat"]["id"]), str(thread))


def _sender(user: Json) -> Sender:
    return Sender(f"telegram:{user['id']:d}", content.name(user) or str(user["id"]))
