"""The tool that restores files. Only `!undo` calls it, and the model is never offered it."""

import json
from pathlib import Path
from typing import TypedDict

from runtime.approvals import grants
from runtime.model.contract import ToolSpec
from runtime.policy.contract import Risk, Subject
from runtime.policy.judge import judge
from runtime.secrets import Secrets
from runtime.settings import Settings
from runtime.tools.builtin.registry import UNDO_TOOL
from runtime.tools.contract import Args, BadCall, Live, Preview, Result, Workspace
from runtime.tools.reach import shown
from runtime.tools.waiting import in_thread
from runtime.undo import changes, restoring, wording
from runtime.undo.changes import ChangeList
from runtime.undo.snapshot_store import SnapshotStore

_EXPIRED = "its changes to files, since their copies are no longer kept"


class UndoArguments(TypedDict):
    request: str  # This is the start of the request that is taken back.
    channel: str
    snapshots: list[str]  # These are the digests of the calls' lists of changes, in the order of the calls.
    not_undone: list[str]
    in_plan: bool  # With nothing to restore, a plan's step succeeds and a lone call is refused.


class UndoFiles:
    spec = ToolSpec(UNDO_TOOL, "Put back the files that an earlier request changed.", {"type": "object"})
    risk: Risk = "write"
    main = "request"

    def __init__(self, settings: Settings, secrets: Secrets, snapshots: Path) -> None:
        self._settings, self._secrets = settings, secrets
        self._store = SnapshotStore(snapshots, settings.undo)

    def parse(self, args: str) -> Args:
        return dict(json.loads(args))

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        return Subject(UNDO_TOOL, self.risk)

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        return await in_thread(self._preview, args, workspace)

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        return await in_thread(self._run, args, workspace)

    def _preview(self, args: Args, workspace: Workspace) -> Preview:
        changed, not_undone = self._load(args)
        planned = restoring.possible(self._store, workspace, changed)
        if not (planned.files or args["in_plan"]):
            raise BadCall(wording.nothing_to_restore(workspace, planned, not_undone))
        policy = grants.file_policy(self._settings, args["channel"])

        def may_show(name: str) -> bool:
            return judge(_file_call("read_file", "read", workspace, name), policy).effect == "allow"

        diffs = wording.Diffs(self._store, workspace, self._secrets, may_show)
        return Preview(
            wording.prompt_text(planned, diffs, changed.overlapped, not_undone),
            # Every other file is exactly as the turn left it, so these tell whether the prompt still holds.
            {wording.name_of(workspace, name): "left alone" for name in planned.left_alone},
            # A rule that guards a file against the file tools guards it against an undo too.
            tuple(
                _file_call(tool, "write", workspace, name)
                for name in planned.files
                for tool in ("write_file", "edit_file")
            ),
        )

    def _run(self, args: Args, workspace: Workspace) -> Result:
        changed, not_undone = self._load(args)
        done = restoring.restore(self._store, workspace, restoring.possible(self._store, workspace, changed))
        text = self._secrets.mask(wording.result_text(workspace, done, not_undone))
        return Result(not done.failed, text, wording.status_note(done))

    def _load(self, args: Args) -> tuple[ChangeList, list[str]]:
        if changed := changes.load(self._store, args["snapshots"]):
            return changed, args["not_undone"]
        return ChangeList({}), [_EXPIRED, *args["not_undone"]]


def _file_call(tool: str, risk: Risk, workspace: Workspace, name: str) -> Subject:
    relative = shown(workspace, workspace.folder / name)
    return Subject(tool, risk, paths=(f"{workspace.folder}/{relative}", relative))
