"""Makes a process the only `sayso run`, `sayso chat` or server of one conversation on a database."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Engine
from sqlmodel import Session

from runtime.protocol import InUse, StartupError
from runtime.store import sqlite
from runtime.store.database import open_database
from runtime.store.location import Location

if TYPE_CHECKING:
    from runtime.store.lease import Lease


@dataclass(frozen=True)
class InstanceLock:
    engine: Engine
    lease: "Lease | None" = None  # Only PostgreSQL has one. There, the lock can be waited for and lost.

    async def take(self, role: str) -> bool:
        """Take the lock. Returns False if another `sayso run` has it for now."""
        if not self.lease or await asyncio.to_thread(self.lease.take):
            return True
        if role != "run":
            problem = f"another `sayso {role}` is already using this database. Stop it first."
            raise InUse(problem, "storage.url")
        return False

    async def is_wanted(self) -> bool:
        return self.lease is not None and await asyncio.to_thread(self.lease.has_standby)


@contextmanager
def instance_lock_at(where: Location, role: str, conversation: str = "") -> Iterator[InstanceLock]:
    if isinstance(where, Path):
        claim = sqlite.claim_part(where, conversation) if conversation else sqlite.claim(where, role)
        with claim, _opened(where) as engine:
            yield InstanceLock(engine)
        return
    where.require_driver()
    from runtime.store.lease import Lease

    lease = Lease(where, role, conversation)
    try:
        yield InstanceLock(lease.engine, lease)
    finally:
        lease.engine.dispose()


@contextmanager
def exclusive_transaction(where: Location) -> Iterator[Session]:
    """Run one transaction while every other sayso process is kept out. Raises `StartupError`."""
    if isinstance(where, Path):
        with sqlite.keep_others_out(where), _opened(where) as engine, Session(engine) as db, db.begin():
            yield db
        return
    with instance_lock_at(where, "run") as instance_lock:
        from runtime.store import postgres

        assert instance_lock.lease
        if not instance_lock.lease.take():
            raise StartupError("a `sayso run` is using the database. Stop it first.")
        with Session(instance_lock.engine) as db, db.begin():
            if who := postgres.keep_others_out(db.connection()):
                raise StartupError(f"a {who} is using the database. Stop it first.")
            yield db


@contextmanager
def _opened(path: Path) -> Iterator[Engine]:
    engine = open_database(path)
    try:
        yield engine
    finally:
        engine.dispose()
