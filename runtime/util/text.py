"""Small helpers for text that people and models wrote."""

import re
from collections.abc import Sequence

import webencodings

ROLES = ("requester", "admins", "members")  # A list of approvers may hold these words.
_PLATFORMS = {"wecom": "WeCom", "ide": "editor", "web": "web", "terminal": "terminal"}


def decode_text(data: bytes) -> str:
    """Read a file as UTF-8, or as UTF-16 if its byte order mark says so. Bad bytes become U+FFFD."""
    return str(webencodings.decode(data, "utf-8")[0])


def storable(text: str) -> str:
    """Join surrogate pairs, and put U+FFFD in place of NUL and of lone surrogates."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "\ufffd")


def printable(text: str) -> str:
    """Spell out line breaks and invisible characters, as Python does."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most:,} characters are left out here]\n{text[-most // 2 :]}"


def fenced(text: str) -> str:
    """Put the text in a code fence that is longer than any run of backticks inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def describe_approvers(names: Sequence[str], requester: str) -> str:
    words = {"requester": requester, "admins": "an admin", "members": "any member"}

    def word(name: str) -> str:
        if name.startswith("group:"):
            return f"anyone in {name.removeprefix('group:')}"
        if name.endswith(":*"):
            return f"any full member on {platform_of(name)}"
        return describe_account(name) if ":" in name else words.get(name, name)

    return list_in_words([word(name) for name in names], "or")


def platform_of(name: str) -> str:
    """Name the platform of an account or a channel."""
    host = name.partition(":")[0]
    return _PLATFORMS.get(host, host.capitalize())


def describe_account(account: str) -> str:
    return f"the {platform_of(account)} user {account.partition(':')[2]}"


def describe_channel(channel: str) -> str:
    return f"the {platform_of(channel)} chat {channel.partition(':')[2]}"


def list_in_words(words: Sequence[str], last: str, most: int | None = None) -> str:
    if most and len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def how_to_raise(key: str) -> str:
    """End a refusal with this. `key` is one of the config's `[limits]`."""
    return f"An admin can raise limits.{key} in the config."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
