"""Writes what a Slack message shows as plain text: its words, blocks, attachments and files. It does no I/O.

Blocks are read by their field names more than by their types, so a kind that Slack adds later is read too.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from runtime.protocol import Attachment, Quote

Json = dict[str, Any]

_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
# These fields of a block or an element are visible, and are listed from top to bottom.
_SHOWN = (
    *("label", "name", "title", "rich_text_title", "subtitle", "hero_image", "text", "body", "description"),
    *("alt_text", "fields", "accessory", "element", "elements", "child_blocks", "rows", "items", "block"),
    *("status", "details", "output", "sources", "tasks", "actions", "hint", "subtext"),
    *("initial_option", "initial_value", "initial_date", "initial_time", "initial_options"),
    *("initial_channel", "initial_channels", "initial_conversation", "initial_conversations"),
)
_ADDRESSES = ("url", "title_url", "video_url", "image_url")
_PREVIEW_MARKS = ("is_share", "is_msg_unfurl", "is_app_unfurl", "from_url", "original_url", "app_unfurl_url")
_MENTIONS = {"user_id": "@", "usergroup_id": "@", "range": "@", "channel_id": "#"}
_SLACK_DOCUMENTS = {"application/vnd.slack-docs": "canvas", "application/vnd.slack-list": "list"}


def typed(text: str) -> str:
    """Undo the escaping and the link markup that Slack adds to a message."""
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
        return label  # Slack made a link of a host name, an address or a number.
    shortened = "…" in label and bare.startswith(label.partition("…")[0].rstrip("[").split("://")[-1])
    return target if shortened or not label else f"{label} ({target})"


def whole(message: Json) -> str:
    """Return everything that the message's author put in it. Link previews are in `previews`."""
    text, rest = typed(message.get("text") or "").strip(), beside_text(message)
    files = map(_file_line, message.get("files") or ())
    # An app's `text` is often a copy of its blocks, for notifications.
    return _lines("" if message.get("bot_id") and text in rest else text, rest, *files)


def reactions(message: Json, bot_user: str) -> str:
    """Count the reactions to a message, apart from the bot's own. Slack may list only some of the people."""
    counts = []
    for each in message.get("reactions") or ():
        users = each.get("users", ())
        if count := each.get("count", 1) - (bot_user in users):
            people = "".join(f" @{user}" for user in users if user != bot_user)
            counts.append(f":{each.get('name')}: {count}{people and f' from{people}'}")
    return f"[reactions: {', '.join(counts)}]" if counts else ""


def beside_text(message: Json) -> str:
    """Return what the author put in the message outside its `text`, such as a pasted table."""
    blocks = message.get("blocks") or ()
    if message.get("text") and not message.get("bot_id"):  # A person's rich text only repeats `text`.
        blocks = [block for block in blocks if block.get("type") != "rich_text"]
    own = [each for each in message.get("attachments") or () if not _is_preview(each)]
    return _lines(*_blocks(blocks), *map(_attachment, own))


def previews(message: Json) -> list[Quote]:
    """Return the shared messages and link previews below a message, each with its own author."""
    return [
        Quote(_source(each), text, f"{message.get('ts')}/{number}", readable_files(each))
        for number, each in enumerate(message.get("attachments") or ())
        if _is_preview(each) and (text := _attachment(each))
    ]


def _is_preview(attachment: Json) -> bool:
    return any(map(attachment.get, _PREVIEW_MARKS))


def _source(preview: Json) -> str:
    names = ("author_name", "author_subname", "author_id", "service_name")
    return str(
        next(
            filter(None, map(preview.get, names)),
            "Someone" if preview.get("is_msg_unfurl") else "A link preview",
        )
    )


def _attachment(attachment: Json) -> str:
    def field(name: str) -> str:
        return typed(str(attachment.get(name) or ""))

    blocks = list(attachment.get("blocks") or ())
    for shared in attachment.get("message_blocks") or ():
        inner = shared.get("message", {}).get("blocks") or ()
        blocks += [block for block in inner if block.get("type") != "rich_text" or not field("text")]
    shown = _lines(
        field("pretext"),
        "" if _is_preview(attachment) else _link(field("author_name"), attachment.get("author_link")),
        _link(field("title"), attachment.get("title_link")),
        field("text"),
        *(
            typed(f"{each.get('title') or ''}: {each.get('value', '')}").removeprefix(": ")
            for each in attachment.get("fields") or ()
        ),
        *_blocks(blocks),
        *_blocks(attachment.get("actions")),
        attachment.get("image_url") and f"[image: {attachment['image_url']}]",
        attachment.get("video_url") and f"[video: {attachment['video_url']}]",
        *map(_attachment, attachment.get("attachments") or ()),
        *map(_file_line, attachment.get("files") or ()),
        field("footer"),
    )
    return _lines(shown or field("fallback"), attachment.get("from_url") and f"({attachment['from_url']})")


def _blocks(node: Any) -> Iterator[str]:
    """Yield the lines of any part of Block Kit."""
    match node:
        case str():
            yield node
        case list() | tuple():
            for each in node:
                yield from _blocks(each)
        case {"type": "table" | "data_table", "rows": list(rows)}:
            yield node.get("caption") or ""
            yield from ("| " + " | ".join(map(_cell, row or ())) + " |" for row in rows)
        case {"type": "rich_text_section" | "rich_text_preformatted" | "rich_text_quote", "elements": run}:
            yield "".join(map(_inline, run))
        case {"type": "rich_text_list", "elements": items}:
            for number, item in enumerate(items, 1 + (node.get("offset") or 0)):
                marker = f"{number}." if node.get("style") == "ordered" else "-"
                yield f"{'  ' * (node.get('indent') or 0)}{marker} {_lines(*_blocks(item))}"
        case {"type": "mrkdwn", "text": str(text)}:
            yield typed(text)
        case {"type": "raw_number"}:
            yield str(node.get("text") or node.get("value", ""))
        case {"type": "data_visualization"}:
            yield f"[chart: {node.get('title', '')}] {json.dumps(node.get('chart'), ensure_ascii=False)}"
        case {"type": "button" | "workflow_button"}:
            yield f"[button: {_link(_lines(*_blocks(node.get('text'))), node.get('url'))}]"
        case {"type": "overflow" | "checkboxes" | "radio_buttons"}:
            chosen = [node.get("initial_option"), *(node.get("initial_options") or ())]
            for option in node.get("options") or ():
                yield f"[{'chosen' if option in chosen else 'option'}: {_lines(*_blocks(option))}]"
        case {"type": "static_select"} if not node.get("initial_option"):
            groups = (node, *(node.get("option_groups") or ()))
            choices = _blocks([group.get("options") for group in groups])
            yield f"[menu: {', '.join(filter(None, (*_blocks(node.get('placeholder')), *choices)))}]"
        case {"initial_user": str(user)}:
            yield f"@{user}"
        case {"initial_users": list(users)}:
            yield from (f"@{user}" for user in users)
        case {"initial_date_time": int(seconds)}:
            yield f"[Unix time: {seconds}]"
        case {"type": "call"}:
            call = (node.get("call") or {}).get("v1") or {}
            yield f"[call: {_link(call.get('name') or '', call.get('join_url'))}]"
        case dict():
            address = next(filter(None, map(node.get, _ADDRESSES)), None)
            text = _link(_lines(*_blocks([node.get(name) for name in _SHOWN])), address)
            yield f"[{node['type']}: {text}]" if node.get("type") in ("image", "video", "file") else text


def _cell(cell: Any) -> str:
    """A cell stays on one line and has no bare `|`, so that rows and columns can be told apart."""
    return _lines(*_blocks(cell)).replace("|", "\\|").replace("\n", "<br>")


def _inline(element: Json) -> str:
    if element.get("type") == "emoji":
        return f":{element.get('name')}:"
    mention = next((sign + element[name] for name, sign in _MENTIONS.items() if element.get(name)), "")
    text = element.get("text") or element.get("fallback") or element.get("label") or element.get("value")
    shown = _link(str(text or mention), element.get("url"))
    if not shown and element.get("type") != "text":
        return f"[{element.get('type')}, not available to you]"
    style = element.get("style")
    return f"~{shown}~" if isinstance(style, dict) and style.get("strike") else shown


def _link(label: str, address: str | None) -> str:
    return f"{label} ({address})" if label and address and label != address else address or label


def _lines(*parts: str | None) -> str:
    return "\n".join(part.rstrip() for part in parts if part and part.strip())


def readable_files(message: Json) -> tuple[Attachment, ...]:
    """In a Slack Connect channel, a file may come with nothing but its id."""
    return tuple(
        Attachment(file["id"], file.get("name") or file.get("title") or file["id"], file.get("size") or 0)
        for file in message.get("files") or ()
        if not unreadable_kind(file)
    )


def unreadable_kind(file: Json) -> str:
    """Name the kind of a file that cannot be read. For a document or a picture, return ""."""
    if file.get("is_external"):
        return "file kept outside Slack"
    if file.get("subtype") == "slack_audio":
        return "voice clip"
    if file.get("mode") in ("tombstone", "hidden_by_limit"):
        return "file that was deleted or hidden"
    media: str = file.get("mimetype") or ""
    if media.startswith(("video/", "audio/")):
        return media.partition("/")[0]
    return _SLACK_DOCUMENTS.get(media, "" if file.get("id") else "file")


def _file_line(file: Json) -> str:
    name = _link(file.get("name") or file.get("title") or "a file", file.get("external_url"))
    kind = unreadable_kind(file)
    said = ((file.get("transcription") or {}).get("preview") or {}).get("content")
    return _lines(
        f"[attached, but not available to you: {name}, a {kind}]" if kind else f"[attached: {name}]",
        file.get("alt_txt") and f"[its description: {file['alt_txt']}]",
        said and f"[the start of its transcript: {said}]",
    )
