"""The commands for members. Each takes the desk and the text after its name."""

from collections.abc import Callable

from runtime.service.commands import info, mcp, policy, saved_items, work
from runtime.service.conversation import ConversationService

COMMANDS: dict[str, Callable[[ConversationService, str], None]] = {
    "help": info.show_help,
    "status": info.status,
    "whoami": info.whoami,
    "pending": info.pending,
    "usage": info.usage,
    "stop": work.stop,
    "new": work.new,
    "sh": work.sh,
    "run": work.run,
    "agent": work.agent,
    "login": info.login,
    "mcp": mcp.mcp,
    "why": info.why,
    "memory": saved_items.memory,
    "schedule": saved_items.schedule,
    "policy": policy.policy,
}
