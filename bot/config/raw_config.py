"""Holds the config while it is being read: plain data, the source of each value, and the faults so far."""

import difflib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runtime.protocol import StartupError
from runtime.secrets import Secrets
from runtime.util.text import printable

Key = tuple[str | int, ...]


def dotted(key: Key) -> str:
    """Write a key as TOML does, with list positions in brackets."""
    parts = (
        f"[{part}]"
        if isinstance(part, int)
        else f".{part if re.fullmatch(r'[A-Za-z0-9_-]+', part) else quoted(part)}"
        for part in key
    )
    return "".join(parts).removeprefix(".")


def quoted(text: str) -> str:
    """Quote the text and spell out its invisible characters, because they may be the fault."""
    return printable(json.dumps(text, ensure_ascii=False))


def suggest(word: str, known: Iterable[str], otherwise: str) -> str:
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7)
    return f"did you mean {quoted(by_lower[close[0]])}?" if close else otherwise


@dataclass
class Origins:
    """Records where the operator must go to change each key."""

    file: Path | None
    # For each dotted key that comes from a variable, this names the place to show instead of the file.
    variables: dict[str, str] = field(default_factory=dict)

    def describe(self, key: str) -> str:
        key = re.sub(r"(?<=model\.fallbacks)\.([0-9]+)", r"[\1]", key)
        for start, place in self.variables.items():
            if key == start or key.startswith(f"{start}["):
                return f"{place}: {key}"
        return f"{self.file or 'no config file'}: {key}"


@dataclass
class Draft:
    data: dict[str, Any]
    environ: dict[str, str]
    origins: Origins
    references: dict[Key, list[str]] = field(default_factory=dict)  # These are the ${NAME}s in each value.
    secrets: dict[str, str] = field(default_factory=dict)
    faults: list[tuple[Key, str]] = field(default_factory=list)

    def find(self, *patterns: str) -> Iterator[tuple[Key, Any]]:
        """Yield the values at dotted patterns, where `*` is any table entry and `#` is any list item.

        Data of another shape is skipped, because validation reports it.
        """
        for pattern in patterns:
            found: list[tuple[Key, Any]] = [((), self.data)]
            for step in pattern.split("."):
                found = [
                    ((*key, name), child)
                    for key, value in found
                    for name, child in children(value)
                    if step in (name, "#" if isinstance(name, int) else "*")
                ]
            yield from found

    def put(self, key: Key, value: object) -> None:
        parent: Any = self.data
        for part in key[:-1]:
            parent = parent[part]
        parent[key[-1]] = value

    def rewrite(self, patterns: Iterable[str], clean: Callable[[str], object]) -> None:
        """Replace each text with its clean form, or record the ValueError that `clean` raises."""
        for key, value in self.find(*patterns):
            if isinstance(value, str) and not self.is_faulty(key):
                try:
                    self.put(key, clean(value))
                except ValueError as error:
                    self.fault(key, str(error))

    def is_faulty(self, key: Key) -> bool:
        return any(key == known for known, _ in self.faults)

    def fault(self, key: Key, problem: str) -> None:
        # Any variable may hold a secret, so the message shows its name instead of its value.
        for name in self.references.get(key, ()):
            if value := self.environ.get(name, "").strip():
                whole = rf"(?<![\w{{]){re.escape(value)}(?![\w}}])"
                problem = re.sub(whole, f"${{{name}}}", problem)
        if (key, problem) not in self.faults:
            self.faults.append((key, problem))

    def failure(self) -> StartupError:
        lines = (f"{self.origins.describe(dotted(key))}: {problem}" for key, problem in self.faults)
        return StartupError(Secrets(self.secrets).mask("\n".join(lines)), dotted(self.faults[0][0]))


def children(value: object) -> list[tuple[str | int, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list) else []
