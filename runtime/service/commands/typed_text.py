"""Undoes what keyboards and clipboards do to a command, or refuses it where the meaning is in doubt.

Text inside straight quotes is never changed, so that is how to give such a character on purpose.
"""

import re
import unicodedata

import regex

from runtime.service.base import Refused

STRAIGHT = str.maketrans("“”„‟‘’‚‛", "\"\"\"\"''''")
_REPAIRS = str.maketrans({"…": "...", "\u2028": "\n", "\u2029": "\n", "\x85": "\n"})
# Web pages and sayso's own messages hold invisible characters, which come along in a copy.
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_INVISIBLE_START = regex.compile(rf"\A(?:\s|{_INVISIBLE.pattern})++")
# After a letter of some scripts or an emoji, a joiner, a variation selector or a tag is part of the text.
_PART_OF_TEXT = regex.compile(
    r"(?<=[^\p{ASCII}\p{Z}\p{P}])[\p{Join_Control}\p{Variation_Selector}\U000e0020-\U000e007f]"
)
# Each of these has more than one possible meaning. For example, Telegram's desktop app turns >> into ».
_IN_DOUBT = {
    **dict.fromkeys("‐‑‒–—―−－", "- or --"),
    "«": "<< or a straight quote",
    "»": ">> or a straight quote",
    "′": "'",
    "″": '"',
    "´": "'",
    **{wide: unicodedata.normalize("NFKC", wide) for wide in "＂＇｜＆；＜＞＝＄＊／～"},
}
# Keyboards turn -- into an em dash. It is put back where it starts an option or stands alone.
_STARTS_OPTION = re.compile(r"(?<![^\s“‘])—(?=[A-Za-z])")
_ALONE = re.compile(r"(?<!\S)—(?!\S)")
# People put commands in code formatting, which bash would read as a substitution.
_AS_CODE = re.compile(r"```(?:(?:sh|bash|shell)\n)?((?:(?!```).)*)```|`([^`]*)`", re.DOTALL)
_ADVICE = "To mean that very character, put it inside straight quotes. Nothing ran."


def without_invisible_edges(text: str) -> str:
    return _INVISIBLE_START.sub("", text).rstrip()


def unformat(text: str) -> str:
    found = _AS_CODE.fullmatch(text)
    return (found[1] or found[2] or "").strip() if found else text


def unquote(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" and text[0] not in text[1:-1]
    return text[1:-1] if quoted else text


def as_typed(command: str) -> str:
    """Return the command as it was before a keyboard or a clipboard changed it. Raises `Refused`."""
    command = command.replace("\r\n", "\n")
    if command.isascii():
        return command
    repaired: list[str] = []
    quote, curly, escaped = "", False, False  # These describe the open quote, and a backslash just before.
    for at, char in enumerate(command):
        if not quote or curly:
            was, char = char, _repair(command, at, in_quotes=bool(quote))
            if not (quote or escaped) and was == "’" and re.search(r"\w’\w", command[at - 1 : at + 2]):
                raise Refused(f"That command has a curly apostrophe (’), which may be a quote. {_ADVICE}")
        repaired.append(char)
        if escaped:
            escaped = False
        elif char == "\\" and quote != "'":
            escaped = True
        elif char in ('"', "'") and quote in ("", char):
            quote, curly = "" if quote else char, char != command[at]
    if quote and command != command.translate(STRAIGHT):
        raise Refused(f"That command has curly quotes, and a quote is not closed. {_ADVICE}")
    return "".join(repaired)


def _repair(command: str, at: int, *, in_quotes: bool) -> str:
    if (char := command[at]).isascii():
        return char
    if _STARTS_OPTION.match(command, at) or (not in_quotes and _ALONE.match(command, at)):
        return "--"
    if meant := _IN_DOUBT.get(char):
        name = unicodedata.name(char).lower()
        raise Refused(f"That command has {char} ({name}), where you may have typed {meant}. {_ADVICE}")
    if _INVISIBLE.match(char) and not _PART_OF_TEXT.match(command, at):
        return ""
    if unicodedata.category(char) == "Zs":
        return " "
    return char.translate(STRAIGHT).translate(_REPAIRS)
