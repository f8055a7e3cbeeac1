"""The watch tool. It describes one run, and `runtime.background` repeats that."""

import json
import re
from contextlib import suppress
from datetime import timedelta

from runtime.policy import reads
from runtime.policy.contract import Risk, Subject
from runtime.secrets import Secrets
from runtime.tools.arguments import Param, Signature, read_object
from runtime.tools.builtin.shell import Shell
from runtime.tools.contract import Args, BadCall, JobRequest, Live, Preview, Result, Workspace
from runtime.tools.waiting import in_thread
from runtime.util.durations import format_duration, parse_duration

_SHORTEST_PAUSE = timedelta(seconds=1)
_MOST_RUNS = 3600
_SIGNATURE = Signature(
    "watch",
    "Wait for a condition: repeat a bash command in the background until it exits 0 or the time is up. "
    "It returns a job id at once, and you get the result in a new turn. Use it instead of polling or sleep.",
    command=Param("A quick check that changes nothing, and exits 0 once the condition holds."),
    every=Param('The pause between runs, such as "30s" (the default) or "5m".', "30s"),
    timeout=Param('When to give up, such as "30m" (the default) or "2h".', "30m"),
)


class Watch:
    risk: Risk = "write"
    main = "command"
    # An approval that is remembered for the shell call covers a watch of the same command.
    fingerprinted_schema = Shell.fingerprinted_schema

    def __init__(self, secrets: Secrets) -> None:
        self.spec = _SIGNATURE.spec
        self._shell = Shell(secrets)

    def parse(self, args: str) -> Args:
        given = read_object(args, self.spec.name, self.spec.schema["properties"])
        for key in ("every", "timeout"):  # Models often give a bare number, and mean seconds.
            if re.fullmatch(r"[0-9.]+", str(given.get(key))):
                given[key] = f"{given[key]}s"
        parsed = _SIGNATURE.parse(json.dumps(given))
        self._shell.parse(json.dumps({"command": parsed["command"]}))
        every, timeout = _duration(parsed, "every"), _duration(parsed, "timeout")
        if every < (least := max(_SHORTEST_PAUSE, timeout / _MOST_RUNS)):
            raise BadCall(
                f"'every' must be at least {format_duration(least)} here. A watch runs at most once a second "
                f"and {_MOST_RUNS:,} times."
            )
        return parsed

    def job(self, args: Args) -> JobRequest:
        return JobRequest(_duration(args, "timeout"), _duration(args, "every"))

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        return self._shell.subject(args, workspace)

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        # `test -f done` waits for that file to change, so the approval must not rest on it.
        line = await in_thread(reads.without_checks, args["command"])
        rest = await self._shell.preview({"command": line}, workspace)
        return Preview(args["command"], rest.witnesses)

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        return await self._shell.run_in_full(args, workspace, call_id, live)


def _duration(args: Args, key: str) -> timedelta:
    with suppress(ValueError):
        return parse_duration(args[key])
    raise BadCall(f'\'{key}\' must be a duration with one unit, such as "90s", "10m" or "2h".')
