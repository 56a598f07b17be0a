"""Rows from a database, which is never changed and whose password is never shown."""

import os
import sqlite3
import sys
import uuid
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import alphatune
from alphatune.cli import files
from alphatune.data.readers import databases, read_source
from alphatune.data.table import Reading
from alphatune.errors import InputError
from alphatune.terms import MemberConfig
from alphatune.terms.database import Database, as_source, as_sources
from alphatune.terms.member_config import with_databases
from tests.data.consortium import hold, patients, refusal

sqlalchemy = pytest.importorskip("sqlalchemy", reason="the `sql` extra is not installed")

POSTGRES = os.environ.get("ALPHATUNE_TEST_POSTGRES")
WRITES = [
    "DELETE FROM {table}",
    "DROP TABLE {table}",
    "SELECT 1; COMMIT; DELETE FROM {table}",
    "WITH gone AS (DELETE FROM {table} RETURNING *) SELECT * FROM gone",
    "WITH one AS (SELECT 1) DELETE FROM {table} RETURNING *",
    "SELECT * INTO other FROM {table}",
    "SELECT $$'$$; COMMIT; DELETE FROM {table}; COMMIT; SELECT $$'$$",
]


def sqlite_file(path, **tables):
    with closing(sqlite3.connect(path)) as connection:
        for name, frame in (tables or {"visits": patients()}).items():
            frame.to_sql(name, connection, index=False)
    return path


@pytest.fixture(params=["{}", "sqlite:///{}"], ids=["file", "url"])
def sqlite(request, tmp_path):
    path = sqlite_file(tmp_path / "a b#.db", visits=patients(), wards=patients()[["city"]])
    return request.param.format(path)


def test_the_table_with_the_label_reads_as_its_rows(sqlite):
    assert hold(sqlite).profile == hold(patients()).profile


def test_a_query_chooses_the_rows_and_may_hold_any_text(sqlite):
    query = "-- adults; it's all\nSELECT * FROM visits WHERE age > 30 AND city NOT LIKE '%;:into%';\n"
    assert hold(as_source(sqlite, query)).profile == hold(patients().query("age > 30")).profile


def test_two_tables_with_the_label_ask_for_a_query(tmp_path):
    path = sqlite_file(tmp_path / "a.sqlite", old=patients(), new=patients())
    assert """as with query = 'SELECT * FROM "new"'""" in refusal(path)


def test_each_split_may_have_a_query_of_its_own(tmp_path):
    sqlite_file(tmp_path / "a.db")
    rows = "SELECT * FROM visits WHERE rowid {}"
    keys = {"data": "sqlite:///a.db", "query": rows.format("> 12"), "test_query": rows.format("<= 12")}
    assert hold(MemberConfig(**with_databases(keys, tmp_path))).given == {"train": 48, "test": 12}


@pytest.mark.parametrize("query", [*WRITES, "VACUUM INTO 'copy.db'", "ATTACH 'copy.db' AS copy"])
@pytest.mark.parametrize("is_checked", [True, False])
def test_no_query_changes_sqlite_even_if_its_text_passes(sqlite, query, is_checked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if not is_checked:
        monkeypatch.setattr(databases, "_check_only_reads", lambda *_: None)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    refusal(as_source(sqlite, query.format(table="visits")))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_server_without_read_only_transactions_is_sent_no_word_that_writes():
    with pytest.raises(InputError, match="changes nothing"):
        databases._check_only_reads("a", "SELECT 1 DELETE FROM visits COMMIT", "mssql")


def test_an_absent_file_is_not_created(tmp_path):
    assert "no such file" in refusal(f"sqlite:///{tmp_path}/a.db")
    assert not list(tmp_path.iterdir())


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.text("@:/?#=; ", max_size=4),
    st.sampled_from(["ann:{}@host:5432/db?sslmode=require", "ann@host:5432/db?password={}&sslmode=require"]),
)
def test_a_password_is_in_no_spelling_of_the_database(signs, address):
    password = f"QQ{signs}ZZ"
    database = as_source(f"postgresql://{address.format(password)}")
    assert list(database.revealed("a").values()) == [password]
    assert str(database) == "postgresql://ann@host:5432/db"
    shown = repr(MemberConfig(data=database)) + database.url_to_write("north")
    assert "QQ" not in shown and "ZZ" not in shown and "${NORTH_PASSWORD}" in shown


def test_a_password_comes_from_the_variable_that_the_url_names(monkeypatch):
    database = as_source(as_source("postgresql://ann:secret@host/db").url_to_write("st-mary"))
    assert "set the environment variable ST_MARY_PASSWORD" in refusal(database)
    monkeypatch.setenv("ST_MARY_PASSWORD", "p@ss%41")
    assert list(database.revealed("a").values()) == ["p@ss%41"]


def test_a_drivers_complaint_does_not_repeat_the_password(monkeypatch):
    def complain(url, **options):
        raise RuntimeError(f"cannot log in with {url.password}")

    monkeypatch.setattr(sqlalchemy, "create_engine", complain)
    assert "cannot log in with ***)" in refusal("postgresql://ann:s3cret@host/db")


def test_what_is_not_installed_is_named_with_the_command_that_adds_it(monkeypatch):
    assert "knows no database called 's3'" in refusal("s3://bucket/rows.csv")
    monkeypatch.setitem(sys.modules, "pymysql", None)
    assert "pip install pymysql" in refusal("mysql+pymysql://ann@host/db")
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    assert 'pip install ".[sql]"' in refusal("postgresql://ann@host/db")


def test_queries_go_to_the_databases_in_turn_or_one_to_all():
    sources = ["a.db", "b.csv", "postgresql://host/c"]
    for queries, expected in (("q", ["q", "q"]), (["p", "q"], ["p", "q"])):
        assert [each.query for each in as_sources(sources, queries) if isinstance(each, Database)] == expected
    with pytest.raises(InputError, match="There are 2 of those"):
        as_sources(sources, ["p", "q", "r"])


def test_a_market_runs_on_queries_and_no_file_or_message_holds_the_password(tmp_path, monkeypatch, caplog):
    """The server is SQLite behind an address with a password, which it checks."""
    path, create_engine = sqlite_file(tmp_path / "a.db", visits=patients(120)), sqlalchemy.create_engine

    def server(url, **options):
        assert url.password == "s3cr@t"
        return create_engine(f"sqlite:///{path}", poolclass=options["poolclass"])

    monkeypatch.setattr(sqlalchemy, "create_engine", server)
    url = "postgresql://ann:s3cr@t@host/north"
    queries = ["SELECT * FROM visits LIMIT 60", "SELECT * FROM visits LIMIT 60 OFFSET 60"]
    files.init([url, str(path)], out=tmp_path / "market.toml", query=queries)
    assert "Set the environment variable NORTH_PASSWORD" in caplog.text

    monkeypatch.setenv("NORTH_PASSWORD", "s3cr@t")
    alphatune.run(alphatune.Market.from_toml(tmp_path / "market.toml", {"rounds": 2}), tmp_path / "run")
    model = alphatune.load_model(tmp_path / "run")
    assert model.predict(url, query=queries[0]).equals(model.predict(patients(120)[:60]))
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"s3cr" not in written + caplog.text.encode()


@pytest.mark.skipif(
    not POSTGRES, reason="ALPHATUNE_TEST_POSTGRES does not hold the URL of a PostgreSQL server"
)
def test_postgresql_gives_its_rows_in_one_order_and_is_never_changed():
    name, engine = (
        f"visits_{uuid.uuid4().hex}",
        sqlalchemy.create_engine(POSTGRES, isolation_level="AUTOCOMMIT"),
    )

    def rows(query):
        return read_source(as_source(POSTGRES, query), Reading("label")).frame.to_numpy().tolist()

    with engine.connect() as owner:
        patients().to_sql(name, owner, index=False)
        owner.exec_driver_sql(f"CREATE SEQUENCE {name}_count")
        try:
            select = f"SELECT age, income::numeric, city, label FROM {name} WHERE city LIKE '%'"
            before = rows(select)
            assert sorted(row[0] for row in before) == sorted(patients().age)
            assert hold(as_source(POSTGRES, f"{select} ORDER BY ctid")).profile == hold(patients()).profile
            owner.exec_driver_sql(f"UPDATE {name} SET age = age WHERE age < 50")  # This moves those rows.
            for query in [*WRITES, "SELECT nextval('{table}_count')"]:
                with pytest.raises(InputError):
                    rows(query.format(table=name))
            assert rows(select) == before
        finally:
            owner.exec_driver_sql(f"DROP TABLE {name}; DROP SEQUENCE {name}_count")
    engine.dispose()
