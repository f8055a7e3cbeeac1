"""The Slack app that we need, and a link that creates it."""

import json
import re
from typing import Any
from urllib.parse import quote

NEEDED = ("chat:write",)
# Each optional scope is listed with what goes wrong without it.
OPTIONAL = {
    "users:read": "names are not shown and slack:* admits nobody",
    "files:read": "attached files are not read",
    "files:write": "files are not posted",
    "reactions:write": "requests get no reaction",
    "im:history": "direct messages are not heard",
    "mpim:history": "group direct messages are not heard",
    "channels:history": "public channels are not heard",
    "groups:history": "private channels are not heard",
}
# An app that looks up no user group does not miss this scope, and a group that needs it says so itself.
FOR_GROUPS = "usergroups:read"
# Without these, the console shows a channel that has no label by its id.
FOR_NAMES = ("channels:read", "groups:read")
SCOPES = (*NEEDED, *OPTIONAL, FOR_GROUPS, *FOR_NAMES)
EVENTS: tuple[str, ...] = ("message.im", "message.mpim", "message.channels", "message.groups")
EVENTS += ("subteam_members_changed", "subteam_updated", "user_change")


def manifest(name: str = "sayso", request_url: str | None = None) -> dict[str, Any]:
    """Build the manifest for Socket Mode, or for the Events API if `request_url` is given."""
    address = {"request_url": request_url} if request_url else {}
    # Slack allows 35 characters in an app's name, and only these characters in its bot's name.
    handle = re.sub(r"[^a-z0-9._-]+", "-", name.lower()).strip("-")[:80] or "sayso"
    return {
        "display_information": {"name": name[:35], "description": "An agent that acts only on your say-so"},
        "features": {
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "bot_user": {"display_name": handle, "always_online": True},
        },
        "oauth_config": {"scopes": {"bot": list(SCOPES)}},
        "settings": {
            "event_subscriptions": {**address, "bot_events": list(EVENTS)},
            "interactivity": {"is_enabled": True, **address},
            "socket_mode_enabled": not request_url,
            "token_rotation_enabled": False,
        },
    }


def create_app_link(name: str = "sayso", request_url: str | None = None) -> str:
    """Return a link to Slack's create-app page with the manifest filled in."""
    text = json.dumps(manifest(name, request_url), separators=(",", ":"))
    return f"https://api.slack.com/apps?new_app=1&manifest_json={quote(text, safe='')}"
