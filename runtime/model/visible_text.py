"""Separates a model's answer from the reasoning and the tool calls that a local server leaves in its text."""

import json
import re
from collections.abc import Collection
from typing import Any

from runtime.model.context_blocks import BlockRemover
from runtime.model.contract import Proposal

_THINK, _END_THINK = "<think>", "</think>"
# How the common chat templates open a call.
_CALL_OPENERS = (
    *("<tool_call>", "<tool_calls>", "<|tool_call|>", "<|tool_call>", "<|tool_call_start|>", "[TOOL_CALLS]"),
    *("<tools>", "<tool_use>", "<tool_code>"),  # Small models make these up.
    *("<function=", "<function_call>", "<function_calls>", "<invoke name=", "<|python_tag|>"),
    *("<｜tool▁calls▁begin｜>", "<｜DSML｜", "<|tool_calls_section_begin|>", "<|channel|>commentary to="),
)
_MARKERS = (_THINK, _END_THINK, *_CALL_OPENERS)
_TOKEN = re.compile("|".join(["`+", "~~~+", "\n", *map(re.escape, _MARKERS)]))
_MARKER_STARTS = {marker[:length] for marker in _MARKERS for length in range(1, len(marker))}
_LONGEST_MARKER = max(map(len, _MARKERS))
_JSON_STARTS = ("{", "[{", "```{", "```[{", "```json{", "```json[{")
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_CALL_TAGS = re.compile(
    r"(?:\s|</?tool(?:s|_use|_code|_calls?)?>|</?function_call>|<\|[a-z_]+\|>|\[TOOL_CALLS\]|```(?:json)?)*"
)
_NAMED = re.compile(
    r"""["'](?:name|tool|function)["']\s*:\s*["']([\w.-]{1,64})["']"""
    r"""\s*,\s*["'](?:arguments|parameters|args)["']"""
)


class UnreadableCall(Exception):
    """The model wrote a call as text, in a form that we cannot read with certainty."""


class VisibleText:
    """Takes text as it streams, and holds back whatever may turn out not to be part of the answer."""

    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools
        self._blocks = BlockRemover()
        self._start_again()

    def _start_again(self) -> None:
        self._pending = ""  # Not yet searched for markers.
        self._opening: str | None = ""  # The answer's start, for as long as it may be a bare call.
        self._code = ""  # The backticks or tildes that opened the code that we are in.
        self._thinking = False
        self._call: list[str] = []

    def feed(self, text: str, *, last: bool = False) -> tuple[bool, str]:
        """Return whether all earlier text turned out to be reasoning, and the new text to show."""
        text = self._blocks.feed(text, last=last)
        if self._call:
            self._call.append(text)
            return False, ""
        text = self._pending + text
        end = len(text) if last else _undecided_from(text)
        withdraw, start = False, 0
        for token in _TOKEN.finditer(text, 0, end):
            if token[0] == _END_THINK and (self._thinking or not self._code):
                self._start_again()
                withdraw, start = True, token.end()
            elif self._thinking:
                continue
            elif token[0] not in _MARKERS:
                self._track_code(token[0])
            elif token[0] == _THINK:
                self._thinking = (
                    self._opening is not None and not (self._opening + text[start : token.start()]).strip()
                )
            elif not self._code:
                self._pending, self._call = "", [text[token.start() :]]
                return withdraw, self._release(text[start : token.start()])
        self._pending = text[end:]
        return withdraw, "" if self._thinking else self._release(text[start:end])

    def finish(self) -> tuple[str, list[Proposal]]:
        """Return the text still held back, and the calls written as text. Raises `UnreadableCall`."""
        held = self._opening or ""
        if self._call:
            calls = _read_calls("".join(self._call))
            if not calls:
                raise UnreadableCall
            return held, calls
        fenced = _FENCED.fullmatch(held.strip())
        calls = _read_calls(fenced[1] if fenced else held)
        if calls and all(call.tool in self._tools for call in calls):
            return "", calls
        is_broken_call = held.startswith(("{", "[")) and self.quotes_call(held[:200]) and not _is_json(held)
        if is_broken_call or self._is_function_syntax(held):
            raise UnreadableCall
        return held, []

    def quotes_call(self, text: str) -> bool:
        return any(name in self._tools for name in _NAMED.findall(text))

    def _track_code(self, token: str) -> None:
        if token == "\n":
            self._code = self._code if len(self._code) >= 3 else ""
        elif not self._code:
            self._code = token
        elif token == self._code or (len(self._code) >= 3 and token.startswith(self._code)):
            self._code = ""

    def _release(self, text: str) -> str:
        if self._opening is None:
            return text
        self._opening = (self._opening + text).lstrip("\r\n") if self._opening.strip() else text.lstrip()
        start = "".join(self._opening[:200].split())
        forms = (*_JSON_STARTS, *(f"{bracket}{tool}(" for tool in self._tools for bracket in ("", "[")))
        if any(form.startswith(start) or start.startswith(form) for form in forms):
            return ""
        text, self._opening = self._opening, None
        return text

    def _is_function_syntax(self, text: str) -> bool:
        found = re.fullmatch(r"\[?([\w-]+)\(.*\)\]?", text.strip(), re.DOTALL)
        return found is not None and found[1] in self._tools


def _undecided_from(text: str) -> int:
    """Find the start of an ending that more text could turn into a marker or a longer run of backticks."""
    if text.endswith(("`", "~")):
        return max(len(text.rstrip(text[-1])), len(text) - _LONGEST_MARKER)
    starts = range(max(0, len(text) - _LONGEST_MARKER), len(text))
    return next((start for start in starts if text[start:] in _MARKER_STARTS), len(text))


def _is_json(text: str) -> bool:
    try:
        json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def _read_calls(text: str) -> list[Proposal]:
    """Read the calls at the start of the text. Words after a tagged call are invented, and are dropped."""
    calls: list[Proposal | None] = []
    at, tagged = 0, text.startswith(_CALL_OPENERS)
    while (tags := _CALL_TAGS.match(text, at)) and (at := tags.end()) < len(text):
        try:
            value, at = json.JSONDecoder().raw_decode(text, at)
        except (ValueError, RecursionError):
            if not tagged or any(opener in text[tags.start() :] for opener in _CALL_OPENERS):
                return []
            break
        calls += map(_as_call, value if isinstance(value, list) else [value])
    return [call for call in calls if call] if all(calls) else []


def _as_call(value: Any) -> Proposal | None:
    match value:
        case {"function": dict(inner)}:
            return _as_call(inner)
        case {"name": str(name)} | {"tool": str(name)} | {"function": str(name)}:
            for key in {"arguments", "parameters", "args"} & value.keys():
                if value.keys() <= {key, "name", "tool", "function", "type", "id"}:
                    args = value[key] if isinstance(value[key], str) else json.dumps(value[key])
                    return Proposal("", name, args, as_text=True)
    return None
