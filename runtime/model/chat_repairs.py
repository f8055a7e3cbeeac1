"""Repairs two ways in which servers depart from OpenAI's Chat Completions stream.

Gemini's compatible endpoint and some gateways give every call index 0, or none. The SDK joins deltas by
index, which would make two calls into one. So each call gets an index of its own.

Snowflake sends no finish reason, which would make every answer look broken off. A stream that has counted
its tokens and ends with `[DONE]` is whole, so it is given a finish reason.
"""

import json
import re
from typing import Any

_FINISH_REASON = re.compile(rb'"finish_reason": ?"\w')
_TOKEN_COUNT = re.compile(rb'"completion_tokens": ?[1-9]')
_DONE = re.compile(rb"^(?=data: ?\[DONE\])", re.MULTILINE)
_STOP = b'data: {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}\n\n'


class ChatRepairs:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._by_id: dict[str, int] = {}
        self._by_index: dict[object, int] = {}
        self._count = 0
        self._finished = self._counted = False

    def feed(self, chunk: bytes) -> bytes:
        """Return the lines that this chunk completes."""
        lines, newline, rest = chunk.rpartition(b"\n")
        whole = self.rest() + lines + newline if newline else b""
        self._unfinished.append(rest)
        self._finished |= bool(_FINISH_REASON.search(whole))
        self._counted |= bool(_TOKEN_COUNT.search(whole))
        if self._counted and not self._finished:
            whole = _DONE.sub(_STOP, whole)
        if b'"tool_calls"' not in whole:
            return whole
        return b"".join(map(self._renumbered, whole.splitlines(keepends=True)))

    def rest(self) -> bytes:
        rest, self._unfinished = b"".join(self._unfinished), []
        return rest

    def _renumbered(self, line: bytes) -> bytes:
        try:
            event = json.loads(line.removeprefix(b"data:"))
            for delta in event["choices"][0]["delta"]["tool_calls"]:
                delta["index"] = self._index_of(delta)
        except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
            return line  # It holds no call, or it is malformed, which the SDK will report.
        return b"data: " + json.dumps(event).encode() + line[len(line.rstrip()) :]

    def _index_of(self, delta: dict[str, Any]) -> int:
        given, call_id = delta.get("index"), delta.get("id")
        is_new = call_id and call_id not in self._by_id and (delta.get("function") or {}).get("name")
        if is_new or given not in self._by_index:
            self._by_index[given], self._count = self._count, self._count + 1
            self._by_id[call_id or ""] = self._by_index[given]
        elif call_id and given is None:
            self._by_index[given] = self._by_id.get(call_id, self._by_index[given])
        return self._by_index[given]
