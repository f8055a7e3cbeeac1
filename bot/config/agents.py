"""Checks the [agents.NAME] tables."""

import os
import re
from pathlib import Path

from bot.config.raw_config import Draft, Key, dotted
from runtime.settings import AgentSettings, Settings
from runtime.tools.actions.programs import code_paths, writable_by
from runtime.tools.builtin.registry import builtin_names


def check_agents(draft: Draft, settings: Settings) -> None:
    for name, agent in settings.agents.items():
        key = ("agents", name)
        # Some of its requests are named NAME__kind, which must split in only one way.
        if not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9-])*", name) or len(name) > 32:
            draft.fault(key, "name it with a letter, then up to 31 letters, digits, - or single inner _")
        elif name in (*builtin_names(), "policy", *settings.actions, *settings.mcp):
            draft.fault(key, f"{name} is already a tool, an action or an MCP server; choose another name")
        elif clash := next((action for action in settings.actions if action.startswith(f"{name}__")), None):
            draft.fault(
                ("actions", clash), f"names that start with {name}__ are [agents.{name}]'s; choose another"
            )
        if "HOME" in agent.env:
            draft.fault((*key, "env", "HOME"), "an agent gets a HOME of its own in each channel; remove this")
        if not any(place[:3] == (*key, "command") for place, _ in draft.faults):
            _check_command(draft, (*key, "command"), agent, settings)


def _check_command(draft: Draft, key: Key, agent: AgentSettings, settings: Settings) -> None:
    """Refuse an agent that tools could rewrite. New code would get its secrets and need not ask."""
    program = agent.command[0]
    if not program.strip():
        return draft.fault((*key, 0), "it is empty; name the program")
    if " " in program and not os.path.exists(program):
        return draft.fault(
            (*key, 0), 'there is no such program; give each word its own quotes: ["opencode", "acp"]'
        )
    if os.path.basename(program) in ("npx", "bunx"):
        return draft.fault(
            (*key, 0), "it would prefer a package in the workspace; install the agent, and name it"
        )
    folder = settings.workspace.path / "channel"  # This stands for the folder in which the agent starts.
    search = draft.environ.get("PATH", os.defpath)
    # The agent's own PATH replaces the workspace's, which leaves out folders that tools can write.
    if "PATH" in agent.env:
        search = agent.env["PATH"].get_secret_value()
        for entry in search.split(os.pathsep):
            if not os.path.isabs(entry) or writable_by(Path(entry), settings):
                problem = "give only full paths of folders that tools cannot write"
                return draft.fault((*key[:-1], "env", "PATH"), problem)
    for path in code_paths(agent.command, folder, search):
        if path.is_relative_to(folder):
            if path not in (folder, folder / program) or ("/" in program and path != folder):
                return draft.fault(key, "an agent starts in the channel's workspace, so give full paths")
        elif place := writable_by(path, settings):
            fix = f"keep the two apart, by moving it or by changing {dotted(place)}"
            return draft.fault(key, f"it runs {path}, which tools could rewrite; {fix}")
    return None
