"""Works out the words that bash makes of one word that has variables, substitutions or wildcards."""

import re
from itertools import product

from runtime.policy.known_values import Value
from runtime.policy.words import ANY_TEXT, ANY_WORDS, MARKS, NAME, PATHS, Word, quoted

MOST_CHARS = 4_000
_ONE_CHARACTER_SET = re.compile(r"\[([*\w])\]")
# The `?` can match only in a folder named like `http:` or `db:80`, and then it changes one character.
_WEB_ADDRESS = re.compile(r"(?!.*/\.)(https?://\w[\w.:-]*|\w[\w.-]*:\d+)/[\w./-]*\w\?[\w=,]+")

Part = tuple[Word | Value, bool]  # This is a part of a word, with whether it is in double quotes.


class Unread(Exception):
    """What the line would run cannot be worked out."""


def joined(parts: list[Part]) -> Word:
    """A list may be empty, so text that is joined to one could become anything."""
    text = bare = ""
    for part, _ in parts:
        if isinstance(part, Value):
            part = quoted(part.text if part.is_known_after(text) and not part.is_list else ANY_TEXT)
        text, bare = text + part.text, bare + part.bare
        if len(text) > MOST_CHARS:  # Each assignment can double a value.
            raise Unread
    return Word(text, bare)


def _around_list(parts: list[Part]) -> list[list[str]]:
    """In `/proc/$(pidof api)/limits`, bash joins the plain text to the list's first and last words."""
    values = [(at, part) for at, (part, _) in enumerate(parts) if isinstance(part, Value)]
    if len(values) != 1 or any(in_quotes for _, in_quotes in parts):
        return []
    at, value = values[0]
    before, after = joined(parts[:at]).text, joined(parts[at + 1 :]).text
    is_plain = all(part.text for part, _ in parts) and re.fullmatch(r"[\w./:=,-]*", before + after)
    if not (value.is_list and is_plain and value.is_known_after(before)):
        return []
    lists = product(("", " "), ("", value.text, f"{value.text} {value.text}"), ("", " "))
    return [text.split() for text in dict.fromkeys(before + "".join(each) + after for each in lists)]


def of(parts: list[Part]) -> list[list[str]]:
    """Return each list of words that one word can become."""
    only, is_quoted = parts[0]
    if len(parts) == 1 and isinstance(only, Value) and only.is_list:
        if not is_quoted:
            return [[], [only.text], [only.text] * 2]  # Two words stand for any number of them.
        return [[only.text if NAME in only.text else ANY_TEXT]]
    if forms := _around_list(parts):
        return forms
    word = joined(parts)
    split = [part for part, in_quotes in parts if isinstance(part, Value) and not in_quotes]
    if word.braces:
        raise Unread
    if any(value.is_list or not re.fullmatch(rf"[\w./:=@,+%{NAME}-]+", value.text) for value in split):
        return [[ANY_WORDS]]
    if word.literal:
        return [[word.text]]
    if not MARKS.isdisjoint(word.text):
        return [[ANY_WORDS]]
    if _WEB_ADDRESS.fullmatch(word.text):
        return [[word.text]]
    # A word such as `.items[*].name` can match only one file, whose name lacks the brackets.
    rest = Word(word.text, _ONE_CHARACTER_SET.sub("xxx", word.bare))
    if rest.literal and "[" not in rest.bare and word.text.count("[") == word.bare.count("["):
        return [[word.text], [_ONE_CHARACTER_SET.sub(r"\1", word.text)]]
    if "[" in word.bare or not re.match(r"[\w./]|~/", word.bare):  # It could match a name like a flag.
        return [[ANY_WORDS]]
    pairs = zip(word.text, word.bare, strict=True)
    return [["".join(PATHS if bare in "*?~" else char for char, bare in pairs)]]
