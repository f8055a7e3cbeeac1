"""Files that people send. Each has its own address and key, good for five minutes and never stored."""

import asyncio
import time
from base64 import b64decode
from secrets import token_hex

import aiohttp
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7
from yarl import URL

from runtime.protocol import Unavailable

DEADLINE = 60.0  # These seconds include the retries.
RETRY_WAITS = (0.5, 2.0)
_KEPT, _PADDING = 300.0, 32  # A link is kept for this many seconds, and padding adds up to this many bytes.


class Files:
    def __init__(self, api_url: str) -> None:
        self._api = URL(api_url)
        self._links: dict[str, tuple[float, str, str]] = {}

    def keep(self, url: str, key: str) -> str:
        now = time.monotonic()
        self._links = {name: link for name, link in self._links.items() if link[0] > now}
        self._links[name := token_hex(8)] = (now + _KEPT, url, key)
        return name

    async def download(self, name: str, most: int) -> bytes:
        if name not in self._links:
            raise Unavailable("WeCom's link to it lasts five minutes, and not past a restart. Send it again")
        _, url, key = self._links[name]
        try:
            async with asyncio.timeout(DEADLINE):
                data = await self._fetch(URL(url, encoded=True), most + _PADDING)
            data = _decrypted(data, key) if len(data) <= most + _PADDING else data
        except TimeoutError:
            raise Unavailable(f"WeCom did not deliver it within {DEADLINE:g} s") from None
        except (ValueError, TypeError):
            raise Unavailable("WeCom's address or key for it does not work") from None
        if len(data) > most:
            raise Unavailable(f"it is over the limit of {most:,} bytes")
        return data

    async def _fetch(self, url: URL, enough: int) -> bytes:
        if url.scheme != "https" and (url.host, url.port) != (self._api.host, self._api.port):
            raise Unavailable("WeCom gave no https address for it")
        for wait in (0, *RETRY_WAITS):
            await asyncio.sleep(wait)
            try:
                async with (
                    aiohttp.ClientSession(trust_env=True, raise_for_status=True) as http,
                    http.get(url, allow_redirects=False) as reply,
                ):
                    data = bytearray()
                    while len(data) <= enough and (chunk := await reply.content.readany()):
                        data += chunk
                    return bytes(data)
            except aiohttp.ClientResponseError as error:
                why = f"WeCom answered HTTP {error.status}"
            except aiohttp.ClientError as error:
                why = f"no readable answer from WeCom ({type(error).__name__})"
        raise Unavailable(why)


def _decrypted(data: bytes, encoded_key: str) -> bytes:
    key = b64decode(encoded_key + "==")  # The key may come without its base64 padding.
    cipher = Cipher(algorithms.AES256(key), modes.CBC(key[:16])).decryptor()
    padding = PKCS7(_PADDING * 8).unpadder()
    return padding.update(cipher.update(data) + cipher.finalize()) + padding.finalize()
