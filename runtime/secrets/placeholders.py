"""The placeholders that stand for secrets found by shape, and the key that they are made with."""

import base64
import hmac
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

PLACEHOLDER = re.compile(r"\[secret:[a-z0-9-]{1,30}:(?P<id>\w{1,32})\]")
_ID_DIGITS = 10


def _bytes(value: str) -> bytes:
    return value.encode(errors="surrogatepass")


@dataclass(frozen=True)
class Key:
    """Derives a value's ID. Without the key, an ID cannot be checked against a guess at the value."""

    secret: bytes = field(repr=False)

    @cached_property
    def _for_ids(self) -> bytes:
        return hmac.digest(self.secret, b"ids", "sha256")

    @cached_property
    def _cipher(self) -> "AESSIV":
        """The library is large, and only a call that holds a secret needs it."""
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        return AESSIV(hmac.digest(self.secret, b"values", "sha512"))

    def id_of(self, value: str) -> str:
        return hmac.digest(self._for_ids, _bytes(value), "sha256").hex()[:_ID_DIGITS]

    def placeholder(self, kind: str, value: str) -> str:
        return f"[secret:{kind}:{self.id_of(value)}]"

    def encrypt(self, value: str) -> str:
        """Equal values give equal results, so that two equal calls are still known to be equal."""
        return base64.b64encode(self._cipher.encrypt(_bytes(value), None)).decode()

    def decrypt(self, stored: str) -> str | None:
        """Returns None if it was encrypted with another key."""
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(base64.b64decode(stored), None).decode(errors="surrogatepass")
        except InvalidTag:
            return None
