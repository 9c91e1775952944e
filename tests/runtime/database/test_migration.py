import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect

from nearcase.domain.errors import Conflict, InvalidInput
from nearcase.runtime.database.connections import Database
from nearcase.runtime.database.generation import advance_generation, read_generation
from nearcase.runtime.database.migration import upgrade
from nearcase.runtime.database.schema import metadata


def test_the_migrations_build_exactly_the_tables_that_the_code_uses(database_url):
    with Database(database_url) as database:
        upgrade(database)
        with database.reading() as connection:
            assert compare_metadata(MigrationContext.configure(connection), metadata) == []
            for table in metadata.tables.values():
                built = inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
                assert built == [column.name for column in table.primary_key]


def test_a_database_from_a_newer_release_is_refused_untouched(database_url):
    with Database(database_url) as database:
        with database.writing() as connection:
            connection.exec_driver_sql("CREATE TABLE alembic_version (version_num TEXT)")
            connection.exec_driver_sql("INSERT INTO alembic_version VALUES ('9999')")
        before = Path(database.url.database).read_bytes() if database.is_sqlite else None
        with pytest.raises(Conflict, match="newer release"):
            upgrade(database)
        assert inspect(database.engine).get_table_names() == ["alembic_version"]
        assert before is None or Path(database.url.database).read_bytes() == before


def test_a_file_that_is_no_database_is_refused_untouched(tmp_path):
    (file := tmp_path / "rows.csv").write_text("age,outcome\n" * 100)
    with Database(f"sqlite:///{file}") as database, pytest.raises(InvalidInput, match="cannot be read"):
        upgrade(database)
    assert file.read_text() == "age,outcome\n" * 100


@pytest.mark.parametrize(
    "url", ["nearcase.db", "sqlite://", "mysql://user:secret@host/name", "postgresql://h:port/n"]
)
def test_a_url_that_is_not_ours_is_refused_without_being_repeated(url):
    with pytest.raises(InvalidInput, match="must be sqlite:///") as refusal:
        Database(url)
    assert "secret" not in str(refusal.value)


def test_sqlite_is_durable_and_readable_by_its_owner_alone(sqlite_url, tmp_path):
    with Database(sqlite_url) as database:
        upgrade(database)
        with database.reading() as connection:
            pragmas = ("journal_mode", "synchronous", "foreign_keys")
            assert [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in pragmas] == [
                "wal",
                2,
                1,
            ]
        assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob("nearcase.db*")} == {0o600}


def test_concurrent_changes_lose_no_update(database_url):
    with Database(database_url) as database:
        upgrade(database)

        def change(_):
            with database.writing() as connection:
                advance_generation(connection)
                return read_generation(connection)

        with ThreadPoolExecutor(6) as threads:
            assert sorted(threads.map(change, range(60))) == list(range(1, 61))
