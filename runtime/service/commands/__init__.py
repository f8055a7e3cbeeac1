"""The one list of chat commands. The help, an editor's list and Telegram's menu are made from it."""

from collections.abc import Callable
from dataclasses import dataclass

from runtime.protocol import Notice
from runtime.service.commands import (
    freeze,
    info,
    knowledge,
    mcp,
    policy,
    saved_items,
    talk,
    timeline,
    who,
    work,
)
from runtime.service.conversation import ConversationService


@dataclass(frozen=True)
class Command:
    run: Callable[[ConversationService, str], None]  # It gets the text after the command's name.
    about: str
    takes: str = ""
    admin_forms: tuple[str, ...] = ()
    # An approver need not be a member of the channel that a prompt was routed to.
    members_only: bool = True


def _help(service: ConversationService, _: str) -> None:
    forms = {f"!{name} {command.takes}": command.about for name, command in COMMANDS.items()}
    width = max(map(len, forms))
    lines = [f"{form:<{width}}  {about}" for form, about in forms.items()]
    lines += ["", "For admins:"]
    lines += [f"!{name} {form}" for name, command in COMMANDS.items() for form in command.admin_forms]
    service.reply(
        Notice("Ask in plain words. Anything risky waits until someone replies 1.", "\n".join(lines))
    )


COMMANDS = {
    "help": Command(_help, "List the commands"),
    "sh": Command(work.sh, "Run a shell command, with no model", "COMMAND"),
    "run": Command(work.run, "Run an action, or list them", "[ACTION k=v]"),
    "agent": Command(work.agent, "Hand a task to a coding agent", "NAME TEXT"),
    "approve": Command(work.approve, "Approve a prompt (or reply 1)", "CODE", members_only=False),
    "deny": Command(work.deny, "Deny a prompt (or reply 2)", "CODE [why]", members_only=False),
    "ask": Command(talk.ask, "Ask about an open prompt", "[CODE] TEXT", members_only=False),
    "retry": Command(work.retry, "Ask again after a prompt expired", "CODE", members_only=False),
    "pending": Command(info.pending, "List the prompts that are waiting"),
    "jobs": Command(work.jobs, "List the background jobs and watches"),
    "stop": Command(
        work.stop, "Stop this turn and its jobs, or one job", "[ID]", ("all",), members_only=False
    ),
    "undo": Command(work.undo, "Take back the last change"),
    "new": Command(work.new, "Forget this conversation"),
    "mute": Command(talk.mute, "In this thread, answer only mentions"),
    "unmute": Command(talk.unmute, "Follow this whole thread"),
    "status": Command(info.status, "Show what I am doing"),
    "usage": Command(info.usage, "Show tokens and cost"),
    "why": Command(info.why, "Explain the last turn"),
    "skills": Command(knowledge.skills, "List or search the skills and runbooks", "[WORDS]"),
    "history": Command(knowledge.history, "Search this channel's earlier work", "WORDS"),
    "timeline": Command(timeline.timeline, "Get a timeline for a postmortem", "[6h]"),
    "schedule": Command(saved_items.schedule, "List, add or remove schedules"),
    "memory": Command(saved_items.memory, "List this channel's notes"),
    "login": Command(info.login, "Get a link to the web console"),
    "who": Command(who.who, "Show who can approve here now"),
    "whoami": Command(info.whoami, "Show your id, and this channel's"),
    "policy": Command(
        policy.policy, "Show or test what runs unasked", "[test TOOL TEXT]", policy.ADMIN_FORMS
    ),
    "freeze": Command(freeze.freeze, "Make every change ask first", admin_forms=freeze.FORMS),
    "unfreeze": Command(freeze.unfreeze, "Lift a freeze", admin_forms=("[LABEL|all]",)),
    "mcp": Command(mcp.mcp, "List the MCP servers", admin_forms=("login NAME", "logout NAME")),
}
