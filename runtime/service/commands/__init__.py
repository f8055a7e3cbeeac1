"""The commands for members. Each takes the desk and the text after its name."""

from collections.abc import Callable

from runtime.service.commands import about, mcp, policy, saved_items, work
from runtime.service.conversation import ConversationService

COMMANDS: dict[str, Callable[[ConversationService, str], None]] = {
    "help": about.show_help,
    "status": about.status,
    "whoami": about.whoami,
    "pending": about.pending,
    "usage": about.usage,
    "stop": work.stop,
    "new": work.new,
    "sh": work.sh,
    "run": work.run,
    "agent": work.agent,
    "login": about.login,
    "mcp": mcp.mcp,
    "why": about.why,
    "memory": saved_items.memory,
    "schedule": saved_items.schedule,
    "policy": policy.policy,
}
