"""Keeps the bot's own credentials out of chat, logs, records and the model."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote

MASK = "[secret]"
# Local servers take stand-in keys such as "none"; masking those would mangle ordinary text.
_SHORTEST = 8
_MOST_LEARNT = 8  # of one source, since each secret slows the masking of all text

SecretRef = tuple[int, str]  # where a mask stands, and the name of the secret behind it


class MissingSecret(Exception):
    """Stored text refers to a secret that is no longer in the config."""


class Secrets:
    def __init__(self, named: Mapping[str, str]) -> None:
        # A reference names one value of a secret, so that a call stored before a rotation never gets the
        # new value. The digest is too short to test a guess against. Older records hold the bare names.
        self._versions = {f"{name}#{_digest(value)[:4]}": value for name, value in named.items()}
        self._fixed = dict(named) | self._versions
        self._learnt: dict[str, list[str]] = {}
        self._compile()

    def rotate(self, newer: "Secrets") -> None:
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

    def mask(self, text: str) -> str:
        return self._pattern.sub(MASK, text)

    def mask_so_far(self, text: str) -> tuple[str, str]:
        """Split unfinished text into what is safe to show, masked, and a tail that may grow into a secret."""
        whole = [found.span() for found in self._pattern.finditer(text)]
        for cut in range(max(0, len(text) - self._longest + 1), len(text)):
            tail = text[cut:]
            grows = any(value.startswith(tail) and value != tail for value in self._names)
            if grows and not any(start < cut < end for start, end in whole):
                return self.mask(text[:cut]), tail
        return self.mask(text), ""

    def seal(self, text: str) -> tuple[str, list[SecretRef]]:
        """Mask reversibly. The seals travel beside the text, so typing a mask never yields a secret."""
        seals, shift = [], 0
        for found in self._pattern.finditer(text):
            seals.append((found.start() + shift, self._names[found[0]]))
            shift += len(MASK) - len(found[0])
        return self.mask(text), seals

    def unseal(self, text: str, seals: Sequence[SecretRef]) -> str:
        """Raises `MissingSecret` if a secret has left the config."""
        for at, name in reversed(seals):
            if name not in self._values:
                raise MissingSecret("It holds a secret that is no longer in the config.")
            text = text[:at] + self._values[name] + text[at + len(MASK) :]
        return text


def _digest(value: str) -> str:
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()


def without_links(text: str) -> str:
    """For text that goes on to the model or stays in the records."""
    return re.sub(r"(?<=/login#)[\w-]{43}", MASK, text)
