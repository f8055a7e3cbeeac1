"""`sayso login` prints a link that signs a member in to the console."""

import sys
from argparse import Namespace

from bot import wiring
from bot.cli.serve import terminal_user
from bot.cli.shared_options import loaded_config
from bot.config import BotSettings
from bot.config.ids import account_id
from bot.config.raw_config import quoted, suggest
from hosts.web.host import signed_in
from runtime.access import Access
from runtime.protocol import Sender, StartupError
from runtime.service import subcommands


def login(args: Namespace) -> int:
    with loaded_config(args) as config:
        settings = config.settings
        if not settings.http:
            raise StartupError("the console is off. Add an [http] table, then restart the bot.")
        if not settings.http.url:
            raise StartupError("set it to the address at which browsers reach the bot.", "http.public_url")
        app_context = wiring.app_context_of(config, settings.hosts)
        if settings.groups:
            app_context = subcommands.with_groups(config.database, app_context)
        sender = _member(args.person, settings, app_context.access)
        link = subcommands.sign_in_link(config.database, app_context, sender, by=terminal_user())
    print(f"Whoever opens this link first is signed in as {sender.name}. It is short-lived.", file=sys.stderr)
    print(link)
    return 0


def _member(text: str, settings: BotSettings, access: Access) -> Sender:
    name = text.strip().removeprefix("web:")
    if name in settings.people:
        sender = signed_in(name, name)
    elif ":" in name:
        try:
            account = account_id(name)
        except ValueError as error:
            raise StartupError(f"{error}.") from None
        sender = Sender(account, access.person(Sender(account, account)))
    else:
        fix = suggest(name, settings.people, 'add them there, or give an account such as "slack:U0123ABC".')
        raise StartupError(f"{quoted(name)} is not under [people]; {fix}")
    if not access.knows(sender):
        raise StartupError(f"{name} is not a member. Name them under [access], or in a channel's members.")
    return sender
