"""Checks the [mcp.NAME] and [hooks.NAME] tables."""

import re
from urllib.parse import urlsplit

from bot.config.raw_config import Draft
from bot.config.tables import BotSettings
from bot.config.transports import is_loopback
from bot.config.values import OWN_ENV
from runtime.mcp.sign_ins import KEY_VARIABLE, SHORTEST_KEY
from runtime.tools.actions.argv import NAME


def check_servers(draft: Draft, settings: BotSettings) -> None:
    for name, server in settings.mcp.items():
        key = ("mcp", name)
        # Its tools are named NAME__tool, which must split in only one way and fit in 64 characters.
        if not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9-])*", name) or len(name) > 32:
            draft.fault(key, "name it with a letter, then up to 31 letters, digits, - or single inner _")
        if (server.command is None) == (server.url is None):
            draft.fault(key, "give either command, to start a server, or url, to reach one")
        elif server.command and server.headers:
            draft.fault((*key, "headers"), "only a server with a url takes headers; use env for a command")
        elif server.url and server.env:
            draft.fault((*key, "env"), "only a server with a command takes env; use headers for a url")
        if server.command and not server.command[0].strip():
            draft.fault((*key, "command", 0), "it is empty; name the program")
        for header in server.headers:
            if not re.fullmatch(r"[A-Za-z0-9_.-]+", header):
                draft.fault((*key, "headers", header), "write a header's name, such as Authorization")
        _check_oauth(draft, settings, name)
    for place, _ in draft.find(*OWN_ENV):
        if not re.fullmatch(NAME, str(place[-1])):
            draft.fault(place, "name a variable with letters, digits and _, such as API_TOKEN")
    for name, hook in settings.hooks.items():
        if (hook.token is None) == (hook.secret is None):
            fix = "give either token, which the sender sends, or secret, with which it signs"
            draft.fault(("hooks", name, "token"), fix)
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
            draft.fault(("hooks", name), "name it with up to 64 letters, digits, - or _, as it ends a URL")
        if settings.http is None:
            draft.fault(("hooks", name), "a hook needs the HTTP server; add an [http] table, or set PORT")


def _check_oauth(draft: Draft, settings: BotSettings, name: str) -> None:
    server, key = settings.mcp[name], ("mcp", name, "oauth")
    if not (oauth := server.oauth):
        return
    if not server.url:
        draft.fault(key, "only a server with a url takes OAuth; give a command its token in env")
        return
    for place, url in ((("mcp", name, "url"), server.url), ((*key, "issuer"), oauth.issuer)):
        if not url or draft.is_faulty(place):
            continue
        parts = urlsplit(url)
        if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
            draft.fault(place, "OAuth tokens need https, except on loopback")
        elif "@" in parts.netloc or parts.fragment:
            draft.fault(place, "with OAuth, write it with no user, password or #")
    for header in server.headers:
        if header.lower() == "authorization":
            draft.fault(("mcp", name, "headers", header), "OAuth sets this header; remove one of the two")
    for number, scope in enumerate(oauth.scopes or ()):
        if not re.fullmatch(r"[!#-\[\]-~]+", scope):
            draft.fault((*key, "scopes", number), 'write each scope by itself, such as ["read", "write"]')
    needed = [] if oauth.signs_in else ["issuer", "client_id", "client_secret"]
    needed += ["issuer", "client_id"] if oauth.client_id is not None or oauth.client_secret else []
    if missing := [part for part in dict.fromkeys(needed) if not getattr(oauth, part)]:
        draft.fault(key, f"add {' and '.join(missing)}, from where you registered the client")
    if not oauth.signs_in:
        return
    if not (settings.http and settings.http.url):
        draft.fault(key, "a sign-in returns to the bot's HTTP server; add [http] with its public_url")
    if len(draft.environ.get(KEY_VARIABLE, "").strip()) < SHORTEST_KEY:
        draft.fault(
            key,
            f"a sign-in is stored encrypted; set {KEY_VARIABLE}, in the environment or the .env, "
            f"to {SHORTEST_KEY} or more random characters, such as the output of `openssl rand -hex 32`",
        )
