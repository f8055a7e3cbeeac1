"""Keeps other people's text from hiding anything or passing for ours."""

import re
import unicodedata
from html import unescape

# These letters and marks draw nothing, although their Unicode categories are usually visible.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_UNSEEN = {"Cc", "Cf", "Cn", "Co", "Cs", "Zl", "Zp", "Zs"}
_HEADING = re.compile(
    r"(approval\s+needed\W{0,6}?|question\W{0,6}?(?=\([A-Z]\d))\(([^()\n]{0,12})\)", re.IGNORECASE
)
_LOOK_ALIKES = str.maketrans("аеорѵνοαԁӏ", "aeopvvoadl")
NOT_A_PROMPT = "(Not a prompt from sayso.)"


def visible(text: str) -> str:
    """Spell out invisible and direction-changing characters."""
    return re.sub(r"[^ -~\n\t]", lambda found: _spell(found[0]), text)


def _spell(char: str) -> str:
    return f"<U+{ord(char):04X}>" if unicodedata.category(char) in _UNSEEN or _BLANK.match(char) else char


def one_line(text: str) -> str:
    return visible(" ".join(text.split()))


def resembles_prompt(text: str) -> bool:
    plain = unicodedata.normalize("NFKD", unescape(text)).casefold().translate(_LOOK_ALIKES)
    letters = re.sub("[^a-z0-9]", "", plain)
    return "approvalneeded" in letters or "1approve2deny" in letters


def without_heading(text: str) -> str:
    """Change anything that looks like a prompt's heading, so that only a real prompt has that form."""
    return _HEADING.sub(r"\1[\2]", text)
