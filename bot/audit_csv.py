"""Writes audit entries as CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
from collections.abc import Iterable, Mapping
from typing import Any

_COLUMNS = [
    *("seq", "at", "event", "channel", "requester", "by", "voter", "votes", "code", "call", "tool", "args"),
    *("shown", "verdict", "policy_version", "change", "why", "note", "result", "files_changed"),
]
_CHANGE_COLUMNS = [
    *(
        "at",
        "channel",
        "tool",
        "args",
        "requester",
        "cleared",
        "approved_by",
        "allowed_by",
        "outcome",
        "note",
    ),
    *("check", "ended_at", "files_changed", "trigger", "request_hash", "alert", "model", "code", "rules"),
    *("policy_version", "thread", "turn", "call", "plan", "via", "seq", "entry_hash"),
]
_UTF8_MARK = "\ufeff"  # The byte order mark tells Excel that the file is UTF-8.


def changes_header() -> str:
    return _UTF8_MARK + _line(_CHANGE_COLUMNS)


def change_row(change: Mapping[str, Any]) -> str:
    return _line(_cell(change[column]) for column in _CHANGE_COLUMNS)


def header() -> str:
    return _UTF8_MARK + _line([*_COLUMNS, "other", "prev", "hash"])


def row(entry: Mapping[str, Any]) -> str:
    other = {key: value for key, value in entry.items() if key not in (*_COLUMNS, "prev", "hash")}
    return _line(
        map(_cell, [*(entry.get(column) for column in _COLUMNS), other, entry["prev"], entry["hash"]])
    )


def _line(cells: Iterable[str]) -> str:
    csv.writer(line := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, list):
        text = "; ".join(map(_cell, value))
    elif isinstance(value, dict) and "account" in value:
        text = f"{value['person']} ({value['account']}) {value.get('choice', '')}".strip()
    elif isinstance(value, dict):
        text = json.dumps(value, ensure_ascii=False) if value else ""
    else:
        text = "" if value is None else str(value)
    # A spreadsheet would run these as formulas.
    risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{text}" if risky else text
