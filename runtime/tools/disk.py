"""Opens, lists and writes files without following any symbolic link.

A command may swap any folder for a link between our check of a path and our use of it. So each path is
opened one name at a time, and a link anywhere in it is an error.
"""

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from runtime.tools.contract import Workspace
from runtime.tools.reach import OWN_FOLDER, readable, wholly_readable

# With O_PATH, passing through a folder does not need the right to list it.
PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_NOFOLLOW


@contextmanager
def folder(path: Path, *, create: bool = False) -> Iterator[int]:
    here = os.open("/", PASS_THROUGH)
    try:
        for name in path.parts[1:]:
            if create and not os.access(name, os.F_OK, dir_fd=here):
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=here)
            above, here = here, os.open(name, PASS_THROUGH | os.O_DIRECTORY, dir_fd=here)
            os.close(above)
        yield here
    finally:
        os.close(here)


def make_folder(path: Path) -> None:
    with folder(path, create=True):
        pass


def info(path: Path) -> os.stat_result:
    with folder(path.parent) as parent:
        return os.lstat(path.name or ".", dir_fd=parent)


def names(path: Path) -> list[str]:
    with folder(path) as here:
        listable = os.open(".", os.O_RDONLY, dir_fd=here)
    try:
        return sorted(os.listdir(listable))
    finally:
        os.close(listable)


def _require_regular(found: os.stat_result) -> None:
    if stat.S_ISDIR(found.st_mode):
        raise OSError(errno.EISDIR, "It is a folder")
    if not stat.S_ISREG(found.st_mode):
        raise OSError(errno.EINVAL, "It is not a regular file")


@contextmanager
def reading(workspace: Workspace, path: Path) -> Iterator[IO[bytes]]:
    def check(found: os.stat_result) -> None:
        _require_regular(found)
        if found.st_nlink > 1 and any(
            os.path.exists(own) and os.path.samestat(found, own.stat()) for own in workspace.hidden
        ):
            raise OSError(errno.EACCES, "It is another name for one of the bot's own files")

    with folder(path.parent) as parent:
        # Check before opening, since opening a device can act on it. Check again after, in case of a swap.
        check(os.lstat(path.name or ".", dir_fd=parent))
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        descriptor = os.open(path.name, flags, dir_fd=parent)
    try:
        check(os.fstat(descriptor))
        with open(descriptor, "rb", closefd=False) as file:
            yield file
    finally:
        os.close(descriptor)


def replace(path: Path, content: IO[bytes]) -> None:
    """Replace the file atomically. An existing file keeps its permissions and, where possible, its owner."""
    with folder(path.parent, create=True) as parent:
        try:
            old = os.lstat(path.name, dir_fd=parent)
        except FileNotFoundError:
            old = None
        if old:
            _require_regular(old)
            if not os.access(path.name, os.W_OK, dir_fd=parent):
                raise OSError(errno.EACCES, "It is write-protected")
        draft = f"{OWN_FOLDER}-{uuid.uuid4().hex}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with open(os.open(draft, flags, 0o600 if old else 0o666, dir_fd=parent), "wb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                if old:
                    with suppress(OSError):
                        os.fchown(file.fileno(), old.st_uid, old.st_gid)
                    os.fchmod(file.fileno(), old.st_mode & 0o777)
                os.fsync(file.fileno())
            os.replace(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=parent)


def entries(workspace: Workspace, path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield the entries of a folder that the workspace may read, sorted by name."""
    plain = wholly_readable(workspace, path)
    with folder(path) as here:
        for name in names(path):
            entry = path / name
            if plain or readable(workspace, entry):
                with suppress(FileNotFoundError):
                    yield entry, os.lstat(name, dir_fd=here)


def walk(
    workspace: Workspace, top: Path, skip: tuple[str, ...] = ()
) -> Iterator[tuple[Path, os.stat_result | None]]:
    """Yield everything under `top`, sorted by `Path.parts`. An unreadable folder comes again, with None."""
    open_folders = [(top, entries(workspace, top))]
    while open_folders:
        here, rest = open_folders[-1]
        try:
            path, found = next(rest)
        except StopIteration:
            open_folders.pop()
        except OSError:
            open_folders.pop()
            yield here, None
        else:
            if path.name in skip or (path.name == OWN_FOLDER and here == workspace.folder):
                continue
            yield path, found
            if stat.S_ISDIR(found.st_mode):
                if len(open_folders) < 40:  # Each level keeps a file descriptor open.
                    open_folders.append((path, entries(workspace, path)))
                else:
                    yield path, None
