"""The shell tool."""

from contextlib import ExitStack
from dataclasses import replace

from runtime.policy.contract import Risk, Subject
from runtime.secrets import Secrets
from runtime.tools.arguments import Param, Signature
from runtime.tools.contract import Args, BadCall, Live, Preview, Result, Workspace
from runtime.tools.process.command import not_started, run_command
from runtime.tools.waiting import in_thread
from runtime.tools.workspace import changed_files, sandbox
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
        return Subject(self.spec.name, self.risk, command=args["command"])

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        if workspace.refusal:
            raise BadCall(workspace.refusal)
        return Preview(args["command"], await in_thread(file_fingerprints, args["command"], workspace))

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        stack = ExitStack()
        try:
            try:
                confinement, env = await in_thread(sandbox.prepare, workspace, stack)
                before = await in_thread(changed_files.scan, workspace)
                _, result = await run_command(
                    ["bash", "--norc", "-c", "--", args["command"]],
                    self._secrets,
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
            changed = await in_thread(changed_files.changed, workspace, before)
        finally:
            await in_thread(stack.close)
        return replace(result, changed=tuple(map(self._secrets.mask, changed)))
