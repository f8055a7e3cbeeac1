"""Decides which paths a channel's tools may touch. The nearest enclosing rule wins, or `hidden` in a tie."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from runtime.tools.contract import BadCall, Workspace

OWN_FOLDER = ".sayso"  # Each channel's folder has one, which holds saved output.
_ETC = Path("/etc")


def nearest(path: Path, tops: Iterable[Path]) -> Path | None:
    """Return the deepest of `tops` that is `path` or contains it."""
    parts = path.parts
    holders = (top for top in tops if parts[: len(top.parts)] == top.parts)
    return max(holders, key=lambda top: len(top.parts), default=None)


def steps_to(path: Path, depth: int = 0) -> Iterator[Path]:
    """Yield where the path leads, and where each link on the way lies."""
    yield Path(os.path.realpath(path))
    for part in (path, *path.parents):
        if depth < 8 and os.path.islink(part):
            folder = Path(os.path.realpath(part.parent))
            yield folder / part.name
            yield from steps_to(folder / os.readlink(part), depth + 1)


def _grant(workspace: Workspace, path: Path) -> Path | None:
    grant = nearest(path, (workspace.folder, *workspace.write, *workspace.read))
    # /proc would show the bot's environment and open files.
    if grant is None or path.parts[1:2] == ("proc",):
        return None
    if sys.platform == "darwin":  # Its file systems ignore case.
        hidden = nearest(Path(str(path).casefold()), (Path(str(h).casefold()) for h in workspace.hidden))
    else:
        hidden = nearest(path, workspace.hidden)
    if hidden and len(hidden.parts) >= len(grant.parts):
        return None
    if _ETC not in grant.parents and _ETC in path.parents:
        with suppress(OSError):
            if any(closed_to_others(part.lstat()) for part in (path, *path.parents)):
                return None
    return grant


def closed_to_others(info: os.stat_result) -> bool:
    """Whether other users are denied this file. A bot that runs as root must not read /etc/shadow."""
    return not info.st_mode & (stat.S_IXOTH if stat.S_ISDIR(info.st_mode) else stat.S_IROTH)


def readable(workspace: Workspace, path: Path) -> bool:
    return _grant(workspace, path) is not None


def wholly_readable(workspace: Workspace, folder: Path) -> bool:
    """Whether all that is under this folder is readable, so that its entries need no separate checks."""
    top = Path(str(folder).casefold())
    fenced = (Path(str(path).casefold()) for path in (*workspace.hidden, _ETC))
    inside = any(path.is_relative_to(top) for path in fenced)
    return not inside and _ETC not in folder.parents and readable(workspace, folder)


def locate(workspace: Workspace, name: str, *, write: bool = False) -> Path:
    """Resolve a name to a real path within reach. Open it with `disk`, which refuses links added since."""
    if name == "~" or name.startswith("~/"):
        raise BadCall("~ means nothing here. Give a path in the workspace, or an absolute one.")
    if len(name) > 4096:
        raise BadCall("The path is longer than 4,096 characters.")
    try:
        path = Path(os.path.realpath(workspace.folder / name))
    except (OSError, RecursionError):
        raise BadCall(f"The links in {name} cannot be followed.") from None
    grant = _grant(workspace, path)
    if grant is None:
        raise BadCall(f"{name} is outside what this channel's tools may reach.")
    if write and grant != workspace.folder and grant not in workspace.write:
        raise BadCall(f"{name} is read-only for this channel.")
    return path


def shown(workspace: Workspace, path: Path) -> str:
    """Return a path as valid text for people and the model. It is relative if it is in the workspace."""
    name = path.relative_to(workspace.folder) if path.is_relative_to(workspace.folder) else path
    return os.fsencode(name).decode(errors="backslashreplace")
