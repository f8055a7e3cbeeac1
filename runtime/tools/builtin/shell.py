"""The shell tool."""

import os
from contextlib import ExitStack, suppress

from runtime.policy.contract import Risk, Subject
from runtime.policy.shell import plain_with_outputs
from runtime.secrets import Secrets
from runtime.tools.arguments import Param, Signature
from runtime.tools.contract import Args, BadCall, Live, Preview, Result, Workspace
from runtime.tools.credentials import values
from runtime.tools.credentials.commands import files_read
from runtime.tools.process.command import not_started, run_command
from runtime.tools.reach import locate
from runtime.tools.waiting import in_thread
from runtime.tools.workspace import sandbox, scanning
from runtime.tools.workspace.fingerprints import file_fingerprints

_LONGEST = 131_071  # Linux takes this many bytes in one argument.
_SIGNATURE = Signature(
    "shell",
    "Run a bash command in the workspace and get its output. Each call is a fresh shell with no input and no "
    "terminal. Background processes end with the call, and only files in the workspace are sure to last.",
    command=Param("The command line."),
)


class Shell:
    risk: Risk = "write"
    main = "command"

    def __init__(self, secrets: Secrets) -> None:
        self.spec = _SIGNATURE.spec
        self._secrets = secrets

    def parse(self, args: str) -> Args:
        parsed = _SIGNATURE.parse(args)
        if not parsed["command"].strip():
            raise BadCall("'command' is empty.")
        if len(parsed["command"].encode()) > _LONGEST:
            raise BadCall(
                f"The command is too long: over {_LONGEST:,} bytes. Write it to a file and run that."
            )
        return parsed

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        new_files = _new_files(args["command"], workspace)
        reads = files_read(args["command"], workspace)
        return Subject(
            self.spec.name, self.risk, command=args["command"], new_files=new_files, credential_files=reads
        )

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        if workspace.refusal:
            raise BadCall(workspace.refusal)
        return Preview(args["command"], await in_thread(file_fingerprints, args["command"], workspace))

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        stack = ExitStack()
        try:
            try:
                confinement, env = await in_thread(sandbox.prepare, workspace, stack)
                files = await in_thread(scanning.files_of, workspace)
                secrets = await in_thread(
                    values.for_command, self._secrets, workspace, args["command"], files
                )
                _, result = await run_command(
                    ["bash", "--norc", "-c", "--", args["command"]],
                    secrets,
                    workspace,
                    name=call_id,
                    cwd=workspace.folder,
                    env={**env, "SAYSO_CALL_ID": call_id},
                    timeout=workspace.timeout,
                    progress=live.progress,
                    grace=workspace.stop_grace,
                    confinement=confinement,
                )
            except OSError as error:
                return not_started(error, workspace.folder, self._secrets)
        finally:
            await in_thread(stack.close)
        return result


def _new_files(command: str, workspace: Workspace) -> dict[str, tuple[str, str]]:
    """Find the redirects that would create a file in the channel's folder, with no link on the way."""
    found = {}
    _, outputs = (">" in command and plain_with_outputs(command)) or ((), [])
    for name in outputs:
        with suppress(BadCall):
            path = locate(workspace, name, write=True)
            is_inside = path == workspace.folder / name and path.is_relative_to(workspace.folder)
            if is_inside and not os.path.lexists(path):
                found[name] = (str(path), str(path.relative_to(workspace.folder)))
    return found
