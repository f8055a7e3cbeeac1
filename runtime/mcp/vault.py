"""Where the SDK keeps one server's OAuth records: in the database, encrypted."""

import asyncio
import base64
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from mcp.client.oauth import StoredTokens, StoreKey, Tokens
from sqlalchemy import inspect
from sqlmodel import Session

from runtime.store import reading
from runtime.store.location import Location
from runtime.store.store import Store
from runtime.store.tables import SignIn
from runtime.store.transactions import Tx

_NONCE_BYTES = 12


class WrongKey(Exception):
    """The record was encrypted with another key, or has been altered. It is left as it is."""


class ReadOnly(Exception):
    """The SDK writes before it spends a refresh token, so refusing the write leaves the token usable."""


class Cipher:
    """AES-256-GCM. A value opens only under the name of the row that it was written for."""

    def __init__(self, key: str) -> None:
        derived = HKDF(SHA256(), 32, salt=None, info=b"sayso mcp sign-ins").derive(os.fsencode(key))
        self._aes = AESGCM(derived)

    def encrypt(self, name: str, text: str) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        return base64.b64encode(nonce + self._aes.encrypt(nonce, text.encode(), name.encode())).decode()

    def decrypt(self, name: str, stored: str) -> str:
        try:
            data = base64.b64decode(stored)
            return self._aes.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], name.encode()).decode()
        except (InvalidTag, ValueError):
            raise WrongKey from None


def tokens_in(key: StoreKey, value: str | None) -> Tokens | None:
    holds_tokens = key.kind in ("tokens", "grant_tokens")
    return StoredTokens.model_validate_json(value).tokens if value and holds_tokens else None


@dataclass(frozen=True)
class Vault:
    """An `OAuthStore`. Given a database's location in place of the bot's store, it only reads."""

    server: str
    cipher: Cipher
    database: Store | Location
    on_new_tokens: Callable[[Tx, Tokens], None] | None = None  # runs in the transaction that stores them

    def row_name(self, key: StoreKey) -> str:
        return f"{self.server}/{key.kind}/{str(key).rpartition('/')[2]}"

    async def get(self, key: StoreKey, /) -> str | None:
        if isinstance(self.database, Store):
            return await self.database.run(self._get, self.row_name(key))
        return await asyncio.to_thread(self._peek, self.database, self.row_name(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if not isinstance(self.database, Store):
            raise ReadOnly
        return await self.database.run(self._swap, key, expected, value, ttl)

    def _get(self, tx: Tx, name: str) -> str | None:
        row = tx.db.get(SignIn, name)
        if not row or (row.expires_at and row.expires_at <= tx.now):
            return None
        return self.cipher.decrypt(name, row.value)

    def _peek(self, where: Location, name: str) -> str | None:
        if not reading.is_set_up(where):
            return None
        with reading.as_it_is(where) as engine, Session(engine) as db:
            row = db.get(SignIn, name) if inspect(db.connection()).has_table("signin") else None
            return self.cipher.decrypt(name, row.value) if row else None

    def _swap(self, tx: Tx, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        name = self.row_name(key)
        if self._get(tx, name) != expected:
            return False
        if value is None:
            tx.db.delete(tx.db.get_one(SignIn, name))
            return True
        until = None if ttl is None else tx.now + timedelta(seconds=ttl)
        tx.db.merge(SignIn(key=name, value=self.cipher.encrypt(name, value), expires_at=until))
        if self.on_new_tokens and (new := tokens_in(key, value)) and new != tokens_in(key, expected):
            self.on_new_tokens(tx, new)
        return True
