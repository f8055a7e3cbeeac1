"""Opening either kind of database, and bringing its schema up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from runtime.protocol import StartupError
from runtime.store import sqlite
from runtime.store.location import Location


def open_database(where: Location) -> Engine:
    """Each of its transactions runs alone, among all processes. Raises `StartupError`."""
    if isinstance(where, Path):
        engine = sqlite.engine(where)
    else:
        where.require_driver()
        from runtime.store import postgres

        engine = postgres.engine(lambda: postgres.connect(where))
    try:
        with engine.begin() as connection:
            migrate(connection, where)
    except DBAPIError as error:
        engine.dispose()
        raise cannot_open(where, error.orig) from error
    except StartupError:
        engine.dispose()
        raise
    return engine


def cannot_open(where: Location, cause: object) -> StartupError:
    if isinstance(where, Path):
        return sqlite.cannot_open(where, cause)
    from runtime.store import postgres

    return postgres.cannot_open(where, cause)


def migrate(connection: Connection, where: Location) -> None:
    version, known = MigrationContext.configure(connection).get_current_revision(), revisions()
    if version == known[0]:
        return
    if version and version not in known:
        raise StartupError(f"{where} was written by a newer sayso. Upgrade sayso.", "storage.url")
    if version and not isinstance(where, Path):
        from runtime.store import postgres

        postgres.refuse_under_older(connection, where)
    command.upgrade(migrations(connection), "head")


def revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory.from_config(migrations(None)).walk_revisions()]


def migrations(connection: Connection | None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "runtime.store:migrations")
    return config
