"""Holds what a process knows without the database: settings, access, secrets, tools and workspaces."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol

from runtime.access import Access, host_of
from runtime.protocol import Place
from runtime.secrets import Secrets
from runtime.settings import Settings
from runtime.skills.library import SkillLibrary
from runtime.tools.builtin.registry import SKILL_TOOL, UNDO_TOOL
from runtime.tools.contract import Tool, Workspace
from runtime.tools.workspace.workspaces import Workspaces


class Servers(Protocol):
    """The MCP servers. This is a protocol so that their SDK is imported only if there are any."""

    async def settled(self) -> None: ...

    def tools(self) -> Mapping[str, Tool]: ...

    def server_of(self, tool_name: str, /) -> str | None: ...

    def health(self) -> Mapping[str, str]: ...

    async def ping(self, name: str, /) -> str: ...


@dataclass(frozen=True)
class AppContext:
    settings: Settings
    access: Access
    secrets: Secrets
    fixed_tools: Mapping[str, Tool]
    servers: Servers | None
    workspaces: Workspaces
    skills: SkillLibrary
    hosts: frozenset[str]  # This process touches only the conversations of these hosts.
    version: str  # This digest of the file's access and policy is named in the audit log.
    config_folder: Path
    # Each looked-up group's list is usable until its time. A refresh that changes nothing only moves that on.
    group_deadlines: dict[str, datetime] = field(default_factory=dict)
    console_url: str = ""
    reload_refused: str = ""  # If the latest reload was refused, this says why.
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def tools(self) -> Mapping[str, Tool]:
        return {**self.fixed_tools, **self.servers.tools()} if self.servers else self.fixed_tools

    @property
    def is_personal(self) -> bool:
        """Whether this process serves only a terminal or an editor, and so cannot reach the admins."""
        return all(host_of(host) in ("terminal", "ide") for host in self.hosts)

    def at(self, now: datetime) -> "AppContext":
        """Return the context without the groups' lists that are too old to use at that time."""
        known = self.access.looked_up
        usable = {name: entries for name, entries in known.groups.items() if self.group_deadlines[name] > now}
        if len(usable) == len(known.groups):
            return self
        return replace(self, access=self.access.using(replace(known, groups=usable)))

    def only(self, place: Place) -> "AppContext":
        """Return a context that serves one conversation, so that other processes can serve the rest."""
        return replace(self, hosts=frozenset([_conversation_as_host(place)]))

    def host_for(self, place: Place) -> str:
        """Return the value for the `host` column of this place's rows.

        It decides which process acts on them.
        """
        return _conversation_as_host(place) if _conversation_as_host(place) in self.hosts else place.host

    async def settled(self) -> None:
        """Wait a bounded time for the tools of MCP servers that have just been started."""
        if self.servers:
            await self.servers.settled()

    def tools_in(self, channel: str, *, undoing: bool = False) -> dict[str, Tool]:
        """Return the tools on offer. The one that restores files is there only for a call of `!undo`."""
        globs = self.settings.channel(channel).tools
        offered = {
            name: tool
            for name, tool in self.tools.items()
            if (globs is None or any(fnmatchcase(name, glob) for glob in globs))
            and self._offered(name, channel)
        } | ({UNDO_TOOL: self.fixed_tools[UNDO_TOOL]} if undoing else {})
        if "shell" not in offered:  # A watch runs shell commands.
            offered.pop("watch", None)
        return offered

    def still_offers(self, tool: str, place: Place, workspace: Workspace) -> bool:
        """Return whether the tool is offered there, and would get the same workspace."""
        return tool in self.tools_in(place.channel) and self.workspaces.of(place.channel) == workspace

    def _offered(self, name: str, channel: str) -> bool:
        if name == UNDO_TOOL:
            return False
        server = self.servers and self.servers.server_of(name)
        own = self.settings.actions.get(name) or self.settings.agents.get(name)
        table = self.settings.mcp[server] if server else own
        if name == SKILL_TOOL and not table:
            return bool(self.workspaces.skill_paths(channel))
        return not table or table.channels is None or channel in table.channels


def _conversation_as_host(place: Place) -> str:
    return f"{place.channel}/{place.thread}"
