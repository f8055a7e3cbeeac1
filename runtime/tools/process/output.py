"""Masks text of any size and cuts it to its head and tail, in bounded memory."""

import codecs
import io
import logging
import os
import re
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import IO

from runtime.secrets import MOST_HELD, Secrets
from runtime.tools import disk
from runtime.tools.contract import Workspace
from runtime.tools.process.screen import Screen
from runtime.tools.reach import OWN_FOLDER

log = logging.getLogger(__name__)

HEAD, TAIL = 10_000, 5_600
SAVED = Path(OWN_FOLDER, "output")


def size_limit(count: int) -> str:
    return f"{count:,} bytes (limits.file_mb)"


class Excerpt:
    """The head and tail of a stream. Offsets count masked characters, so none can land inside a secret."""

    def __init__(
        self, secrets: Secrets, offset: int = 0, *, head: int = HEAD, tail: int = TAIL, exact: bool = False
    ) -> None:
        """The text is cleaned as a terminal would show it, unless it must stay `exact`, as a file's must."""
        self._secrets, self._screen = secrets, None if exact else Screen()
        self._searched = 0  # This much of the held text has been searched already.
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = self._head = self._tail = ""
        self._offset, self._head_size, self._tail_size = offset, head, tail
        self.length = 0

    def feed(self, data: bytes, *, last: bool = False) -> str:
        """Returns the text that is now safe to show."""
        text = self._decoder.decode(data, last).replace("\0", "\ufffd")
        # Cleaning comes first, because a colour code inside a secret would hide it from the mask.
        safe = self._mask(self._screen.feed(text, last=last) if self._screen else text, last)
        wanted = safe[max(0, self._offset - self.length) :]
        self.length += len(safe)
        room = self._head_size - len(self._head)
        self._head += wanted[:room]
        self._tail = (self._tail + wanted[room:])[-self._tail_size :]
        return safe

    def _mask(self, text: str, last: bool) -> str:
        self._held += text
        if last:
            safe, self._held = self._secrets.mask(self._held), ""
            return safe
        # A long block is searched again only when it has doubled, which keeps the time linear.
        has_grown = self._searched < 16_000 or len(self._held) > 2 * self._searched
        if not ((has_grown and "\n" in text) or len(self._held) > MOST_HELD):
            return ""
        safe, self._held = self._secrets.mask_so_far(self._held)
        self._searched = len(self._held)
        return safe

    @property
    def cut(self) -> int:
        return max(0, self.length - self._offset - self._head_size - self._tail_size)

    def text(self, rest: str) -> str:
        """Return the excerpt. `rest` tells the reader how to get the part that was cut."""
        if not self.cut:
            return self._head + self._tail
        return f"{self._head}\n[{self.cut:,} characters cut. {rest}]\n{self._tail}"


class Output:
    """Collects a command's output. All of it is kept in an unnamed file, which the command cannot reach."""

    def __init__(self, secrets: Secrets, workspace: Workspace) -> None:
        self._excerpt = Excerpt(secrets)
        self._workspace = workspace
        self._whole: IO[bytes] = tempfile.SpooledTemporaryFile(1 << 18)  # noqa: SIM115 (see close)
        self._size = 0
        self._fault: OSError | None = None
        self.saved: Path | None = None

    def feed(self, data: bytes, *, last: bool = False) -> str:
        """Returns the text that is now safe to show."""
        text = self._excerpt.feed(data, last=last)
        safe = text.encode()
        room = self._workspace.file_bytes - self._size
        self._size += len(safe)
        if room > 0 and not self._fault:
            try:
                self._whole.write(safe[:room])
            except OSError as error:
                self._fault = error
        return text

    def finish(self, call_id: str) -> str:
        """Return the excerpt, and save the whole output if it was cut. Call this after the last `feed`."""
        return self._excerpt.text(self._save(call_id) if self._excerpt.cut else "")

    def close(self) -> None:
        with suppress(OSError):
            self._whole.close()

    def _save(self, call_id: str) -> str:
        folder, limit = self._workspace.folder, self._workspace.file_bytes
        name = SAVED / f"{re.sub(r'[^A-Za-z0-9_-]', '', call_id)[:64] or uuid.uuid4().hex}.txt"
        try:
            if self._fault:
                raise self._fault
            self._whole.seek(0)
            disk.replace(folder / name, self._whole)
            disk.replace(folder / OWN_FOLDER / ".gitignore", io.BytesIO(b"*\n"))
        except OSError as error:
            log.warning("could not save output in %s: %s", folder / SAVED, error)
            return f"The whole could not be saved in {SAVED}: {error.strerror}."
        self.saved = folder / name
        what = "The whole output is" if self._size <= limit else f"The first {size_limit(limit)} are"
        return f"{what} in {name}"


def prune(folder: Path, before: float) -> None:
    """Remove the outputs saved in a channel's folder before this Unix time."""
    with suppress(OSError), disk.folder(folder / SAVED) as saved:
        for name in disk.names(folder / SAVED):
            with suppress(OSError):
                if os.lstat(name, dir_fd=saved).st_mtime < before:
                    os.unlink(name, dir_fd=saved)
