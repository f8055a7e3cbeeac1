"""What a call would do if it ran now. It may read the disk, so it is found outside any transaction."""

from dataclasses import dataclass, replace

from runtime.app_context import AppContext
from runtime.audit import chain
from runtime.policy.contract import Subject
from runtime.store.tables import Call
from runtime.tools.contract import Action, Args, BadCall, Deed, Preview, Tool, Workspace


@dataclass(frozen=True)
class Look:
    """A call as it would run right now."""

    tool: Tool
    args: Args
    workspace: Workspace
    subject: Subject
    shown: str
    witnesses: dict[str, str]
    rehearsal: str | None = ""  # its preview command's output; None until that has run
    problem: str = ""  # why it could only fail; told only if policy does not deny it
    unclaimed: bool = False  # it runs on a worker, and none is ready for it yet
    deed: Deed | None = None  # set for a part of a running call, whose tool `tool` is


async def look_at(app: AppContext, channel: str, call: Call) -> Look | BadCall:
    await app.settled()
    tools, workspace = app.tools_in(channel), app.workspaces.of(channel)
    if not (tool := tools.get(call.tool)):
        return BadCall(f"There is no such tool here. The tools are: {', '.join(tools) or 'none'}.")
    try:
        args = tool.parse(app.secrets.unseal(call.args, call.seals))
        look = Look(tool, args, workspace, tool.subject(args, workspace), "", {})
    except KeyError:
        return BadCall("It holds a secret that is no longer in the config.")
    except BadCall as error:
        return error
    try:
        return _previewed(app, look, await tool.preview(args, workspace))
    except BadCall as error:
        return replace(look, problem=str(error))


async def look_at_deed(app: AppContext, channel: str, tool: Tool, deed: Deed) -> Look:
    look = Look(tool, deed.args, app.workspaces.of(channel), deed.subjects[0], "", {}, deed=deed)
    try:
        return _previewed(app, look, await deed.preview(look.workspace))
    except BadCall as error:
        return replace(look, problem=str(error))


def _previewed(app: AppContext, look: Look, preview: Preview) -> Look:
    tool, workspace = look.tool, look.workspace
    witnesses = {app.secrets.mask(name): digest for name, digest in preview.witnesses.items()}
    witnesses["the tool's definition"] = chain.digest([dict(tool.spec.schema), tool.risk])
    reach = (workspace.folder, workspace.read, workspace.write, workspace.sandboxed, workspace.network)
    witnesses["the workspace's settings"] = chain.digest(repr(reach))
    rehearsal = None if isinstance(tool, Action) else ""
    return replace(look, shown=app.secrets.mask(preview.text), witnesses=witnesses, rehearsal=rehearsal)
