"""Takes a snapshot of the channel's folder before a call, and finds afterwards what the call changed."""

import asyncio
import logging
import os
import stat
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from runtime.app_context import AppContext
from runtime.execution.preparation import PreparedCall
from runtime.policy import presets
from runtime.policy.contract import Policy, Subject
from runtime.policy.judge import judge
from runtime.secrets import Secrets
from runtime.store.tables import Evidence
from runtime.tools.contract import Result, Workspace
from runtime.tools.reach import shown
from runtime.tools.waiting import to_the_end
from runtime.tools.workspace import scanning
from runtime.tools.workspace.scanning import Scan, is_in_git, signature
from runtime.undo import changes
from runtime.undo.changes import Change, ChangeList, FileState, read_state
from runtime.undo.snapshot_store import SnapshotStore, digest_of, disk_space

log = logging.getLogger(__name__)

MOST_LISTED = 200
_MOST_FOLDERS = 16  # The snapshots of this many folders stay in memory, so that the next ones are quick.
_RENEW_AFTER = 600  # After this many seconds, a folder's copies are marked as needed again.


def store_of(app: AppContext) -> SnapshotStore:
    return SnapshotStore(app.workspaces.snapshots, app.settings.undo)


def is_known_read(app: AppContext, command: str | None) -> bool:
    """Whether any preset covers the command. It need not be one that lets the command run in this channel."""
    own = app.settings.preset_files
    policy = Policy("read-only", (), (*presets.names(), *own), own)
    return command is not None and judge(Subject("shell", "write", command=command), policy).effect != "deny"


@dataclass(frozen=True)
class _Snapshot:
    scan: Scan = field(default_factory=Scan)
    states: dict[str, FileState] = field(default_factory=dict)
    # These files were written so recently that another write could leave their signature the same.
    unsettled: frozenset[str] = frozenset()
    store_version: bytes = b""
    renewed_at: float = 0


class ChangeTracker:
    """Holds what the calls of one process share: the latest snapshots, and which calls are running."""

    def __init__(self) -> None:
        self.latest: dict[Path, _Snapshot] = {}
        self.running: set[TrackedCall] = set()
        self.unpruned_bytes = 0

    def track(self, app: AppContext, prepared: PreparedCall, *, undoable: bool = True) -> "TrackedCall":
        writes = prepared.subject.risk == "write" and not is_known_read(app, prepared.subject.command)
        store = store_of(app) if writes and undoable and app.settings.undo.store_mb else None
        return TrackedCall(self, store, app.secrets, prepared.workspace, prepared.subject, writes)


class TrackedCall:
    """Tracks one call. With no `store`, its changes are audited and no copies are kept.

    A command that a preset knows to be a read has `writes` false. It is audited all the same.
    """

    def __init__(
        self,
        tracker: ChangeTracker,
        store: SnapshotStore | None,
        secrets: Secrets,
        workspace: Workspace,
        subject: Subject,
        writes: bool = True,
    ) -> None:
        self._tracker, self._store, self._workspace, self._mask = tracker, store, workspace, secrets.mask
        self._audited, self._writes = subject.risk == "write", writes
        self._only = Path(subject.paths[0]) if subject.paths else None  # A file tool changes only this file.
        self._before = _Snapshot()
        self._outside: dict[Path, Scan] = {}
        self._changed: set[str] = set()
        self._changed_by_others: set[str] = set()
        self._overlapped = False
        self._stopping = threading.Event()
        self.evidence: Evidence = {}  # This is filled in when the call ends, even if it was stopped.

    async def run(self, start: Callable[[], Awaitable[Result]]) -> Result:
        """Run the call, and return its result with the files that it changed."""
        if not self._audited or (self._only and not self._only.is_relative_to(self._workspace.folder)):
            return await start()
        self._join()
        try:
            await self._in_thread(self._look_before)
            try:
                result = await start()
            finally:
                await self._in_thread(self._look_after)
        finally:
            self._leave()
        return replace(result, changed=tuple(self.evidence["files_changed"]))

    def _others(self) -> list["TrackedCall"]:
        folder = self._workspace.folder
        return [
            each for each in self._tracker.running if each is not self and each._workspace.folder == folder
        ]

    def _join(self) -> None:
        if self._writes:
            for other in self._others():
                if not (self._only or other._only):
                    self._overlapped = other._overlapped = True
            self._tracker.running.add(self)

    def _leave(self) -> None:
        tracker = self._tracker
        tracker.running.discard(self)
        for other in self._others():
            other._changed_by_others = other._changed_by_others | self._changed
        if self._store and not self._only:
            tracker.latest.pop(self._workspace.folder, None)
            tracker.latest[self._workspace.folder] = self._before
            if len(tracker.latest) > _MOST_FOLDERS:
                del tracker.latest[next(iter(tracker.latest))]

    async def _in_thread(self, work: Callable[[], None]) -> None:
        """Finish the work even if the call is stopped, but then read no more files."""
        await to_the_end(asyncio.to_thread(work), on_cancel=self._stopping.set)

    def _scan_folder(self) -> Scan:
        if self._only:
            return scanning.scan_file(self._workspace, self._only)
        return scanning.scan_tree(self._workspace, self._workspace.folder)

    def _look_before(self) -> None:
        workspace, began = self._workspace, time.time_ns()
        scan = self._scan_folder()
        self._before = self._snapshot(self._store, scan, began) if self._store else _Snapshot(scan)
        for top in () if self._only else workspace.write:
            if not top.is_relative_to(workspace.folder):
                self._outside[top] = scanning.scan_tree(workspace, top)

    def _snapshot(self, store: SnapshotStore, scan: Scan, began: int) -> _Snapshot:
        """Keep a copy of each file that has none yet. The smallest come first, in case not all fit."""
        folder = self._workspace.folder
        last = _Snapshot() if self._only else self._tracker.latest.get(folder, _Snapshot())
        version, now = store.version(), time.time()
        renew = version != last.store_version or now - last.renewed_at > _RENEW_AFTER
        states, unsettled, room = {}, set(), store.most_bytes // 4
        for name, found in sorted(scan.entries.items(), key=lambda entry: entry[1].st_size):
            if not (state := last.states.get(name)) and is_in_git(name):
                continue
            room -= disk_space(found.st_size) if stat.S_ISREG(found.st_mode) else 0
            if (
                state
                and state.was_read
                and name not in last.unsettled
                and signature(last.scan.entries[name]) == signature(found)
                and not (renew and state.digest and not store.renew(state.digest))
            ):
                states[name] = state
                continue
            keep = store.save if room >= 0 and not self._stopping.is_set() else None
            states[name] = read_state(self._workspace, folder / name, found, keep)
            if _is_recent(found, began):
                unsettled.add(name)
        return _Snapshot(scan, states, frozenset(unsettled), version, now if renew else last.renewed_at)

    def _look_after(self) -> None:
        workspace, after = self._workspace, self._scan_folder()
        names = scanning.differing(self._before.scan, after)
        if self._store:
            self._save_changes(self._store, names, after)
        names |= self._changed
        compared = [(workspace.folder, self._before.scan, after, names)]
        for top, before in self._outside.items():
            now = scanning.scan_tree(workspace, top)
            compared.append((top, before, now, scanning.differing(before, now)))
        self.evidence["files_changed"] = [self._mask(name) for name in _listed(workspace, compared)]

    def _save_changes(self, store: SnapshotStore, names: set[str], after: Scan) -> None:
        if files := self._changes(names, after, store.most_bytes // 4):
            self._changed = set(files)
            try:
                self.evidence["snapshot"] = changes.save(store, ChangeList(files, self._overlapped))
            except OSError as error:
                log.warning("A call's changes cannot be undone, as their list was not saved: %s", error)
        self._tracker.unpruned_bytes += store.added_bytes
        if self._tracker.unpruned_bytes > store.most_bytes / 10:
            self._tracker.unpruned_bytes = 0
            store.prune()

    def _changes(self, names: set[str], after: Scan, room: int) -> dict[str, Change]:
        """Describe what changed. At most `room` bytes are read for that."""
        files = {}
        for name in sorted(names | {name for name in self._before.unsettled if after.covers(name)}):
            old, new = self._before.states.get(name), None
            if is_in_git(name) or not name:
                continue
            if found := after.entries.get(name):
                room -= found.st_size
                if name not in names and not (old and old.was_read and room >= 0):
                    continue
                digest = digest_of if room >= 0 else None
                new = read_state(self._workspace, self._workspace.folder / name, found, digest)
            if old != new:
                files[name] = Change(old, new, not self._only and name in self._changed_by_others)
        return files


def _is_recent(found: os.stat_result, now: int) -> bool:
    """File systems keep times to a few milliseconds or, if they have no fractions, to two seconds."""
    tick = 20_000_000 if found.st_ctime_ns % 10**9 else 2 * 10**9
    return not stat.S_ISDIR(found.st_mode) and found.st_ctime_ns > now - tick


def _listed(workspace: Workspace, compared: list[tuple[Path, Scan, Scan, set[str]]]) -> list[str]:
    """Return the changed files' names for the audit log, with remarks in brackets if any may be missing."""
    names, remarks = [], []
    for top, before, after, differing in compared:
        for name in differing:
            kinds = [scan.entries[name].st_mode for scan in (before, after) if name in scan.entries]
            if not all(map(stat.S_ISDIR, kinds)):
                names.append(shown(workspace, top / name))
        if before.unlisted or after.unlisted:
            where = "the channel's folder" if top == workspace.folder else shown(workspace, top)
            limit = f"{scanning.MOST_ENTRIES:,} entries"
            remarks.append(f"(incomplete: part of {where} is unreadable or past the limit of {limit})")
    names.sort(key=lambda name: (is_in_git(name), not name.startswith("/"), name))
    if len(names) > MOST_LISTED:
        names[MOST_LISTED:] = [f"(and {len(names) - MOST_LISTED:,} more)"]
    return names + remarks
