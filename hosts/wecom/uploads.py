"""Files that the bot sends. Each is uploaded in chunks, and then named in a message."""

import hashlib
import re
from base64 import b64encode

from hosts.contract import BadContent, Doubtful, NotSent
from hosts.wecom.connection import Connection, Json

_CHUNK_BYTES = 512 * 1024
_MOST_BYTES = 20 * 2**20


async def upload(connection: Connection, name: str, data: bytes) -> str:
    """Return the file's media id. Nobody sees the file yet. Raises `Refused` or a `DeliveryError`."""
    if not 0 < len(data) <= _MOST_BYTES:
        raise BadContent("WeCom takes no empty file, and none over 20 MB")
    starts = range(0, len(data), _CHUNK_BYTES)
    about = {
        "type": "file",
        "filename": re.sub(r"[\x00-\x1f\ud800-\udfff]", "_", name).strip() or "file",
        "total_size": len(data),
        "total_chunks": len(starts),
        "md5": hashlib.md5(data, usedforsecurity=False).hexdigest(),
    }
    try:
        upload_id = _field(await connection.fetch("aibot_upload_media_init", about), "upload_id")
        for index, start in enumerate(starts):
            chunk = {
                "chunk_index": index,
                "base64_data": b64encode(data[start : start + _CHUNK_BYTES]).decode(),
            }
            await connection.fetch("aibot_upload_media_chunk", {"upload_id": upload_id, **chunk})
        return _field(
            await connection.fetch("aibot_upload_media_finish", {"upload_id": upload_id}), "media_id"
        )
    except Doubtful as error:
        raise NotSent(str(error)) from None


def _field(answer: Json, name: str) -> str:
    body = answer.get("body")
    if not (isinstance(body, dict) and body.get(name)):
        raise BadContent(f"WeCom's answer to an upload has no {name}")
    return str(body[name])
