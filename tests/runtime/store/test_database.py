from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlmodel import Session, SQLModel, select

from runtime.protocol import StartupError
from runtime.store import postgres as driver
from runtime.store import sqlite, tables
from runtime.store.database import migrations, open_database, revisions
from runtime.store.location import Postgres
from tests.postgres import PASSWORD, free_port


@pytest.fixture(params=["sqlite", "postgres"])
def empty(request, tmp_path):
    if request.param == "sqlite":
        yield tmp_path / "a?b#.db"
    else:
        url = request.getfixturevalue("postgres").database(empty=True)
        yield Postgres(url)


def at_first_version(where):
    engine = (
        driver.engine(lambda: driver.connect(where)) if isinstance(where, Postgres) else sqlite.engine(where)
    )
    with engine.begin() as connection:
        command.upgrade(migrations(connection), "0001")
        connection.execute(text("insert into rename values ('telegram:-1', 'telegram:-2')"))
    engine.dispose()


def test_the_migrations_build_the_tables_that_the_code_expects_and_keep_the_rows(empty):
    at_first_version(empty)
    engine = open_database(empty)
    # Procrastinate's tables and the full-text index are made in plain SQL.
    ours = {
        "include_name": lambda name, *_: not (name or "").startswith(("procrastinate_", "history_search"))
    }
    with Session(engine) as db:
        found = MigrationContext.configure(db.connection(), opts=ours)
        assert compare_metadata(found, SQLModel.metadata) == []
        assert found.get_current_revision() == revisions()[0]
        assert db.exec(select(tables.Rename.new)).all() == ["telegram:-2"]
    engine.dispose()


def test_a_new_file_is_private(tmp_path):
    open_database(tmp_path / "db").dispose()
    assert (tmp_path / "db").stat().st_mode & 0o777 == 0o600


def test_a_database_from_a_newer_version_is_refused(empty):
    engine = open_database(empty)
    with engine.begin() as connection:
        connection.execute(text("update alembic_version set version_num = '9999'"))
    engine.dispose()
    with pytest.raises(StartupError, match="newer sayso"):
        open_database(empty)


def test_the_tables_are_not_changed_under_an_older_leader(postgres):
    url = postgres.database(empty=True)
    at_first_version(Postgres(url))
    with closing(driver.connect(Postgres(url))) as older:
        older.execute("select pg_advisory_lock(%s)", [driver.lock_key("run")])
        with pytest.raises(StartupError, match="an older `sayso run`"):
            open_database(Postgres(url))
    assert postgres.query("select * from alembic_version", url) == [("0001",)]


def test_a_server_that_is_away_is_named_without_its_password():
    with pytest.raises(StartupError, match=r"cannot open postgresql://127.*refused") as raised:
        open_database(Postgres(f"postgresql://sayso:{PASSWORD}@127.0.0.1:{free_port()}/bot"))
    assert PASSWORD not in str(raised.value)


def test_a_file_that_is_no_database_is_left_as_it_is(tmp_path):
    (tmp_path / "notes").write_text("my notes\n" * 100)
    with pytest.raises(StartupError, match="not a database"):
        open_database(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "my notes\n" * 100
