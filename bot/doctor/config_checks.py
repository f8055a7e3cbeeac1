"""Checks that the config loads, that someone has access, and that the HTTP port is free."""

import errno
import re
import shlex
import socket
import stat

from bot.config import BotSettings, Config
from hosts.web.host import signed_in
from runtime.access import Access, LookedUp
from runtime.approvals.satisfiable import check_satisfiable
from runtime.protocol import Finding, StartupError
from runtime.util.text import counted

_CORRECT = "Correct that, then run this again."


def unloaded(error: StartupError) -> list[Finding]:
    """Turn the loader's error into findings. Each line has a place, then a fix or a problem and a fix."""
    found = []
    for line in str(error).splitlines():
        text, _, fix = line.partition("; ")
        if bare := re.fullmatch(r"(.*?): ((?:write|name|give|set) .*)", text):
            text, fix = f"{bare[1]} is not valid", line[bare.start(2) :]
        fix = fix[0].upper() + fix[1:] if fix else _CORRECT
        found.append(Finding("fault", _sentence(text), _sentence(fix)))
    return found


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def refused(error: StartupError) -> Finding:
    """Turn a start-up error into a finding. Its first sentence is the fault, and the rest is the fix."""
    text, *fix = re.split(r"(?<=\.) (?=[A-Z])", str(error), maxsplit=1)
    return Finding("fault", f"{error.key}: {text}" if error.key else text, "".join(fix) or _CORRECT)


def findings(config: Config) -> list[Finding]:
    settings, hosts = config.settings, config.settings.hosts
    source = f"{config.file} loads." if config.file else "No config file, so only the environment is read."
    found = [Finding("ok", source)]
    env = config.file and config.file.with_name(".env")
    if env and env.is_file() and env.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH):
        text = f"Other users of this machine can read {env}."
        found.append(Finding("warning", text, f"chmod 600 {shlex.quote(str(env))}"))
    if not hosts:
        text = "No platform is set up. `sayso chat` works, but `sayso run` has nothing to serve."
        found.append(Finding("warning", text, "Run `sayso init`, or add [slack], [telegram] or [http]."))
    if settings.access.admins:
        found.append(Finding("ok", f"[access] names {counted(len(settings.access.admins), 'admin')}."))
    else:
        fix = "Add your id to admins under [access]. Send the bot a direct message to learn it."
        if hosts == ["web"]:
            fix = "Add a name from [people] to admins under [access]."
        found.append(Finding("warning", "Nobody is an admin, except at the terminal.", fix))
    try:
        if not hosts:  # Check it as `sayso chat` would, where whoever types is an admin.
            access = settings.access.model_copy(update={"admins": [*settings.access.admins, "terminal:you"]})
            settings = settings.model_copy(update={"access": access})
        check_satisfiable(settings, frozenset(hosts or ["terminal"]))
    except StartupError as error:
        found.append(refused(error))
    return found + _web_access(config.settings)


def _web_access(settings: BotSettings) -> list[Finding]:
    if not (http := settings.http):
        return []
    # A group that is looked up may admit any of them later.
    anyone_listed = Access(settings, looked_up=LookedUp(dict.fromkeys(settings.groups, tuple(http.tokens))))
    fix = "Name them under [access], or remove the token."
    found = [
        Finding("warning", f"{name} has a token, but is not a member, so it is refused.", fix)
        for name in http.tokens
        if not anyone_listed.knows(signed_in(name, name))
    ]
    if http.url:
        found.append(Finding("ok", f"The console is at {http.url}. `sayso login PERSON` gives a link."))
    elif settings.hosts == ["web"] and not http.tokens:
        fix = "Set http.public_url for the console, or http.tokens for the API."
        found.append(Finding("warning", "Only HTTP is served, and nobody can sign in to it.", fix))
    return found


def port(config: Config, running: bool) -> list[Finding]:
    if not (http := config.settings.http):
        return []
    try:
        for family, kind, _, _, address in socket.getaddrinfo(http.host, http.port, type=socket.SOCK_STREAM):
            with socket.socket(family, kind) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(address)  # The socket never listens, so it takes nobody's request.
    except OSError as error:
        if running and error.errno == errno.EADDRINUSE:
            return [Finding("ok", f"{http.listen} is in use, as expected while the bot runs.")]
        fix = "Set http.listen, or PORT, to a free port on this machine."
        return [Finding("fault", f"Cannot listen on {http.listen}: {error.strerror}.", fix)]
    if running and http.port:
        text = f"The bot is running, but nothing listens on {http.listen}."
        return [Finding("warning", text, "Restart the bot, so that it reads [http].")]
    return [Finding("ok", f"{http.listen} is free for HTTP.")]
