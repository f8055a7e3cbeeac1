"""Works out each channel's folder, reachable paths and environment from the settings."""

import hashlib
import logging
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Literal

from runtime.protocol import StartupError
from runtime.settings import Settings, WorkspaceSettings
from runtime.tools import disk
from runtime.tools.contract import Workspace
from runtime.tools.process import output
from runtime.tools.reach import nearest
from runtime.tools.workspace import sandbox, skill_paths

log = logging.getLogger(__name__)

FOLDER_NAME = re.compile(r"[A-Za-z0-9-]*-[0-9a-f]{12}")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LOCALE = re.compile(
    "TZ|LANG|LANGUAGE|LC_(ALL|COLLATE|CTYPE|MESSAGES|MONETARY|NUMERIC|TIME|PAPER|MEASUREMENT)"
)
_PLAIN = {"LANG": "C.UTF-8", "TERM": "dumb", "NO_COLOR": "1", "GIT_TERMINAL_PROMPT": "0"}
_PAGERS = dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER"), "cat") | {"AWS_PAGER": ""}
_EXPOSED = "shell commands can reach the bot's own files, other channels' folders and any address"
SANDBOX_FIX = (
    "On Linux, install bubblewrap (apt-get install bubblewrap) and allow it user namespaces, or use a kernel "
    "with Landlock (5.19 or later). See docs/tools.md#the-sandbox"
)
Sandbox = Literal["bubblewrap", "landlock", ""]
SANDBOXES: dict[Sandbox, str] = {"bubblewrap": "bubblewrap", "landlock": "Landlock"}  # The best comes first.


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


class Workspaces:
    def __init__(
        self,
        settings: Settings,
        private: Sequence[Path],
        environ: Mapping[str, str],
        *,
        own_user: bool = False,
        runs_tools: bool = True,
    ) -> None:
        """`own_user` says that the only person who can ask for commands is the one who runs this process.

        Without `runs_tools`, no folder is made, and the sandbox is taken to work without a trial.
        """

        def make(path: Path, key: str, mode: int = 0o777) -> Path:
            return _make(path, key, mode) if runs_tools else _real(path)

        self._settings, self._environ, self._own_user = settings, environ, own_user
        self._private = tuple(dict.fromkeys(map(_real, private)))
        self._root = make(settings.workspace.path, "workspace.path")
        self._homes = self._root / ".homes"
        # These folders are made now, because the sandbox can only hide what exists.
        if settings.agents:
            make(self._homes, "workspace.path", mode=0o700)
        self.snapshots = make(self._root / ".snapshots", "workspace.path", mode=0o700)
        self.warnings: list[str] = []

        # Links are followed only here, because later a command may have planted some.
        # The key "" stands for every channel that has no table of its own.
        self._tables = {"": _resolved(settings.workspace)}
        self._own: dict[str, Path] = {}
        for channel, table in settings.channels.items():
            if keys := {key: getattr(table.workspace, key) for key in table.workspace.model_fields_set}:
                self._tables[channel] = _resolved(settings.workspace.model_copy(update=keys))
            if "path" in keys:
                self._own[channel] = make(keys["path"], self._key(channel, "path"))

        listed = [path for channel in ("", *settings.channels) for path in settings.skills_for(channel)]
        self._skills, self._skill_problems = skill_paths.resolve(listed, self._is_folder, self._is_writable)
        # Where a skills' path holds one of these, nothing in it counts as a skill.
        self.never_skills = (*self._private, self._root, self._homes, self.snapshots, *self._own.values())

        # The key says whether the network is restricted, which asks more of the kernel.
        self._found: dict[bool, tuple[Sandbox, str]] = {}
        if not runs_tools:
            self._found = dict.fromkeys((True, False), ("bubblewrap", ""))
        for channel, merged in self._tables.items():
            if merged.sandbox != "off" and (merged.network != "host") not in self._found:
                self._found[merged.network != "host"] = find_sandbox(self.of(channel))
        for channel in self._tables:
            self._check(channel)
        self.warnings = list(dict.fromkeys(self.warnings))

    def of(self, channel: str) -> Workspace:
        table = self._tables.get(channel, self._tables[""])
        folder = self._own.get(channel) or self._default(channel)
        others = {self._root, self._homes, self.snapshots, *self._own.values()}
        if folder == self._root:
            others.update(self._defaults())
        hidden = (*self._private, *sorted(filter(os.path.isdir, others - {folder})))
        read, write = (
            tuple(path for path in paths if not self._barred(path, folder, hidden))
            for paths in (table.read, table.write)
        )
        # No channel may change any channel's skills, even where they lie within what it can write.
        every = tuple(dict.fromkeys(self._skills.values()))
        frozen = tuple(path for path in write if nearest(path, (folder, *every)) in every)
        write = tuple(path for path in write if path not in frozen)
        own = self.skill_paths(channel)
        reached = (path for path in every if path in own or nearest(path, (folder, *write)))
        skills = tuple(path for path in reached if not self._barred(path, folder, hidden))
        read = (*read, *(path for path in (*skills, *frozen) if path not in read))
        # Every channel's paths count, because one channel must not run a program that another planted.
        writable = (folder, *self._own.values(), *(path for t in self._tables.values() for path in t.write))
        kind, fault = self._sandbox_of(table)
        refusal = f"Commands cannot run, because no sandbox works here ({fault}). {SANDBOX_FIX}. "
        refusal += f'To run them with no isolation, an admin can set {self._key(channel, "sandbox")} = "off".'
        return Workspace(
            folder=folder,
            read=read,
            write=write,
            hidden=hidden,
            sandbox=kind,
            sandbox_missing=bool(fault),
            refusal=refusal if fault and not self._own_user else "",
            network=tuple(table.network) if isinstance(table.network, list) else table.network,
            limits={"memory": table.memory, "processes": table.processes, "scratch": table.scratch},
            env=self._env(table.env, writable),
            timeout=table.timeout,
            stop_grace=table.stop_grace,
            file_bytes=int(self._settings.limits.file_mb * 1024 * 1024),
            homes=self._homes / self._default(channel).name,
            skills=skills,
        )

    def skill_paths(self, channel: str) -> tuple[Path, ...]:
        listed = self._settings.skills_for(channel)
        return tuple(dict.fromkeys(self._skills[path] for path in listed if path in self._skills))

    def skill_path_problems(self, channel: str) -> list[str]:
        return list(filter(None, map(self._skill_problems.get, self._settings.skills_for(channel))))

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

    def _is_folder(self, path: Path) -> bool:
        """Say whether this is a channel's folder, or the one that holds them."""
        is_default = path.parent == self._root and bool(FOLDER_NAME.fullmatch(path.name))
        return is_default or path in (self._root, *self._own.values())

    def _is_writable(self, path: Path) -> bool:
        listed = (top for table in self._tables.values() for top in table.write)
        in_default = any(top.parent == self._root and self._is_folder(top) for top in path.parents)
        return in_default or bool(nearest(path, (*listed, *self._own.values())))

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

    def _sandbox_of(self, table: WorkspaceSettings) -> tuple[Sandbox, str]:
        """Return the sandbox to use or, if one is wanted and none works, why not."""
        kind, fault = self._found.get(table.network != "host", ("", ""))
        return ("", "") if table.sandbox == "off" else (kind, "" if kind else fault)

    def _key(self, channel: str, key: str) -> str:
        own = key in self._settings.channel(channel).workspace.model_fields_set
        return f'channels."{channel}".workspace.{key}' if own else f"workspace.{key}"

    def _check(self, channel: str) -> None:
        table, workspace, warn = self._tables[channel], self.of(channel), self.warnings.append
        key, fault = self._key(channel, "sandbox"), self._sandbox_of(table)[1]
        if table.sandbox == "off":
            warn(f'{key} is "off", so {_EXPOSED}.')
        elif fault and table.sandbox == "required":
            raise StartupError(f"A sandbox is required, and none works here ({fault}). {SANDBOX_FIX}.", key)
        elif workspace.refusal:
            warn(workspace.refusal)
        elif fault:
            warn(f"No sandbox ({fault}), so {_EXPOSED}. Every shell call will ask. {SANDBOX_FIX}.")
        for top in (workspace.folder, *workspace.write) if workspace.sandbox == "landlock" else ():
            if inside := [path for path in (*workspace.hidden, *workspace.read) if top in path.parents]:
                warn(
                    f"Under Landlock, commands cannot create or remove files directly in {inside[0].parent}, "
                    f"because they must not change {inside[0].name}. Keep that outside {top}."
                )
        for name, paths in (("read", table.read), ("write", table.write)):
            for path in paths:
                if path not in getattr(workspace, name) and path in workspace.read:
                    warn(f"{self._key(channel, name)}: {path} is read-only, because it is in a skills' path.")
                elif path not in getattr(workspace, name):
                    why = "is left out wherever it is the bot's own or another channel's"
                    warn(f"{self._key(channel, name)}: {path} {why}.")
                elif not os.path.exists(path):
                    warn(f"{self._key(channel, name)}: {path} does not exist.")
        for name in table.env:
            if name not in self._environ:
                warn(f"{self._key(channel, 'env')}: {name} is not set, so commands will not get it.")


def find_sandbox(workspace: Workspace) -> tuple[Sandbox, str]:
    """Return the best sandbox that works here, if any, and why each better one does not."""
    faults: list[str] = []
    # The trial must not fail just because the operator's limits are low.
    roomy = replace(workspace, limits={"memory": 10**9, "processes": 100, "scratch": 10**7})
    for kind, name in SANDBOXES.items():
        if not (fault := sandbox.probe(replace(roomy, sandbox=kind))):
            return kind, "; ".join(faults)
        faults.append(f"{name}: {fault.rstrip('.')}")
    return "", "; ".join(faults)


def _resolved(table: WorkspaceSettings) -> WorkspaceSettings:
    return table.model_copy(update={key: list(map(_real, getattr(table, key))) for key in ("read", "write")})


def _make(path: Path, key: str, mode: int = 0o777) -> Path:
    try:
        path.mkdir(mode, parents=True, exist_ok=True)
    except OSError as error:
        problem = f"Cannot make the folder {path}: {error.strerror}. Choose a path that the bot may write."
        raise StartupError(problem, key) from None
    return _real(path)
