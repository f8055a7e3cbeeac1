"""The tool that hands a task to a coding agent."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial

from runtime.policy.contract import Risk, Subject
from runtime.protocol import Failure, Place
from runtime.secrets import Secrets
from runtime.settings import AgentSettings
from runtime.tools.agents.pool import AllBusy, Pool
from runtime.tools.agents.process import Broken, NeedsLogin, Process
from runtime.tools.agents.task import Task
from runtime.tools.arguments import Param, Signature
from runtime.tools.contract import Args, BadCall, Live, LiveHere, Preview, Result, Workspace
from runtime.tools.process.output import Output
from runtime.tools.waiting import in_thread

START_UP = 60.0  # These seconds include the time to load an earlier session.

_ABOUT = (
    "Hand a task to a coding agent that works in the workspace. It remembers its earlier tasks in this "
    "conversation, but sees nothing else of it. People read its words as it writes them: do not repeat them."
)
_CUT_SHORT = {
    "max_tokens": "it reached its output limit",
    "max_turn_requests": "it reached its limit on steps",
    "refusal": "it refused",
    "cancelled": "it gave up",
}


class AgentTool:
    risk: Risk = "write"
    main = "task"

    def __init__(self, name: str, settings: AgentSettings, secrets: Secrets) -> None:
        about = f"{settings.description} {_ABOUT}".strip()
        self._signature = Signature(name, about, task=Param("What to do, with all that it needs to know."))
        self.spec = self._signature.spec
        self.how_to_go_on = f"The task was interrupted. Check what it left, then send: !agent {name} go on"
        self.pool = Pool(name, settings, secrets)
        self._name, self._settings, self._secrets = name, settings, secrets

    def parse(self, args: str) -> Args:
        parsed = self._signature.parse(args)
        if not parsed["task"].strip():
            raise BadCall("'task' is empty.")
        return parsed

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        return Subject(self._name, self.risk, pairs={"task": args["task"]}, needs_sandbox=True)

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        if workspace.refusal:
            raise BadCall(workspace.refusal)
        return Preview(args["task"])

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        assert isinstance(live, LiveHere)
        session, task = await live.recall(), None
        try:
            async with self.pool.lease(live.place, workspace, session) as process:
                lead = "" if process.session else await self._start(process, session, live)
                await live.keep(process.session)
                task = Task(self._name, process, live, self._secrets)
                # Agents take a leading / for a command of their own, which may change what they ask about.
                text = f"Task: {args['task']}" if args["task"].lstrip().startswith("/") else args["task"]
                stopped = await task.run(text, self._settings.timeout)
        except AllBusy:
            limit = f"agents.{self._name}.processes is {self._settings.processes}"
            what = f"{self._name} is busy in other conversations ({limit})."
            return self._failed(what, "Ask again when one of them has finished.", "busy")
        except Broken as error:
            return process.reports.add_to(self._broke(process, error, began=task is not None))
        result = await in_thread(self._result, lead + task.final_text, stopped, workspace, call_id)
        return process.reports.add_to(result)

    async def _start(self, process: Process, session: str, live: LiveHere) -> str:
        """Open the agent's session. Returns the notice that the chat was given, if there was one."""
        try:
            async with asyncio.timeout(START_UP):
                await process.open(session)
        except TimeoutError:
            raise Broken(f"it was not ready within {START_UP:g}s") from None
        if session in ("", process.session):
            return ""
        live.say(
            told := f"({self._name} could not resume its earlier conversation, so it starts afresh.)\n\n"
        )
        return told

    def _result(self, text: str, stopped: str, workspace: Workspace, call_id: str) -> Result:
        note = _CUT_SHORT.get(stopped, "")
        with closing(Output(self._secrets, workspace)) as output:
            output.feed(((text or "(It said nothing.)") + (note and f"\n[{note}]")).encode(), last=True)
            return Result(not note, output.finish(call_id), note, said=bool(text))

    def _broke(self, process: Process, error: Broken, *, began: bool) -> Result:
        printed = process.last_output and f" Its last output: {process.last_output.rstrip('.')}."
        what = f"{self._name} failed: {error}.{printed}"
        if isinstance(error, NeedsLogin):
            home = process.workspace.homes / self._name
            table = f"agents.{self._name}.env"
            where = " or ".join(f"{table}.{name}" for name in error.variables) or table
            fix = f"An admin can put its API key in {where}, or log it in with HOME={home}"
            return self._failed(what, fix, "needs a login")
        if began:
            return replace(self._failed(what, self.how_to_go_on, str(error)), unknown=True)
        fix = f"An admin should check agents.{self._name}.command, and that the sandbox can read the program."
        return self._failed(what, f"{fix} If it worked here before, try !new.", "did not start")

    def _failed(self, what: str, fix: str, note: str) -> Result:
        return Result(False, self._secrets.mask(what), note, said=True, failure=Failure("tool", what, fix))


class Agents:
    """The configured agents. Their processes keep running through a reload that does not affect them."""

    def __init__(
        self, settings: Mapping[str, AgentSettings], secrets: Secrets, older: "Agents | None" = None
    ) -> None:
        same = {name for name, table in settings.items() if older and older._settings.get(name) == table}
        kept = {tool.spec.name: tool for tool in (older.tools if older else ()) if tool.spec.name in same}
        self._settings: Mapping[str, AgentSettings] = settings
        self.tools: list[AgentTool] = [
            kept.get(name) or AgentTool(name, table, secrets) for name, table in settings.items()
        ]

    async def review(self, newer: "Agents | None", may_stay: Callable[[str, Place, Workspace], bool]) -> None:
        """End each process that the new settings rule out. `may_stay` is given the agent's name first."""
        for tool in self.tools:
            if newer and tool in newer.tools:
                why = "it was ended, as this channel's settings changed"
                await tool.pool.end_unless(partial(may_stay, tool.spec.name), why)
            else:
                await tool.pool.end_unless(lambda *_: False, "it was ended, as its settings changed")

    async def close(self) -> None:
        await asyncio.gather(
            *(tool.pool.end_unless(lambda *_: False, "I am stopping") for tool in self.tools)
        )
