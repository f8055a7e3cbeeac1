"""Fetches a request's files and the messages before it. The model gets all of them as data."""

import re
from dataclasses import dataclass, field, replace

from runtime.app_context import AppContext
from runtime.conversations import outbox, quotes
from runtime.conversations.pdf_text import read_pdf
from runtime.protocol import DeliveryPort, Failure, Notice, Place, Quote, Unavailable
from runtime.secrets import Secrets, is_long
from runtime.store.tables import StoredAttachment, Turn
from runtime.store.transactions import Tx
from runtime.tools.process.screen import as_shown
from runtime.util.large_work import off_loop
from runtime.util.text import counted, decode_text, how_to_raise, shortened, storable

_FILES = 10
_FILE_CHARS = 40_000
_SEARCHED_CHARS = 1 << 20  # Secrets are looked for in this much of each end of a file.
_MOST_MESSAGES = 2000
_IMAGES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
}
TAKES = "I take PDFs, text in UTF-8 or UTF-16, and PNG, JPEG, GIF or WebP images."


@dataclass
class Fetched:
    files: list[StoredAttachment] = field(default_factory=list)
    earlier: list[Quote] = field(default_factory=list)
    remarks: list[Failure | Notice] = field(default_factory=list)
    thread_failure: Failure | None = None  # This is among the remarks too.


async def fetch(
    app: AppContext, delivery_port: DeliveryPort, place: Place, turn: Turn, seen: quotes.Seen
) -> Fetched:
    found, megabytes = Fetched(), app.settings.limits.file_mb
    files = list(turn.files)
    if turn.joins_at:
        try:
            thread = await delivery_port.earlier(place, turn.joins_at, _MOST_MESSAGES)
        except Unavailable as error:
            found.thread_failure = _unread("this thread", error)
            found.remarks.append(found.thread_failure)
        else:
            new, left_out = await off_loop(lambda: quotes.unseen(thread, seen, app.secrets))
            found.earlier, cut = await off_loop(lambda: quotes.for_storage(new, app.secrets))
            found.remarks += [*left_out, *cut]
            # The latest come first, since they matter most if there are too many.
            files += [
                replace(file, name=f"{file.name} (from {quote.author})")
                for quote in reversed(new)
                for file in quote.files
            ]
    names = [app.secrets.mask(storable(file.name))[:200] for file in files]
    for file, name in zip(files[:_FILES], names, strict=False):
        stored = StoredAttachment(turn_id=turn.id, name=name)
        try:
            if file.size > megabytes * 2**20:
                raise Unavailable(f"it is too big. The limit is {megabytes:g} MB. {how_to_raise('file_mb')}")
            await _read(app, stored, await delivery_port.download(place, file, int(megabytes * 2**20)), found)
            found.files.append(stored)
        except Unavailable as error:
            found.remarks.append(_unread(name, error))
    if skipped := names[_FILES:]:
        listed = ", ".join(skipped[:3]) + (f" and {len(skipped) - 3} more" if skipped[3:] else "")
        found.remarks.append(_unread(listed, Unavailable(f"I take {_FILES} files with one request.")))
    return found


def _unread(what: str, error: Unavailable) -> Failure:
    return Failure(
        "host", f"I could not read {what}: {str(error).rstrip('.')}.", "Paste what matters as text."
    )


async def _read(app: AppContext, file: StoredAttachment, data: bytes, found: Fetched) -> None:
    """Tell the kind of file by its content, because its name and stated type can be anything."""
    file.media_type = next((kind for magic, kind in _IMAGES.items() if re.match(magic, data, re.DOTALL)), "")
    if file.media_type:
        file.image = data
        return
    if data[:1024].lstrip().startswith(b"%PDF-"):
        text = await _read_pdf(file.name, data, found)
    elif "\0" in (text := await off_loop(lambda: decode_text(data), if_large=is_long(data))):
        raise Unavailable(f"that kind of file is not supported. {TAKES}")
    elif "\ufffd" in text:
        found.remarks.append(Notice(f"Part of {file.name} is not UTF-8, so some characters were lost."))
    file.text = await off_loop(lambda: _excerpt(app.secrets, text), if_large=is_long(text)) or "(empty)"
    if len(file.text) > _FILE_CHARS:
        found.remarks.append(
            Notice(f"{file.name} is long: I read its start and end, {_FILE_CHARS:,} characters.")
        )


def _excerpt(secrets: Secrets, text: str) -> str:
    """Mask the text and cut it to its start and end. The middle of a huge one is never searched."""
    if "\x1b" in text:  # It was saved from a terminal, and a colour code could hide a secret from the mask.
        text = as_shown(text)
    if len(text) <= 2 * _SEARCHED_CHARS:
        return shortened(secrets.mask(text), _FILE_CHARS)
    start = secrets.mask_draft(text[:_SEARCHED_CHARS])[: _FILE_CHARS // 2]
    # The first characters are dropped, because they may be the end of a secret.
    end = secrets.mask(text[-_SEARCHED_CHARS:])[_FILE_CHARS:][-_FILE_CHARS // 2 :]
    return f"{start}\n[{len(text) - _FILE_CHARS:,} characters are left out here]\n{end}"


async def _read_pdf(name: str, data: bytes, found: Fetched) -> str:
    pdf = await read_pdf(data)
    if pdf.problem:
        raise Unavailable(pdf.problem)
    if pdf.pages_without_text:
        pages = counted(pdf.pages_without_text, "page")
        found.remarks.append(Notice(f"I found no text on {pages} of {name}. I cannot see a PDF's pictures."))
    if pdf.pages_read == pdf.pages:
        return storable(pdf.text)
    found.remarks.append(Notice(f"{name} has {pdf.pages:,} pages, and I stopped at page {pdf.pages_read}."))
    return f"{storable(pdf.text)}\n[The pages after this one are left out.]"


def store(tx: Tx, turn: Turn, found: Fetched) -> bool:
    """Store what was fetched, and return whether anything is left to ask the model about."""
    # These are copies, because a row keeps the id that it got in a transaction that was rolled back.
    tx.db.add_all([StoredAttachment(**file.model_dump(exclude={"id"})) for file in found.files])
    worth_asking = bool(turn.text.strip() or found.files or turn.earlier)
    # The model is told what is missing too, so that it does not answer as if it had seen everything.
    missing = [
        Quote("sayso", f"[{each.what}]", quotes.THREAD_UNREAD if each is found.thread_failure else "")
        for each in found.remarks
        if isinstance(each, Failure)
    ]
    turn.files, turn.joins_at, turn.earlier = [], None, [*found.earlier, *turn.earlier, *missing]
    for remark in found.remarks:
        outbox.post(tx, turn, remark)
    return worth_asking
