"""A PostgreSQL server of the tests' own, on loopback, which they may restart."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from runtime.store.database import open_database
from runtime.store.location import Postgres

PASSWORD = "pg-marker-password"
_SHAPE = " union all ".join(
    f"select count(*), max(xmin::text::bigint) from {table}"
    for table in ("pg_class", "pg_constraint", "pg_db_role_setting", "alembic_version")
)
_EMPTY = """do $$ declare name text; begin
    perform pg_terminate_backend(pid, 5000) from pg_stat_activity
        where datname = current_database() and pid != pg_backend_pid();
    set local session_replication_role = replica;
    for name in select tablename from pg_tables where schemaname = 'public' and tablename != 'alembic_version'
        loop execute format('delete from %I', name); end loop;
    perform setval(oid, 1, false) from pg_class where relkind = 'S';
end $$"""


def programs():
    """The folder that holds `pg_ctl`, if any. Debian keeps it off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), key=lambda path: float(path.parts[4]))
    found = debian[-1] if debian else shutil.which("pg_ctl")
    return found and Path(found).resolve().parent


def _ports():
    """Each test worker has its own thousand, below those that the kernel hands to other sockets."""
    first = 10_000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw21")[2:]) % 22)
    return (first + number % 1000 for number in itertools.count(os.getpid()))


_PORTS = _ports()


def free_port():
    for port in itertools.islice(_PORTS, 1000):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("No port is free.")


class Server:
    def __init__(self, durable=False):
        """Unless `durable`, it does not wait for the disk, which only a power cut would show."""
        self._free = []
        self._durable, self._names = durable, (f"bot{n}" for n in itertools.count())

    def __enter__(self):
        self._folder, self.port = Path(tempfile.mkdtemp(prefix="sayso-pg-")), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        initdb = [programs() / "initdb", "-Atrust", "-Usayso", "-EUTF8", "--no-locale", "--no-sync", "data"]
        subprocess.run(initdb, cwd=self._folder, user=self._user, stdout=subprocess.DEVNULL, check=True)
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
        self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self):
        """As our own child, so that whatever interrupts the tests ends it too."""
        argv, log = [programs() / "postgres", "-D", self._folder / "data"], self._folder / "log"
        with log.open("wb") as file:
            self._process = subprocess.Popen(argv, cwd=self._folder, user=self._user, stderr=file)
        while "ready to accept connections" not in log.read_text():
            assert self._process.poll() is None, log.read_text()
            time.sleep(0.02)

    def stop(self, mode="fast"):
        """`immediate` is a crash."""
        self._process.send_signal({"fast": signal.SIGINT, "immediate": signal.SIGQUIT}[mode])
        self._process.wait()

    @property
    def data(self):
        return self._folder / "data"

    def url(self, name):
        return f"postgresql://sayso:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def query(self, sql, url=None):
        with psycopg.connect(url or self.url("postgres"), autocommit=True) as link:
            cursor = link.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def database(self, empty=False):
        """Its URL. Copying the tables is quicker than making them, and it goes with the server."""
        name = next(self._names)
        self.query(f"create database {name} template {'template0' if empty else 'migrated'}")
        return self.url(name)

    @contextmanager
    def lent(self):
        """A database with empty tables. One is used again unless the test has changed more than its rows."""
        url = self._free.pop() if self._free else self.database()
        shape = self.query(_SHAPE, url)
        yield url
        with psycopg.connect(url, autocommit=True) as link:
            if link.execute(_SHAPE).fetchall() == shape:
                link.execute(_EMPTY)
                self._free.append(url)
