"""Tries the sandbox that commands would get, on a file and a server of our own, and says what it blocked."""

import os
import shlex
import socket
from dataclasses import replace
from tempfile import NamedTemporaryFile

from bot.config import Config
from bot.doctor.report import listed
from bot.doctor.tools import tables
from runtime.app_context import AppContext
from runtime.protocol import Finding
from runtime.tools.contract import Workspace
from runtime.tools.workspace.sandbox import try_script
from runtime.tools.workspace.workspaces import SANDBOX_FIX, SANDBOXES, find_sandbox

_BUBBLEWRAP_FIX = "bubblewrap isolates more. docs/tools.md#the-sandbox has the steps, also for Ubuntu 24.04."


def check(config: Config, app_context: AppContext) -> list[Finding]:
    wishes = {key: table.sandbox for key, table in tables(config.settings, "sandbox")}
    if set(wishes.values()) == {"off"}:
        return []  # That is the operator's choice, which the policy check reports.
    workspace = app_context.workspaces.of("")
    kind, why = find_sandbox(workspace)
    if not kind:
        required = [key for key, wish in wishes.items() if wish == "required"]
        effect = "`sayso run` will refuse shell commands and coding agents"
        effect = f'the bot will not start, as {required[0]} is "required"' if required else effect
        return [
            Finding(
                "fault" if required else "warning", f"No sandbox ({why}), so {effect}.", f"{SANDBOX_FIX}."
            )
        ]
    blocked, got_through = _attempts(replace(workspace, sandbox=kind))
    if got_through:
        text = f"The sandbox ({SANDBOXES[kind]}) did not block {listed(got_through)}."
        return [Finding("fault", text, "Allow no shell commands on this machine until that is explained.")]
    found = [Finding("ok", f"The sandbox works. In a trial, {SANDBOXES[kind]} blocked {listed(blocked)}.")]
    if why:
        text = f"Under Landlock, commands see the host's processes and cannot use /tmp ({why})."
        found.append(Finding("warning", text, _BUBBLEWRAP_FIX))
    return found


def _attempts(workspace: Workspace) -> tuple[list[str], list[str]]:
    """Return the attempts that the sandbox blocked, and those that it did not."""
    with NamedTemporaryFile(prefix="sayso-doctor-") as file, socket.create_server(("127.0.0.1", 0)) as server:
        path, pid = shlex.quote(file.name), os.getpid()
        attempts = {
            "access to files outside the workspace": f"cat {path} || chmod 600 {path}",
            "access to the bot's process": f"grep -qa . /proc/{pid}/environ || kill -0 {pid}",
        }
        if (
            workspace.sandbox == "bubblewrap"
        ):  # It numbers its processes afresh, so our id means another there.
            ours = shlex.quote(os.readlink("/proc/self/ns/pid"))
            attempts["access to the bot's process"] = f"readlink /proc/self/ns/pid | grep -qF {ours}"
        if workspace.network != "host":
            attempts["connections to this machine"] = f": < /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
            workspace = replace(workspace, network=bool(workspace.network))
        script = "\n".join(
            f"({code}) 2>/dev/null || echo blocked {n}" for n, code in enumerate(attempts.values())
        )
        lines = try_script(workspace, script)[1].splitlines()
    blocked = [name for n, name in enumerate(attempts) if f"blocked {n}" in lines]
    return blocked, [name for name in attempts if name not in blocked]
