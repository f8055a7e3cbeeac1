"""The shell tool."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import timedelta

from runtime.policy.contract import Risk, Subject
from runtime.policy.reads import follows
from runtime.policy.shell import plain_with_outputs
from runtime.secrets import Secrets
from runtime.tools.arguments import Param, Signature
from runtime.tools.contract import Args, BadCall, JobRequest, Live, Preview, Result, Workspace
from runtime.tools.credentials import values
from runtime.tools.credentials.commands import files_read
from runtime.tools.process.command import not_started, run_command
from runtime.tools.reach import locate
from runtime.tools.waiting import in_thread
from runtime.tools.workspace import sandbox, scanning
from runtime.tools.workspace.fingerprints import file_fingerprints
from runtime.util.durations import format_duration
from runtime.util.large_work import SHORT_TEXT, off_loop

FOLLOW_FOR = timedelta(seconds=5)  # A read that would never end is given this long.
_COMMAND = Param("The command line.")
_LONGEST = 131_071  # Linux takes this many bytes in one argument.
_SIGNATURE = Signature(
    "shell",
    "Run a bash command and get its output. Use it to check or change machines, services and clusters. Each "
    "call is a fresh shell in the workspace, with no input and no terminal. Only files there are sure to "
    "last, and what a command leaves running ends with the call.",
    command=_COMMAND,
    background=Param(
        "False by default, which is right for nearly every command. Only for work that takes longer than a "
        "few minutes: you get a job id instead of the output, and the result in a new turn.",
        False,
    ),
)


class Shell:
    risk: Risk = "write"
    main = "command"
    # Stored approvals hold a digest of this schema, so it must stay as it is when an option is added.
    fingerprinted_schema = Signature("shell", "", command=_COMMAND).spec.schema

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

    def job(self, args: Args) -> JobRequest | None:
        return JobRequest() if args["background"] else None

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
        line = args["command"]
        if args.get("background") or not await off_loop(
            lambda: follows(line), if_large=len(line) > SHORT_TEXT
        ):
            return await self.run_in_full(args, workspace, call_id, live)
        briefly = replace(workspace, timeout=min(workspace.timeout, FOLLOW_FOR))
        result = await self.run_in_full(args, briefly, call_id, live)
        return _first_part(result, briefly.timeout) if result.timed_out else result

    async def run_in_full(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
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


def _first_part(result: Result, followed: timedelta) -> Result:
    """Turn the timeout of a read that would never end into its output so far."""
    note = f"followed for {format_duration(followed)}"
    advice = (
        f"[This would never end, so it was {note}. A pipe may have held output back: to search, leave out "
        "the option that follows. A watch can wait until a command succeeds, and a background job can keep "
        "showing output in the chat.]"
    )
    text = result.text.replace(f"[{result.note}]", "").rstrip("\n")
    return Result(True, f"{text}\n{advice}", note, result.changed, whole=result.whole)
