"""A callback's body as a message. No I/O."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

from runtime.protocol import Attachment, Message, Place, Quote, Ref, Sender

Json = dict[str, Any]

DIRECT, GROUP = "wecom:", "wecom:group:"
# This matches an unknown robot name: everything up to the special space that clients insert, or else one
# word.
_ANY_NAME = r"[^@\n\u2005]{1,40}(?=\u2005)|[^@\s]+"
_UNREADABLE = {"voice": "voice clip", "video": "video"}


def message(body: Json, ref: Ref, robot: str, keep: Callable[[str, str], str]) -> Message:
    """`keep` takes a file's address and key, and gives an id for them."""
    user, direct = body["from"]["userid"], body["chattype"] == "single"
    place, sender = Place(DIRECT + user if direct else GROUP + body["chatid"]), Sender(DIRECT + user, user)
    own, quoted = _items(body), _items(body["quote"]) if body.get("quote") else []
    text, quote = _text(own), _text(quoted)
    unread = [_UNREADABLE.get(item["msgtype"], "attachment") for item in own + quoted if not _is_read(item)]
    files = [(item["msgtype"], item[item["msgtype"]]) for item in own + quoted if _is_file(item)]
    return Message(
        key="wecom:" + body["msgid"],
        place=place,
        sender=sender,
        text=text if direct else without_mention(text, robot),
        ref=ref,
        direct=direct,
        to="bot",  # In a group, WeCom sends only messages that mention the robot.
        quotes=id_of(quote) if quoted else "",
        files=tuple(Attachment(keep(file["url"], file.get("aeskey", "")), name) for name, file in files),
        attachment=", ".join(dict.fromkeys(unread)),
        quoted=Quote("someone", quote) if quote else None,
    )


def id_of(text: str) -> str:
    """Derive an id from a message's first words, because a WeCom quote has only text and no id."""
    return hashlib.sha256(re.sub(r"[\W_]", "", text)[:32].encode()).hexdigest()[:16]


def without_mention(text: str, robot: str) -> str:
    """Remove one mention from the start or the end. Words that may not be the robot's name stay."""
    name = r"\s".join(map(re.escape, robot.lstrip("@").split()))
    if not (name and re.search(f"@{name}", text)):  # The robot may have been renamed.
        name = _ANY_NAME
    # `me@host` is no mention, but `1@Robot` is one if nothing else can be.
    before = r"" if text.count("@") == 1 else r"(?<!\S)"
    for pattern in (rf"\A\s*@(?:{name})(?!\S)", rf"{before}@(?:{name})\s*\Z"):
        if found := re.search(pattern, text):
            return (text[: found.start()] + text[found.end() :]).strip()
    return text.strip()


def _items(part: Json) -> list[Json]:
    return list(part["mixed"]["msg_item"]) if part["msgtype"] == "mixed" else [part]


def _is_read(item: Json) -> bool:
    return item["msgtype"] == "text" or _is_file(item)


def _is_file(item: Json) -> bool:
    return item["msgtype"] in ("image", "file")


def _text(items: list[Json]) -> str:
    # A voice clip's transcript is left out, because a misheard word could become a command or an approval.
    return "\n".join(item["text"]["content"] for item in items if item["msgtype"] == "text")
