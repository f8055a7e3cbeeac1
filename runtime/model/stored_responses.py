"""The two changes that are ever made to a stored response. Both work on its JSON, so they need no SDK."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from runtime.model.contract import Response


def without_thinking(response: Response) -> Response:
    body = json.loads(response.body)
    body["parts"] = [part for part in body["parts"] if part["part_kind"] != "thinking"]
    return replace(response, body=json.dumps(body), thinking_tokens=0)


def masked(response: Response, mask: Callable[[str], str]) -> Response:
    """Mask the secrets in it. Signed thinking cannot be changed, so it is left out if it holds one."""
    body = json.loads(response.body)
    parts = []
    for part in body["parts"]:
        if isinstance(args := part.get("args"), str):
            # Arguments are JSON within JSON, where an escape could hide a secret from the mask.
            with suppress(ValueError, RecursionError):
                plain = json.dumps(json.loads(args), ensure_ascii=False)
                part["args"] = args if mask(plain) == plain else mask(plain)
        content = part.get("content", "")
        if not (part.get("signature") and mask(content) != content):
            parts.append(part)
    return replace(response, body=json.dumps(_mask_values(body | {"parts": parts}, mask)))


# These are encrypted or signed by the provider. They hold nothing readable, and must not change.
_OPAQUE = {"signature", "thought_signature"}


def _mask_values(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: item if key in _OPAQUE else _mask_values(item, mask) for key, item in value.items()}
    if isinstance(value, list):
        return [_mask_values(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value
