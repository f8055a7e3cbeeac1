"""Keeps each channel's catalog in memory, so that a transaction can use it without reading the disk."""

import asyncio
import threading
import time
from pathlib import Path

from runtime.secrets import Secrets
from runtime.settings import Settings
from runtime.skills.catalog import Catalog
from runtime.skills.scanning import Scanner
from runtime.tools.workspace.workspaces import Workspaces

FRESH_SECONDS = 2.0  # A scan that is this recent is not repeated.
_WAIT_SECONDS = 1.0  # If a scan takes longer, work goes on with the catalogs from before it.


class SkillLibrary:
    def __init__(self, settings: Settings, workspaces: Workspaces, secrets: Secrets) -> None:
        self._workspaces, self._index_chars = workspaces, settings.skills.index_chars
        lists = {workspaces.skill_paths(channel) for channel in ("", *settings.channels)}
        self._catalogs = {paths: Catalog([], self._index_chars) for paths in lists}
        self._scanners = {
            path: Scanner(path, workspaces.never_skills, workspaces.of(""), secrets)
            for paths in sorted(lists)
            for path in paths
        }
        self._warnings: dict[Path, list[str]] = {}
        self._one_scan, self._scanned_at = threading.Lock(), 0.0
        self._scanning: asyncio.Future[None] | None = None
        self.scan()

    def of(self, channel: str) -> Catalog:
        return self._catalogs[self._workspaces.skill_paths(channel)]

    def warnings(self, channel: str) -> list[str]:
        paths = self._workspaces.skill_paths(channel)
        unusable = self._workspaces.skill_path_problems(channel)
        return [
            *unusable,
            *(each for path in paths for each in self._warnings[path]),
            *self.of(channel).warnings,
        ]

    def scan(self) -> None:
        """Read what has changed on the disk. This blocks."""
        with self._one_scan:
            scans = {path: scanner.scan() for path, scanner in self._scanners.items()}
            self._warnings = {path: scan.warnings for path, scan in scans.items()}
            for paths, catalog in self._catalogs.items():
                if (found := [skill for path in paths for skill in scans[path].skills]) != catalog.found:
                    self._catalogs[paths] = Catalog(found, self._index_chars)
            self._scanned_at = time.monotonic()

    async def refresh(self) -> None:
        if not self._scanners or time.monotonic() - self._scanned_at < FRESH_SECONDS:
            return
        if not self._scanning or self._scanning.done():
            self._scanning = asyncio.ensure_future(asyncio.to_thread(self.scan))
        await asyncio.wait([self._scanning], timeout=_WAIT_SECONDS)
