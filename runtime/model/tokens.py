"""Estimates sizes in tokens without a tokenizer, and cuts text to such a size."""

import json
import re
import string
from bisect import bisect_right
from collections.abc import Sequence

from runtime.model.contract import Exchange, PastCall, PastStep, ToolSpec
from runtime.util import page_parts

MESSAGE = 8  # The role markers around a message.
IMAGE = 2000  # Providers scale a picture down to about this many tokens, or fewer.
_CALL = 32  # The wrapping of a call and of its result.
_TEMPLATE = 128  # What a provider adds to every request.

_SAVED_OUTPUT = re.compile(r"(?<= characters cut\. )The (whole|first) [^]\n]{1,80} in [\w./-]{1,90}(?=])")
_LOWER_CASE = (string.ascii_lowercase + " ").encode()
_NOT_ASCII = bytes(range(128, 256))
_KINDS = bytes.maketrans((string.ascii_letters + string.digits).encode(), b"a" * 26 + b"0" * 36)


def estimate(text: str) -> int:
    """Count tokens, erring high. Digits, capitals and punctuation are one each, and a CJK character two."""
    if not text:  # Most of a history's fields are empty.
        return 0
    data = text.encode(errors="replace")
    not_lower_case = data.translate(None, _LOWER_CASE)
    other_ascii = not_lower_case.translate(None, _NOT_ASCII)
    breaks = data.translate(_KINDS).count(b"0a")  # In hex and base64, such a letter starts a token.
    return (len(data) + len(not_lower_case) + len(other_ascii) + 2 * breaks + 2) // 3


def overhead(instructions: str, tools: Sequence[ToolSpec]) -> int:
    """Count the tokens that a request takes before any history."""
    text = instructions + "".join(t.name + t.description + json.dumps(dict(t.schema)) for t in tools)
    # This is mostly plain prose, in which four lower-case letters make a token and not three.
    data = text.encode(errors="replace")
    lower_case = len(data) - len(data.translate(None, _LOWER_CASE))
    return _TEMPLATE + MESSAGE * len(tools) + estimate(text) - lower_case // 12


def size(history: Sequence[Exchange]) -> int:
    return sum(request_size(e) + estimate(e.ending) + sum(map(step_size, e.steps)) for e in history)


def request_size(exchange: Exchange) -> int:
    texts = (exchange.facts, exchange.quoted, exchange.request)
    return MESSAGE + sum(map(estimate, texts)) + IMAGE * len(exchange.images)


def step_size(step: PastStep) -> int:
    thinking = step.response.thinking_tokens if step.response else 0
    texts = (step.facts, step.steering, step.text)
    return MESSAGE + sum(map(estimate, texts)) + thinking + sum(map(call_size, step.calls))


def call_size(call: PastCall) -> int:
    asked = call.proposal
    return _CALL + 2 * estimate(asked.provider_id) + estimate(asked.tool + asked.args) + estimate(call.result)


def cut(text: str, tokens: int) -> str:
    """Keep both ends, since errors come last, and the line that says where the whole output is saved.

    A part of a skill's page ends earlier instead, and says where to go on.
    """
    if not text or estimate(text) <= tokens:
        return text

    if part := page_parts.parse(text):
        most = bisect_right(range(len(part.rest)), tokens, key=lambda each: estimate(part.written(each))) - 1
        if most > 0:
            return part.written(most)

    saved = _SAVED_OUTPUT.search(text)

    def keeping(each: int) -> str:
        gap = len(text) - 2 * each
        pointer = f". {saved[0]}" if saved and tokens > 100 else ""
        return f"{text[:each]}\n[{gap} characters left out to fit{pointer}]\n{text[len(text) - each :]}"

    choices = range(min(len(text) // 2, 2 * tokens))
    fitting = bisect_right(choices, tokens, key=lambda each: estimate(keeping(each)))
    return keeping(fitting - 1) if fitting else "[left out]"
