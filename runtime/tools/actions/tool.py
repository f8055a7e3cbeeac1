"""Turns the actions in the config file into tools."""

import hashlib
import json
import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from runtime.model.contract import ToolSpec
from runtime.policy.contract import Risk, Subject
from runtime.secrets import MASK, Secrets
from runtime.settings import ActionSettings, Value
from runtime.tools.actions import argv, params
from runtime.tools.actions.programs import named_files
from runtime.tools.arguments import read_object, refuse_unknown, takes
from runtime.tools.contract import Args, BadCall, JobRequest, Live, Preview, Result, Tool, Workspace
from runtime.tools.credentials.files import named_in
from runtime.tools.process.command import ending, not_started, run_command
from runtime.tools.process.launch import run_process
from runtime.tools.process.output import Excerpt
from runtime.tools.waiting import in_thread

DEFINITION = "the action's definition"
_DRY_RUN_HEAD, _DRY_RUN_TAIL = 5_000, 1_000  # People read a dry run's output before they answer.
_CANNOT_RUN = (126, 127)


def action_tools(actions: Mapping[str, ActionSettings], folder: Path, secrets: Secrets) -> list[Tool]:
    return [
        (Queued if action.queue else Runbook)(name, action, folder, secrets)
        for name, action in actions.items()
    ]


class Runbook:
    main = ""

    def __init__(self, name: str, action: ActionSettings, folder: Path, secrets: Secrets) -> None:
        self._action, self._folder, self._secrets = action, folder, secrets
        self.risk: Risk = action.risk
        schema = {
            "type": "object",
            "properties": {key: params.schema(param) for key, param in action.params.items()},
            "required": [key for key, param in action.params.items() if param.default is None],
        }
        description = action.description or f"Run the {name} runbook."
        if action.background:
            description += " It runs in the background, and you get the result in a new turn."
        self.spec = ToolSpec(name, description, schema)

    def parse(self, args: str) -> Args:
        values = self._values(read_object(args, self.spec.name, self._action.params))
        for key in self._action.params:
            if key not in values:
                raise BadCall(f"'{key}' is missing. {takes(self.spec.name, self._action.params)}")
        # Fill every command now, so that a value which only `verify` cannot take is refused before any runs.
        self._argvs(values)
        return values

    def job(self, args: Args) -> JobRequest | None:
        return JobRequest(self._action.timeout or timedelta.max) if self._action.background else None

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        refuse_unknown(args, self.spec.name, self._action.params)
        pairs = _texts(self._values(args))
        chosen = {key: text for key, text in pairs.items() if text != self._action.params[key].default}
        return Subject(self.spec.name, self.risk, pairs=pairs, credential_files=named_in(chosen))

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        argvs, search = self._argvs(args), self._env(workspace, "")["PATH"]
        fingerprints = {DEFINITION: self._definition(str(self._folder))}
        for words in argvs.values():
            files = await in_thread(named_files, words, self._folder, search, workspace)
            fingerprints |= {self._secrets.mask(name): digest for name, digest in files.items()}
        return Preview(self.shown(args), fingerprints)

    def shown(self, args: Args) -> str:
        # The words are masked first, because quoting can break up a secret.
        return shlex.join(map(self._secrets.own.mask, self._argvs(args)["command"]))

    def timeout(self, workspace: Workspace) -> timedelta:
        return self._action.timeout or workspace.timeout

    def _grace(self, workspace: Workspace) -> timedelta:
        return self._action.stop_grace or workspace.stop_grace

    async def dry_run(self, args: Args, workspace: Workspace, call_id: str) -> str:
        """Return what the `preview` command prints, or an empty string if there is no such command."""
        if not (words := self._argvs(args).get("preview")):
            return ""
        excerpt = Excerpt(self._secrets, head=_DRY_RUN_HEAD, tail=_DRY_RUN_TAIL)
        timeout = self.timeout(workspace)
        try:
            env = self._env(workspace, call_id)
            code = await run_process(
                words,
                cwd=self._folder,
                env=env,
                timeout=timeout,
                grace=self._grace(workspace),
                feed=excerpt.feed,
                feed_may_use_thread=True,
            )
        except OSError as error:
            return f"[The preview failed. {not_started(error, self._folder, self._secrets).text}]"
        await in_thread(excerpt.feed, b"", last=True)
        text = excerpt.text("The preview is too long to show whole.").rstrip() or "(no output)"
        hint = ". A diff also exits 1 when it finds changes" if code == 1 else ""
        return text if code == 0 else f"{text}\n[The preview failed: {ending(code, timeout)}{hint}.]"

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        try:
            code, result = await self._run("command", args, workspace, call_id, live.progress)
        except OSError as error:
            return not_started(error, self._folder, self._secrets)
        # What it had asked of other machines may go on after we cut it off.
        return replace(result, unknown=self.risk == "write" and (code is None or code < 0))

    async def verify(self, args: Args, workspace: Workspace, call_id: str) -> Result | None:
        if not self._action.verify:
            return None
        try:
            code, result = await self._run("verify", args, workspace, call_id)
        except OSError as error:
            return replace(not_started(error, self._folder, self._secrets), unknown=True)
        return replace(result, unknown=code is None or code < 0 or code in _CANNOT_RUN)

    async def _run(
        self,
        phase: str,
        args: Args,
        workspace: Workspace,
        call_id: str,
        progress: Callable[[str], None] | None = None,
    ) -> tuple[int | None, Result]:
        return await run_command(
            self._argvs(args)[phase],
            self._secrets,
            workspace,
            name=call_id if phase == "command" else f"{phase}-{call_id}",
            cwd=self._folder,
            env=self._env(workspace, call_id),
            timeout=self.timeout(workspace),
            grace=self._grace(workspace),
            progress=progress,
        )

    def _values(self, given: Args) -> dict[str, Value]:
        """Return the checked values of the parameters that are given or have a default."""
        values = {}
        for key, param in self._action.params.items():
            value = param.default if given.get(key) is None else given[key]
            if value is not None:
                try:
                    values[key] = params.checked(param, value)
                except ValueError as error:
                    raise BadCall(self._secrets.mask(f"'{key}' {error}.")) from None
        return values

    def _argvs(self, args: Args) -> dict[str, list[str]]:
        return {phase: argv.fill(words, _texts(args)) for phase, words in self._action.argvs.items()}

    def _env(self, workspace: Workspace, call_id: str) -> dict[str, str]:
        own = {name: value.get_secret_value() for name, value in self._action.env.items()}
        return {**workspace.env, "HOME": os.path.expanduser("~"), **own, "SAYSO_CALL_ID": call_id}

    def _definition(self, folder: str) -> str:
        """Hash the definition without its secrets, so that none leaks and a new one voids no approval."""
        env = {
            name: MASK if params.looks_secret(name) else value.get_secret_value()
            for name, value in self._action.env.items()
        }
        whole = self._action.model_dump(mode="json", exclude={"description", "timeout", "stop_grace"}) | {
            "env": env
        }
        if not self._action.background:  # Approvals from before this key existed must still match.
            del whole["background"]
        text = json.dumps([folder, str(self._action.timeout), whole], sort_keys=True)
        return hashlib.sha256(self._secrets.own.mask(text).encode()).hexdigest()


class Queued(Runbook):
    """Stands in the bot for an action that workers run. See `runtime.workers`."""

    @property
    def queue(self) -> str:
        return self._action.queue or ""

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        if any(self._secrets.own.mask(text) != text for text in _texts(args).values()):
            raise BadCall("It holds one of the bot's own secrets, which are never sent to a worker.")
        # The folder is left out of the fingerprint, because a standby may have it elsewhere.
        return Preview(self.shown(args), {DEFINITION: self._definition("")})


def _texts(values: Args) -> dict[str, str]:
    return {key: params.as_text(value) for key, value in values.items()}
