"""Lists the built-in tools."""

from runtime.secrets import Secrets
from runtime.tools.builtin.files import EditFile, ListFiles, ReadFile, SendFile, WriteFile
from runtime.tools.builtin.shell import Shell
from runtime.tools.builtin.watch import Watch
from runtime.tools.contract import Tool

UNDO_TOOL = "undo_files"  # Only `!undo` can call this tool.
SKILL_TOOL = "read_skill"  # This is offered only in channels that have skills.


def builtin_tools(secrets: Secrets) -> list[Tool]:
    kinds = (Shell, ReadFile, ListFiles, WriteFile, EditFile, SendFile, Watch)
    return [kind(secrets) for kind in kinds]


def builtin_names() -> list[str]:
    """Return the names of all built-in tools, including those that work on the database."""
    return [
        *(tool.spec.name for tool in builtin_tools(Secrets({}))),
        "ask_user",
        "remember",
        "schedule",
        UNDO_TOOL,
    ]
