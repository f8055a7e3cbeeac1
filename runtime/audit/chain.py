"""The audit log's hash chain. It needs only the standard library, so a log can be checked anywhere."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

GENESIS = "0" * 64
# The first line of an export that is not the whole log says so under this key, which no hash covers.
LABEL = "export"


class Broken(Exception):
    """The chain does not verify. The message names the first bad entry."""


class Empty(Broken):
    """The file holds no entries, as an export does if its filters match nothing."""


class ListOfChanges(Exception):
    """The file was made by `audit export --changes`, so it holds no entries of the chain."""


@dataclass(frozen=True)
class Verified:
    entries: int
    seq: int  # This is the last entry's number.
    head: str
    filters: Any = None  # A filtered export claims that it was made with these.


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def entry_hash(entry: Mapping[str, Any]) -> str:
    return digest({key: value for key, value in entry.items() if key != "hash"})


def verify(
    lines: Iterable[str], head: str | None = None, *, partial: bool = False, labelled: bool = False
) -> Verified:
    """Check an exported log. Raises `Broken` or `ListOfChanges`.

    `head` is a hash that was kept elsewhere, which the chain must reach. `partial` allows gaps after it.
    `labelled` allows them if the first line says that the export is filtered.
    """
    count, seq, last, reached = 0, 0, GENESIS, head is None
    filters = None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        entry = _parse(line, f"line {number}, where entry {seq + 1} should be,")
        if labelled and not count and LABEL in entry:
            if (filters := entry.pop(LABEL)) == "changes":
                raise ListOfChanges
            partial = partial or bool(filters)
        if type(entry.get("seq")) is not int or {"prev", "hash"} - entry.keys():
            raise Broken(f"line {number}, where entry {seq + 1} should be, lacks seq, prev or hash")
        where = f"entry {entry['seq']} (line {number})"
        if entry_hash(entry) != entry["hash"]:
            raise Broken(f"{where} was changed: its hash does not match its content")
        if entry["seq"] <= seq:
            raise Broken(f"{where} is repeated or out of place: it follows entry {seq}")
        if entry["seq"] > seq + 1 and not (partial and reached):
            raise Broken(f"entry {seq + 1} is missing or moved: line {number} holds entry {entry['seq']}")
        if entry["seq"] == seq + 1 and entry["prev"] != last:
            raise Broken(f"{where} does not follow from entry {seq}: one of them was rewritten")
        count, seq, last = count + 1, entry["seq"], entry["hash"]
        reached = reached or last == head
    if not count:
        raise (Empty if head is None else Broken)("the file holds no entries")
    if not reached:
        raise Broken(f"no entry up to {seq} has the hash {head}: the chain was cut or rebuilt")
    return Verified(count, seq, last, filters)


def _parse(line: str, where: str) -> dict[str, Any]:
    try:
        entry = json.loads(line, object_pairs_hook=_no_repeats)
    except (ValueError, RecursionError) as error:
        raise Broken(f"{where} is not a JSON entry ({error})") from None
    return entry if isinstance(entry, dict) else {}


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # A repeated key would show a reader one value while the hash covers another.
    found = dict(pairs)
    if len(found) != len(pairs):
        raise ValueError("a key is repeated")
    return found
