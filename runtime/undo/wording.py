"""What an undo's prompt shows, and what people and the model are told afterwards."""

import stat
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from runtime.secrets import Secrets
from runtime.tools import disk
from runtime.tools.builtin import diff
from runtime.tools.contract import Workspace
from runtime.tools.credentials.files import begins_like_credentials, has_credential_name
from runtime.tools.reach import shown
from runtime.undo.changes import Change, FileState
from runtime.undo.restoring import ALREADY_BACK, Restoration, implied_folders
from runtime.undo.snapshot_store import SnapshotStore
from runtime.util.text import counted, decode_text

NOTHING_TO_RESTORE = "I can take back nothing of that request."
_OVERLAPPED = "Another call ran in this folder at the same time, so some of these changes may be its own."
_NOT_SHOWN = "  Its content is not shown, because it may not be read unasked."
_MOST_NAMED = 100
_DIFF_CHARS = 20_000  # All the diffs of one prompt share this.
_COMPARED_BYTES = 4 << 20  # At most this much is read to make them.


def name_of(workspace: Workspace, name: str) -> str:
    return shown(workspace, workspace.folder / name).replace("\n", "\\n").replace("\r", "\\r")


def prompt_text(planned: Restoration, diffs: "Diffs", overlapped: bool, not_undone: Sequence[str]) -> str:
    lines = ["This restores files in the channel's folder, and nothing else."]
    if not planned.files:
        lines = ["No file can be restored." if planned.left_alone else "There are no files to restore."]
    elif overlapped:
        lines.append(_OVERLAPPED)
    names = _worth_naming(planned)
    for name in names[:_MOST_NAMED]:
        change = planned.files[name]
        lines += [_action(name_of(diffs.workspace, name), change), *diffs.of(name, change)]
    lines += _rest(diffs.workspace, names[_MOST_NAMED:])
    return "\n".join(lines + _not_restored(diffs.workspace, planned, not_undone))


def result_text(workspace: Workspace, done: Restoration, not_undone: Sequence[str]) -> str:
    names = _worth_naming(done)
    lines = ["These are back as they were before that request:" if names else "No file was restored."]
    for name in names[:_MOST_NAMED]:
        lines.append(f"  {name_of(workspace, name)}{'' if done.files[name].before else ' (removed)'}")
    lines += _rest(workspace, names[_MOST_NAMED:])
    return "\n".join(lines + _not_restored(workspace, done, not_undone))


def status_note(done: Restoration) -> str:
    left = sum(why != ALREADY_BACK for why in done.left_alone.values())
    return f"restored {counted(len(_worth_naming(done)), 'file')}" + f", left {left:,} alone" * bool(left)


def nothing_to_restore(workspace: Workspace, planned: Restoration, not_undone: Sequence[str]) -> str:
    """Say it in sentences, because a status line shows this."""
    left = [f"{name_of(workspace, name)} is left alone, as {why}" for name, why in planned.left_alone.items()]
    sentences = _first(left, 10)
    sentences += [f"Not undone: {'; '.join(_first(not_undone, 10))}"] if not_undone else []
    return " ".join(
        [NOTHING_TO_RESTORE, *(f"{each}." for each in sentences), "Send !undo again to go further back."]
    )


class Diffs:
    """Makes the diffs of one prompt, until it has no room for more."""

    def __init__(
        self, store: SnapshotStore, workspace: Workspace, secrets: Secrets, may_show: Callable[[str], bool]
    ) -> None:
        self._store, self.workspace, self._secrets, self._may_show = store, workspace, secrets, may_show
        self._chars_left, self._bytes_left = _DIFF_CHARS, _COMPARED_BYTES

    def of(self, name: str, change: Change) -> list[str]:
        old, new = (
            state if state and stat.S_ISREG(state.mode) else None for state in (change.before, change.after)
        )
        size = sum(state.size for state in (old, new) if state)
        if not size or (old and new and old.content == new.content):
            return []
        if has_credential_name(self.workspace.folder / name) or not self._may_show(name):
            return [_NOT_SHOWN]
        too_long = ["  The difference is too long to show."]
        if size > self._bytes_left or (old and not old.digest):
            return too_long
        self._bytes_left -= size
        sides = self._read(name, new) if new else b"", self._store.load(old.digest) if old else b""
        if any(begins_like_credentials(side or b"") for side in sides):
            return [_NOT_SHOWN]
        now, then = map(self._text, sides)
        if now is None or then is None:
            sizes = [state.size if state else 0 for state in (new, old)]
            return [f"  It is not text. It goes from {sizes[0]:,} to {sizes[1]:,} bytes."]
        if now == then:
            return ["  The difference is in a masked secret, or in the file's encoding."]
        hunks = diff.unified(now, then, "", "").split("\n", 2)[2].removesuffix("\n")
        if len(hunks) > self._chars_left:
            return too_long
        self._chars_left -= len(hunks)
        return [hunks]

    def _read(self, name: str, state: FileState) -> bytes | None:
        with suppress(OSError), disk.reading(self.workspace, self.workspace.folder / name) as file:
            return file.read(state.size)
        return None

    def _text(self, content: bytes | None) -> str | None:
        # Each side is masked before it is split into lines, because a secret may span several.
        return None if content is None or "\0" in (text := decode_text(content)) else self._secrets.mask(text)


def _action(name: str, change: Change) -> str:
    old, new = change.before, change.after
    if not old:
        return f"Remove {_kind(new)}{name}"
    target = f" -> {old.content!a}" if old.is_link else ""
    if not new:
        return f"Bring back {_kind(old)}{name}{target}"
    if stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
        return f"Replace {_kind(new) or 'the file '}{name} with {_kind(old) or 'the file '}{name}{target}"
    mode = f" (mode {stat.S_IMODE(new.mode):o} back to {stat.S_IMODE(old.mode):o})" * (old.mode != new.mode)
    return f"Restore {_kind(old)}{name}{target}{mode}"


def _kind(state: FileState | None) -> str:
    return "the folder " if state and state.is_folder else "the link " if state and state.is_link else ""


def _worth_naming(restoration: Restoration) -> list[str]:
    """Return the names nearest the top first, so that a large new folder cannot crowd out the others."""
    names = restoration.files.keys() - implied_folders(restoration.files)
    return sorted(names, key=lambda name: (name.count("/"), name))


def _rest(workspace: Workspace, names: Sequence[str]) -> list[str]:
    counts = Counter(name.partition("/")[0] if "/" in name else "" for name in names)
    places = [
        f"And {counted(count, 'more file')} " + (f"under {name_of(workspace, top)}/" if top else "at the top")
        for top, count in counts.most_common()
    ]
    return _first(places, 20)


def _not_restored(workspace: Workspace, restoration: Restoration, not_undone: Sequence[str]) -> list[str]:
    left = [f"{name_of(workspace, name)}: {why}" for name, why in restoration.left_alone.items()]
    lines = []
    for heading, items in (("Left alone:", left), ("Not undone:", not_undone)):
        lines += ["", heading, *(f"  {item}" for item in _first(items, _MOST_NAMED))] if items else []
    return lines


def _first(items: Sequence[str], most: int) -> list[str]:
    return [*items[:most], *([f"and {len(items) - most:,} more"] if len(items) > most else [])]
