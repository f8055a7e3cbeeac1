"""The `plan` tool's definition and arguments. `runtime.plans` judges a plan and runs its steps."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from runtime.model.contract import ToolSpec
from runtime.policy.contract import Risk, Subject
from runtime.tools.arguments import read_object, refuse_unknown
from runtime.tools.contract import Args, BadCall, Live, Preview, Result, Workspace

MOST_STEPS = 20
_LONGEST_TITLE = 120
_CALL = {"tool": {"type": "string"}, "args": {"type": "object", "description": "That tool's arguments."}}
_UNDO = {"type": "object", "properties": _CALL, "required": ["tool", "args"]}
_STEP = {"type": "object", "properties": _CALL | {"undo": _UNDO}, "required": ["tool", "args"]}


@dataclass(frozen=True)
class PlannedCall:
    """A step, or the undo of one."""

    number: int  # This is the step's number, counting from 1.
    is_undo: bool
    tool: str
    args: str  # This is JSON.

    @property
    def name(self) -> str:
        return f"undo of step {self.number}" if self.is_undo else f"step {self.number}"

    @property
    def part(self) -> int:
        """Its place in the order of running, in which undos follow all steps and go last first."""
        return 2 * MOST_STEPS + 1 - self.number if self.is_undo else self.number


class PlanTool:
    spec = ToolSpec(
        "plan",
        "Use this whenever a change takes two or more calls. People approve all its steps at once, and they "
        "run in order. If a step fails, each finished step's undo runs, last first. Give every step that "
        "changes something an undo, and add steps that check the result.",
        {
            "type": "object",
            "properties": {"title": {"type": "string"}, "steps": {"type": "array", "items": _STEP}},
            "required": ["title", "steps"],
        },
    )
    risk: Risk = "read"  # The plan does nothing itself. Each of its steps is judged as a call.
    main = ""
    restores_placeholders_in = ("steps",)  # Each step's own tool says whether it takes a placeholder.

    def parse(self, args: str) -> Args:
        given = read_object(args, "plan", ("title", "steps"))
        title, steps = given.get("title"), given.get("steps")
        if not (isinstance(title, str) and 0 < len(title.strip()) <= _LONGEST_TITLE):
            raise BadCall(f"'title' must be a text of 1 to {_LONGEST_TITLE} characters.")
        if not (isinstance(steps, list) and 0 < len(steps) <= MOST_STEPS):
            raise BadCall(f"'steps' must be a list of 1 to {MOST_STEPS} steps.")
        for number, step in enumerate(steps, 1):
            _check_call(step, f"Step {number}", ("tool", "args", "undo"))
            if step.get("undo") is not None:
                _check_call(step["undo"], f"The undo of step {number}", ("tool", "args"))
        return {"title": " ".join(title.split()), "steps": steps}

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        return Subject("plan", self.risk, pairs={"title": args.get("title", "")})

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        return Preview(args["title"])

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        raise TypeError("A plan runs through runtime.plans.")


def planned_calls(args: Args) -> list[PlannedCall]:
    """List each step, followed by its undo if it has one. `args` have passed `PlanTool.parse`."""
    return [
        PlannedCall(number, is_undo, call["tool"], json.dumps(call["args"], ensure_ascii=False))
        for number, step in enumerate(args["steps"], 1)
        for is_undo, call in ((False, step), (True, step.get("undo")))
        if call
    ]


def _check_call(call: Any, name: str, keys: Sequence[str]) -> None:
    if not (
        isinstance(call, dict) and isinstance(call.get("tool"), str) and isinstance(call.get("args"), dict)
    ):
        raise BadCall(f'{name} must be an object like {{"tool": "shell", "args": {{"command": "ls"}}}}.')
    refuse_unknown(call, name, keys)
