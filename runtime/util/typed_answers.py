"""Reads a typed answer to a prompt. Text that is not clearly an answer does not count as one."""

import re
import unicodedata
from dataclasses import dataclass

_NAMES = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_KEYCAPS = {f":{name}:": str(number) for number, name in enumerate(_NAMES, 1)}
_UNSEEN = re.compile("[\u200b-\u200f\u2060\ufe0f\u20e3\ufeff]")
_CODE = r"[A-Z][0-9][A-Z0-9]{2,}"
# An answer is one digit in any script, perhaps with emphasis or a full stop, and then an optional code.
_ANSWER = re.compile(rf"([*_`]{{0,2}})(\d)\1[.)!。．！）]?(?:\s+({_CODE})\.?)?", re.IGNORECASE)


@dataclass(frozen=True)
class Reply:
    choice: int
    code: str = ""


def read_reply(text: str) -> Reply | None:
    text = _UNSEEN.sub("", text).strip()
    found = _ANSWER.fullmatch(_KEYCAPS.get(text, text))
    if not found or not (digit := unicodedata.digit(found[2])):
        return None
    return Reply(digit, (found[3] or "").upper())


def button_value(choice: int, code: str) -> str:
    """Return a button's value, which is the text that a person would type to make the same choice."""
    return f"{choice} {code}"
