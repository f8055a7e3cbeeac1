"""Writes what a Telegram message shows as plain text, and names its author and files. It does no I/O."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from runtime.protocol import Attachment, Quote

Json = Mapping[str, Any]

# An animation also carries `document`, so the first of these that is present names the media.
_MEDIA = (
    *("photo", "live_photo", "animation", "document", "voice", "audio", "video", "video_note", "sticker"),
    *("story", "reply_to_story", "paid_media", "game", "giveaway", "giveaway_winners", "invoice"),
)


def quote_of(message: Json) -> Quote | None:
    """Return all that the message shows, or None for a service message such as a join."""
    words = message.get("text") or message.get("caption", "")
    entities = message.get("entities") or message.get("caption_entities", ())
    kind = media_kind(message)
    media = {} if kind == "photo" else message.get(kind, {})  # A photo is a list of sizes.
    file_name = None if files(message) else media.get("file_name")
    label = ": ".join(filter(None, (kind, media.get("emoji") or media.get("title") or file_name)))
    selected = message.get("quote", {}).get("text")
    text = _lines(
        f"[quoting another chat: {selected}]" if selected and "external_reply" in message else "",
        f"[{label}]" if kind and not (words and files(message)) else "",
        _with_links(words, entities),
        beside_text(message),
    )
    return Quote(author(message), text, str(message.get("message_id", "")), files(message)) if text else None


def notice_of(message: Json) -> Quote | None:
    """Return a service message that tells of the group's work, or None for any other."""
    match message:
        case {"pinned_message": pinned}:
            shown = quote_of(pinned)
            text = f"[pinned a message from {shown.author}] {shown.text}" if shown else "[pinned a message]"
        case {"forum_topic_created": {"name": title}} | {"forum_topic_edited": {"name": title}}:
            text = f"[named this topic: {title}]"
        case {"new_chat_title": title}:
            text = f"[named this group: {title}]"
        case {"checklist_tasks_added": {"tasks": tasks}}:
            text = _lines(*(f"[added to a checklist: {task.get('text', '')}]" for task in tasks))
        case {"checklist_tasks_done": marked}:
            names = _task_names(marked.get("checklist_message", {}))
            text = _lines(
                *(
                    f"[marked as {state.replace('_', ' ')}: {names.get(id, f'task {id}')}]"
                    for state in ("done", "not_done")
                    for id in marked.get(f"marked_as_{state}_task_ids", ())
                )
            )
        case {"poll_option_added": {"option_text": option}}:
            text = f"[added to a poll: {option}]"
        case {"poll_option_deleted": {"option_text": option}}:
            text = f"[removed from a poll: {option}]"
        case _:
            return None
    return Quote(author(message), text, str(message["message_id"]))


def selection(message: Json) -> str:
    """Return the part of another message that this one replies to: some words, a task or a poll's option."""
    original = message.get("reply_to_message", {})
    if task := message.get("reply_to_checklist_task_id"):
        return _task_names(original).get(task, "")
    if id := message.get("reply_to_poll_option_id"):
        options = original.get("poll", {}).get("options", ())
        return next((option["text"] for option in options if option.get("persistent_id") == id), "")
    return str(message.get("quote", {}).get("text", ""))


def _task_names(message: Json) -> dict[int, str]:
    return {task.get("id"): task.get("text", "") for task in message.get("checklist", {}).get("tasks", ())}


def author(message: Json) -> str:
    """Name whoever wrote the words, which for a forward is not whoever sent it."""
    if origin := message.get("forward_origin") or message.get("origin"):
        who = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
        return origin.get("sender_user_name") or name(who) or "Someone"
    who = message.get("sender_chat") or message.get("via_bot") or message.get("from", {})
    remark = "bot" if who.get("is_bot") else message.get("author_signature")
    return (name(who) or "Someone") + (f" ({remark})" if remark else "")


def name(who: Json) -> str:
    """Return the name of a person or a chat."""
    return who.get("title") or f"{who.get('first_name', '')} {who.get('last_name', '')}".strip()


def media_kind(message: Json) -> str:
    kind = next((kind for kind in _MEDIA if kind in message), "")
    return kind.removeprefix("reply_to_").replace("_", " ")


def files(message: Json) -> tuple[Attachment, ...]:
    number = message.get("message_id", "quoted")
    if sizes := message.get("photo") or message.get("live_photo", {}).get("photo"):
        file, title = max(sizes, key=lambda size: size["width"] * size["height"]), f"photo-{number}.jpg"
    elif media_kind(message) == "document":
        file = message["document"]
        title = file.get("file_name") or f"file-{number}"
    else:
        return ()
    return (Attachment(file["file_id"], title, file.get("file_size", 0)),)


def hides_address(entity: Json, label: str) -> bool:
    """Some clients turn a typed address into a link to itself, which hides nothing."""
    return len({re.sub(r"^https?://|/$", "", each) for each in (entity["url"], label)}) > 1


def between(text: str, start: int, end: int | None = None) -> str:
    """Slice the text by Telegram's offsets, which count UTF-16 units."""
    units = text.encode("utf-16-le", "surrogatepass")
    return units[2 * start : None if end is None else 2 * end].decode("utf-16-le", "replace")


def _with_links(text: str, entities: Sequence[Json]) -> str:
    shown, done = "", 0
    for entity in sorted(entities, key=lambda entity: entity["offset"] + entity["length"]):
        start, end = entity["offset"], entity["offset"] + entity["length"]
        if entity["type"] == "text_link" and hides_address(entity, between(text, start, end)):
            shown, done = f"{shown}{between(text, done, end)} ({entity['url']})", end
        elif entity["type"] == "strikethrough":
            shown, done = f"{shown}{between(text, done, end)} [struck out: {between(text, start, end)}]", end
    return shown + between(text, done)


def beside_text(message: Json) -> str:
    """Return what the message shows outside its text, caption and media, such as a poll or its buttons."""
    return _lines(*_parts(message))


def _parts(message: Json) -> Iterator[str]:
    if rich := message.get("rich_message"):
        yield _rich(rich) or "[rich message]"
    if poll := message.get("poll"):
        yield _lines(f"[poll] {poll.get('question', '')}", poll.get("description", ""))
        yield poll.get("explanation", "")
        for option in poll.get("options", ()):
            yield f"- {option.get('text', '')} (votes: {option.get('voter_count', 0)})"
    if checklist := message.get("checklist"):
        yield f"[checklist] {checklist.get('title', '')}"
        for task in checklist.get("tasks", ()):
            yield f"- [{'x' if task.get('completion_date') else ' '}] {task.get('text', '')}"
    if venue := message.get("venue"):
        yield f"[venue] {venue.get('title', '')}, {venue.get('address', '')}"
    if place := message.get("location"):
        yield f"[location] {place.get('latitude')}, {place.get('longitude')}"
    if contact := message.get("contact"):
        yield f"[contact] {name(contact)} {contact.get('phone_number', '')}"
    if dice := message.get("dice"):
        yield f"[dice] {dice.get('emoji', '')} {dice.get('value', '')}"
    preview, words = message.get("link_preview_options", {}), message.get("text", "")
    if preview.get("url", "") not in words and not preview.get("is_disabled"):
        yield f"[link preview: {preview['url']}]"
    for row in message.get("reply_markup", {}).get("inline_keyboard", ()):
        yield from (f"[button: {_rich(button)}]" for button in row)


def _rich(node: Any) -> str:
    """Flatten any part of a rich message by its field names, so that a kind added later is read too."""
    match node:
        case str():
            return node
        case list():
            return "".join(map(_rich, node))
        case {"type": "table", "cells": rows}:
            cells = ([_rich(cell).replace("|", "\\|").replace("\n", "<br>") for cell in row] for row in rows)
            return _lines(_rich(node.get("caption")), *(f"| {' | '.join(row)} |" for row in cells))
        case {"label": label, "blocks": blocks}:
            box = f"[{'x' if node.get('is_checked') else ' '}] " if node.get("has_checkbox") else ""
            return f"{label} {box}{_lines(*map(_rich, blocks))}"
        case dict():
            heads = ("summary", "text", "button", "expression", "alternative_text")
            children = (child for key in ("blocks", "items", "buttons") for child in node.get(key, ()))
            kind = media_kind(node) or ("voice" if "voice_note" in node else "")
            text = _lines(
                *(_rich(node.get(key)) for key in heads),
                f"[{kind}, not available to you]" if kind else "",
                *map(_rich, children),
                *(_rich(node.get(key)) for key in ("caption", "credit")),
            )
            url = node.get("url") or node.get("login_url", {}).get("url")
            return f"{text} ({url})" if url and url != text else text
    return ""


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))
