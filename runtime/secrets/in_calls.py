"""Decides how much of a secret may be hidden in a call, whose prompt must show all that it will do.

Text that is only made to look like a secret, such as `PASSWORD="x; rm -rf /"`, has to stay readable.
"""

import re
from collections.abc import Iterable, Iterator

from runtime.secrets.spans import Span
from runtime.secrets.tokens import VENDOR_KINDS

# With any of these, a value that the call sets may become a command or a command's argument.
_USES_VALUES = re.compile(
    r"\$\{?\w{0,60}(?:pass|pw|secret|token|key|cred|auth)|\$[(@*\d]|\$_\b|\$\{(?:!|\w{1,60}[#%:/])|`"
    r"|\b(?:eval|xargs|exec|getenv|environ|printenv)\b(?! +-| +[\w/-]+ --)"
    r"|\|&? *(?:sudo +)?(?:\S{0,30}/)?(?:\w{0,2}sh|python[\d.]*|perl|ruby|node|php)\b",
    re.IGNORECASE,
)
_NEVER_USED_BY_NAME = VENDOR_KINDS | {"url-password", "authorization", "webhook", "signature", "custom"}
_PLAIN = re.compile(r"[\w+/=.,:%^@!#~-]++")
_PLAIN_IN_QUOTES = re.compile(r"[\w+/=.,:%^@!#~$*?-]++")
_KEY_LINE = re.compile(r"(?>(?:\\[nrt])*)([A-Za-z0-9+/=]++)")


def safe_to_hide(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Yield the parts of the spans that can neither run nor change where a request goes."""
    uses_values = bool(_USES_VALUES.search(text))
    for start, end, kind in spans:
        if kind == "private-key":
            yield from _random_lines(text, start, end)
        elif not uses_values or kind in _NEVER_USED_BY_NAME:
            in_quotes = text[start - 1 : start] == text[end : end + 1] == "'"
            word = (_PLAIN_IN_QUOTES if in_quotes else _PLAIN).match(text, start, end)
            if not word or ".." in word[0] or (kind == "url-password" and re.search("[/#?]", word[0])):
                continue
            if word.end() == end or (text[word.end()] in ";&|)" and text[start - 1 : start] not in "'\""):
                yield Span(start, word.end(), kind)


def _random_lines(text: str, start: int, end: int) -> Iterator[Span]:
    """A key's lines are random. A line of lower-case words and slashes could be a command."""
    lines = list(_KEY_LINE.finditer(text, start, end))
    random = [line for line in lines if 4 * len(re.findall("[A-Z0-9=]", line[1])) >= len(line[1])]
    if len(random) == len(lines):
        yield Span(start, end, "private-key")
    else:
        yield from (Span(*line.span(1), "private-key") for line in random)
