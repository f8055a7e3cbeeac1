"""Finds what a call would do if it ran now. This may read the disk, so it runs outside any transaction."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto

from runtime.app_context import AppContext
from runtime.audit import chain
from runtime.execution.database_tools import DatabaseTool
from runtime.execution.plan_tool import PlanTool
from runtime.policy.contract import Subject
from runtime.secrets import PLACEHOLDER, MissingSecret, is_long
from runtime.store.tables import Call
from runtime.tools.actions.tool import Queued
from runtime.tools.contract import (
    Action,
    Args,
    Background,
    BadCall,
    JobRequest,
    Preview,
    Remote,
    SubcallRequest,
    Tool,
    Workspace,
)
from runtime.tools.waiting import in_thread
from runtime.util.large_work import off_loop

_TOOL, _REACH = "the tool's definition", "the workspace's settings"
GENERAL_FINGERPRINTS = {_TOOL, _REACH}  # Every call has these, beside those of the files that it names.


class Executor(Enum):
    """Where a call runs."""

    PROCESS = auto()  # It runs in this process, after `started` has committed.
    TRANSACTION = auto()  # It only changes rows, so it runs in the transaction that starts it.
    WORKER = auto()
    PLAN = auto()  # It is a plan, whose steps are calls of their own.
    BACKGROUND = auto()  # It runs in this process as a job, and its turn does not wait for it.


def executor_of(tool: Tool) -> Executor:
    match tool:
        case DatabaseTool():
            return Executor.TRANSACTION
        case Queued():
            return Executor.WORKER
        case PlanTool():
            return Executor.PLAN
        case _:
            return Executor.PROCESS


@dataclass(frozen=True)
class PreparedCall:
    """A call as it would run right now."""

    tool: Tool
    args: Args
    workspace: Workspace
    subject: Subject
    executor: Executor = Executor.PROCESS
    action: Action | None = None  # This is the tool again, if it has a dry run and a check.
    remote: bool = False  # Its work may go on elsewhere after a stop.
    shown: str = ""
    fingerprints: dict[str, str] = field(default_factory=dict)
    # This is what an action's preview command printed, or None until that has run.
    dry_run_output: str | None = ""
    problem: str = ""  # This says why the call could only fail. It is reported unless policy denies the call.
    unclaimed: bool = False  # The call runs on a worker, and none is ready for it yet.
    might_be: tuple[Subject, ...] = ()  # Only deny and ask rules see these.
    job: JobRequest | None = None  # This is set if the call runs in the background.
    subcall: SubcallRequest | None = None  # This is set for a subcall, and `tool` is then its parent's.
    app: AppContext | None = field(default=None, repr=False)  # Its tool and workspace came from this.


async def prepare(app: AppContext, channel: str, call: Call) -> PreparedCall | BadCall:
    await app.settled()
    tools, workspace = (
        app.tools_in(channel, undoing="undoes_turn" in call.evidence),
        app.workspaces.of(channel),
    )
    if not (tool := tools.get(call.tool)):
        return BadCall(f"There is no such tool here. The tools are: {', '.join(tools) or 'none'}.")
    try:
        text = app.secrets.unseal(call.args, call.seals)
        if restored := getattr(tool, "restores_placeholders_in", ()):
            _refuse_placeholders(repr([arg for key, arg in tool.parse(text).items() if key not in restored]))
        else:
            _refuse_placeholders(text)
        args = await off_loop(lambda: tool.parse(text), if_large=is_long(text))
        subject = await in_thread(
            tool.subject, args, workspace
        )  # It may search folders for credential files.
    except MissingSecret as error:
        return BadCall(str(error))
    except BadCall as error:
        return error
    action, remote = tool if isinstance(tool, Action) else None, isinstance(tool, Remote) and tool.remote
    prepared = PreparedCall(tool, args, workspace, subject, executor_of(tool), action, remote, app=app)
    if isinstance(tool, Background) and (job := tool.job(args)):
        job = replace(job, timeout=min(job.timeout, app.settings.limits.job_time))
        prepared = replace(prepared, executor=Executor.BACKGROUND, job=job)
    try:
        return await _previewed(app, prepared, await tool.preview(args, workspace))
    except BadCall as error:
        return replace(prepared, problem=str(error))


async def prepare_subcall(app: AppContext, channel: str, tool: Tool, subcall: SubcallRequest) -> PreparedCall:
    prepared = PreparedCall(
        tool, subcall.args, app.workspaces.of(channel), subcall.subjects[0], subcall=subcall
    )
    try:
        _refuse_placeholders(repr(subcall.args))
        return await _previewed(app, prepared, await subcall.preview(prepared.workspace))
    except BadCall as error:
        return replace(prepared, problem=str(error))


def _refuse_placeholders(arguments: str) -> None:
    """A call that ran with a placeholder would store or send that text in place of the real secret."""
    if found := PLACEHOLDER.search(arguments):
        raise BadCall(
            f"{found[0]} is a placeholder for a masked secret, not the secret itself. Only write_file and "
            "edit_file can put it back, in the file that it came from. Have a command read the value from "
            "where it is kept, without printing it."
        )


async def _previewed(app: AppContext, prepared: PreparedCall, preview: Preview) -> PreparedCall:
    tool, workspace = prepared.tool, prepared.workspace
    fingerprints = {app.secrets.mask(name): digest for name, digest in preview.witnesses.items()}
    schema = getattr(tool, "fingerprinted_schema", tool.spec.schema)
    fingerprints[_TOOL] = chain.digest([dict(schema), tool.risk])
    reach = (workspace.folder, workspace.read, workspace.write, workspace.sandboxed, workspace.network)
    fingerprints[_REACH] = chain.digest(repr(reach))
    shown = await off_loop(lambda: app.secrets.mask_call(preview.text), if_large=is_long(preview.text))
    output = None if prepared.action else ""
    return replace(
        prepared, shown=shown, fingerprints=fingerprints, dry_run_output=output, might_be=preview.might_be
    )
