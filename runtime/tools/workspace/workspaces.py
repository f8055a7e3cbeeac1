"""Works out each channel's folder, reachable paths and environment from the settings."""

import hashlib
import logging
import os
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from runtime.protocol import StartupError
from runtime.settings import Settings, WorkspaceSettings
from runtime.tools import disk
from runtime.tools.contract import Workspace
from runtime.tools.process import output
from runtime.tools.reach import nearest
from runtime.tools.workspace import sandbox

log = logging.getLogger(__name__)

FOLDER_NAME = re.compile(r"[A-Za-z0-9-]*-[0-9a-f]{12}")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LOCALE = re.compile(
    "TZ|LANG|LANGUAGE|LC_(ALL|COLLATE|CTYPE|MESSAGES|MONETARY|NUMERIC|TIME|PAPER|MEASUREMENT)"
)
_PLAIN = {"LANG": "C.UTF-8", "TERM": "dumb", "NO_COLOR": "1", "GIT_TERMINAL_PROMPT": "0"}
_PAGERS = dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER"), "cat") | {"AWS_PAGER": ""}
_EXPOSED = "shell commands can reach the bot's own files and tokens, and other channels' folders"
_FIX = "The sandbox needs Linux, bubblewrap (apt-get install bubblewrap) and user namespaces"


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


class Workspaces:
    def __init__(self, settings: Settings, private: Sequence[Path], environ: Mapping[str, str]) -> None:
        self._settings, self._environ = settings, environ
        self._private = tuple(dict.fromkeys(map(_real, private)))
        self._root = _make(settings.workspace.path, "workspace.path")
        self._homes = self._root / ".homes"
        if settings.agents:  # The folder is made now, because the sandbox can only hide what exists.
            _make(self._homes, "workspace.path", mode=0o700)
        self.warnings: list[str] = []

        # Links are followed only here, because later a command may have planted some.
        # The key "" stands for every channel that has no table of its own.
        self._tables = {"": _resolved(settings.workspace)}
        self._own: dict[str, Path] = {}
        for channel, table in settings.channels.items():
            if keys := {key: getattr(table.workspace, key) for key in table.workspace.model_fields_set}:
                self._tables[channel] = _resolved(settings.workspace.model_copy(update=keys))
            if "path" in keys:
                self._own[channel] = _make(keys["path"], self._key(channel, "path"))

        wanted = any(table.sandbox != "off" for table in self._tables.values())
        self._fault = ""
        if wanted:
            self._fault = self._probe()
        for channel in self._tables:
            self._check(channel)
        self.warnings = list(dict.fromkeys(self.warnings))

    def of(self, channel: str) -> Workspace:
        table = self._tables.get(channel, self._tables[""])
        folder = self._own.get(channel) or self._default(channel)
        others = {self._root, self._homes, *self._own.values()}
        if folder == self._root:
            others.update(self._defaults())
        hidden = (*self._private, *sorted(filter(os.path.isdir, others - {folder})))
        read, write = (
            tuple(path for path in paths if not self._barred(path, folder, hidden))
            for paths in (table.read, table.write)
        )
        # Every channel's paths count, because one channel must not run a program that another planted.
        writable = (folder, *self._own.values(), *(path for t in self._tables.values() for path in t.write))
        return Workspace(
            folder=folder,
            read=read,
            write=write,
            hidden=hidden,
            sandboxed=table.sandbox != "off" and not self._fault,
            sandbox_missing=table.sandbox != "off" and bool(self._fault),
            network=table.network,
            env=self._env(table.env, writable),
            timeout=table.timeout,
            file_bytes=int(self._settings.limits.file_mb * 1024 * 1024),
            homes=self._homes / self._default(channel).name,
        )

    def moved(self, old: str, new: str) -> None:
        """Move a chat's files to the folder of its new id, without overwriting any that are there."""
        source, target = self._default(old), self._default(new)
        with suppress(OSError):  # The chat may have no HOMEs, or the new id may have its own by now.
            (self._homes / source.name).rename(self._homes / target.name)
        if source == target or not source.is_dir() or source.is_symlink():
            return
        if not os.path.lexists(target):
            source.rename(target)
            return
        with disk.folder(source) as here, disk.folder(target) as there:
            for name in set(disk.names(source)) - set(disk.names(target)):
                os.rename(name, name, src_dir_fd=here, dst_dir_fd=there)
        try:
            source.rmdir()
        except OSError:
            log.warning("some files stay in %s, because %s has files of the same names", source, target)

    def inherit(self, old: str, new: str) -> None:
        """Give a chat's new id the settings of its old one."""
        if old in self._tables:
            self._tables[new] = self._tables[old]
        if old in self._own:
            self._own[new] = self._own[old]

    def prune(self, older_than: timedelta) -> None:
        for folder in (*self._defaults(), *self._own.values()):
            output.prune(folder, time.time() - older_than.total_seconds())

    def _default(self, channel: str) -> Path:
        # The digest keeps ids apart that differ only in punctuation, in case, or far from their start.
        digest = hashlib.sha256(channel.encode(errors="surrogatepass")).hexdigest()[:12]
        return self._root / f"{re.sub('[^A-Za-z0-9]+', '-', channel).strip('-')[:48]}-{digest}"

    def _defaults(self) -> list[Path]:
        with suppress(OSError):
            return [self._root / name for name in disk.names(self._root) if FOLDER_NAME.fullmatch(name)]
        return []

    def _barred(self, path: Path, folder: Path, hidden: Sequence[Path]) -> bool:
        """Say whether a `read` or `write` path is the bot's own or lies in another channel's folder."""
        top = nearest(path, (*hidden, folder))
        if top == self._root != folder and top != path and top not in self._own.values():
            return bool(FOLDER_NAME.fullmatch(path.relative_to(self._root).parts[0]))
        return top not in (None, folder)

    def _env(self, names: Sequence[str], writable: Sequence[Path]) -> dict[str, str]:
        env = _PLAIN | _PAGERS
        env |= {name: value for name, value in self._environ.items() if _LOCALE.fullmatch(name)}
        env |= {name: self._environ[name] for name in names if name in self._environ}
        # A program planted in a folder that the model can write must not stand in for an allowed one.
        folders = self._environ.get("PATH", _PATH).split(os.pathsep)
        safe = [name for name in folders if os.path.isabs(name) and not nearest(_real(Path(name)), writable)]
        return env | {"PATH": os.pathsep.join(dict.fromkeys(safe)) or _PATH}

    def _probe(self) -> str:
        with tempfile.TemporaryDirectory(prefix="sayso-probe-") as folder:
            bare = replace(self.of(""), folder=_real(Path(folder)), read=(), write=(), hidden=())
            return sandbox.probe(bare)

    def _key(self, channel: str, key: str) -> str:
        own = key in self._settings.channel(channel).workspace.model_fields_set
        return f'channels."{channel}".workspace.{key}' if own else f"workspace.{key}"

    def _check(self, channel: str) -> None:
        table, workspace, warn = self._tables[channel], self.of(channel), self.warnings.append
        key = self._key(channel, "sandbox")
        if table.sandbox == "off":
            warn(f'{key} is "off", so {_EXPOSED}' + ("." if table.network else ", and the network."))
        elif self._fault and table.sandbox == "required":
            problem = f'A sandbox is required, and none works here: {self._fault}. {_FIX}; or set "auto".'
            raise StartupError(problem, key)
        elif self._fault:
            warn(f"No sandbox ({self._fault}), so {_EXPOSED}. Every shell call will ask. {_FIX}.")
            if not table.network:
                warn(f"{self._key(channel, 'network')} = false has no effect without a sandbox.")
        for name, paths in (("read", table.read), ("write", table.write)):
            for path in paths:
                if path not in getattr(workspace, name):
                    why = "is left out wherever it is the bot's own or another channel's"
                    warn(f"{self._key(channel, name)}: {path} {why}.")
                elif not os.path.exists(path):
                    warn(f"{self._key(channel, name)}: {path} does not exist.")
        for name in table.env:
            if name not in self._environ:
                warn(f"{self._key(channel, 'env')}: {name} is not set, so commands will not get it.")


def _resolved(table: WorkspaceSettings) -> WorkspaceSettings:
    return table.model_copy(update={key: list(map(_real, getattr(table, key))) for key in ("read", "write")})


def _make(path: Path, key: str, mode: int = 0o777) -> Path:
    try:
        path.mkdir(mode, parents=True, exist_ok=True)
    except OSError as error:
        problem = f"Cannot make the folder {path}: {error.strerror}. Choose a path that the bot may write."
        raise StartupError(problem, key) from None
    return _real(path)
