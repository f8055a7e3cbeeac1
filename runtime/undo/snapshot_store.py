"""Keeps compressed copies of files, each under the SHA-256 of its content.

A copy's modification time says when it was last needed. Pruning removes those that were needed longest ago.
"""

import hashlib
import os
import re
import time
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

from runtime.settings import UndoSettings

_PRUNED = "pruned"  # This file is rewritten whenever copies are removed.
_COPY = re.compile("[0-9a-f]{64}|draft-[0-9a-f]{32}")


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class SnapshotStore:
    def __init__(self, folder: Path, settings: UndoSettings) -> None:
        self._folder, self._keep = folder, settings.keep
        self.most_bytes = int(settings.store_mb * 2**20)
        self.added_bytes = 0  # This much has been written through this object.

    def save(self, content: bytes) -> str:
        """Keep a copy, and return its digest. Raises `OSError`."""
        digest = digest_of(content)
        if not self.renew(digest):
            self._make_folder()
            draft = self._folder / f"draft-{uuid.uuid4().hex}"
            try:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    self.added_bytes += disk_space(file.write(zlib.compress(content, 1)))
                draft.replace(self._folder / digest)
            finally:
                draft.unlink(missing_ok=True)
        return digest

    def load(self, digest: str) -> bytes | None:
        """Return the content, or None if its copy has been pruned or damaged."""
        try:
            content = zlib.decompress((self._folder / digest).read_bytes())
        except (OSError, zlib.error):
            content = None
        if content is not None and digest_of(content) == digest:
            return content
        with suppress(OSError):  # A power cut can leave a damaged copy, which must not pass for a good one.
            (self._folder / digest).unlink()
            self._mark_pruned()
        return None

    def renew(self, digest: str) -> bool:
        """Mark a copy as needed now, and return whether it exists."""
        try:
            os.utime(f"{self._folder}/{digest}")
        except OSError:
            return False
        return True

    def version(self) -> bytes:
        """Return a value that changes whenever any process removes copies."""
        try:
            return (self._folder / _PRUNED).read_bytes()
        except OSError:
            return b""

    def prune(self) -> None:
        """Remove the copies that are too old, and then the oldest until a tenth of the store is free."""
        copies = []
        with suppress(OSError):
            for name in filter(_COPY.fullmatch, os.listdir(self._folder)):
                with suppress(FileNotFoundError):
                    found = os.lstat(f"{self._folder}/{name}")
                    copies.append((found.st_mtime, disk_space(found.st_size), name))
        oldest, room, removed = time.time() - self._keep.total_seconds(), self.most_bytes * 0.9, False
        for needed_at, size, name in sorted(copies, reverse=True):
            room -= size
            if room < 0 or needed_at < oldest:
                with suppress(OSError):
                    (self._folder / name).unlink()
                    removed = True
        if removed:
            with suppress(OSError):
                self._mark_pruned()

    def _make_folder(self) -> None:
        if not (ignored := self._folder / ".gitignore").exists():
            self._folder.mkdir(0o700, exist_ok=True)
            ignored.write_text("*\n")  # The workspace may lie inside a repository.

    def _mark_pruned(self) -> None:
        (self._folder / _PRUNED).write_text(uuid.uuid4().hex)


def disk_space(size: int) -> int:
    """Round a file's size up to whole blocks, so that many small files cannot pass the limit unseen."""
    return -(-size // 4096) * 4096
