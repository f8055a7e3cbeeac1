"""`!mcp` lists the MCP servers, and signs the bot in to them or out of them."""

from runtime.protocol import Notice
from runtime.service.admin_controls import AdminControls
from runtime.service.base import Refused
from runtime.service.conversation import ConversationService


def mcp(service: ConversationService, text: str) -> None:
    verb, *names = text.split() or [""]
    match verb.lower(), names:
        case "", []:
            lines = [f"MCP server {name}: {health}" for name, health in service.status().servers.items()]
            service.reply(Notice("\n".join(lines) or "No MCP server is set up."))
        case "login", [name]:
            link = _admin(service).mcp_link(name)
            service.reply(
                Notice(
                    f"This link signs me in to {name}. Everyone who may use its tools will act as the "
                    f"account that you choose. It works once, within 10 minutes. Do not pass it on.\n{link}"
                )
            )
        case "logout", [name]:
            was_signed_in = _admin(service).mcp_sign_out(name)
            service.reply(
                Notice(f"Signed out of {name}." if was_signed_in else f"I was not signed in to {name}.")
            )
        case _:
            raise Refused("Send !mcp to list the servers, !mcp login NAME, or !mcp logout NAME.")


def _admin(service: ConversationService) -> AdminControls:
    return service.admin_controls(
        "mcp.refused", "Only an admin can sign me in to an MCP server, or out of one."
    )
