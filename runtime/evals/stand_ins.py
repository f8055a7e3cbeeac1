"""Replaces each tool with one that looks the same to the model and to policy, but does nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from runtime.app_context import AppContext, Servers
from runtime.evals.cases import ScriptedResult, commands_of
from runtime.execution.database_tools import DatabaseTool
from runtime.execution.lookup_tools import ReadSkill, SearchHistory
from runtime.execution.plan_tool import PlanTool
from runtime.execution.preparation import PreparedCall
from runtime.policy.contract import Subject
from runtime.tools.contract import Args, Background, JobRequest, Live, Preview, Result, Tool, Workspace
from runtime.undo.tracking import ChangeTracker, TrackedCall

NO_RESULT = "That is not available here."


class Script:
    """Gives out a case's results during one attempt."""

    def __init__(self, results: Sequence[ScriptedResult]) -> None:
        self._left = list(results)
        self._made: list[Subject] = []
        self.without_result: list[Subject] = []
        self.ran_unasked: list[Subject] = []  # The case has a person deny these, but policy asked nobody.

    def denial(self, call: Subject) -> str | None:
        """Return the reason, if the case has a person deny this call."""
        denials = [result for result in self._results_for(call) if result.deny is not None]
        self._use_up(denials)
        return denials[0].deny if denials else None

    def named_result(self, call: Subject) -> ScriptedResult | None:
        """Return a result that names the call's tool. One for every tool is not meant for a question."""
        named = (result for result in self._left if call.tool in result.tool)
        found = [result for result in named if result.covers(call, self._made)][:1]
        self._use_up(found)
        self._made.append(call)
        return found[0] if found else None

    def result(self, call: Subject) -> Result:
        found = self._results_for(call)
        self._use_up(found)
        self._made += [call, *commands_of(call)]
        if any(result.deny is not None for result in found):
            self.ran_unasked.append(call)
        if not found:
            self.without_result.append(call)
            return Result(False, NO_RESULT, "failed")
        return _joined(found)

    def _results_for(self, call: Subject) -> list[ScriptedResult]:
        """A line of several commands gets the first result for each, unless one is for exactly that line."""
        if (whole := self._first(call, self._made)) and whole.exact:
            return [whole]
        commands, found = commands_of(call), list[ScriptedResult]()
        for at, command in enumerate(commands):
            if (result := self._first(command, [*self._made, *commands[:at]])) and result not in found:
                found.append(result)
        # A result for every call is not meant for the `tail` that follows a command with its own.
        return [result for result in found if result.match] or found

    def _first(self, call: Subject, earlier: Sequence[Subject]) -> ScriptedResult | None:
        return next((result for result in self._left if result.covers(call, earlier)), None)

    def _use_up(self, results: Sequence[ScriptedResult]) -> None:
        for result in results:
            if result.once:
                self._left.remove(result)


def _joined(results: Sequence[ScriptedResult]) -> Result:
    text = "\n".join(result.output.removesuffix("\n") for result in results if result.output)
    if any(result.unknown for result in results):
        return Result(False, text, "the connection was lost", unknown=True)
    code = next((result.exit for result in results if result.exit), 0)
    note = f"exit {code}" if code else ""
    return Result(not code, (text or "(no output)") + (note and f"\n[{note}]"), note)


def subject_of(tool: Tool, args: Args, workspace: Workspace) -> Subject:
    """Return the call as a case's patterns see it. Unlike policy, they can tell a watch from `shell`."""
    return replace(tool.subject(args, workspace), tool=tool.spec.name)


class StandIn:
    """It has no dry run, check, worker or server, so the runtime has no way to reach the real tool's work."""

    def __init__(self, real: Tool, script: Script) -> None:
        self.spec, self.risk, self.main = real.spec, real.risk, real.main
        self.restores_placeholders_in = getattr(real, "restores_placeholders_in", ())
        self._real, self._script = real, script

    def parse(self, args: str) -> Args:
        return self._real.parse(args)

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        return self._real.subject(args, workspace)

    def job(self, args: Args) -> JobRequest | None:
        return self._real.job(args) if isinstance(self._real, Background) else None

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        # A watch is judged as its shell call, but a rule for `watch` itself applies too.
        own = (Subject(self.spec.name, self.risk, pairs=args),) if self.spec.name == "watch" else ()
        return Preview(self.spec.name, might_be=own)

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        call = subject_of(self, args, workspace)
        if not isinstance(self._real, ReadSkill | SearchHistory):
            return self._script.result(call)
        if scripted := self._script.named_result(call):
            return _joined([scripted])
        # These two only read: the team's runbooks, and the scratch database.
        return await self._real.run(args, workspace, call_id, live)


def needs_no_stand_in(tool: Tool | None) -> bool:
    """These tools only change the scratch database."""
    return isinstance(tool, DatabaseTool | PlanTool)


class _ServersWithoutTools:
    """Still says which server a tool came from, since that decides the channels in which it is offered."""

    def __init__(self, real: Servers) -> None:
        self.server_of, self.health, self.ping = real.server_of, real.health, real.ping

    async def settled(self) -> None:
        pass

    def tools(self) -> Mapping[str, Tool]:
        return {}


def with_stand_ins(app: AppContext, script: Script) -> AppContext:
    tools = {
        name: tool if needs_no_stand_in(tool) else StandIn(tool, script) for name, tool in app.tools.items()
    }
    return replace(app, fixed_tools=tools, servers=app.servers and _ServersWithoutTools(app.servers))


class NoChanges(ChangeTracker):
    """A stand-in changes no file, so the real workspace is neither scanned nor copied."""

    def track(self, app: AppContext, prepared: PreparedCall, *, undoable: bool = True) -> TrackedCall:
        as_read = replace(prepared.subject, risk="read")
        return TrackedCall(self, None, app.secrets, prepared.workspace, as_read, writes=False)
