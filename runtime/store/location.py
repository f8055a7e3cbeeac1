"""Where a database is."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from runtime.protocol import StartupError


@dataclass(frozen=True)
class Postgres:
    url: str = field(repr=False)  # as libpq takes it

    def __str__(self) -> str:
        """Without the password, which may also be in the query."""
        parts = urlsplit(self.url)
        return f"postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def require_driver(self) -> None:
        if not (find_spec("psycopg") and find_spec("procrastinate")):
            fix = 'Install sayso with it: `pip install ".[postgres]"`, or `./uvw run --extra postgres sayso`.'
            raise StartupError(f"PostgreSQL needs the `postgres` extra. {fix}", "storage.url")


Location = Path | Postgres
