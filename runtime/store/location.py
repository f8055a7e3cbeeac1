"""The location of a database is a SQLite file's path or a PostgreSQL URL."""

import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from runtime.protocol import StartupError

SQLITE = "sqlite:///"


@dataclass(frozen=True)
class Postgres:
    url: str = field(repr=False)  # This is in the form that libpq takes.

    def __str__(self) -> str:
        """Show the URL without its password. If it could be read in two ways, no part is safe to show."""
        hosts = r"(?:(?:\[[\w:.%-]*\]|[\w.%,-])|:[0-9]*(?=[,/?]|$))*"
        found = re.fullmatch(rf"postgres(?:ql)?://(?:[^@/?]*@)?({hosts})(/[^@?]*)?(\?[^@]*)?", self.url)
        if not found:
            return "the PostgreSQL database"
        host = re.search(r"[?&](host=[^&]*)", found[3] or "")
        return f"postgresql://{found[1]}{found[2] or ''}{f'?{unquote(host[1])}' if host else ''}"

    def require_driver(self) -> None:
        if not (find_spec("psycopg") and find_spec("procrastinate")):
            fix = 'Install sayso with it: `pip install ".[postgres]"`, or `./uvw run --extra postgres sayso`.'
            raise StartupError(f"PostgreSQL needs the `postgres` extra. {fix}", "storage.url")


Location = Path | Postgres


def location_of(url: str) -> Location:
    """Return the location that a validated `storage.url` names."""
    return Path(url.removeprefix(SQLITE)) if url.startswith(SQLITE) else Postgres(url)
