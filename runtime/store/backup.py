"""Makes a consistent copy of a SQLite database that may be in use."""

import os
import tempfile
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from runtime.protocol import StartupError
from runtime.store.reading import as_it_is, cause


def back_up(database: Path, file: Path) -> None:
    """Copy the database to `file`, which appears whole or not at all. Raises `StartupError`."""
    try:
        _refuse_taken(file)
        handle, partial = tempfile.mkstemp(".partial", ".sayso-", file.absolute().parent)
        try:
            # This is one read transaction, so in WAL mode no writer has to wait for it.
            with as_it_is(database) as engine, engine.connect() as connection:
                connection.exec_driver_sql("VACUUM INTO ?", (partial,))
            os.fsync(handle)
            _publish(partial, file)
        finally:
            os.close(handle)
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        fix = "Name a new file in a folder that this user may write in."
        raise StartupError(f"cannot write {file}: {error.strerror}. {fix}") from None
    except DBAPIError as error:
        fix = "Check the free space there, and the database with `sayso doctor`."
        raise StartupError(f"cannot back up {database} to {file}: {cause(error)}. {fix}") from None


def _refuse_taken(file: Path) -> None:
    if os.path.lexists(file):
        raise StartupError(f"{file} already exists. Name a new file.")


def _publish(partial: str, file: Path) -> None:
    try:
        os.link(partial, file)  # Unlike a rename, a link never replaces a file.
    except OSError:  # Some file systems have no hard links.
        _refuse_taken(file)
        os.rename(partial, file)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
