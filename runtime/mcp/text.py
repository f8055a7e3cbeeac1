"""Turns what a server sends into text."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from runtime.secrets import Secrets


def brief(text: str, secrets: Secrets, limit: int) -> str:
    """Mask the text and then shorten it. The order matters, because half a secret cannot be masked."""
    safe = secrets.mask(text.encode(errors="replace").decode().replace("\0", "\ufffd"))
    return safe if len(safe) <= limit else f"{safe[: limit - 1]}…"


def as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def result_text(result: Mapping[str, Any]) -> str:
    """Return all of a result's text. The caller must mask and shorten it."""
    content = result.get("content")
    parts = [_block(block) for block in content] if isinstance(content, list) else []
    structured = result.get("structuredContent")
    if structured is not None and not any(_repeats(part, structured) for part in parts):
        parts.append(as_json(structured))
    return "\n".join(parts) or "(no output)"


def _repeats(text: str, structured: object) -> bool:
    """Whether the text repeats the structured result, as JSON or as the value of its only key."""
    same = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        same += structured.values()
    with suppress(ValueError, RecursionError):
        return text in same or json.loads(text) in same
    return False


def _block(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "resource", "resource": {"uri": uri, "text": str(text)}}:
            return f"[resource {uri}]\n{text}"
        case {"type": "resource", "resource": {"uri": uri, **rest}}:
            return f"[resource {uri} ({rest.get('mimeType', 'binary')}) left out]"
        case {"type": "resource_link", "uri": uri, **rest}:
            return f"[link to resource {uri}] {rest.get('description') or rest.get('name') or ''}".rstrip()
        case {"type": kind, **rest}:
            return f"[{kind} ({rest.get('mimeType', 'unknown format')}) left out]"
    return "[unreadable content left out]"
