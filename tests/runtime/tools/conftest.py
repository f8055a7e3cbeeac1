import json
import os

import pytest

from runtime.policy.contract import Subject
from runtime.secrets import Secrets
from runtime.settings import Settings
from runtime.tools.builtin.registry import builtin_tools
from runtime.tools.process import launch
from runtime.tools.supervisor import landlock
from runtime.tools.workspace import workspaces
from runtime.tools.workspace.workspaces import Workspaces
from runtime.undo.tracking import ChangeTracker, TrackedCall


class Live:
    def __init__(self):
        self.shown = []

    def progress(self, text):
        self.shown.append(text)


class Bench:
    """A bot's folder with its own files in it, and the tools of one channel."""

    secret = "marker-token-0123456789"

    def __init__(self, home, workspace, channels=None, environ=None, limits=None):
        self.home, self.live = home, Live()
        (home / "config.toml").write_text("bot-private config")
        (home / "sayso.db").write_text("bot-private rows")
        private = [home / name for name in ("config.toml", "sayso.db", "sayso.db-wal", ".env")]
        settings = {"workspace": {"path": home / "workspace"} | workspace, "channels": channels or {}}
        self.all = Workspaces(
            Settings.model_validate(settings | {"limits": limits or {}}),
            private,
            {"PATH": os.environ["PATH"]} | (environ or {}),
        )
        self.workspace = self.all.of("slack:C1")
        self.folder = self.workspace.folder
        self.tools = {tool.spec.name: tool for tool in builtin_tools(Secrets({"token": self.secret}))}

    def put(self, name, content=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def neighbour(self):
        folder = self.all.of("slack:C2").folder
        folder.mkdir(exist_ok=True)
        (folder / "notes").write_text("bot-private notes")
        return folder / "notes"

    def _call(self, name, args):
        tool = self.tools[name]
        return tool, tool.parse(json.dumps(args, default=str))

    def subject(self, name, **args):
        tool, args = self._call(name, args)
        return tool.subject(args, self.workspace)

    async def preview(self, name, **args):
        tool, args = self._call(name, args)
        return await tool.preview(args, self.workspace)

    async def run(self, name, **args):
        tool, args = self._call(name, args)
        subject = Subject(name, tool.risk)
        tracked = TrackedCall(ChangeTracker(), None, Secrets({}), self.workspace, subject)
        return await tracked.run(lambda: tool.run(args, self.workspace, "call-1", self.live))

    async def sh(self, command):
        return await self.run("shell", command=command)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "bot").mkdir()
    return (tmp_path / "bot").resolve()


@pytest.fixture
def make(home):
    def make(*, channels=None, environ=None, limits=None, **workspace):
        return Bench(home, {"sandbox": "off"} | workspace, channels, environ, limits)

    return make


@pytest.fixture
def bench(make):
    return make()


def use_sandbox(name, request, monkeypatch):
    """Make this the only sandbox on offer. "old landlock" has only the rights of Linux 5.19."""
    request.getfixturevalue(kind := name.removeprefix("old "))
    monkeypatch.setattr(workspaces, "SANDBOXES", {kind: workspaces.SANDBOXES[kind]})
    if name == "old landlock":
        monkeypatch.setattr(landlock, "abi", lambda: landlock.OLDEST_ABI)


@pytest.fixture(params=["bubblewrap", "landlock", "old landlock"])
def sandboxed(request, monkeypatch, make):
    use_sandbox(request.param, request, monkeypatch)
    return lambda **keys: make(sandbox="required", **keys)


@pytest.fixture(params=["bubblewrap", "landlock", "subreaper", "groups"])
def way(request, monkeypatch):
    """Each way that a command is contained. `groups` is macOS's: no subreaper and no /proc."""
    if request.param in ("bubblewrap", "landlock"):
        use_sandbox(request.param, request, monkeypatch)
    elif request.param == "groups":
        monkeypatch.setattr(launch, "LINUX", False)
    elif not launch.LINUX:
        pytest.skip("needs Linux")
    return request.param


@pytest.fixture
def contained(make, way):
    return lambda **keys: make(sandbox="required" if way in ("bubblewrap", "landlock") else "off", **keys)
