"""Works out which changed files can be put back, and puts them back. No link is ever followed."""

import errno
import os
import stat
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from runtime.tools import disk
from runtime.tools.contract import Workspace
from runtime.tools.reach import OWN_FOLDER, nearest, readable
from runtime.tools.workspace.scanning import folders_above
from runtime.undo.changes import Change, ChangeList, FileState, read_state
from runtime.undo.snapshot_store import SnapshotStore, digest_of

CHANGED_SINCE = "it has changed since"
ALREADY_BACK = "it is already as it was"
_NO_COPY = "no copy of it was kept"


@dataclass
class Restoration:
    files: dict[str, Change] = field(default_factory=dict)  # These can be put back, or have been.
    left_alone: dict[str, str] = field(default_factory=dict)  # Each of these has its reason.
    failed: bool = False  # The system refused to change a file.


def possible(store: SnapshotStore, workspace: Workspace, changes: ChangeList) -> Restoration:
    found = Restoration()
    for name, change in sorted(changes.files.items()):
        if why := _obstacle(store, workspace, workspace.folder / name, change):
            found.left_alone[name] = why
        else:
            found.files[name] = change
    # A new folder stays if something in it does, such as a later file or a repository's `.git`.
    for name, change in reversed(list(found.files.items())):
        if _is_folder(change.after) and not _is_folder(change.before):
            with suppress(OSError):
                if any(f"{name}/{each}" not in found.files for each in disk.names(workspace.folder / name)):
                    del found.files[name]
                    found.left_alone[name] = "it holds other files"
    return found


def restore(store: SnapshotStore, workspace: Workspace, planned: Restoration) -> Restoration:
    """Put the files back. Each is compared once more just before it is replaced or removed."""
    done = Restoration(dict(planned.files), dict(planned.left_alone))
    folders = {
        name: each.before for name, each in planned.files.items() if each.before and each.before.is_folder
    }

    def removed_first(change: Change) -> bool:
        return bool(change.after) and (
            not change.before or _is_folder(change.before) != _is_folder(change.after)
        )

    def attempt(name: str, expected: FileState | None, wanted: FileState | None) -> None:
        if name not in done.files:
            return
        try:
            why = _replace(store, workspace, workspace.folder / name, expected, wanted)
        except OSError as error:
            why, done.failed = f"it could not be changed ({error.strerror})", True
        if why:
            del done.files[name]
            done.left_alone[name] = why

    # Folders that the turn write-protected are opened first, and every folder gets its old mode last.
    for name, change in planned.files.items():
        if change.after and change.after.is_folder and ~change.after.mode & stat.S_IRWXU:
            with suppress(OSError):
                _set_folder_mode(workspace.folder / name, change.after.mode | stat.S_IRWXU)
    for name, change in reversed(planned.files.items()):
        if removed_first(change):
            attempt(name, change.after, None)
    for name, change in planned.files.items():
        if change.before and not (_is_folder(change.before) and _is_folder(change.after)):
            attempt(name, None if removed_first(change) else change.after, change.before)
    for name, before in reversed(folders.items()):
        try:
            if name in done.files:
                _set_folder_mode(workspace.folder / name, before.mode)
        except OSError as error:
            del done.files[name]
            done.left_alone[name], done.failed = f"its mode could not be set ({error.strerror})", True
    return done


def implied_folders(files: dict[str, Change]) -> set[str]:
    """Return the folders that need no mention, since they only come or go with the files in them."""
    above = {folder for name in files for folder in folders_above(name)}
    return {name for name in above & files.keys() if not (files[name].before and files[name].after)}


def _obstacle(store: SnapshotStore, workspace: Workspace, path: Path, change: Change) -> str:
    grant = nearest(path, (workspace.folder, *workspace.write, *workspace.read))
    if not readable(workspace, path) or grant not in (workspace.folder, *workspace.write):
        return "this channel may no longer write it"
    try:
        now = _current(workspace, path, change.after)
    except OSError as error:
        return f"it cannot be read ({error.strerror})"
    if now == change.before:
        return ALREADY_BACK
    if now != change.after:
        return CHANGED_SINCE
    if change.shared:
        return "something else changed it too, while the turn ran"
    before = change.before
    return (
        _NO_COPY
        if before and not (before.was_read and (not before.digest or store.renew(before.digest)))
        else ""
    )


def _current(workspace: Workspace, path: Path, like: FileState | None) -> FileState | None:
    """Describe the file as it is now, in a form that can be compared with `like`."""
    try:
        found = disk.info(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise
    return read_state(workspace, path, found, digest_of if not like or like.was_read else None)


def _replace(
    store: SnapshotStore,
    workspace: Workspace,
    path: Path,
    expected: FileState | None,
    wanted: FileState | None,
) -> str:
    """Make the path what is `wanted` if it still is what is `expected`. Otherwise return why not."""
    content = store.load(wanted.digest) if wanted and wanted.digest else b""
    if content is None:
        return _NO_COPY
    draft = f"{OWN_FOLDER}-{uuid.uuid4().hex}"
    with disk.folder(path.parent, create=bool(wanted)) as parent:
        try:
            if wanted and not wanted.is_folder:
                _write_draft(parent, draft, wanted, content)
            now = _current(workspace, path, expected)
            if now != expected and not (_is_folder(now) and _is_folder(expected)):
                return CHANGED_SINCE
            if not wanted:
                (os.rmdir if _is_folder(now) else os.unlink)(path.name, dir_fd=parent)
            elif wanted.is_folder:
                os.mkdir(path.name, 0o700, dir_fd=parent)
                _set_owner(parent, path.name, wanted)
            else:
                os.replace(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=parent)
    return ""


def _write_draft(parent: int, name: str, state: FileState, content: bytes) -> None:
    if state.is_link:
        os.symlink(state.content, name, dir_fd=parent)
        _set_owner(parent, name, state)
        return
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
        file.write(content)
        file.flush()
        mode = stat.S_IMODE(state.mode)
        try:
            os.fchown(file.fileno(), state.user, state.group)
        except OSError:
            mode &= 0o777  # A set-user-ID program must not come back as the bot's own.
        os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())


def _set_owner(parent: int, name: str, state: FileState) -> None:
    with suppress(OSError):  # Only root can give a file away.
        os.chown(name, state.user, state.group, dir_fd=parent, follow_symlinks=False)


def _set_folder_mode(path: Path, mode: int) -> None:
    with disk.folder(path) as folder:
        descriptor = os.open(".", os.O_RDONLY, dir_fd=folder)
    try:
        os.fchmod(descriptor, stat.S_IMODE(mode))
    finally:
        os.close(descriptor)


def _is_folder(state: FileState | None) -> bool:
    return bool(state and state.is_folder)
