"""`sayso db backup`, `sayso db restored` and `sayso db copy`."""

import os
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from bot import wiring
from bot.cli.shared_options import loaded_config
from bot.config import Config
from bot.config.postgres_url import clean_postgres_url
from runtime.protocol import StartupError
from runtime.service import subcommands
from runtime.store.backup import back_up
from runtime.store.location import SQLITE, Postgres
from runtime.store.subcommand_access import require

if TYPE_CHECKING:
    from runtime.maintenance.copying import Copied


def backup(args: Namespace) -> int:
    with loaded_config(args) as config:
        if isinstance(config.database, Postgres):
            how = "pg_dump --format=custom --file=FILE URL"
            raise StartupError(f"this backs up SQLite only. For {config.database}, use `{how}`.")
        require(config.database)
        back_up(config.database, args.file)
    print(f"Backed up {config.database} to {args.file}. The workspace and the config are not in it.")
    return 0


def restored(args: Namespace) -> int:
    with loaded_config(args) as config:
        require(config.database, "Restore it first, or pass the bot's own --config.")
        app_context = wiring.app_context_of(config, config.settings.hosts)
        stopped = subcommands.stop_after_restore(config.database, app_context)
    print(f"Unfinished requests that were stopped: {stopped}. Their chats are told at the next start.")
    return 0


def copy(args: Namespace) -> int:
    if args.stray:  # argparse would print them, and one may hold a password
        raise StartupError("name the SQLite file with --from, and the PostgreSQL URL with --to.")
    with loaded_config(args) as config:
        source, target = _source(args.source, config), _target(args.target, config)
        try:
            target.require_driver()
            from runtime.maintenance import copying

            require(source, "Name the bot's SQLite file with --from.")
            copied = copying.copy(source, target)
        except StartupError as error:
            raise StartupError(str(error)) from None  # The config key is dropped, as a flag may be at fault.
    print(f"Copied {source} to {target}.")
    _report(copied)
    switch = "" if target == config.database else "set storage.url or DATABASE_URL to the new database, and "
    print(
        f"\nNext, {switch}start the bot.\n"
        f"Put {source.name} away as a backup: it is hidden from tools only while it is the database.\n"
        f"Files are not in the database. On another machine, bring {config.settings.workspace.path} and "
        "any channel's own folder too."
    )
    return 0


def _source(flag: str | None, config: Config) -> Path:
    if flag is None:
        if isinstance(config.database, Path):
            return config.database
        raise StartupError("the config names PostgreSQL, so name the SQLite file to copy: --from sayso.db")
    if "://" in (path := flag.removeprefix(SQLITE)):
        raise StartupError("--from takes a SQLite file. Only that way can be copied: SQLite to PostgreSQL.")
    return Path(os.path.expanduser(path)).absolute()


def _target(flag: str | None, config: Config) -> Postgres:
    if flag is None:
        if isinstance(config.database, Postgres):
            return config.database
        fix = "--to postgresql://user@host/database, with its password in PGPASSWORD"
        raise StartupError(f"the config names SQLite, so name the database to copy to: {fix}.")
    try:
        return Postgres(clean_postgres_url(flag, config.environ.get("PGPASSWORD", "")))
    except ValueError as error:
        raise StartupError(f"--to: {error}.") from None


def _report(copied: "Copied") -> None:
    for table, count in sorted(copied.rows.items()):
        if count:
            print(f"  {table:<14}{count:>12,}")
    if found := copied.log.verified:
        print(f"The audit chain verifies there, up to entry {found.seq:,}. Head: {found.head}")
    if copied.log.broken:
        print(f"Warning: the audit chain was already broken, and was copied as it is: {copied.log.broken}.")
    if copied.without_nul:
        where = ", ".join(f"{count:,} in {table}" for table, count in sorted(copied.without_nul.items()))
        print(f"PostgreSQL's text cannot hold NUL, so it became U+FFFD in some values: {where}.")
