"""Opens either kind of database, and brings its schema up to date."""

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine, inspect
from sqlalchemy.exc import DBAPIError

from runtime.protocol import StartupError
from runtime.store import sqlite
from runtime.store.location import Location

if TYPE_CHECKING:
    from alembic.config import Config


def open_database(where: Location) -> Engine:
    """Return an engine whose transactions run one at a time among all processes. Raises `StartupError`."""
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
    """Apply any missing migrations. Alembic takes 10 MB, so it is imported only if there are some."""
    version, known = version_of(connection), revisions()
    if version == known[0]:
        return
    if version and version not in known:
        raise StartupError(f"{where} was written by a newer sayso. Upgrade sayso.", "storage.url")
    if version and not isinstance(where, Path):
        from runtime.store import postgres

        postgres.refuse_under_older(connection, where)
    from alembic import command

    command.upgrade(migrations(connection), "head")


def version_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("select version_num from alembic_version").scalar()


def revisions() -> list[str]:
    """List the known revisions, newest first. Each migration's file is named for its revision."""
    scripts = (Path(__file__).parent / "migrations/versions").glob("[0-9]*.py")
    return sorted((script.name.partition("_")[0] for script in scripts), reverse=True)


def migrations(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "runtime.store:migrations")
    return config
