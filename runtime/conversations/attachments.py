"""Fetches a request's files and the messages before it. The model gets all of them as data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from runtime.app_context import AppContext
from runtime.conversations import outbox
from runtime.protocol import DeliveryPort, Failure, Notice, Place, Quote, Unavailable
from runtime.secrets import without_links
from runtime.store.tables import StoredAttachment, Turn
from runtime.store.transactions import Tx
from runtime.util.text import decode_text, shortened, storable

_FILES = 10
_FILE_CHARS = 40_000
_QUOTES, _QUOTE_CHARS = 50, 2000
_IMAGES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
}
_TAKES = "I take UTF-8 text and PNG, JPEG, GIF or WebP images."


@dataclass
class Fetched:
    files: list[StoredAttachment] = field(default_factory=list)
    earlier: list[Quote] = field(default_factory=list)
    remarks: list[Failure | Notice] = field(default_factory=list)


async def fetch(app: AppContext, delivery_port: DeliveryPort, place: Place, turn: Turn) -> Fetched:
    found, megabytes = Fetched(), app.settings.limits.file_mb
    if turn.joins_at:
        try:
            found.earlier = await delivery_port.earlier(place, turn.joins_at, _QUOTES)
        except Unavailable as error:
            found.remarks.append(_unread("this thread", error))
    for number, file in enumerate(turn.files):
        name = app.secrets.mask(storable(file.name))[:200]
        try:
            if number >= _FILES:
                raise Unavailable(f"I take {_FILES} files with one request.")
            if file.size > megabytes * 2**20:
                raise Unavailable(f"it is too big (limits.file_mb is {megabytes:g}).")
            data = await delivery_port.download(place, file, int(megabytes * 2**20))
            found.files.append(_read(app, StoredAttachment(turn_id=turn.id, name=name), data, found))
        except Unavailable as error:
            found.remarks.append(_unread(name, error))
    return found


def _unread(what: str, error: Unavailable) -> Failure:
    return Failure(
        "host", f"I could not read {what}: {str(error).rstrip('.')}.", "Paste what matters as text."
    )


def _read(app: AppContext, file: StoredAttachment, data: bytes, found: Fetched) -> StoredAttachment:
    """Tell text from images by the content, because a file's name and stated type can be anything."""
    file.media_type = next((kind for magic, kind in _IMAGES.items() if re.match(magic, data, re.DOTALL)), "")
    if file.media_type:
        file.image = data
        return file
    text = decode_text(data)
    if "\0" in text or text.startswith("%PDF"):
        raise Unavailable(f"that kind of file is not supported. {_TAKES}")
    text = app.secrets.mask(text)
    file.text = shortened(text, _FILE_CHARS) or "(empty)"
    if "\ufffd" in text:
        found.remarks.append(Notice(f"Part of {file.name} is not UTF-8, so some characters were lost."))
    if len(text) > _FILE_CHARS:
        found.remarks.append(
            Notice(f"{file.name} is long: I read its start and end, {_FILE_CHARS:,} characters.")
        )
    return file


def store(tx: Tx, turn: Turn, found: Fetched) -> bool:
    """Store what was fetched, and return whether anything is left to ask the model about."""
    tx.db.add_all(found.files)
    turn.files, turn.joins_at, turn.earlier = [], None, [*quotable(tx, found.earlier), *turn.earlier]
    for remark in found.remarks:
        outbox.post(tx, turn, remark)
    return bool(turn.text.strip() or found.files)


def quotable(tx: Tx, quotes: Sequence[Quote]) -> list[Quote]:
    mask = tx.app.secrets.mask
    return [
        Quote(storable(q.author), shortened(mask(without_links(storable(q.text))), _QUOTE_CHARS))
        for q in quotes
    ]
