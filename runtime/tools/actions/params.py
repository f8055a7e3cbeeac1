"""Builds the schema of an action's parameters, and checks their values."""

import json
import math
import re
from typing import Any

from runtime.settings import Parameter, Value
from runtime.tools.arguments import NOT_TEXT
from runtime.util import user_patterns

_LONGEST = 30_000  # This many four-byte characters still fit in one argument on Linux.
_KINDS = {"string": "text", "integer": "a whole number", "number": "a number", "boolean": "true or false"}
_SECRET = re.compile(
    r"(?i)token|secret|passw|passphrase|credential|bearer|authorization|cookie|webhook"
    r"|(?<![a-z])((api|access|private)?key|auth|pass|pat|dsn|sig|signature)(?![a-z])|_pwd"
)


def looks_secret(name: str) -> bool:
    """Say whether a variable's or flag's name suggests a secret. The path of a secret's file is none."""
    return bool(_SECRET.search(name)) and not re.search(r"(?i)[_-](file|path|dir|name|sock)=?$", name)


def as_text(value: Value) -> str:
    """Return the one spelling of a value that the program and the rules both see."""
    return value if isinstance(value, str) else json.dumps(value)


def checked(param: Parameter, value: object) -> Value:
    """Return a valid value, or raise ValueError. The error omits the value, which may be a secret."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    kinds = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}[param.type]
    if not isinstance(value, str | int | float) or type(value) not in kinds:
        is_quoted = isinstance(value, str) and re.fullmatch(r"-?[0-9.]+|true|false", value)
        raise ValueError(f"must be {_KINDS[param.type]}{', written without quotes' if is_quoted else ''}")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("must be a finite number")
    text = as_text(value)
    if NOT_TEXT.search(text) or len(text) > _LONGEST:
        raise ValueError(f"must be at most {_LONGEST:,} characters, with no NUL or lone surrogate")
    if param.choices is not None and value not in param.choices:
        raise ValueError(f"must be one of {', '.join(map(as_text, param.choices))}")
    try:
        if param.pattern is not None and not user_patterns.matches_whole(param.pattern, text):
            raise ValueError(f"must match the pattern {param.pattern}")
    except TimeoutError:
        raise ValueError(f"takes too long to check against the pattern {param.pattern}") from None
    return value


def schema(param: Parameter) -> dict[str, Any]:
    # The pattern is given in words, because a schema's own `pattern` is another dialect and is not anchored.
    notes = [
        param.description,
        "" if param.pattern is None else f"All of it must match the pattern {param.pattern}",
        "" if param.default is None else f"Default: {json.dumps(param.default, ensure_ascii=False)}",
    ]
    entries = {"type": param.type, "enum": param.choices, "description": "\n".join(filter(None, notes))}
    return {key: value for key, value in entries.items() if value}
