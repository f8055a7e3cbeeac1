"""Reads the options that several subcommands share: --config, --channel, --person and times."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from bot.config import Config, load_config
from bot.config.ids import account_id, channel_id
from runtime.access import HOOK
from runtime.protocol import StartupError
from runtime.util.times import read_time


@contextmanager
def loaded_config(args: Namespace) -> Iterator[Config]:
    """Load the config.

    A `StartupError` in the block is raised again with the file and key that it concerns.
    """
    config = load_config(args.config, os.environ)
    try:
        yield config
    except StartupError as error:
        raise StartupError(config.explain(error)) from None


def channel_flag(args: Namespace) -> str | None:
    try:
        return None if args.channel is None else channel_id(args.channel)
    except ValueError as error:
        raise StartupError(f"--channel: {error}.") from None


def person_flag(args: Namespace, config: Config) -> set[str] | None:
    """Return each name of that person. Any name is accepted, since the log keeps people who have left."""
    if args.person is None:
        return None
    try:
        who = account_id(args.person) if ":" in args.person.removeprefix(HOOK) else args.person
    except ValueError as error:
        raise StartupError(f"--person: {error}.") from None
    ids = next((p.ids for name, p in config.settings.people.items() if name.casefold() == who.casefold()), [])
    return {name.casefold() for name in (who, *ids)}


def time_flag(text: str | None, flag: str) -> datetime | None:
    if text is None:
        return None
    try:
        return read_time(text, end_of_day=flag == "--until")
    except ValueError as error:
        raise StartupError(f"{flag}: {error}.") from None
