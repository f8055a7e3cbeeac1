"""A PostgreSQL server of the tests' own, on loopback, which they may restart."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from runtime.store.database import open_database
from runtime.store.location import Postgres

PASSWORD = "pg-marker-password"


def programs():
    """The folder that holds `pg_ctl`, if any. Debian keeps it off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), key=lambda path: float(path.parts[4]))
    found = debian[-1] if debian else shutil.which("pg_ctl")
    return found and Path(found).resolve().parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, durable=False):
        """Unless `durable`, it does not wait for the disk, which only a power cut would show."""
        self._durable, self._names = durable, (f"bot{n}" for n in itertools.count())

    def __enter__(self):
        self._folder, self.port = Path(tempfile.mkdtemp(prefix="sayso-pg-")), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-A", "trust", "-U", "sayso", "-E", "UTF8", "--no-locale", "--no-sync")
        settings = {"listen_addresses": "'127.0.0.1'", "port": self.port, "unix_socket_directories": "''"}
        if not self._durable:
            settings |= {"fsync": "off", "full_page_writes": "off", "autovacuum": "off"}
        with (self._folder / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{name} = {value}\n" for name, value in settings.items())
        self.start()
        self.query("create database migrated")
        open_database(Postgres(self.url("migrated"))).dispose()
        return self

    def __exit__(self, *error):
        if (self._folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "-w", "-l", self._folder / "log", "start")

    def stop(self, mode="fast"):
        """`immediate` is a crash."""
        self._run("pg_ctl", "-w", "-m", mode, "stop")

    def url(self, name):
        return f"postgresql://sayso:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def query(self, sql, url=None):
        with psycopg.connect(url or self.url("postgres"), autocommit=True) as link:
            cursor = link.execute(sql)
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def database(self, empty=False):
        """Its URL. Copying the tables is quicker than making them."""
        name = next(self._names)
        self.query(f"create database {name} template {'template0' if empty else 'migrated'}")
        try:
            yield self.url(name)
        finally:
            self.query(f"drop database {name} with (force)")

    def _run(self, program, *args):
        argv = [programs() / program, "-D", self._folder / "data", *args]
        done = subprocess.run(argv, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
