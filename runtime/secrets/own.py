"""The bot's own credentials, which are known by value and masked wherever they appear."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from functools import cache
from urllib.parse import quote

MASK = "[secret]"
# Local servers take stand-in keys such as "none"; masking those would mangle ordinary text.
_SHORTEST = 8
_MOST_LEARNT = 8  # Only this many are kept of one source, since each secret slows all masking.


class OwnSecrets:
    def __init__(self, named: Mapping[str, str]) -> None:
        # A reference names one value of a secret, so that a call stored before a rotation never gets the
        # new value. The digest is too short to test a guess against. Older records hold the bare names.
        self._versions = {f"{name}#{_digest(value)[:4]}": value for name, value in named.items()}
        self._fixed = dict(named) | self._versions
        self._learnt: dict[str, list[str]] = {}
        self._compile()

    def rotate(self, newer: "OwnSecrets") -> None:
        """Also mask the secrets of a reloaded config. Old values stay masked, and references to them hold."""
        self._fixed = self._fixed | newer._versions
        self._compile()

    def learn(self, source: str, values: Iterable[str]) -> None:
        """Also mask these, which were issued while we run. Only a source's latest few are kept."""
        known, current = self._learnt.get(source, []), list(values)
        if set(current) <= set(known):
            return
        self._learnt[source] = [*(value for value in known if value not in current), *current][-_MOST_LEARNT:]
        self._compile()

    def _compile(self) -> None:
        """Other threads may be masking, so each attribute is replaced and none is changed in place."""
        learnt = {f"{name}/{_digest(each)[:12]}": each for name, own in self._learnt.items() for each in own}
        values: dict[str, str] = {}
        for name, value in (learnt | self._fixed).items():
            if len(value) >= _SHORTEST:
                values |= {name: value, f"{name}/json": json.dumps(value)[1:-1]}
                values[f"{name}/url"] = quote(value, safe="")
        self._values = values
        self._names = {value: name for name, value in self._values.items()}
        longest_first = sorted(self._names, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._longest = max(map(len, self._names), default=0)
        self.version = object()  # This is replaced whenever the secrets change.

    def mask(self, text: str) -> str:
        return self._pattern.sub(MASK, text)

    def find(self, text: str) -> list[tuple[int, int, str]]:
        """Return the start, the end and the name of each secret in the text."""
        return [(*found.span(), self._names.get(found[0], "")) for found in self._pattern.finditer(text)]

    def value_of(self, name: str) -> str | None:
        return self._values.get(name)

    def safe_length(self, text: str) -> int:
        """Return the length of unfinished text without a tail that may still grow into a secret."""
        found = cache(lambda: self.find(text))
        for cut in range(max(0, len(text) - self._longest + 1), len(text)):
            tail = text[cut:]
            grows = any(value.startswith(tail) and value != tail for value in self._names)
            if grows and not any(first < cut < last for first, last, _ in found()):
                return cut
        return len(text)


def _digest(value: str) -> str:
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()
