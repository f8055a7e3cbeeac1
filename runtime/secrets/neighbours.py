"""Finds values that a nearby line marks as secret, such as Terraform's `"sensitive": true`."""

import re
from collections.abc import Iterator

from runtime.secrets.assignments import is_stand_in
from runtime.secrets.spans import KEEP_TOGETHER, Span, compile_linear

_Q = r'\\*"'
# Before Python 3.11.5, a possessive repeat of a group can match too much. An atomic group cannot.
_STRING = r'(\\*)"(?P<value>(?>(?:(?!\1")(?:\1\\\1[^\n]|[^"\n]))+))\1"'
_TYPE = rf"\s*{_Q}type{_Q}: ?{_Q}string{_Q},\s*"
_SENSITIVE = rf"{_Q}sensitive{_Q}: ?true"
_FLAG = r"--[\w.-]{0,40}(?:password|requirepass|masterauth)"
_WORD = r"""(?P<value>[^\s"'\\-][^\s"'\\]*)"""
_LINES, _BYTES = 3, 8000  # A form is at most this long.

# Each form has a kind, a pattern that finds where it may start, and the pattern of the whole form.
_FORMS = [
    (kind, compile_linear(start), re.compile(whole.encode()))
    for kind, start, whole in [
        # These are `terraform output -json`, and the outputs in Terraform's state.
        ("credential", rf"{_SENSITIVE},", rf"{_SENSITIVE},{_TYPE}{_Q}value{_Q}: ?{_STRING}"),
        (
            "credential",
            rf'{_Q}value{_Q}: ?"?[^\n]*",\r?\n',
            rf"{_Q}value{_Q}: ?{_STRING},{_TYPE}{_SENSITIVE}",
        ),
        # These are a parameter in AWS Systems Manager, and the key of an Azure storage account.
        ("credential", rf"SecureString{_Q},", rf"\w+{_Q},\s*{_Q}Value{_Q}: ?{_STRING}"),
        ("key", rf"permissions{_Q}: ?{_Q}(?:FULL|Full){_Q},", rf"[^,]+,\s*{_Q}value{_Q}: ?{_STRING}"),
        # These are a container's arguments, in JSON and in YAML.
        ("password", rf"{_FLAG}{_Q},", rf"{_FLAG}{_Q},\s*{_Q}{_WORD}"),
        ("password", rf"- {_FLAG}\r?\n", rf"""- {_FLAG}\s+- \\*["']?{_WORD}"""),
        # This is a .netrc file.
        ("password", r"(?m)^[ \t]*login[ \t]+\S+[ \t\r]*\n", rf"\s*login\s+\S+\s+password[ \t]+{_WORD}"),
    ]
]
_ANY_START = compile_linear("|".join(f"(?:{starts.pattern.decode()})" for _, starts, _ in _FORMS))


def find(text: bytes) -> Iterator[Span]:
    if not _ANY_START.search(text):  # Most texts have none, and one search is quicker than several.
        return
    for kind, starts, whole in _FORMS:
        for start in (found.start() for found in starts.finditer(text)):
            if found := whole.match(text, start, start + _BYTES):
                yield Span(start, found.end(), KEEP_TOGETHER)
                if not is_stand_in(found["value"].decode()):
                    yield Span(*found.span("value"), kind)
            elif len(text) - start < _BYTES and text.count(b"\n", start) < _LINES:
                yield Span(start, len(text) + 1, KEEP_TOGETHER)
