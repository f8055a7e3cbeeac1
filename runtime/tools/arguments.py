"""Reads a call's arguments from JSON or typed text, and checks them against a built-in tool's schema."""

import json
import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from runtime.model.contract import ToolSpec
from runtime.tools.contract import Args, BadCall, Tool

NOT_TEXT = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Param:
    description: str
    default: str | int | None = None  # With None it is required. Its type is the parameter's type.

    @property
    def kind(self) -> str:
        return {bool: "boolean", int: "integer"}.get(type(self.default), "string")


class Signature:
    def __init__(self, name: str, description: str, /, **params: Param) -> None:
        self._params = params
        properties = {
            key: {"type": param.kind, "description": param.description} for key, param in params.items()
        }
        required = [key for key, param in params.items() if param.default is None]
        schema = {"type": "object", "properties": properties, "required": required}
        self.spec = ToolSpec(name, description, schema)

    def parse(self, text: str) -> Args:
        given = read_object(text, self.spec.name, self._params)
        args = {}
        for key, param in self._params.items():
            value = param.default if given.get(key) is None else given[key]
            if value is None:
                raise BadCall(f"'{key}' is missing. {takes(self.spec.name, self._params)}")
            if param.kind == "boolean":
                if not isinstance(value, bool):
                    raise BadCall(f"'{key}' must be true or false.")
            elif param.kind == "integer":
                if type(value) is not int or value < 0:
                    raise BadCall(f"'{key}' must be a whole number, 0 or more.")
            elif not isinstance(value, str):
                raise BadCall(f"'{key}' must be a string.")
            elif NOT_TEXT.search(value):
                raise BadCall(f"'{key}' holds a NUL or a lone surrogate, which is not text.")
            args[key] = value
        return args


def takes(tool: str, names: Collection[str]) -> str:
    return f"{tool} takes {', '.join(names) or 'no arguments'}."


def read_object(text: str, tool: str, names: Collection[str]) -> dict[str, Any]:
    try:
        # Some providers send no text at all for a call without arguments.
        given = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise BadCall(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(given, dict):
        raise BadCall(f"The arguments must be a JSON object. {takes(tool, names)}")
    refuse_unknown(given, tool, names)
    return given


def refuse_unknown(given: Args, tool: str, names: Collection[str]) -> None:
    for key in given:
        if key not in names:
            raise BadCall(f"Unknown argument{_if_short(key)}. {takes(tool, names)}")


def from_text(tool: Tool, text: str) -> dict[str, Any]:
    """Read what a person typed after a tool's name. `parse` refuses a value of the wrong type later."""
    properties = tool.spec.schema.get("properties", {})
    if tool.main and not _is_pairs(text, tool.main, properties):
        return {tool.main: text}
    try:
        words = shlex.split(text)
    except ValueError:
        raise BadCall("A quote is not closed, or a backslash ends the line.") from None
    args: dict[str, Any] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not key or not equals:
            fix = 'Write each as key=value, with straight quotes around spaces: key="two words".'
            raise BadCall(f"The argument{_if_short(word)} has no key. {fix}")
        if key in args:
            raise BadCall(f"The argument{_if_short(key)} is given twice.")
        args[key] = _typed(value, _types(properties.get(key)))
    return args


def _is_pairs(text: str, main: str, names: Collection[str]) -> bool:
    """Whether this is key=value pairs, and not simply the value of the tool's main argument."""
    if not text.startswith(tuple(f"{name}=" for name in names)):
        return False
    if main == "path":
        return True
    # A command or a sentence can start in the same way, as `timeout=5 ./check` does.
    with suppress(ValueError):
        keys = {word.partition("=")[0] if "=" in word else "" for word in shlex.split(text)}
        return main in keys and keys.issubset(names)
    return False


def _if_short(word: str) -> str:
    # A long word is left out and not shortened, because a shortened secret can no longer be masked.
    return f" {word!a}" if len(word) <= 60 else ""


def _types(schema: object) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    kind = schema.get("type", "object" if "$ref" in schema else [])
    options = (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
    return set([kind] if isinstance(kind, str) else kind).union(*map(_types, options))


def _typed(text: str, types: set[str]) -> object:
    if "string" in types:
        return text
    if "boolean" in types and text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError, RecursionError):
        if types & {"integer", "number"} and re.fullmatch(r"[-+]?[0-9]+", text):
            return int(text)
        if "number" in types and re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]{1,2})?", text):
            return float(text)
        if types & {"array", "object"} or ("null" in types and text == "null"):
            return json.loads(text)
    return text
