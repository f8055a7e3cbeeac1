"""Checks what tools need: folders, the sandbox, MCP servers and programs. It runs no action."""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from bot import wiring
from bot.config import Config
from bot.doctor.report import listed
from runtime.app_context import AppContext
from runtime.maintenance.sqlite_checks import obstacle
from runtime.model.contract import ToolSpec
from runtime.protocol import Finding, StartupError
from runtime.settings import ActionSettings, AgentSettings, Settings, WorkspaceSettings
from runtime.tools.actions import argv
from runtime.util.text import counted
from runtime.workers.monitor import check_storage

EXPOSED = "shell commands can reach the bot's own files and tokens, other channels' folders and the network"


def tables(settings: Settings, key: str) -> Iterator[tuple[str, WorkspaceSettings]]:
    """Yield each workspace table that decides this key, with the key's full name there."""
    yield f"workspace.{key}", settings.workspace
    for name, own in settings.channels.items():
        if key in own.workspace.model_fields_set:
            yield f'channels."{name}".workspace.{key}', own.workspace


def folders(settings: Settings) -> list[Finding]:
    found = [
        Finding("fault", f"{key} cannot be used: {why}.", "Choose a folder that the bot's user may write.")
        for key, table in tables(settings, "path")
        if (why := obstacle(table.path))
    ]
    return found + [
        Finding("warning", f"{key}: {path} does not exist.", "Create it, or take it off the list.")
        for kind in ("read", "write")
        for key, table in tables(settings, kind)
        for path in getattr(table, kind)
        if not os.path.exists(path)
    ]


async def servers(config: Config) -> tuple[list[Finding], dict[str, list[ToolSpec]]]:
    """Return the findings and each server's tools, which take up room in the model's window."""
    async with wiring.mcp_servers(config) as running:
        if not running:
            return [], {}
        await running.settled()
        health, tools = running.health(), running.tools()
    offered = {
        server: [tool.spec for name, tool in tools.items() if running.server_of(name) == server]
        for server in health
    }
    return [_server(config, name, health[name], len(offered[name])) for name in health], offered


def _server(config: Config, name: str, health: str, tools: int) -> Finding:
    from runtime.mcp.bot_account import NOT_RENEWED

    if health == NOT_RENEWED:
        text = f"MCP server {name} was not checked: {health}."
        return Finding("warning", text, "Start the bot, and send it !mcp.")
    if health != "ok":
        fix = f"Check url and headers under [mcp.{name}], and that the server is up."
        # The last sentence of the status says what to do.
        if "!mcp log" in health or f"[mcp.{name}.oauth]" in health:
            health, _, advice = health.rpartition(". ")
            fix = f"{advice}."
        if command := config.settings.mcp[name].command:
            line = shlex.join(map(config.secrets.mask, command))
            fix = f"Run `{line}` in {config.home} to see why. A first start may be slow if it downloads."
        return Finding("fault", f"MCP server {name} is unavailable: {health.rstrip('.')}.", fix)
    if not tools:
        fix = f"Check the server's own settings, or remove [mcp.{name}]."
        return Finding("warning", f"MCP server {name} connects, but offers no tool that can be used.", fix)
    return Finding("ok", f"MCP server {name} connects, with {counted(tools, 'tool')}.")


def actions(config: Config, app_context: AppContext) -> list[Finding]:
    faults, ready = [], []
    try:
        check_storage(config.settings)
    except StartupError as error:
        what, _, fix = str(error).partition(". ")
        faults.append(Finding("fault", f"{error.key}: {what}.", fix))
    for name, action in config.settings.actions.items():
        if action.queue:  # Its programs are on another machine.
            continue
        env = _env_of(action, app_context)
        found = [
            Finding("fault", f"actions.{name}.{part}: {text}.", fix)
            for part, words in action.argvs.items()
            for text, fix in _unrunnable(words, config.home, env)
        ]
        faults += found
        ready += [] if found else [name]
    text = f"The programs of {'action' if len(ready) == 1 else 'actions'} {listed(ready)} are in place."
    return [Finding("ok", text), *faults] if ready else faults


def agents(config: Config, app_context: AppContext) -> list[Finding]:
    return [
        Finding("fault", f"agents.{name}.command: {text}.", fix)
        for name, agent in config.settings.agents.items()
        for text, fix in _unrunnable(agent.command, config.home, _env_of(agent, app_context))
    ]


def _env_of(table: ActionSettings | AgentSettings, app_context: AppContext) -> dict[str, str]:
    own = {key: value.get_secret_value() for key, value in table.env.items()}
    return {**app_context.workspaces.of((table.channels or [""])[0]).env, **own}


def _unrunnable(words: list[str], home: Path, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    search = os.pathsep.join(str(home / folder) for folder in env["PATH"].split(os.pathsep))
    program, path = words[0], home / words[0]
    missing = f"Correct the path. A relative one starts at {home}."
    if "/" not in program:
        if not shutil.which(program, path=search):
            fix = f"Write ./{program}." if os.path.isfile(path) else "Install it, or give its full path."
            yield f"{program} is not on the PATH", fix
    elif not os.path.isfile(path):
        yield f"there is no file {path}", missing
    elif not os.access(path, os.X_OK):
        yield f"{path} is not executable", f"chmod +x {shlex.quote(str(path))}"
    else:
        yield from _first_line(path, search)
    # Check the scripts that an interpreter or a wrapper is given. A bare word may be a module or a
    # subcommand.
    for at in set(argv.programs(words)[1:]) - set(argv.script_texts(words)):
        if ("/" in words[at] or words[at].endswith((".sh", ".py"))) and not os.path.exists(home / words[at]):
            yield f"there is no file {home / words[at]}", missing


def _first_line(script: Path, search: str) -> Iterator[tuple[str, str]]:
    if not os.access(script, os.R_OK):
        return
    with script.open("rb") as file:
        line = os.fsdecode(file.readline(256))
    if not line.startswith("#!") or not (words := line[2:].split()):
        return
    if line.endswith("\r\n"):
        yield f"{script} has Windows line endings, so it cannot start", "Save it with Unix (LF) line endings."
        return
    through_env = os.path.basename(words[0]) == "env" and len(words) == 2
    for needed in words[: 2 if through_env else 1]:
        if not shutil.which(needed, path=search):
            yield f"{script} needs {needed}, which is not installed", "Install it, or correct the #! line."
